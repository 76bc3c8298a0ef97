//! The contents of every message: a stamp saying when it was due, then a known pattern.

use std::time::Duration;

use super::BULK_BYTES;
use crate::clock::Time;
use crate::transport::Mode;

pub const STAMP_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub due: Time,
    /// Counts from 1 for each player.
    pub sequence: u32,
    pub player: u16,
    pub mode: Mode,
}

/// Writes messages and checks them.
pub struct Payloads {
    /// The last stamp written, then the pattern.
    bytes: Vec<u8>,
}

impl Payloads {
    pub fn new() -> Self {
        // A prime period, so that pieces joined at the wrong offset do not match.
        Self { bytes: (0..BULK_BYTES).map(|offset| (offset % 251) as u8).collect() }
    }

    pub fn write(&mut self, stamp: Stamp, len: usize) -> &[u8] {
        self.bytes[..8].copy_from_slice(&(stamp.due.as_nanos() as u64).to_le_bytes());
        self.bytes[8..12].copy_from_slice(&stamp.sequence.to_le_bytes());
        self.bytes[12..14].copy_from_slice(&stamp.player.to_le_bytes());
        self.bytes[14] = stamp.mode as u8;
        &self.bytes[..len]
    }

    /// The message's stamp, unless it is damaged or not of the length that `len` gives its mode.
    pub fn read(&self, message: &[u8], len: impl Fn(Mode) -> usize) -> Option<Stamp> {
        let (head, pattern) = message.split_first_chunk::<STAMP_BYTES>()?;
        let mode = *[Mode::Unreliable, Mode::Sequenced, Mode::Reliable].get(head[14] as usize)?;
        (pattern == self.bytes.get(STAMP_BYTES..len(mode))?).then_some(Stamp {
            due: Duration::from_nanos(u64::from_le_bytes(*head.first_chunk()?)),
            sequence: u32::from_le_bytes(*head[8..].first_chunk()?),
            player: u16::from_le_bytes(*head[12..].first_chunk()?),
            mode,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_intact_message_reads_back() {
        let due = Duration::from_nanos(123_456_789_012);
        let stamp = Stamp { due, sequence: 9, player: 14_999, mode: Mode::Reliable };
        let mut payloads = Payloads::new();
        let mut message = payloads.write(stamp, 100).to_vec();
        assert_eq!(payloads.read(&message, |_| 100), Some(stamp));
        assert_eq!(payloads.read(&message[..99], |_| 100), None);
        assert_eq!(payloads.read(&message[..3], |_| 100), None);
        message[50] ^= 1;
        assert_eq!(payloads.read(&message, |_| 100), None);
    }
}
