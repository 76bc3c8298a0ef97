//! Each member's rate limit on the relay's CPU, kept by their worker. What is over it waits its turn.

use std::time::Duration;

use drumfire_proto::time::Time;

/// A second's worth of [`work`]: sixteen messages a tick at 60 Hz, to a room of 64.
const WORK_PER_SECOND: u64 = 1 << 16;
/// How far ahead of that rate a member may run.
const BURST: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Allowance {
    /// The time by which all that was passed on is paid for.
    paid_by: Time,
}

/// What a message costs the relay and the shards, in units of one small message to one receiver.
pub fn work(size: usize, receivers: usize) -> usize {
    receivers * (1 + size / 1024)
}

impl Allowance {
    /// Pays for so much work, if the allowance covers it.
    pub fn spend(&mut self, work: usize, now: Time) -> bool {
        let cost = Duration::from_nanos(1_000_000_000 / WORK_PER_SECOND * work as u64);
        let paid_by = self.paid_by.max(now) + cost;
        let is_covered = paid_by <= now + BURST;
        if is_covered {
            self.paid_by = paid_by;
        }
        is_covered
    }
}
