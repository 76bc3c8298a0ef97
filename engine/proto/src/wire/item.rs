//! The items that fill a data datagram, behind its encryption.

use std::time::Duration;

use super::ack::{self, Ack};
use super::announcement::{self, Announcement};
use super::bytes::{Reader, Writer, capacity, sized_len, varint_len};
use super::header::OVERHEAD;
use crate::channel::Channel;

const PADDING: u8 = 0x00;
const RATES: u8 = 0x02;
const RECOVERED: u8 = 0x03;
const WHOLE_SEGMENT: u8 = 0x04;
const PART_SEGMENT: u8 = 0x05;
const CREDIT: u8 = 0x06;
const FRAGMENT: u8 = 0x07;
const CLOSE: u8 = 0x08;
const CHALLENGE: u8 = 0x09;
const RESPONSE: u8 = 0x0a;
const CLOCK: u8 = 0x0b;
const KEYED_MESSAGE: u8 = 0x0c;
/// Kinds from here to [`MESSAGE`] are sized, and skipped by those who do not know them.
const EXTENSION: u8 = 0x40;
const WIDE_FRAGMENT: u8 = 0x40;
pub(super) const PARITY: u8 = 0x41;
const IDLENESS: u8 = 0x42;
const ABANDON_SEGMENT: u8 = 0x43;
const ARRIVAL: u8 = 0x44;
/// An extension that stays undefined.
const UNDEFINED: u8 = 0x60;
const MESSAGE: u8 = 0x80;

const FIRST_FRAGMENT: u8 = 0x80;
pub(crate) const MAX_FRAGMENTS: usize = 64;
/// An incomplete message is discarded this long after its earliest piece arrived.
pub(crate) const FRAGMENT_EXPIRY: Duration = Duration::from_secs(1);
/// How many datagram numbers a fragment may lie behind its message's first.
pub(crate) const MAX_DISTANCE: u64 = 127;
/// The same for wide fragments, which carry the largest message in the smallest datagrams.
pub(crate) const MAX_WIDE_FRAGMENTS: usize = 256;
pub(crate) const MAX_WIDE_DISTANCE: u64 = 511;
/// How much longer a wide fragment's header is.
pub(crate) const WIDE_EXTRA: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    Ack(Ack<'a>),
    /// What the receiver measured, in bytes a second; zero if unknown.
    Rates {
        capacity: u32,
        arrival: u32,
    },
    /// So many datagrams that were reported lost have arrived after all.
    Recovered(u32),
    Segment(Segment<'a>),
    /// The peer may send this channel's stream up to `limit`.
    Credit {
        channel: Channel,
        limit: u64,
    },
    Message {
        channel: Channel,
        key: u32,
        data: &'a [u8],
    },
    Fragment(Piece, &'a [u8]),
    WideFragment(Piece, &'a [u8]),
    /// The contents of a [`Parity`](super::parity::Parity).
    Parity(&'a [u8]),
    Close(Close<'a>),
    Challenge(u64),
    Response(u64),
    /// The server's clock, in microseconds.
    Clock(u64),
    /// When the datagram with these low 24 bits of a number arrived, on that clock.
    Arrival {
        number: u32,
        micros: u64,
    },
    Announcement(Announcement<'a>),
    /// How often a client's game has stopped or resumed polling.
    Idleness(u32),
    /// Padding, or an extension that this version does not know.
    Skipped,
}

/// A stretch of a reliable channel's stream of sized messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment<'a> {
    pub channel: Channel,
    pub holds: Holds,
    pub offset: u64,
    pub data: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    Messages,
    /// A part of one message.
    Part,
    /// One byte that means nothing, and ends an unfinished message for good.
    Abandonment,
}

/// Which piece of an unreliable message a fragment is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    First { count: u16, channel: Channel, key: u32 },
    Later { distance: u16 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Close<'a> {
    pub cause: u8,
    pub data_left: bool,
    pub code: u32,
    pub text: &'a [u8],
}

impl<'a> Item<'a> {
    #[inline]
    pub fn read(reader: &mut Reader<'a>) -> Option<Item<'a>> {
        Some(match reader.u8()? {
            kind @ MESSAGE.. => {
                Item::Message { channel: Channel(kind - MESSAGE), key: 0, data: reader.sized()? }
            }
            ack::KIND => Item::Ack(Ack::read(reader)?),
            kind @ (WHOLE_SEGMENT | PART_SEGMENT) => Item::Segment(Segment {
                channel: Channel(reader.u8()?),
                holds: if kind == WHOLE_SEGMENT { Holds::Messages } else { Holds::Part },
                offset: reader.varint()?,
                data: reader.sized().filter(|data| !data.is_empty())?,
            }),
            KEYED_MESSAGE => Item::Message {
                channel: Channel(reader.u8()?),
                key: reader.varint32()?,
                data: reader.sized()?,
            },
            FRAGMENT => Item::Fragment(Piece::read(reader)?, reader.sized()?),
            RATES => Item::Rates { capacity: reader.varint32()?, arrival: reader.varint32()? },
            RECOVERED => Item::Recovered(reader.varint32()?),
            CREDIT => Item::Credit { channel: Channel(reader.u8()?), limit: reader.varint()? },
            CLOSE => Item::Close(Close {
                cause: reader.u8()?,
                data_left: reader.u8()? & 1 != 0,
                code: reader.varint32()?,
                text: reader.sized()?,
            }),
            CHALLENGE => Item::Challenge(reader.u64()?),
            RESPONSE => Item::Response(reader.u64()?),
            CLOCK => Item::Clock(reader.varint()?),
            PADDING => reader.bytes(reader.0.len()).map(|_| Item::Skipped)?,
            kind @ EXTENSION..MESSAGE => match (kind, reader.sized()?) {
                (WIDE_FRAGMENT, data) => Piece::read_wide(data).unwrap_or(Item::Skipped),
                (PARITY, data) => Item::Parity(data),
                (IDLENESS, data) => Reader(data).varint32().map_or(Item::Skipped, Item::Idleness),
                (ABANDON_SEGMENT, data) => Segment::read_abandonment(data).unwrap_or(Item::Skipped),
                (ARRIVAL, data) => read_arrival(data).unwrap_or(Item::Skipped),
                (announcement::KIND, data) => {
                    Announcement::read(data).map_or(Item::Skipped, Item::Announcement)
                }
                _ => Item::Skipped,
            },
            _ => return None,
        })
    }

    /// Appends the item. Acknowledgements and segments have writers of their own, since their
    /// contents do not lie in one slice.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        let mut numbers = |kind: &[u8], varints: &[u64]| {
            out.extend_from_slice(kind);
            varints.iter().for_each(|value| out.put_varint(*value));
        };
        match *self {
            Item::Message { channel, key, data } => write_message(out, channel, key, data),
            Item::Fragment(Piece::First { count, channel, key }, data) => {
                numbers(&[FRAGMENT, FIRST_FRAGMENT | (count - 1) as u8, channel.0], &[key.into()]);
                out.put_sized(data);
            }
            Item::Fragment(Piece::Later { distance }, data) => {
                numbers(&[FRAGMENT, distance as u8], &[]);
                out.put_sized(data);
            }
            Item::WideFragment(piece, data) => piece.write_wide(data, out),
            Item::Parity(contents) => {
                out.push(PARITY);
                out.put_sized(contents);
            }
            Item::Close(Close { cause, data_left, code, text }) => {
                numbers(&[CLOSE, cause, data_left.into()], &[code.into()]);
                out.put_sized(text);
            }
            Item::Segment(Segment { channel, holds, offset, data }) => {
                Segment::begin(out, channel, holds, offset, data.len());
                out.extend_from_slice(data);
            }
            Item::Ack(ack) => {
                let runs: Vec<_> = ack.runs().collect();
                Ack::write(out, usize::MAX, ack.newest.into(), ack.delay, &runs);
            }
            Item::Rates { capacity, arrival } => {
                numbers(&[RATES], &[capacity.into(), arrival.into()]);
            }
            Item::Recovered(count) => numbers(&[RECOVERED], &[count.into()]),
            Item::Credit { channel, limit } => numbers(&[CREDIT, channel.0], &[limit]),
            Item::Clock(micros) => numbers(&[CLOCK], &[micros]),
            Item::Arrival { number, micros } => {
                let [_, high, middle, low] = number.to_be_bytes();
                numbers(&[ARRIVAL, 3 + varint_len(micros) as u8, high, middle, low], &[micros]);
            }
            Item::Challenge(token) => {
                out.extend([CHALLENGE].into_iter().chain(token.to_be_bytes()))
            }
            Item::Response(token) => out.extend([RESPONSE].into_iter().chain(token.to_be_bytes())),
            Item::Announcement(announcement) => announcement.write(out),
            Item::Idleness(changes) => {
                numbers(&[IDLENESS, varint_len(changes.into()) as u8], &[changes.into()]);
            }
            Item::Skipped => out.extend_from_slice(&[UNDEFINED, 0]),
        }
    }
}

impl Segment<'_> {
    /// Writes all of the item but its `len` bytes of data.
    pub fn begin(out: &mut Vec<u8>, channel: Channel, holds: Holds, offset: u64, len: usize) {
        if holds == Holds::Abandonment {
            out.push(ABANDON_SEGMENT);
            out.put_varint((1 + varint_len(offset) + len) as u64);
            out.push(channel.0);
            return out.put_varint(offset);
        }
        let kind = if holds == Holds::Messages { WHOLE_SEGMENT } else { PART_SEGMENT };
        out.extend_from_slice(&[kind, channel.0]);
        out.put_varint(offset);
        out.put_varint(len as u64);
    }

    fn read_abandonment(contents: &[u8]) -> Option<Item<'_>> {
        let mut reader = Reader(contents);
        let (channel, offset) = (Channel(reader.u8()?), reader.varint()?);
        let data = reader.bytes(1)?;
        Some(Item::Segment(Segment { channel, holds: Holds::Abandonment, offset, data }))
    }

    /// The most data that a segment at `offset` can carry in `room`.
    pub fn capacity(room: usize, offset: u64) -> usize {
        capacity(room, 2 + varint_len(offset))
    }
}

impl Piece {
    fn read(reader: &mut Reader<'_>) -> Option<Piece> {
        match reader.u8()? {
            0 => None,
            distance @ ..FIRST_FRAGMENT => Some(Piece::Later { distance: distance.into() }),
            first => Some(Piece::First {
                count: (first - FIRST_FRAGMENT + 1).into(),
                channel: Channel(reader.u8()?),
                key: reader.varint32()?,
            }),
        }
    }

    fn read_wide(contents: &[u8]) -> Option<Item<'_>> {
        let mut reader = Reader(contents);
        let distance = reader.u16().filter(|distance| u64::from(*distance) <= MAX_WIDE_DISTANCE)?;
        let piece = match distance {
            0 => Piece::First {
                count: u16::from(reader.u8()?) + 1,
                channel: Channel(reader.u8()?),
                key: reader.varint32()?,
            },
            distance => Piece::Later { distance },
        };
        Some(Item::WideFragment(piece, reader.0))
    }

    #[cold]
    fn write_wide(self, data: &[u8], out: &mut Vec<u8>) {
        out.push(WIDE_FRAGMENT);
        match self {
            Piece::First { count, channel, key } => {
                out.put_varint((4 + varint_len(key.into()) + data.len()) as u64);
                out.extend_from_slice(&[0, 0, (count - 1) as u8, channel.0]);
                out.put_varint(key.into());
            }
            Piece::Later { distance } => {
                out.put_varint(2 + data.len() as u64);
                out.extend_from_slice(&distance.to_be_bytes());
            }
        }
        out.extend_from_slice(data);
    }

    /// The most data that a first fragment can carry in `room`.
    pub(crate) fn first_capacity(room: usize, key: u32) -> usize {
        capacity(room, 3 + varint_len(key.into()))
    }

    /// The most data that a later fragment can carry in `room`.
    pub(crate) fn later_capacity(room: usize) -> usize {
        capacity(room, 2)
    }
}

fn read_arrival(contents: &[u8]) -> Option<Item<'_>> {
    let mut reader = Reader(contents);
    Some(Item::Arrival { number: reader.u24()?, micros: reader.varint()? })
}

/// How many bytes an unfragmented unreliable message takes.
#[inline]
pub fn message_len(key: u32, len: usize) -> usize {
    sized_len(len) + if key == 0 { 1 } else { 2 + varint_len(key.into()) }
}

#[inline]
pub fn write_message(out: &mut impl Writer, channel: Channel, key: u32, data: &[u8]) {
    if key == 0 {
        out.put_byte(MESSAGE | channel.0);
    } else {
        out.put_all(&[KEYED_MESSAGE, channel.0]);
        out.put_varint(key.into());
    }
    out.put_sized(data);
}

/// The key and the bytes of the next of some messages that [`write_message`] wrote.
#[inline]
pub(crate) fn read_message<'a>(reader: &mut Reader<'a>) -> Option<(u32, &'a [u8])> {
    let key = match reader.u8()? {
        KEYED_MESSAGE => reader.u8().and(reader.varint32())?,
        _ => 0,
    };
    Some((key, reader.sized()?))
}

/// The largest unreliable message that one datagram carries, whatever its key.
pub fn max_unfragmented(datagram: usize) -> usize {
    capacity(datagram.saturating_sub(OVERHEAD), 2 + varint_len(u32::MAX.into()))
}

/// The largest unreliable message that so many fragments carry, whatever its key.
pub fn max_unreliable(max_datagram: usize, fragments: usize) -> usize {
    let room = max_datagram - OVERHEAD;
    Piece::first_capacity(room, u32::MAX) + (fragments - 1) * Piece::later_capacity(room)
}
