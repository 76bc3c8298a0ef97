//! The one clock that every process of a trial shares, so that delays can be timed one way.

use std::time::Duration;

use nix::time::ClockId;

/// A reading of `CLOCK_MONOTONIC`. Unlike an `Instant`, it can travel in a message.
pub type Time = Duration;

pub fn now() -> Time {
    ClockId::CLOCK_MONOTONIC.now().expect("Linux always has a monotonic clock").into()
}

/// How long from now until `time`; zero once it has passed.
pub fn until(time: Time) -> Duration {
    time.saturating_sub(now())
}

pub fn sleep_until(time: Time) {
    std::thread::sleep(until(time));
}
