//! A rate limit, kept as the generic cell rate algorithm keeps it: as one time.

use std::time::Duration;

use crate::time::Time;

/// Costs are times at the allowed rate, and so is the burst by which a user may run ahead of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct TokenBucket {
    /// The time by which all that was spent is paid for.
    paid_by: Time,
}

impl TokenBucket {
    /// From when more may be spent. With no burst, that is when the bucket is full again.
    #[inline]
    pub fn ready_at(&self, burst: Duration) -> Time {
        self.paid_by - burst
    }

    #[inline]
    pub fn spend(&mut self, cost: Duration, now: Time) {
        self.paid_by = self.paid_by.max(now) + cost;
    }

    /// Spends only if the whole cost is within the burst.
    #[inline]
    pub fn try_spend(&mut self, cost: Duration, burst: Duration, now: Time) -> bool {
        let is_covered = self.paid_by.max(now) + cost <= now + burst;
        if is_covered {
            self.spend(cost, now);
        }
        is_covered
    }
}
