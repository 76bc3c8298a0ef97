//! Room for a game's own traffic on a path that has shown no sign of being full.
//!
//! A window has to be earned, a round trip at a time, and closes whenever acknowledgements are held
//! up. A transfer can wait for it, but a game's state goes stale and is dropped. So while no
//! transfer is waiting, a connection may send at a game's rate until the path objects, by a queue
//! that stands or by loss. A transfer is waiting when a reliable channel has over 8 KiB queued.

use std::time::Duration;

use super::Allowance;
use super::rtt::Rtt;
use crate::time::{Time, nanos};

/// A queue this long is acted on even when the game, not the pacer, sets the pace.
pub const BLOAT: Duration = Duration::from_millis(100);
/// A queue stands once so many samples, over as long as [`BLOAT`], have shown it and none has fallen
/// by a quarter of that. Samples that were held up together fall one after another.
const STANDING_SAMPLES: u8 = 4;

/// In bytes a second: the most that is sustained, and the pace within a burst.
const RATE: u64 = 1_000_000;
const PACE: u64 = 4_000_000;
/// Acknowledgements may be so late without the game feeling it.
const BUNCHING: Duration = Duration::from_millis(350);
/// The round trip that is allowed for until one has been measured.
const LONGEST_RTT: Duration = Duration::from_millis(800);
const MAX_LOSS: f32 = 0.02;
/// After the path objects, the allowance returns once the window has not been full for so long.
const WITHHELD_FOR: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct GameAllowance {
    /// Zero while it is withheld.
    window: u32,
    withheld_until: Time,
    queued_since: Time,
    queued_samples: u8,
    last_sample_micros: u32,
    /// How far samples have lately fallen, which they do under jitter and not as a queue builds.
    jitter_micros: u16,
}

impl Default for GameAllowance {
    fn default() -> GameAllowance {
        GameAllowance {
            window: window_for(LONGEST_RTT),
            withheld_until: Time::ZERO,
            queued_since: Time::ZERO,
            queued_samples: 0,
            last_sample_micros: 0,
            jitter_micros: 0,
        }
    }
}

fn window_for(rtt: Duration) -> u32 {
    (nanos(rtt.min(LONGEST_RTT) + BUNCHING) * RATE / 1_000_000_000) as u32
}

impl GameAllowance {
    /// The greater of this allowance and the one that was earned.
    #[inline]
    pub fn over(&self, earned: Allowance, max_window: u32) -> Allowance {
        if self.window == 0 {
            return earned;
        }
        let rate = if earned.rate == 0 { 0 } else { earned.rate.max(PACE) };
        Allowance { rate, window: earned.window.max(self.window.min(max_window)) }
    }

    /// Whether the last samples showed a long queue, which more of them should confirm or refute.
    pub fn suspects_queue(&self) -> bool {
        (1..STANDING_SAMPLES).contains(&self.queued_samples)
    }

    /// Takes an RTT sample, and returns whether a long queue stands.
    pub fn sample(&mut self, now: Time, sample: Duration, rtt: &Rtt) -> bool {
        let micros = u32::try_from(sample.as_micros()).unwrap_or(u32::MAX);
        let last =
            Duration::from_micros(std::mem::replace(&mut self.last_sample_micros, micros).into());
        let fall = last.saturating_sub(sample).min(BLOAT / 4).as_micros() as u16;
        self.jitter_micros = fall.max(self.jitter_micros - self.jitter_micros / 16);
        if sample <= rtt.least() + BLOAT + Duration::from_micros(self.jitter_micros.into()) {
            self.queued_samples = 0;
        } else if self.queued_samples == 0 || sample + BLOAT / 4 < last {
            (self.queued_since, self.queued_samples) = (now, 1);
        } else {
            self.queued_samples = self.queued_samples.saturating_add(1);
        }
        self.queued_samples >= STANDING_SAMPLES && now - self.queued_since >= BLOAT
    }

    pub fn review(&mut self, now: Time, bloated: bool, loss: f32, backlogged: bool, rtt: &Rtt) {
        if bloated || loss > MAX_LOSS || (backlogged && self.window == 0) {
            self.withheld_until = now + WITHHELD_FOR;
        }
        self.window = if now < self.withheld_until { 0 } else { window_for(rtt.least()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a queue stands at the last of these samples, which come 50 ms apart.
    fn stands(samples: impl IntoIterator<Item = u64>) -> bool {
        let (mut game, mut rtt, mut now) = (GameAllowance::default(), Rtt::default(), Time::ZERO);
        samples.into_iter().map(Duration::from_millis).fold(false, |_, sample| {
            now += BLOAT / 2;
            rtt.sample(sample);
            game.sample(now, sample, &rtt)
        })
    }

    #[test]
    fn a_few_long_round_trips_under_jitter_are_no_standing_queue() {
        let jitter = || [40, 150, 70, 130].into_iter().cycle().take(40);
        assert!(!stands(jitter().chain([150; 5])));
        assert!(stands(jitter().chain([150; 40])) && stands(jitter().chain([170; 5])));
        assert!(stands([40, 80, 120, 145, 145, 145, 145]));
    }
}
