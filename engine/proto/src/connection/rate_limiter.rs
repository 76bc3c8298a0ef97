//! The limits on how much one connection may send us. They apply after authentication, so that
//! forgeries cannot use up a player's allowance.

use std::time::Duration;

use crate::context::ProtocolConfig;
use crate::fairness::TokenBucket;
use crate::time::Time;

/// How far ahead of its rates a connection may run.
const BURST: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub struct RateLimiter {
    datagrams: TokenBucket,
    bytes: TokenBucket,
}

impl RateLimiter {
    /// Datagrams that are at least half full count only as bytes: a transfer needs far more of them
    /// a second than any game needs small ones.
    pub fn admits(
        &mut self,
        size: usize,
        max_datagram: usize,
        now: Time,
        protocol: &ProtocolConfig,
    ) -> bool {
        let is_small = size < max_datagram / 2;
        if self.bytes.ready_at(BURST) > now || (is_small && self.datagrams.ready_at(BURST) > now) {
            return false;
        }
        let time_for = |count: u64, rate: u64| Duration::from_nanos(count * 1_000_000_000 / rate);
        self.datagrams.spend(time_for(is_small.into(), protocol.datagrams_per_second), now);
        self.bytes.spend(time_for(size as u64, protocol.bytes_per_second), now);
        true
    }
}
