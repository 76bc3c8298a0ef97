//! Members' messages, on their way to the relay and from it.

use super::fields::{id, varint16};
use crate::rooms::member::{MemberId, To};
use crate::wire::bytes::{Reader, Writer, varint_len};

/// The most ids in a message's list of targets.
pub const MAX_TARGETS: usize = 255;

const TO_OTHERS: u8 = 0x01;
const TO_ONE: u8 = 0x02;
const TO_GROUP: u8 = 0x03;
const TO_HOST: u8 = 0x04;
const TO_LIST: u8 = 0x05;

/// So many ways can lead from one sender to one receiver, for each value of the `direct` bit.
const ROUTES: u32 = 1 << 15;
/// On the way from the relay, the routes below this are members' tags and the rest are for groups.
pub const TAGS: u32 = ROUTES / 2;
/// On the way to the relay, the routes from this one on are for lists.
const FIRST_LIST: u32 = 0x200;

/// The part of a member's id that goes into a key. No two members of a room share it at one time,
/// and none has 0.
pub fn tag(member: MemberId) -> u32 {
    member.0 % TAGS
}

/// The transport's key for a message, within which alone a newer one supersedes an older. `route`
/// stands for the target on the way to the relay, and for the sender on the way from it.
pub fn transport_key(route: u32, direct: bool, key: u16) -> u32 {
    u32::from(key) << 16 | route << 1 | u32::from(direct)
}

/// The route of the list with this number, among those that a member has sent to.
pub fn list_route(number: u32) -> u32 {
    FIRST_LIST + number % (ROUTES - FIRST_LIST)
}

/// Whom a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience<'a> {
    To(To),
    List(Ids<'a>),
}

/// Big-endian ids that rise, so that the relay can search them where they lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ids<'a>(pub &'a [[u8; 4]]);

impl Ids<'_> {
    pub fn contains(self, member: MemberId) -> bool {
        self.0.binary_search(&member.0.to_be_bytes()).is_ok()
    }
}

/// How a receiver came to get a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Others,
    Direct,
    Group(u8),
}

impl Audience<'_> {
    pub fn via(self) -> Via {
        match self {
            Audience::To(To::Others) => Via::Others,
            Audience::To(To::Group(group)) => Via::Group(group),
            Audience::To(To::Member(_) | To::Host) | Audience::List(_) => Via::Direct,
        }
    }
}

/// A message on its way to the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Submission<'a> {
    pub to: Audience<'a>,
    pub key: u16,
    pub data: &'a [u8],
}

impl<'a> Submission<'a> {
    /// Replaces what `out` holds, and returns the key to send it with.
    pub fn encode(&self, out: &mut Vec<u8>) -> u32 {
        out.clear();
        let (route, direct) = match self.to {
            Audience::To(To::Others) => {
                out.push(TO_OTHERS);
                (0, false)
            }
            Audience::To(To::Member(member)) => {
                out.push(TO_ONE);
                out.put_varint(member.0.into());
                (member.0 % ROUTES, true)
            }
            Audience::To(To::Group(group)) => {
                out.extend([TO_GROUP, group]);
                (0x100 + u32::from(group), false)
            }
            Audience::To(To::Host) => {
                out.push(TO_HOST);
                (1, false)
            }
            Audience::List(Ids(ids)) => {
                out.extend([TO_LIST, ids.len() as u8]);
                out.extend_from_slice(ids.as_flattened());
                (2, false)
            }
        };
        out.put_varint(self.key.into());
        out.extend_from_slice(self.data);
        transport_key(route, direct, self.key)
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<Submission<'a>> {
        let mut reader = Reader(bytes);
        let to = match reader.u8()? {
            TO_OTHERS => Audience::To(To::Others),
            TO_ONE => Audience::To(To::Member(id(&mut reader)?)),
            TO_GROUP => Audience::To(To::Group(reader.u8()?)),
            TO_HOST => Audience::To(To::Host),
            TO_LIST => {
                let count = usize::from(reader.u8()?);
                let (ids, _) = reader.bytes(4 * count)?.as_chunks();
                ids.is_sorted_by(|a, b| a < b).then_some(Audience::List(Ids(ids)))?
            }
            _ => return None,
        };
        Some(Submission { to, key: varint16(&mut reader)?, data: reader.0 })
    }
}

/// A message on its way from the relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relayed<'a> {
    pub from: MemberId,
    pub via: Via,
    pub key: u16,
    pub data: &'a [u8],
}

impl<'a> Relayed<'a> {
    /// The bytes before the data.
    pub fn header_len(from: MemberId, via: Via, key: u16) -> usize {
        let group = usize::from(matches!(via, Via::Group(_)));
        1 + group + varint_len(from.0.into()) + varint_len(key.into())
    }

    /// Replaces what `out` holds, and returns the key to send it with.
    pub fn encode(&self, out: &mut Vec<u8>) -> u32 {
        out.clear();
        match self.via {
            Via::Others => out.push(TO_OTHERS),
            Via::Direct => out.push(TO_ONE),
            Via::Group(group) => out.extend([TO_GROUP, group]),
        }
        out.put_varint(self.from.0.into());
        out.put_varint(self.key.into());
        out.extend_from_slice(self.data);
        transport_key(tag(self.from), self.via == Via::Direct, self.key)
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Relayed<'a>> {
        let mut reader = Reader(bytes);
        let via = match reader.u8()? {
            TO_OTHERS => Via::Others,
            TO_ONE => Via::Direct,
            TO_GROUP => Via::Group(reader.u8()?),
            _ => return None,
        };
        let (from, key) = (id(&mut reader)?, varint16(&mut reader)?);
        Some(Relayed { from, via, key, data: reader.0 })
    }
}
