//! The clear header of a data datagram.

use std::time::Duration;

use super::bytes::Reader;

pub const HEADER: usize = 8;
pub const TAG: usize = 16;
/// What every data datagram costs before its first item.
pub const OVERHEAD: usize = HEADER + TAG;

/// How long [`Urgency::Soon`] may wait: just over a 30 Hz tick, so that the ack rides with the game.
pub const ACK_DELAY: Duration = Duration::from_millis(35);
/// Bounds what the peer must remember when it asks for no acknowledgements.
pub const MAX_UNACKNOWLEDGED: u32 = 32;

const PAIR: u8 = 0x04;
const MEASURE: u8 = 0x08;
const NUMBER_SPAN: u64 = 1 << 24;

/// How soon the sender wants the datagram acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// It carries only acknowledgements, and is outside congestion control.
    None,
    /// With whatever is sent next.
    Lazy,
    /// Within [`ACK_DELAY`].
    Soon,
    /// At once.
    Prompt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub urgency: Urgency,
    /// One of two equal datagrams sent back to back.
    pub pair: bool,
    /// The sender wants the link's capacity and the arrival rate reported.
    pub measure: bool,
    pub connection: u32,
    /// The low 24 bits of the datagram's number.
    pub number: u32,
}

impl Header {
    /// A mask for the first byte, and what it leaves in a datagram of [`Urgency::Lazy`]. Such a one
    /// has no reliable data and wants no receipt.
    pub const LAZY: (u8, u8) = (!(PAIR | MEASURE), Urgency::Lazy as u8);

    pub fn read(datagram: &[u8]) -> Option<Header> {
        let mut reader = Reader(datagram);
        let flags = reader.u8().filter(|flags| *flags < 0x10 && datagram.len() >= OVERHEAD)?;
        let urgencies = [Urgency::None, Urgency::Lazy, Urgency::Soon, Urgency::Prompt];
        Some(Header {
            urgency: urgencies[usize::from(flags & 3)],
            pair: flags & PAIR != 0,
            measure: flags & MEASURE != 0,
            connection: reader.u32()?,
            number: reader.u24()?,
        })
    }

    /// The header's first byte, which depends on what the datagram ends up carrying.
    pub fn flags(urgency: Urgency, pair: bool, measure: bool) -> u8 {
        urgency as u8 | if pair { PAIR } else { 0 } | if measure { MEASURE } else { 0 }
    }

    /// Writes a header whose flags are yet to be set.
    pub fn begin(out: &mut Vec<u8>, connection: u32, number: u64) {
        let header = u64::from(connection) << 24 | (number % NUMBER_SPAN);
        out.extend_from_slice(&header.to_be_bytes());
    }
}

/// The number nearest to `expected` that has these low 24 bits.
pub(crate) fn expand(low: u32, expected: u64) -> u64 {
    let ahead = u64::from(low).wrapping_sub(expected) % NUMBER_SPAN;
    match (expected + ahead).checked_sub(NUMBER_SPAN) {
        Some(behind) if ahead >= NUMBER_SPAN / 2 => behind,
        _ => expected + ahead,
    }
}
