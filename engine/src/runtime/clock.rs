//! Where the runtime gets its time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::protocol::time::Time;

#[derive(Clone, Debug)]
pub struct Clock {
    pub origin: Instant,
    /// Virtual time, in nanoseconds, which a simulation moves by hand.
    pub simulated: Option<Arc<AtomicU64>>,
    /// The wall clock at the origin, in Unix seconds.
    pub unix_origin: u64,
}

impl Clock {
    pub fn starting_at(origin: Instant) -> Clock {
        Clock { origin, simulated: None, unix_origin: unix_seconds() }
    }

    #[inline]
    pub fn now(&self) -> Time {
        match &self.simulated {
            Some(nanos) => Time(nanos.load(Ordering::Relaxed)),
            None => self.time(Instant::now()),
        }
    }

    #[inline]
    pub fn time(&self, instant: Instant) -> Time {
        Time::ZERO + instant.saturating_duration_since(self.origin)
    }

    pub fn instant(&self, time: Time) -> Instant {
        self.origin + (time - Time::ZERO)
    }

    pub fn unix_seconds(&self) -> u64 {
        match self.simulated {
            Some(_) => self.unix_origin + (self.now() - Time::ZERO).as_secs(),
            None => unix_seconds(),
        }
    }
}

fn unix_seconds() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}
