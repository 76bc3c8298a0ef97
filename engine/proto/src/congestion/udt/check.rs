//! Whose is a queue that does not go away?
//!
//! To one connection, the other players of its own server look just like a TCP flow. So checks begin
//! at fixed times on the clock, which all of a server's connections share. If the queue is theirs,
//! they all send less at once, and it empties.

use std::time::Duration;

use super::phase::{Check, Compete, Phase, Signals, Standing};
use super::{Udt, seconds};
use crate::congestion::Feedback;
use crate::time::Time;

/// A queue that has fallen to this share is still draining.
const FALLEN: f64 = 0.75;
/// A link that has all but stopped gives fewer samples than this, and says nothing of other flows.
const LEAST_REPORTS: u32 = 4;

impl Udt {
    pub(super) fn is_empty(&self) -> bool {
        self.path.queue <= self.target() / 2.0
    }

    /// Returns whether a check is due.
    pub(super) fn schedule_check(
        &mut self,
        now: Time,
        feedback: &Feedback,
        signals: Signals,
    ) -> bool {
        let fills_window = feedback.tally.fills_window;
        let is_harmless = (!fills_window && self.path.queue <= self.game_target())
            || (self.is_game_free(feedback) && self.phase.grows() && !feedback.tally.has_transfer);
        // A stall is no queue, and nor is a pause in sending.
        let has_stalled =
            self.phase.grows() && feedback.tally.elapsed > seconds(self.tuned.check_period);
        let needs_proof = !self.is_base_proven && !matches!(self.phase, Phase::Startup);
        if (self.is_empty() && !needs_proof)
            || is_harmless
            || has_stalled
            || (self.path.has_paused && self.is_empty())
            || self.check_at == Time::NEVER
        {
            self.put_off_check(now);
        }
        self.flight_before = self.flight_before.max(feedback.in_flight.into());
        if self.phase.grows() {
            self.rate_before = self.path.rate();
        }
        now >= self.check_at && (fills_window || signals.holds_game)
    }

    /// A drain takes up to three round trips to be called for, to begin and to show.
    fn put_off_check(&mut self, now: Time) {
        let period = self.tuned.check_period;
        self.check_at = (now + seconds(period + 3.0 * self.path.base)).round_up(seconds(period));
        self.flight_before = 0.0;
    }

    /// A game's datagrams all leave at its tick, and on a slow link each is a delay by itself. So before
    /// and during a check, a small one looks for the gaps between them, once a round trip.
    pub(super) fn take_ping(&mut self, now: Time, feedback: &Feedback) -> bool {
        let is_wanted = match self.phase {
            Phase::Check(_) | Phase::Drain { holds_game: true } => true,
            Phase::Compete(_) => false,
            _ => self.is_base_proven && now + seconds(self.tuned.check_period) >= self.check_at,
        };
        let pings = is_wanted && feedback.tally.newest_acked > self.pinged_at;
        if pings {
            self.pinged_at = feedback.newest_sent;
        }
        pings
    }

    pub(super) fn begin_check(&mut self, feedback: &Feedback, signals: Signals) {
        let (rate, level) = (self.path.rate(), f64::INFINITY);
        let holds_game = signals.holds_game
            || signals.overfills
            || signals.overflows
            || matches!(self.phase, Phase::Drain { holds_game: true });
        let competed = if let Phase::Compete(compete) = self.phase { Some(compete) } else { None };
        let check = Check {
            holds_game,
            competed,
            rate,
            base: self.path.base,
            round_trip: self.path.round_trip(),
            level,
            least: level,
            lasted: 0.0,
            reports: 0,
        };
        self.phase = Phase::Check(check);
        self.window = self.window.min(rate * self.path.base) / 2.0;
        self.cut_at = feedback.newest_sent;
        // On a route that is merely longer, the queue would have emptied.
        if self.is_base_proven {
            self.path.forget_longer_route(feedback);
        }
    }

    pub(super) fn check(
        &mut self,
        now: Time,
        feedback: &Feedback,
        signals: Signals,
        mut check: Check,
    ) {
        let (tally, queue) = (&feedback.tally, self.path.queue);
        let has_emptied = check.least.min(queue) <= self.target() / 2.0;
        if has_emptied && (self.is_base_proven || check.lasted >= self.tuned.check_period / 4.0) {
            self.is_base_proven |= self.path.base + self.tolerance() >= check.base;
            self.put_off_check(now);
            return self.resume(check.rate);
        }
        check.holds_game |= signals.holds_game;
        if check.holds_game {
            self.headroom = 0.0;
        }
        // The link may be fading meanwhile.
        let least_window = check.rate * self.path.base / 4.0;
        self.window = self.window.min(self.full_window(feedback).max(least_window));
        if tally.newest_acked <= self.cut_at || queue + self.tolerance() < FALLEN * check.level {
            check = Check { level: queue, least: queue, lasted: 0.0, reports: 0, ..check };
        } else {
            check.least = check.least.min(queue);
            check.lasted += tally.elapsed.as_secs_f64();
            check.reports += 1;
        }
        self.phase = Phase::Check(check);
        let wait = if check.competed.is_some() {
            self.tuned.check_period / 2.0
        } else {
            // A game that wants more than it gets is likely to have others like it beside it.
            self.tuned.verdict_time * if check.holds_game { 2.0 } else { 1.0 }
        };
        // The others hear of the clock only with their next acknowledgement, and we of them with ours.
        if check.lasted >= wait + 1.5 * self.path.round_trip() && check.reports >= LEAST_REPORTS {
            self.conclude(now, feedback, check);
        }
    }

    /// The queue has outlasted the check. The first time it is taken for a longer route.
    fn conclude(&mut self, now: Time, feedback: &Feedback, check: Check) {
        let (flight, recheck) = (self.flight_before, seconds(self.tuned.recheck));
        self.put_off_check(now);
        if check.least <= self.target() {
            return self.resume(check.rate);
        }
        self.window = self.window.max(if check.competed.is_some() { flight } else { flight / 2.0 });
        self.headroom = self.headroom.max(flight);
        self.cut_at = feedback.newest_sent;
        self.standing = Standing::default();
        self.game_standing = Standing::default();
        if now >= self.route_doubted_until {
            self.route_doubted_until = now + recheck;
            self.path.lengthen_route(check.least);
            self.is_base_proven = !check.holds_game;
            self.phase = Phase::Startup;
            return;
        }
        let round_trip = self.path.round_trip();
        let half_of_link = f64::from(feedback.capacity) * round_trip / 2.0;
        self.phase = Phase::Compete(Compete {
            since: now,
            longest_round_trip: check.round_trip.min(round_trip) + self.tuned.game_queue,
            is_confirmed: check.competed.is_some(),
            threshold: check.competed.map_or(Some(half_of_link.max(flight)), |it| it.threshold),
            game_rate: check.competed.map_or(self.rate_before, |it| it.game_rate),
        });
    }

    /// A wrong verdict must do little harm. So game traffic starts from the rate that it had, and
    /// nothing grows once the queue has.
    pub(super) fn compete(
        &mut self,
        now: Time,
        feedback: &Feedback,
        signals: Signals,
        mut compete: Compete,
    ) {
        let (tally, round_trip) = (&feedback.tally, self.path.round_trip());
        self.route_doubted_until = now + seconds(self.tuned.recheck);
        // After a loss the queue empties for a moment anyway, as every flow backs off.
        if self.is_empty() && compete.threshold.is_some() {
            return self.resume(self.path.rate());
        }
        // Whatever may be adding to the queue checks again soon.
        let may_grow = round_trip <= compete.longest_round_trip;
        let is_suspect =
            tally.game_waited || (tally.has_transfer && !(compete.is_confirmed && may_grow));
        let period = if is_suspect { 2.0 * self.tuned.verdict_time } else { self.tuned.recheck };
        if now >= (compete.since + Duration::from_nanos(1)).round_up(seconds(period)) {
            self.flight_before = feedback.in_flight.into();
            self.rate_before = self.path.rate();
            return self.begin_check(feedback, signals);
        }
        compete.since = now;
        if tally.game_waited && may_grow {
            let doublings = tally.elapsed.as_secs_f64() / (2.0 * self.tuned.verdict_time);
            compete.game_rate *= doublings.min(1.0).exp2();
        }
        // A game that has never met its own target has no part in this.
        if signals.holds_game || !self.is_game_free(feedback) {
            self.headroom = compete.game_rate * round_trip.min(compete.longest_round_trip);
        }
        if signals.has_lost {
            self.back_off(feedback);
            compete.threshold = None;
            compete.is_confirmed = true;
        } else if tally.fills_window && tally.has_transfer && may_grow {
            // Three times Reno's growth makes up for the time spent on checks and on yielding.
            self.window += match compete.threshold {
                Some(threshold) if self.window < threshold => f64::from(tally.received_bytes),
                _ => 3.0 * f64::from(feedback.limits.mtu) * signals.rounds,
            };
        }
        self.phase = Phase::Compete(compete);
    }
}
