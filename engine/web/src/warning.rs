//! A warning that peers can cause, and that must not let them fill the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(600);

/// When it was last given.
#[derive(Debug, Default)]
pub struct Warning(Mutex<Option<Instant>>);

impl Warning {
    /// Whether to give it now.
    pub fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= INTERVAL);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
