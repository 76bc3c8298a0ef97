//! Where the runtime gets its time.

use std::time::{Duration, Instant, UNIX_EPOCH};

use drumfire_proto::time::Time;

use crate::environment::Environment;

/// An environment's time, counted from the start of one server or client.
#[derive(Clone, Debug)]
pub struct Clock {
    pub origin: Instant,
    pub environment: Environment,
}

impl Clock {
    pub fn start(environment: Environment) -> Clock {
        Clock { origin: environment.now(), environment }
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.time(self.environment.now())
    }

    #[inline]
    pub fn time(&self, instant: Instant) -> Time {
        Time::ZERO + instant.saturating_duration_since(self.origin)
    }

    pub fn instant(&self, time: Time) -> Instant {
        self.origin + (time - Time::ZERO)
    }

    pub fn unix_seconds(&self) -> u64 {
        self.environment.system_time().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
    }
}

/// Notices that the host has slept. On Linux, Android and Apple's systems an [`Instant`] stands still
/// meanwhile, so a client would not know that the server has long given up on it.
#[derive(Debug)]
pub struct SleepWatch {
    /// One moment, by a clock that stops in sleep and by one that does not.
    awake_since: Instant,
    since: boot_time::Instant,
    /// The sleep that has been added to the clock.
    counted: Duration,
    next_look: Time,
}

#[allow(clippy::disallowed_methods, reason = "only the real host sleeps")]
impl SleepWatch {
    /// Both how often to look, and the shortest sleep that counts.
    const GRAIN: Duration = Duration::from_millis(10);

    pub fn new() -> SleepWatch {
        // In this order here and the reverse below, so that a delay between the two is never sleep.
        let (awake_since, since) = (Instant::now(), boot_time::Instant::now());
        SleepWatch { awake_since, since, counted: Duration::ZERO, next_look: Time::ZERO }
    }

    /// Moves the clock on by any new sleep, which the protocol then takes for a pause.
    #[inline]
    pub fn correct(&mut self, clock: &mut Clock, now: Instant) {
        if clock.time(now) < self.next_look {
            return;
        }
        let slept = self.since.elapsed().saturating_sub(self.awake_since.elapsed());
        let new = slept.saturating_sub(self.counted);
        if let Some(origin) = clock.origin.checked_sub(new).filter(|_| new >= Self::GRAIN) {
            clock.origin = origin;
            self.counted = slept;
        }
        self.next_look = clock.time(now) + Self::GRAIN;
    }

    /// Sets the two clocks apart as a sleep of this length would.
    #[cfg(feature = "simulator")]
    pub fn simulate(&mut self, sleep: Duration) {
        self.since -= sleep;
    }
}
