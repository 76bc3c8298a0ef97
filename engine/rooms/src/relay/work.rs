//! What messages cost the relay, and how much of that one member may cause without waiting their turn.

use std::time::Duration;

use drumfire_proto::fairness::TokenBucket;
use drumfire_proto::time::Time;

/// A second's worth of [`work`]: sixteen messages a tick at 60 Hz, to a room of 64.
const WORK_PER_SECOND: u64 = 1 << 16;
/// How far ahead of that rate a member may run.
const BURST: Duration = Duration::from_millis(100);

/// What a message costs the relay and the shards, in units of one small message to one receiver.
/// Each kilobyte counts as one more. Commands and pages of the room list count against the same limit.
pub fn work(size: usize, receivers: usize) -> usize {
    receivers * (1 + size / 1024)
}

/// Takes so much work from a member's rate limit, if that covers it.
pub fn try_spend(limit: &mut TokenBucket, work: usize, now: Time) -> bool {
    limit.try_spend(Duration::from_nanos(1_000_000_000 / WORK_PER_SECOND * work as u64), BURST, now)
}
