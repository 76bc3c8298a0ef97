//! How fast a member with a backlog takes their data, judged by the engine's queue for them.

use std::time::Duration;

use drumfire_proto::time::Time;

const PERIOD: Duration = Duration::from_secs(2);
/// A member who would need over a minute for their backlog is far behind.
const PERIODS_TO_DRAIN: usize = 30;

#[derive(Debug, Default)]
pub struct Progress {
    /// What the engine held for the member when it was last given more.
    pub queued: usize,
    last_drained: Time,
    period_began: Time,
    drained: usize,
    /// The bytes drained in the last whole period.
    rate: Option<usize>,
}

impl Progress {
    pub fn new(now: Time) -> Progress {
        Progress { queued: 0, last_drained: now, period_began: now, drained: 0, rate: None }
    }

    pub fn observe(&mut self, queued: usize, now: Time) {
        if self.queued == 0 {
            // They were given nothing, so there is nothing to judge them by.
            *self = Progress::new(now);
        } else if queued < self.queued {
            self.drained += self.queued - queued;
            self.last_drained = now;
        }
        if now - self.period_began >= PERIOD {
            self.rate = Some(std::mem::take(&mut self.drained));
            self.period_began = now;
        }
    }

    pub fn is_far_behind(&self, backlog: usize) -> bool {
        self.rate.is_some_and(|rate| backlog > rate * PERIODS_TO_DRAIN)
    }

    pub fn stalled_for(&self, now: Time) -> Duration {
        now - self.last_drained
    }
}
