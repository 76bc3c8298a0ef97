//! One step of the law, and the three phases in which the queue is taken to be ours.

use super::Udt;
use super::phase::{Phase, Signals};
use crate::congestion::Feedback;
use crate::time::Time;

/// With less of a queue than this on the way there, it is the reverse path's.
const SMALL_SHARE: f64 = 0.25;

impl Udt {
    pub(super) fn step(&mut self, now: Time, feedback: &Feedback) {
        let tally = &feedback.tally;
        if tally.rtt_range.is_none() {
            return;
        }
        let signals = self.read_signals(feedback);
        if self.path.queue > self.target() {
            self.full_rate = self.path.rate();
        }
        self.overflow_gain = match self.has_notable_loss(feedback) {
            true => 1.0,
            false => self.overflow_gain * (tally.elapsed.as_secs_f64() / self.tuned.recheck).exp2(),
        };
        // Headroom that was taken away doubles each second. A game that waits even with a second's
        // worth is held by the link, and stays held.
        if !tally.game_waited || self.headroom < self.path.rate() {
            self.headroom *= tally.elapsed.as_secs_f64().min(1.0).exp2();
        }
        // A check waits for word of its own cut, and would never end if each loss made another.
        let may_cut = signals.has_lost && !matches!(self.phase, Phase::Check(_));
        if may_cut && f64::from(feedback.loss) > self.tuned.heavy_loss {
            self.back_off(feedback);
            // That leaves a game half as much again as is delivered, in case the loss is random.
            self.headroom = self.path.rate() * self.tuned.longest_stall / 2.0;
            if self.phase.grows() {
                self.phase = Phase::Probe { rounds: 0.0 };
                return;
            }
        }
        let is_check_due = self.schedule_check(now, feedback, signals);
        let is_short = self.path.queue <= self.target();
        match self.phase {
            Phase::Check(check) => self.check(now, feedback, signals, check),
            Phase::Compete(compete) => self.compete(now, feedback, signals, compete),
            _ if is_check_due => self.begin_check(feedback, signals),
            Phase::Drain { .. } if self.is_empty() || (is_short && tally.has_transfer) => {
                self.resume(self.path.rate())
            }
            Phase::Drain { holds_game } => {
                self.drain(feedback, (holds_game && !self.is_on_way_back()) || signals.holds_game)
            }
            _ if signals.stands || signals.holds_game => {
                self.cut_at = feedback.newest_sent;
                self.drain(feedback, signals.holds_game);
            }
            // A window that is not used has not been tested.
            _ if !(is_short && (tally.fills_window || tally.uses_estimate)) => {}
            Phase::Startup => self.start_up(feedback, signals.rounds),
            Phase::Probe { rounds } => self.probe(feedback, rounds, signals.rounds),
        }
    }

    fn read_signals(&mut self, feedback: &Feedback) -> Signals {
        let tally = &feedback.tally;
        let (target, game_target) = (self.target(), self.game_target());
        let elapsed = tally.elapsed.as_secs_f64();
        let watch = self.tuned.watch * self.tolerance();
        let forward = tally.forward_rtt.map(|rtt| rtt.as_secs_f64() - self.path.base);
        let round_trip_queue = self.path.queue;
        let forward_passes = |queue: f64| match round_trip_queue > queue {
            true => forward.map(|forward| forward > queue),
            false => Some(false),
        };
        // Only the many acknowledgements of a transfer can make a queue on the reverse path ours.
        let is_over = match (tally.fills_window, tally.has_transfer || tally.game_waited) {
            (false, _) => Some(false),
            (true, true) => Some(self.path.queue > target),
            (true, false) => forward_passes(target),
        };
        let stands = self.standing.lasts(is_over, elapsed, watch);
        let passes = forward_passes(game_target);
        let is_steady = self.is_delay_steady(feedback, forward.filter(|_| passes == Some(true)));
        let is_long = self.game_standing.lasts(passes, elapsed, watch) && !is_steady;
        // A game that the link cannot carry gains nothing from a longer queue than a transfer's.
        let overfills = tally.game_waited
            && !self.is_on_way_back()
            && self.headroom < self.path.rate() * self.tuned.longest_stall;
        let settled = f64::from(tally.received_bytes) + f64::from(tally.lost_bytes);
        Signals {
            stands,
            overfills,
            holds_game: is_long || (stands && overfills),
            overflows: tally.fills_window && !tally.has_transfer && self.has_notable_loss(feedback),
            has_lost: tally.lost_bytes > 0 && tally.newest_lost > self.cut_at,
            rounds: (settled / self.window).min(1.0),
        }
    }

    /// A queue of the game's own making grows, or overflows. A delay that passes the game's target and
    /// then stays as it is has another cause, such as a longer route.
    fn is_delay_steady(&mut self, feedback: &Feedback, long_queue: Option<f64>) -> bool {
        let noise = self.tolerance() + self.path.datagram_time.min(self.fill_time());
        if !self.is_game_free(feedback) || self.has_notable_loss(feedback) {
            self.steady_delay = None;
        } else if let Some(queue) = long_queue {
            self.steady_delay = match self.game_standing.has_begun() {
                true => self
                    .steady_delay
                    .filter(|level| queue <= level + noise)
                    .map(|level| level.min(queue)),
                false => Some(queue),
            };
        }
        self.steady_delay.is_some()
    }

    fn is_on_way_back(&self) -> bool {
        self.path.forward_share < SMALL_SHARE && self.path.queue > self.target()
    }

    fn has_notable_loss(&self, feedback: &Feedback) -> bool {
        f64::from(feedback.loss) > self.tuned.notable_loss
    }

    /// The window that fills the path at its present rate. Lost datagrams need their place in it too.
    pub(super) fn full_window(&self, feedback: &Feedback) -> f64 {
        let loss = f64::from(feedback.loss).min(self.tuned.heavy_loss);
        self.path.rate() / (1.0 - loss) * (self.path.base + self.path.margin)
    }

    /// What lets game traffic pass a transfer, and stay well short of its own target.
    pub(super) fn least_headroom(&self, rate: f64) -> f64 {
        rate * self.tuned.game_queue / 2.0
    }

    /// Doubling would overshoot by a round trip of queue. So it pauses at the link's capacity.
    fn start_up(&mut self, feedback: &Feedback, rounds: f64) {
        let is_full = self.window >= self.capacity(feedback) * (self.path.base + self.target());
        self.window += match is_full {
            true => (self.tuned.growth * self.window).sqrt() * rounds,
            false => feedback.tally.received_bytes.into(),
        };
    }

    fn probe(&mut self, feedback: &Feedback, rounds_so_far: f64, rounds: f64) {
        let (tuned, path) = (&*self.tuned, &self.path);
        // This takes back a cut that went too far.
        let window = self.window.max(path.rate() * (path.base + path.margin / 2.0));
        let steps = [
            (tuned.growth * window).sqrt(),
            tuned.margin_gain
                * window
                * (path.margin * (1.0 - tuned.margin_in_target) - path.queue)
                / path.round_trip(),
            tuned.acceleration * window * rounds_so_far.powi(2),
        ];
        let step = steps.into_iter().fold(0.0, f64::max).min(window);
        let ceiling = path.rate() * ((1.0 + tuned.max_lead) * path.base + self.target());
        // A window that the pace hides would come out in one burst when the loss has passed.
        let hidden = self.overflow_rate(feedback) * (path.base + path.margin + self.target());
        let ceiling = ceiling.min(hidden) + f64::from(feedback.limits.mtu);
        self.window = (window + step * rounds).min(ceiling.max(window));
        self.phase = Phase::Probe { rounds: rounds_so_far + rounds };
    }

    /// Delay that came of a stall or of bunched acknowledgements leaves the rate as it was, and so
    /// cuts nothing.
    fn drain(&mut self, feedback: &Feedback, holds_game: bool) {
        self.phase = Phase::Drain { holds_game };
        self.window = self.tuned.drain_gain() * self.full_window(feedback);
        if holds_game {
            // So far the game may have hidden the base, unless a transfer was the greater part.
            self.is_base_proven &= feedback.tally.has_transfer || !self.is_game_free(feedback);
            // For a round trip, it may be enough that transfers yield.
            let is_first_round = feedback.tally.newest_acked <= self.cut_at;
            let kept = if is_first_round { self.least_headroom(self.path.rate()) } else { 0.0 };
            self.headroom = self.headroom.min(kept);
        } else if self.is_on_way_back() {
            // The acknowledgements of so little are no part of it.
            self.window = self.window.max(f64::from(2 * feedback.limits.mtu));
            self.headroom = self.headroom.max(self.least_headroom(self.path.rate()));
        }
    }

    /// The queue has gone, and the path carried this rate.
    pub(super) fn resume(&mut self, rate: f64) {
        self.phase = Phase::Probe { rounds: 0.0 };
        self.window = self.window.max(rate * (self.path.base + self.path.datagram_time / 2.0));
        self.headroom = self.headroom.max(self.least_headroom(rate));
    }

    /// Loss alone never leaves less than two datagrams, since it may be random.
    pub(super) fn back_off(&mut self, feedback: &Feedback) {
        let least = f64::from(2 * feedback.limits.mtu).min(self.window);
        self.window = (self.window * (1.0 - self.tuned.backoff)).max(least);
        self.cut_at = feedback.newest_sent;
    }
}
