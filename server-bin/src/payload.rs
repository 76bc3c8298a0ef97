//! What the built-in games and the load generator share to check payloads: a checksum, a window
//! that spots duplicates, and a time that the other side can read.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bytes::{Buf, BufMut};

pub const CHECKSUM: usize = 4;

/// Ends a payload with the CRC-32 of the rest.
pub fn seal(payload: &mut [u8]) {
    let (body, checksum) = payload.split_at_mut(payload.len() - CHECKSUM);
    checksum.copy_from_slice(&crc32fast::hash(body).to_le_bytes());
}

/// The body of a sealed payload, if it is whole and of this size.
pub fn open(payload: &[u8], size: usize) -> Option<&[u8]> {
    let (body, checksum) = payload.split_last_chunk::<CHECKSUM>()?;
    (payload.len() == size && crc32fast::hash(body).to_le_bytes() == *checksum).then_some(body)
}

/// Which of the last 128 numbers have come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Seen {
    highest: u32,
    bits: u128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Newest,
    Late,
    Duplicate,
    /// From before the window, so nothing can be said of it.
    Forgotten,
}

impl Seen {
    pub fn note(&mut self, number: u32) -> Arrival {
        let ahead = number.wrapping_sub(self.highest);
        if ahead.cast_signed() > 0 || self.bits == 0 {
            self.bits = self.bits.checked_shl(ahead).unwrap_or(0) | 1;
            self.highest = number;
            return Arrival::Newest;
        }
        match 1u128.checked_shl(ahead.wrapping_neg()) {
            None => Arrival::Forgotten,
            Some(bit) if self.bits & bit != 0 => Arrival::Duplicate,
            Some(bit) => {
                self.bits |= bit;
                Arrival::Late
            }
        }
    }
}

/// A moment at the server, by two clocks: the wall clock is exact for a client on the same machine,
/// and any other client has an estimate of the server's own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp {
    pub wall: Duration,
    pub server: Duration,
}

impl Stamp {
    /// The stamp of a moment that has passed.
    pub fn of(moment: Instant, server: &drumfire::Server) -> Stamp {
        let age = moment.elapsed();
        Stamp { wall: wall_clock().saturating_sub(age), server: server.time().saturating_sub(age) }
    }

    pub fn get(bytes: &mut &[u8]) -> Stamp {
        let [wall, server] = [(); 2].map(|()| Duration::from_micros(bytes.get_u64_le()));
        Stamp { wall, server }
    }

    pub fn put(&self, out: &mut impl BufMut) {
        [self.wall, self.server].iter().for_each(|time| out.put_u64_le(time.as_micros() as u64));
    }
}

pub fn wall_clock() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_or_other_size_fails_the_check() {
        let mut payload = [7; 32];
        seal(&mut payload);
        assert_eq!(open(&payload, 32), Some(&[7; 28][..]));
        assert_eq!(open(&payload, 64), None);
        assert_eq!(open(&[], 0), None);
        for bit in 0..256 {
            let mut damaged = payload;
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(open(&damaged, 32), None);
        }
    }

    #[test]
    fn the_window_tells_late_from_duplicate() {
        use Arrival::*;
        for first in [0, u32::MAX - 1] {
            let mut seen = Seen::default();
            let arrivals = [0, 0, 2, 1, 1, 500, 373, 372].map(|n| seen.note(first.wrapping_add(n)));
            assert_eq!(
                arrivals,
                [Newest, Duplicate, Newest, Late, Duplicate, Newest, Late, Forgotten]
            );
        }
    }
}
