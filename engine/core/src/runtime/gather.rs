//! How long a receive stage leaves its socket alone. A wake-up costs as much as a datagram, so an
//! idle stage wakes for each arrival, and a loaded one lets them collect.

use std::net::SocketAddr;
use std::time::Duration;

use drumfire_proto::time::{Time, nanos};

/// So many arrivals within the gather time are load; under half as many, load has ended.
const LOAD: u64 = 8;
/// Datagrams this large, one after another from one address, are a single arrival: one transfer is
/// no load, and a pause would only slow it down.
const TRANSFER_BYTES: usize = 768;
/// So many bytes are worth a wake-up, however soon they have collected.
const WORTH_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub struct Gather {
    /// `threads.gather`.
    longest: Duration,
    pause: Duration,
    /// The present measurement: since when, and what has come.
    since: Time,
    arrivals: u64,
    bytes: u64,
    last: Option<SocketAddr>,
}

impl Gather {
    pub fn new(longest: Duration) -> Gather {
        Gather {
            longest,
            pause: Duration::ZERO,
            since: Time::ZERO,
            arrivals: 0,
            bytes: 0,
            last: None,
        }
    }

    #[inline]
    pub fn count(&mut self, bytes: usize, from: SocketAddr) {
        let continues = bytes >= TRANSFER_BYTES && self.last.replace(from) == Some(from);
        self.arrivals += u64::from(!continues);
        self.bytes += bytes as u64;
    }

    /// The time from a read that emptied the socket to the next; zero to wake for the next arrival.
    pub fn pause(&mut self, now: Time) -> Duration {
        let (elapsed, longest) = (nanos(now - self.since), nanos(self.longest));
        if elapsed >= longest {
            let load = if self.pause.is_zero() { LOAD } else { LOAD / 2 };
            let loaded = self.arrivals.saturating_mul(longest) >= load.saturating_mul(elapsed);
            let worth = elapsed.saturating_mul(WORTH_BYTES) / self.bytes.max(1);
            self.pause = Duration::from_nanos(if loaded { worth.min(longest) } else { 0 });
            (self.since, self.arrivals, self.bytes) = (now, 0, 0);
        }
        self.pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// The pause after each millisecond, in which so many datagrams of a size came from so many ports.
    fn pauses(traffic: &[(u16, usize, u16)]) -> Vec<u128> {
        let (mut gather, mut now) = (Gather::new(MS), Time::ZERO);
        let mut pause = |&(count, bytes, ports): &(u16, usize, u16)| {
            (0..count).for_each(|n| gather.count(bytes, ([127, 0, 0, 1], n % ports).into()));
            now += MS;
            gather.pause(now).as_micros()
        };
        traffic.iter().map(&mut pause).collect()
    }

    #[test]
    fn load_begins_at_eight_arrivals_and_ends_under_four() {
        assert_eq!(pauses(&[7, 8, 4, 3, 7].map(|count| (count, 100, 1))), [0, 1000, 1000, 0, 0]);
    }

    #[test]
    fn one_transfer_is_never_paused_and_many_only_briefly() {
        assert_eq!(pauses(&[(256, 1024, 1), (256, 1024, 16)]), [0, 250]);
    }
}
