//! Following a game's tick. Between one flush and the next poll, a datagram is as well off in the
//! socket as in the inbox, and the threads can sleep.
//!
//! The game's thread predicts its next poll, each shard decides whether its players can wait for
//! that, and the receive stages leave their sockets unread until the first shard wants its datagrams.

use std::time::Duration;

use drumfire_proto::time::{Time, nanos};

/// The longest that a datagram waits for the tick: a 30 Hz tick, and under what the protocol allows
/// an acknowledgement to wait.
pub const LONGEST_WAIT: Duration = Duration::from_micros(33_500);

/// So many polls give the period, and the phase.
const HISTORY: usize = 8;
const PHASE_POLLS: usize = 3;
/// The margin loses this part of itself at each poll.
const MARGIN_DECAY: u32 = 128;

/// Predicts the earliest time at which an inbox is next polled.
#[derive(Debug, Default)]
pub struct PollPredictor {
    /// The newest first.
    polls: [Time; HISTORY],
    seen: usize,
    expected: Time,
    /// More than polls have lately come before they were expected.
    margin: Duration,
}

impl PollPredictor {
    /// Notes a poll, and returns the prediction for the next: [`Time::ZERO`] if there is none.
    pub fn polled(&mut self, now: Time) -> Time {
        let early = self.expected - now;
        self.margin = (self.margin - self.margin / MARGIN_DECAY).max(early * 3 / 2);
        self.polls.rotate_right(1);
        (self.polls[0], self.seen) = (now, self.seen + 1);
        if self.seen < HISTORY {
            return Time::ZERO;
        }
        let mut periods: [Duration; HISTORY - 1] =
            std::array::from_fn(|index| self.polls[index] - self.polls[index + 1]);
        periods.sort_unstable();
        // A game that keeps its phase follows a late poll with a short period.
        let period = periods[periods.len() / 2];
        let onwards = self.polls.iter().zip(1..=PHASE_POLLS as u32);
        self.expected =
            onwards.map(|(poll, ticks)| *poll + period * ticks).fold(Time::NEVER, Time::min);
        self.expected - self.margin
    }
}

/// How much of something comes during one wait for the tick.
#[derive(Debug, Default)]
pub struct PerWait {
    pub count: u64,
    since: Time,
    last: u64,
}

impl PerWait {
    /// Ends a period, unless it has been too short to tell anything, and returns the estimate.
    pub fn estimate(&mut self, now: Time) -> u64 {
        let elapsed = now - self.since;
        if elapsed >= LONGEST_WAIT / 8 {
            let scale = nanos(LONGEST_WAIT) as f64 / nanos(elapsed.max(LONGEST_WAIT)) as f64;
            self.last =
                ((std::mem::take(&mut self.count) as f64 * scale) as u64).max(self.last / 4 * 3);
            self.since = now;
        }
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a thousand polls, how many came over half a millisecond before their prediction, and the
    /// mean time that was predicted ahead.
    fn follow(mut next: impl FnMut(u64, Time) -> Time) -> (usize, Duration) {
        let (mut predictor, mut now) = (PollPredictor::default(), Time(1_000_000_000));
        let (mut missed, mut ahead) = (0, Duration::ZERO);
        for tick in 1..=1000 {
            let predicted = predictor.polled(now);
            ahead += predicted - now;
            now = next(tick, now);
            missed += usize::from(predicted - now > Duration::from_micros(500));
        }
        (missed, ahead / 1000)
    }

    #[test]
    fn a_steady_tick_is_predicted_however_late_its_polls_wake() {
        for jitter_micros in [0, 300, 3000] {
            let mut rng = fastrand::Rng::with_seed(jitter_micros);
            let due = |tick: u64| 1_000_000_000 + tick * 16_666_667;
            let (missed, ahead) =
                follow(|tick, _| Time(due(tick) + rng.u64(..=jitter_micros) * 1000));
            assert!(missed <= 5 && ahead > Duration::from_millis(11), "{missed}, {ahead:?}");
        }
    }

    #[test]
    fn a_game_that_changes_its_rate_or_polls_at_random_is_seldom_mispredicted() {
        let changing = |tick: u64| Duration::from_micros([33_333, 7812][tick as usize / 100 % 2]);
        assert!(follow(|tick, now| now + changing(tick)).0 <= 5);
        let mut rng = fastrand::Rng::with_seed(1);
        assert!(follow(|_, now| now + Duration::from_micros(rng.u64(..40_000))).0 <= 10);
    }
}
