//! When a game will next poll. Its [`Ticker`](crate::Ticker) says so if it has one, and otherwise
//! the past polls give a guess. Runs on the game's thread.

use std::cell::Cell;
use std::ops::Range;
use std::time::{Duration, Instant};

use drumfire_proto::time::Time;

use super::clock::Clock;

/// So many polls give the period, and the phase.
const HISTORY: usize = 8;
const PHASE_POLLS: usize = 3;
/// The margin loses this part of itself at each poll.
const MARGIN_DECAY: u32 = 128;

thread_local! {
    static TICK: Cell<Option<(Instant, Instant)>> = const { Cell::new(None) };
}

/// Says when the tick that this thread has just begun was due, and when the next one is.
pub fn state_tick(began: Instant, next: Instant) {
    TICK.set(Some((began, next)));
}

/// The tick that this thread is in, if it has a ticker.
pub fn stated_tick(clock: &Clock) -> Option<Range<Time>> {
    TICK.get().map(|(began, next)| clock.time(began)..clock.time(next))
}

/// Predicts the earliest time at which an inbox is next polled.
#[derive(Debug, Default)]
pub struct PollPredictor {
    /// The newest first.
    polls: [Time; HISTORY],
    seen: usize,
    expected: Time,
    /// More than polls have lately come before they were expected.
    margin: Duration,
    /// How many polls in a row were each the only one of a stated tick.
    in_step: usize,
    /// How far into their ticks the last polls came.
    offsets: [Duration; HISTORY],
}

impl PollPredictor {
    /// Notes a poll, and returns the prediction for the next: [`Time::ZERO`] if there is none.
    pub fn polled(&mut self, now: Time, tick: Option<Range<Time>>) -> Time {
        let (previous, guess) = (self.polls[0], self.guess(now));
        let Some(tick) = tick.filter(|tick| previous < tick.start && tick.contains(&now)) else {
            self.in_step = 0;
            return guess;
        };
        self.offsets.rotate_right(1);
        self.offsets[0] = now - tick.start;
        self.in_step += 1;
        // The first poll of a tick is in step even in a game that polls twice in each.
        let offset = self.offsets.iter().min().filter(|_| self.in_step > 1);
        offset.map_or(guess, |offset| tick.end + *offset)
    }

    fn guess(&mut self, now: Time) -> Time {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a thousand polls, how many came over half a millisecond before their prediction, and the
    /// mean time that was predicted ahead.
    fn follow(mut next: impl FnMut(u64, Time) -> Time) -> (usize, Duration) {
        let (mut predictor, mut now) = (PollPredictor::default(), Time(1_000_000_000));
        let (mut missed, mut ahead) = (0, Duration::ZERO);
        for tick in 1..=1000 {
            let predicted = predictor.polled(now, None);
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
    fn a_stated_tick_is_followed_through_a_hitch_unless_it_has_several_polls() {
        let at = |millis: u64| Time(millis * 1_000_000);
        let predictions = |polls: &[u64]| {
            let mut predictor = PollPredictor::default();
            let poll = |millis: &u64| {
                let began = millis / 50 * 50;
                predictor.polled(at(*millis), Some(at(began)..at(began + 50))).0 / 1_000_000
            };
            polls.iter().map(poll).collect::<Vec<_>>()
        };
        assert_eq!(predictions(&[50, 100, 190, 200]), [0, 150, 200, 250]);
        assert_eq!(predictions(&[50, 60, 100, 110, 150]), [0; 5]);
        let after_other_work = Vec::from_iter((1..=HISTORY as u64).map(|tick| tick * 50 + 10));
        assert_eq!(predictions(&after_other_work).last(), Some(&460));
    }

    #[test]
    fn a_game_that_changes_its_rate_or_polls_at_random_is_seldom_mispredicted() {
        let changing = |tick: u64| Duration::from_micros([33_333, 7812][tick as usize / 100 % 2]);
        assert!(follow(|tick, now| now + changing(tick)).0 <= 5);
        let mut rng = fastrand::Rng::with_seed(1);
        assert!(follow(|_, now| now + Duration::from_micros(rng.u64(..40_000))).0 <= 10);
    }
}
