//! `udt`: UDT's cadence, pairs and pacing, with a congestion controller made for games.
//!
//! The window should be what the link delivers in its base round trip plus a slack, which is as
//! large as the link is unsteady. It grows until a queue shows on top of that. While one does, the
//! delivery rate is measured, and the window is cut to what that rate calls for. Delay that
//! came of a stall or of bunched acknowledgements leaves the rate as it was, and so cuts nothing.
//! A cut that went too far is taken back as soon as the queue has gone.
//!
//! Loss without a queue is taken for noise unless it is heavy. A delay that cuts do not shrink is a
//! longer route or somebody else's queue, and is then taken for the base or competed for by loss.

use std::time::Duration;

use super::delay::Delay;
use super::pacer::{HEAVY_LOSS, MIN_WINDOW_PACKETS};
use super::{Allowance, Feedback};
use crate::time::Time;

/// The queueing delay that prompts a cut on a steady link.
const TARGET: f64 = 0.006;
/// A queue is measured for so long, plus so many times the slack, before it is acted on. A shorter
/// watch would take the trickle between a radio link's bursts for its rate.
const WATCH: f64 = 0.015;
const WATCH_SLACKS: f64 = 3.5;
/// One watch is a small sample, so it leaves at least this share of the window.
const DEEPEST_CUT: f64 = 0.5;
/// How far below the right window a cut goes, so that a steady link's queue really empties.
const MARGIN: f64 = 0.97;
/// Before a cut has taken effect, only a rate that calls for less than this share cuts again.
const FURTHER_CUT: f64 = 0.7;
/// Room above the ack clock, so that pacing smooths the flow and the window limits it.
const PACING_GAIN: f64 = 1.25;
/// The recent delivery rate is averaged over so long, plus the base round trip.
const RATE_MEMORY: f64 = 0.1;
/// The window grows no further than the recent delivery rate times so many base round trips, plus
/// the slack and the target.
const HEADROOM: f64 = 1.5;
/// The share of the unused slack that is filled in each round trip.
const SLACK_GAIN: f64 = 0.7;
/// After so many round trips with no queue, growth gains this share of the window with each more.
const CALM_ROUNDS: f64 = 2.0;
const CALM_GAIN: f64 = 0.03;
/// A queue of this share of the base does not end a calm. A longer one undoes it so many times as
/// fast as it came.
const CALM_SHARE: f64 = 0.015;
const CALM_DECAY: f64 = 4.0;
/// Loss is averaged over so many datagrams.
const LOSS_MEMORY: f64 = 256.0;
/// Loss above this share is overflow, if so many round trips have shown no sign of a deep buffer.
const NOTABLE_LOSS: f64 = 0.03;
const SHALLOW_ROUNDS: f64 = 32.0;
/// So many cuts in a row that leave the queue standing show that it is not ours.
const FUTILE_CUTS: u32 = 3;
/// It takes so many if the queue is not level and no other flow has been met lately, since a deep
/// fade looks the same until it passes.
const UNEVEN_FUTILE_CUTS: u32 = 7;
/// A flow with less than this share of what the pairs show has been pushed off the link.
const STARVED: f64 = 0.15;
/// Until its first loss, a competing flow doubles its window towards this share of the link.
const CLAIM: f64 = 0.75;
/// How often a competing flow yields again, to see whether the other is still there.
const RECHECK: Duration = Duration::from_secs(10);

/// Times are in seconds and sizes in bytes.
#[derive(Debug)]
pub struct Udt {
    window: f64,
    delay: Delay,
    /// What the link has delivered lately, in bytes a second, up to `last_ack`.
    rate: f64,
    last_ack: Time,
    loss: f64,
    watch: Option<Watch>,
    /// Round trips since any queue was seen, and since one near the target was.
    calm_rounds: f64,
    shallow_rounds: f64,
    /// Acknowledgements up to this number tell of the time before the last cut.
    cut_at: u64,
    /// The window before a cut for loss, and how many of those losses may yet prove false.
    undo: Option<(f64, u32)>,
    futile: FutileCuts,
    /// Until then, a queue that is not ours is not taken for a longer route again.
    route_doubted_until: Time,
    competing: Option<Competing>,
}

/// What has been seen since every report began to show a queue over the target.
#[derive(Clone, Copy, Debug)]
struct Watch {
    since: Time,
    delivered: f64,
    least_queue: f64,
}

/// The cuts in a row that have not shrunk the queue, and the queues that prompted them.
#[derive(Clone, Copy, Debug, Default)]
struct FutileCuts {
    count: u32,
    /// The last three, newest first. Earlier ones may have seen only the beginning of a change.
    recent: [f64; 3],
    deepest: f64,
}

#[derive(Clone, Copy, Debug)]
struct Competing {
    until: Time,
    /// The round trip and the delivery rate when it began.
    round_trip: f64,
    rate: f64,
    deepest_queue: f64,
    /// The window to grow to quickly; zero once there has been a loss.
    claim: f64,
}

impl Udt {
    pub fn new(now: Time, first: &Feedback) -> Udt {
        let delay =
            Delay::new(now, first.least_rtt.as_secs_f64(), first.smoothed_rtt.as_secs_f64());
        let window = f64::from(first.current.window);
        Udt {
            window,
            rate: window / delay.base(),
            delay,
            last_ack: first.tally.last_ack,
            loss: 0.0,
            watch: None,
            calm_rounds: 0.0,
            shallow_rounds: 0.0,
            cut_at: first.newest_sent,
            undo: None,
            futile: FutileCuts::default(),
            route_doubted_until: Time::ZERO,
            competing: None,
        }
    }

    pub fn update(&mut self, now: Time, feedback: &Feedback, cuts: &mut u64) -> Allowance {
        let tally = &feedback.tally;
        self.weigh_loss(feedback);
        self.weigh_rate(feedback);
        if let Some((low, high)) = tally.rtt_range {
            let datagram_time = f64::from(feedback.mtu) / self.rate;
            self.delay.sample(now, low.as_secs_f64(), high.as_secs_f64(), datagram_time);
            let before = self.window;
            if tally.newest_acked <= self.cut_at {
                self.await_cut(feedback);
            } else if tally.backlogged {
                self.adjust(now, feedback);
            } else {
                self.watch = None;
                if tally.bloated && self.competing.is_none() {
                    // The game fills the link without filling the window: bring the window to bear.
                    self.window = self.window.min(feedback.in_flight.into());
                }
            }
            let least = f64::from(MIN_WINDOW_PACKETS * feedback.mtu);
            self.window = self.window.min(feedback.max_window.into()).max(least);
            *cuts += u64::from(self.window < before);
        }
        Allowance { rate: self.pace(feedback) as u64, window: self.window as u32 }
    }

    fn pace(&self, feedback: &Feedback) -> f64 {
        let even = self.window / feedback.smoothed_rtt.as_secs_f64().max(1e-6);
        match self.shallow_capacity(feedback) {
            Some(capacity) => (MARGIN * capacity).clamp(even, PACING_GAIN * even),
            // The RTT stays long for a round trip after a stall, when the link is free again.
            None => (PACING_GAIN * even).max(self.rate),
        }
    }

    /// What the pairs show, if the link's buffer overflows before it shows a delay.
    fn shallow_capacity(&self, feedback: &Feedback) -> Option<f64> {
        (self.loss > NOTABLE_LOSS && self.shallow_rounds > SHALLOW_ROUNDS && feedback.capacity > 0)
            .then_some(feedback.capacity.into())
    }

    fn weigh_loss(&mut self, feedback: &Feedback) {
        let (tally, mtu) = (&feedback.tally, f64::from(feedback.mtu));
        let lost = f64::from(tally.lost_bytes) / mtu;
        let settled = f64::from(tally.received_bytes) / mtu + lost;
        let real = lost - f64::from(tally.recovered).min(LOSS_MEMORY);
        self.loss = (self.loss + (real - self.loss * settled) / settled.max(LOSS_MEMORY)).max(0.0);
        if let Some((before, doubted)) = &mut self.undo {
            *doubted = doubted.saturating_add(tally.lost).saturating_sub(tally.recovered);
            if *doubted == 0 {
                (self.window, self.undo) = (self.window.max(*before), None);
            }
        }
    }

    /// The bytes of a report, with those that noise took, since they need their place in the window.
    fn delivered(&self, feedback: &Feedback) -> f64 {
        f64::from(feedback.tally.received_bytes) / (1.0 - self.loss.min(HEAVY_LOSS))
    }

    /// One silence, however long, takes no more than half of the rate.
    fn weigh_rate(&mut self, feedback: &Feedback) {
        let memory = RATE_MEMORY + self.delay.base();
        let elapsed = (feedback.tally.last_ack - self.last_ack).as_secs_f64().min(memory / 2.0);
        self.rate += (self.delivered(feedback) - self.rate * elapsed) / memory;
        self.last_ack = self.last_ack.max(feedback.tally.last_ack);
    }

    fn adjust(&mut self, now: Time, feedback: &Feedback) {
        let (tally, mtu) = (&feedback.tally, f64::from(feedback.mtu));
        let (base, slack, queue) = (self.delay.base(), self.delay.slack(), self.delay.queue);
        let target = TARGET + slack + 2.0 * self.delay.datagram_time;
        let settled = f64::from(tally.received_bytes) + f64::from(tally.lost_bytes);
        let rounds = (settled / self.window).min(1.0);
        let drained = MARGIN * ((base + slack) / (base + queue)).min(1.0);
        let lost = tally.lost_bytes > 0 && tally.newest_lost > self.cut_at;
        let overflows = |capacity| self.window > capacity * (base + queue.max(slack));
        let overflowed = lost && self.shallow_capacity(feedback).is_some_and(overflows);
        let standing = self.watch_queue(feedback, target);
        self.shallow_rounds = if queue > 0.7 * target { 0.0 } else { self.shallow_rounds + rounds };
        if queue < target / 2.0 {
            (self.competing, self.futile.count) = (None, 0);
        }
        self.review_competition(now);

        if lost && self.loss > HEAVY_LOSS {
            self.cut_for_loss(feedback, drained.min(1.0 - self.loss));
        } else if let Some(it) = &mut self.competing {
            it.deepest_queue = it.deepest_queue.max(queue);
            if lost && queue > 0.7 * it.deepest_queue {
                it.claim = 0.0;
                return self.cut_for_loss(feedback, drained.clamp(0.5, 0.8));
            }
            self.window += (it.claim - self.window).min(self.window).max(mtu) * rounds;
        } else if let Some((queue, rate)) = standing {
            self.yield_to_queue(now, feedback, queue, rate);
        } else if overflowed {
            self.cut_for_loss(feedback, drained);
        } else if queue <= target {
            self.grow(feedback, target, rounds);
        }
    }

    fn review_competition(&mut self, now: Time) {
        let Some(it) = self.competing else { return };
        let (base, queue) = (self.delay.base(), self.delay.queue);
        // A larger window that buys only delay shows that the queue was ours after all.
        if self.window < it.claim
            && base + queue > 2.0 * it.round_trip
            && self.rate < 1.25 * it.rate
        {
            (self.competing, self.window) = (None, self.window.min(it.rate * base));
        } else if now >= it.until {
            // One cut is enough to show whether the other flow is still there.
            self.futile = FutileCuts { count: FUTILE_CUTS - 1, recent: [queue; 3], deepest: queue };
            self.competing = None;
        }
    }

    /// Until a cut takes effect the queue says nothing new, but a rate that goes on falling does.
    fn await_cut(&mut self, feedback: &Feedback) {
        let kept = self.delay.base() + self.delay.slack();
        if let Some((_, rate)) = self.watch_queue(feedback, kept + TARGET)
            && self.competing.is_none()
            && rate * kept < FURTHER_CUT * self.window
        {
            self.window = (rate * kept).max(DEEPEST_CUT * self.window);
        }
    }

    /// Once a queue has stood for long enough: the least that it was, and the delivery rate meanwhile.
    fn watch_queue(&mut self, feedback: &Feedback, target: f64) -> Option<(f64, f64)> {
        let (queue, now) = (self.delay.queue, feedback.tally.last_ack);
        let fresh =
            (queue > target).then_some(Watch { since: now, delivered: 0.0, least_queue: queue });
        let mut watch = std::mem::replace(&mut self.watch, fresh).filter(|_| queue > target)?;
        watch.delivered += self.delivered(feedback);
        watch.least_queue = watch.least_queue.min(queue);
        let lasted = (now - watch.since).as_secs_f64();
        let span = WATCH + WATCH_SLACKS * self.delay.slack();
        if lasted < span || watch.delivered < 2.0 * f64::from(feedback.mtu) {
            self.watch = Some(watch);
            return None;
        }
        Some((watch.least_queue, watch.delivered / lasted))
    }

    /// Cuts to what `rate` calls for, unless earlier cuts have shown that the queue is not ours.
    fn yield_to_queue(&mut self, now: Time, feedback: &Feedback, queue: f64, rate: f64) {
        let base = self.delay.base();
        let kept = MARGIN * (base + self.delay.slack());
        // A short queue says more exactly than the rate how much is too much. A long one may have
        // overflowed, or still be growing.
        let deepest_cut =
            if queue > base.max(2.0 * TARGET) { DEEPEST_CUT } else { kept / (base + queue) };
        let factor = (rate * kept / self.window).max(deepest_cut);
        if factor >= 1.0 {
            return;
        }
        let is_starved = rate < STARVED * f64::from(feedback.capacity);
        // On a slow link a few datagrams are a queue by themselves, which no cut can remove.
        let is_small = self.window < f64::from(8 * feedback.mtu);
        let futile = &mut self.futile;
        let shrank = queue < 0.75 * futile.recent[0];
        // Somebody else's queue may halve by itself, but does not all but vanish.
        if queue < futile.deepest / 4.0 || (!is_starved && (is_small || shrank)) {
            futile.count = 0;
        }
        futile.deepest = if futile.count <= 1 { queue } else { futile.deepest.max(queue) };
        futile.recent = [queue, futile.recent[0], futile.recent[1]];
        futile.count += 1;
        let least = futile.recent.into_iter().fold(queue, f64::min);
        let is_level = least > 0.7 * futile.deepest;
        let is_doubted = now < self.route_doubted_until;
        let needed = if is_level || is_doubted { FUTILE_CUTS } else { UNEVEN_FUTILE_CUTS };
        // A queue that keeps growing, on a link of which we have a fair part, is a fading link.
        if futile.count <= needed || !(is_level || is_starved) {
            // Small cuts may only have kept step with a slow fade, so a deep one comes last.
            let is_last =
                futile.count == FUTILE_CUTS && !is_doubted && futile.recent[1] > 0.7 * queue;
            return self.cut(feedback, if is_last { factor.min(DEEPEST_CUT) } else { factor });
        }
        let deepest = std::mem::take(futile).deepest;
        if is_level && !is_doubted {
            self.delay.set_base(Some(base + least));
            // The cuts were for nothing, so growth need not begin gently.
            self.calm_rounds = CALM_ROUNDS + 0.25 / CALM_GAIN;
            self.route_doubted_until = now + RECHECK;
        } else {
            self.delay.set_base(None);
            self.competing = Some(Competing {
                until: now + RECHECK,
                round_trip: base + queue,
                rate,
                deepest_queue: base + deepest - self.delay.least(),
                claim: CLAIM * f64::from(feedback.capacity) * (base + deepest),
            });
            self.route_doubted_until = now + 2 * RECHECK;
        }
    }

    fn cut(&mut self, feedback: &Feedback, factor: f64) {
        self.window *= factor;
        (self.cut_at, self.calm_rounds, self.undo) = (feedback.newest_sent, 0.0, None);
        self.watch = None;
    }

    fn cut_for_loss(&mut self, feedback: &Feedback, factor: f64) {
        let before = self.window;
        self.cut(feedback, factor);
        self.undo = Some((before, feedback.tally.lost));
    }

    /// With the queue gone, the window is at least what the link has lately carried.
    ///
    /// Each round trip adds a datagram, or a part of the slack that is not in use. Once the queue has
    /// stayed empty, it adds a part of the spare capacity that the pairs show. What the peer claims
    /// can add no more than a quarter of what it acknowledged.
    fn grow(&mut self, feedback: &Feedback, target: f64, rounds: f64) {
        let (base, slack, trough) = (self.delay.base(), self.delay.slack(), self.delay.trough);
        let carried = self.rate * (1.0 - self.loss) * (base + slack / 2.0);
        let (window, mtu) = (self.window.max(carried), f64::from(feedback.mtu));
        let is_calm = trough < target / 3.0 + CALM_SHARE * base;
        self.calm_rounds =
            (self.calm_rounds + rounds * if is_calm { 1.0 } else { -CALM_DECAY }).max(0.0);
        let mut step = mtu.max(SLACK_GAIN * window * (slack - trough) / (base + trough));
        if self.calm_rounds > CALM_ROUNDS {
            step = step.max((f64::from(feedback.capacity) * base - window).min(window) / 4.0);
        }
        // Pairs can mislead, or be missing: a long calm is evidence too.
        if self.shallow_capacity(feedback).is_none() {
            step = step.max(window * (self.calm_rounds - CALM_ROUNDS) * CALM_GAIN);
        }
        let ceiling = self.rate * (HEADROOM * base + slack + TARGET) + 2.0 * mtu;
        self.window = (window + step.min(window / 2.0) * rounds).min(ceiling.max(window));
    }
}

#[cfg(test)]
mod tests;
