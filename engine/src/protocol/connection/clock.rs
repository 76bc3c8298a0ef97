//! A client's estimate of the server's clock.

use std::time::Duration;

use crate::protocol::time::Time;

/// The two clocks may drift apart by one part in this many.
const DRIFT: u32 = 5000;

/// Keeps the reading that was delayed least, which is the one that puts the server furthest ahead.
#[derive(Clone, Copy, Debug, Default)]
pub struct RemoteClock(Option<(Duration, Time)>);

impl RemoteClock {
    pub fn sample(&mut self, reading: Duration, arrived: Time) {
        let assured = |(best, at): (Duration, Time)| best + (arrived - at) - (arrived - at) / DRIFT;
        if self.0.is_none_or(|best| reading >= assured(best)) {
            self.0 = Some((reading, arrived));
        }
    }

    pub fn read(&self, now: Time, one_way: Duration) -> Option<Duration> {
        self.0.map(|(reading, at)| reading + (now - at) + one_way)
    }
}
