//! The protocol's notion of time: a plain count, so that real and virtual clocks look alike.

use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
pub use std::time::Instant;

#[cfg(all(target_family = "wasm", target_os = "unknown"))]
pub use web_time::Instant;

/// Nanoseconds since an origin of the caller's choice. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Time = Time(0);
    /// The deadline of a timer that is not set.
    pub const NEVER: Time = Time(u64::MAX);

    /// The first multiple of `step` that is not before this time.
    pub(crate) fn round_up(self, step: Duration) -> Time {
        Time(self.0.checked_next_multiple_of(nanos(step)).unwrap_or(u64::MAX))
    }
}

/// A duration in nanoseconds; saturates after 584 years.
#[inline]
pub fn nanos(duration: Duration) -> u64 {
    const MAX_SECONDS: u64 = u64::MAX / 1_000_000_000;
    match duration.as_secs() {
        seconds @ ..MAX_SECONDS => seconds * 1_000_000_000 + u64::from(duration.subsec_nanos()),
        _ => u64::MAX,
    }
}

/// The length of a tick, as both ends count it.
pub fn period(rate: u32) -> Duration {
    Duration::from_secs(1) / rate.clamp(1, 1_000_000_000)
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(nanos(duration)))
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Time {
    type Output = Time;
    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(nanos(duration)))
    }
}

impl Sub for Time {
    type Output = Duration;
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A time in two bytes, to about a millisecond. It wraps after 68 s.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp(pub u16);

impl Stamp {
    const SHIFT: u32 = 20;

    #[inline]
    pub fn of(time: Time) -> Stamp {
        Stamp((time.0 >> Stamp::SHIFT) as u16)
    }

    pub fn age(self, now: Time) -> Duration {
        Duration::from_nanos(u64::from(Stamp::of(now).0.wrapping_sub(self.0)) << Stamp::SHIFT)
    }
}
