//! Which bot a load thread is running, so that a panic or a stall can name its player.
//! The load thread writes it, and the main thread looks at it now and then.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A bot that keeps its thread for this long has spoilt the figures of all the others on it.
const STALL: Duration = Duration::from_secs(1);

/// Which call of which bot is running, in one word. The high half counts calls. The low half is the
/// player's number plus one, or zero between calls.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Watch(AtomicU64);

impl Watch {
    /// Runs some of the game's code for a player. After a panic, the watch still names them.
    pub fn during<T>(&self, player: usize, call: impl FnOnce() -> T) -> T {
        let idle = self.0.load(Relaxed).wrapping_add(1 << 32);
        self.0.store(idle | (player as u64 + 1), Relaxed);
        let result = call();
        self.0.store(idle, Relaxed);
        result
    }

    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }

    pub fn player(&self) -> Option<u32> {
        player_in(self.0.load(Relaxed))
    }
}

fn player_in(reading: u64) -> Option<u32> {
    (reading as u32).checked_sub(1)
}

/// The main thread's memory of one watch.
#[derive(Debug, Default)]
pub struct StallDetector {
    reading: u64,
    unchanged: Duration,
}

impl StallDetector {
    /// Returns the player whose bot has stalled. It adds up the pauses that were asked for and reads
    /// no clock, so that stopping the whole process blames no bot.
    pub fn look(&mut self, watch: &Watch, pause: Duration) -> Option<u32> {
        let reading = watch.0.load(Relaxed);
        self.unchanged =
            if reading == self.reading { self.unchanged + pause } else { Duration::ZERO };
        self.reading = reading;
        player_in(reading).filter(|_| self.unchanged >= STALL)
    }
}
