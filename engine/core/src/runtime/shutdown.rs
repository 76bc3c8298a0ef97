//! The phases by which a server ends. The game's thread asks for one, and each shard reports it done.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

use drumfire_proto::config::settings::Settings;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    #[default]
    Serving,
    /// No more messages are taken from players.
    NotReceiving,
    /// Every player is being closed.
    Closing,
    /// Every player's last event has been written.
    Closed,
}

/// A phase that only advances.
#[derive(Debug, Default)]
pub struct SharedPhase(AtomicU8);

impl SharedPhase {
    pub fn get(&self) -> Phase {
        let phases = [Phase::Serving, Phase::NotReceiving, Phase::Closing, Phase::Closed];
        phases[usize::from(self.0.load(Acquire))]
    }

    pub fn advance(&self, phase: Phase) {
        self.0.fetch_max(phase as u8, Release);
    }
}

/// The longest that a server goes on flushing to players who keep taking data. Without a limit, one
/// who reads a little now and then could keep the process alive.
pub fn longest_flush(settings: &Settings) -> Duration {
    settings.close_deadline * 12
}
