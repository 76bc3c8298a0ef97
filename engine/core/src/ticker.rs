//! A steady tick for a game loop.

use std::time::{Duration, Instant};

use drumfire_proto::time::period;

use crate::environment::Environment;
use crate::runtime::clock::Clock;
use crate::runtime::tick::state_tick;

/// Paces a loop on absolute deadlines, so that the time spent in a tick does not add up to drift.
/// A server that is polled once in each of its ticks knows from it how long it can sleep.
#[derive(Clone, Debug)]
pub struct Ticker {
    period: Duration,
    next: Instant,
    tick: u64,
    environment: Environment,
}

impl Ticker {
    /// Ticks so many times a second; at least once.
    pub fn hz(rate: u32) -> Ticker {
        Ticker::every(period(rate))
    }

    /// Ticks once each period.
    pub fn every(period: Duration) -> Ticker {
        let environment = Environment::current();
        Ticker { period, next: environment.now() + period, tick: 0, environment }
    }

    /// As if it had begun with this clock.
    pub(crate) fn since(clock: &Clock, rate: u32) -> Ticker {
        let (period, now) = (period(rate), clock.environment.now());
        let elapsed = now.saturating_duration_since(clock.origin).as_nanos();
        let into_tick = Duration::from_nanos((elapsed % period.as_nanos()) as u64);
        Ticker {
            period,
            next: now + period - into_tick,
            tick: (elapsed / period.as_nanos()) as u64,
            environment: clock.environment.clone(),
        }
    }

    /// The number of the tick that the last [`wait`](Self::wait) began. Skipped ticks count.
    pub fn tick(&self) -> u64 {
        self.tick
    }

    /// Sleeps until the next tick. A loop that has fallen whole periods behind skips those ticks
    /// rather than run them in a burst; this returns how many.
    pub fn wait(&mut self) -> u32 {
        self.environment.sleep(self.next.saturating_duration_since(self.environment.now()));
        let skipped = self.advance(self.environment.now());
        state_tick(self.next - self.period, self.next);
        skipped
    }

    fn advance(&mut self, now: Instant) -> u32 {
        let late = now.saturating_duration_since(self.next);
        let skipped = late.as_nanos().checked_div(self.period.as_nanos()).unwrap_or(0);
        let skipped = skipped.min((u32::MAX - 1).into()) as u32;
        self.next += self.period * (skipped + 1);
        self.tick += u64::from(skipped) + 1;
        skipped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_loop_keeps_its_phase_and_skips_whole_periods() {
        let mut ticker = Ticker::hz(100);
        let (first, millis) = (ticker.next, Duration::from_millis);
        assert_eq!(ticker.advance(first + millis(3)), 0);
        assert_eq!(ticker.advance(first + millis(45)), 3);
        assert_eq!((ticker.next, ticker.tick()), (first + millis(50), 5));
    }
}
