//! When a receive stage next reads its socket. The policy is pure: it is told the time, what has
//! arrived and what the shards want.
//!
//! A wake-up costs as much as several datagrams, and until the game polls, a datagram is as well off
//! in the socket as in the inbox. So the stage sleeps for as long as nobody is the worse for it: until
//! just before the next poll, until a player needs an answer, or until the socket could fill. If few
//! datagrams would collect by then, it wakes for each instead, and under load it gathers them briefly.

use std::net::SocketAddr;
use std::time::Duration;

use drumfire_proto::time::{Time, nanos};
use drumfire_udp::SendBuffer;

/// The longest that a datagram waits: a 30 Hz tick, and under what the protocol allows an
/// acknowledgement to wait.
const LONGEST_WAIT: Duration = Duration::from_micros(33_500);
/// A read ends this long before the poll, in case its timer is late. A short wait has a margin in
/// proportion, since few datagrams are at stake.
const MARGIN: Duration = Duration::from_millis(1);
const MARGIN_SHARE: u32 = 4;
/// The seconds that a datagram takes from the socket to the inbox, on a slow machine.
const SECONDS_PER_DATAGRAM: f64 = 6e-6;
/// The buffer must hold a burst from every player at once, at so many bytes a second each, beside a
/// multiple of the usual traffic.
const BURST_RATE: f64 = 1.25e6;
const HEADROOM: f64 = 3.0;
/// A timer saves wake-ups only if so many datagrams collect meanwhile.
const WORTH_WAITING: f64 = 2.0;
/// The rates are averages over about this long, in seconds.
const RATE_WINDOW: f64 = 0.1;

/// So many arrivals within the gather time are load; under half as many, load has ended.
const LOAD: u64 = 8;
/// A datagram of this size is probably part of a transfer.
const TRANSFER_BYTES: usize = 768;
/// So many bytes are worth a wake-up, however soon they have collected.
const WORTH_BYTES: u64 = 64 << 10;

/// What a shard, or all of them, want of the receive stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    /// The earliest that the game polls. A time in the past asks for each datagram at once.
    pub next_poll: Time,
    /// The longest that a player's datagram may wait for its answer.
    pub within: Duration,
}

impl Demand {
    pub const NONE: Demand = Demand { next_poll: Time::NEVER, within: Duration::MAX };

    pub fn and(self, other: Demand) -> Demand {
        Demand {
            next_poll: self.next_poll.min(other.next_poll),
            within: self.within.min(other.within),
        }
    }
}

#[derive(Debug)]
pub struct ReadPolicy {
    /// The bytes that can wait in the socket and keep their arrival times.
    capacity: f64,
    last_read: Time,
    /// How long the socket takes to fill at the worst.
    fill_time: Duration,
    datagrams: Rate,
    /// As the socket's buffer counts them.
    bytes: Rate,
    gather: Gather,
}

impl ReadPolicy {
    /// `gather` is `threads.gather`.
    pub fn new(gather: Duration, capacity: usize) -> ReadPolicy {
        ReadPolicy {
            capacity: capacity as f64,
            last_read: Time::ZERO,
            fill_time: Duration::ZERO,
            datagrams: Rate::default(),
            bytes: Rate::default(),
            gather: Gather { longest: gather, ..Gather::default() },
        }
    }

    #[inline]
    pub fn count(&mut self, bytes: usize, from: SocketAddr) {
        self.datagrams.count += 1;
        self.bytes.count += SendBuffer::cost(bytes) as u64;
        self.gather.count(bytes, from);
    }

    /// Follows a read that emptied a socket to which so many players send.
    pub fn emptied(&mut self, now: Time, players: usize) {
        let elapsed = (now - self.last_read).as_secs_f64();
        self.last_read = now;
        self.datagrams.update(elapsed);
        self.bytes.update(elapsed);
        let worst = BURST_RATE * players.max(1) as f64 + HEADROOM * self.bytes.per_second;
        self.fill_time = Duration::from_secs_f64(self.capacity / worst);
        self.gather.update(now);
    }

    pub fn last_read(&self) -> Time {
        self.last_read
    }

    /// The time of the next read, or `None` for as soon as a datagram arrives.
    pub fn next_read(&self, demand: Demand) -> Option<Time> {
        let rate = self.datagrams.per_second;
        let until_poll = (demand.next_poll - self.last_read).min(2 * LONGEST_WAIT);
        let before_poll = until_poll - MARGIN.min(until_poll / MARGIN_SHARE);
        // The longer the wait, the more there is to work through.
        let for_poll = before_poll.div_f64(1.0 + rate * SECONDS_PER_DATAGRAM);
        // On a path this short, a timer would be the greater part of the round trip.
        let within =
            if demand.within < self.gather.longest { Duration::ZERO } else { demand.within };
        let free = for_poll.min(within).min(self.fill_time).min(LONGEST_WAIT);
        let is_worth_it = rate * free.as_secs_f64() >= WORTH_WAITING;
        let wait = if is_worth_it { free.max(self.gather.pause) } else { self.gather.pause };
        (!wait.is_zero()).then(|| self.last_read + wait)
    }
}

/// A moving average.
#[derive(Debug, Default)]
struct Rate {
    /// Since the last update.
    count: u64,
    per_second: f64,
}

impl Rate {
    fn update(&mut self, elapsed: f64) {
        let count = std::mem::take(&mut self.count) as f64;
        self.per_second = (self.per_second * RATE_WINDOW + count) / (RATE_WINDOW + elapsed);
    }
}

/// The pause between reads under load, which delays every datagram and so is short.
#[derive(Debug, Default)]
struct Gather {
    longest: Duration,
    pause: Duration,
    /// The present measurement: since when, and what has come.
    since: Time,
    arrivals: u64,
    bytes: u64,
    last: Option<SocketAddr>,
}

impl Gather {
    /// Large datagrams, one after another from one address, are a single arrival: one transfer is no
    /// load, and a pause would only slow it down.
    #[inline]
    fn count(&mut self, bytes: usize, from: SocketAddr) {
        let continues = bytes >= TRANSFER_BYTES && self.last.replace(from) == Some(from);
        self.arrivals += u64::from(!continues);
        self.bytes += bytes as u64;
    }

    fn update(&mut self, now: Time) {
        let (elapsed, longest) = (nanos(now - self.since), nanos(self.longest));
        if elapsed >= longest {
            let load = if self.pause.is_zero() { LOAD } else { LOAD / 2 };
            let loaded = self.arrivals.saturating_mul(longest) >= load.saturating_mul(elapsed);
            let worth = elapsed.saturating_mul(WORTH_BYTES) / self.bytes.max(1);
            self.pause = Duration::from_nanos(if loaded { worth.min(longest) } else { 0 });
            (self.since, self.arrivals, self.bytes) = (now, 0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);
    const AT_ONCE: Demand = Demand { next_poll: Time::ZERO, ..Demand::NONE };

    /// After each millisecond, in which so many datagrams of a size came from so many ports, the
    /// wait in microseconds for a game that wants them at once.
    fn pauses(traffic: &[(u16, usize, u16)]) -> Vec<u128> {
        let (mut policy, mut now) = (ReadPolicy::new(MS, 8 << 20), Time::ZERO);
        let mut pause = |&(count, bytes, ports): &(u16, usize, u16)| {
            (0..count).for_each(|n| policy.count(bytes, ([127, 0, 0, 1], n % ports).into()));
            now += MS;
            policy.emptied(now, 1);
            policy.next_read(AT_ONCE).map_or(0, |at| (at - now).as_micros())
        };
        traffic.iter().map(&mut pause).collect()
    }

    /// The wait in milliseconds of a stage whose players each send at 30 Hz.
    fn wait(
        players: usize,
        capacity: usize,
        until_poll: Duration,
        within: Duration,
    ) -> Option<u128> {
        let (mut policy, mut now) = (ReadPolicy::new(MS, capacity), Time::ZERO);
        for _ in 0..100 {
            (0..players).for_each(|_| policy.count(100, ([127, 0, 0, 1], 1).into()));
            now += Duration::from_secs(1) / 30;
            policy.emptied(now, players);
        }
        let read = policy.next_read(Demand { next_poll: now + until_poll, within });
        read.map(|at| (at - now).as_millis())
    }

    #[test]
    fn load_begins_at_eight_arrivals_and_ends_under_four() {
        assert_eq!(pauses(&[7, 8, 4, 3, 7].map(|count| (count, 100, 1))), [0, 1000, 1000, 0, 0]);
    }

    #[test]
    fn one_transfer_is_never_paused_and_many_only_briefly() {
        assert_eq!(pauses(&[(256, 1024, 1), (256, 1024, 16)]), [0, 250]);
    }

    #[test]
    fn the_wait_ends_at_the_first_of_the_poll_a_need_a_full_socket_and_the_ack_delay() {
        let (ample, any) = (8 << 20, Duration::MAX);
        assert_eq!(wait(100, ample, 20 * MS, any), Some(18));
        assert_eq!(wait(100, ample, 20 * MS, 5 * MS), Some(5));
        assert_eq!(wait(100, 416 << 10, 20 * MS, any), Some(3));
        assert_eq!(wait(100, ample, 500 * MS, any), Some(33));
    }

    #[test]
    fn a_stage_wakes_for_each_datagram_if_few_would_collect_or_they_have_no_timestamps() {
        assert_eq!(wait(1, 8 << 20, 33 * MS, Duration::MAX), None);
        assert_eq!(wait(100, 0, 33 * MS, Duration::MAX), None);
        assert_eq!(wait(100, 8 << 20, 33 * MS, MS / 2), None);
    }
}
