//! `udt`: UDT's cadence, pairs and pacing, with a law made for games.
//!
//! It keeps a *window* that fills the path with a short queue, and *headroom* by which game traffic
//! may pass that window. The phases move both. `docs/internals/congestion.md` explains the law.

mod check;
mod parameters;
mod path_estimate;
mod phase;
mod step;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

pub use self::parameters::Parameters;
use self::path_estimate::PathEstimate;
use self::phase::{Phase, Standing};
use super::pacer::GAME_BURST;
use super::rtt::Rtt;
use super::{Allowance, Controller, Feedback, Law, Limit, Limits, MIN_FILL, Rules, SYN, Timeouts};
use crate::time::Time;
use crate::wire::MIN_DATAGRAM;
use crate::wire::header::ACK_DELAY;

const MAX_PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// In bytes a second. With less, a link that has recovered would go unnoticed for seconds.
const MIN_RATE: u32 = MIN_DATAGRAM as u32;

#[derive(Debug)]
pub struct UdtLaw(pub Arc<Parameters>);

impl Law for UdtLaw {
    fn rules(&self) -> Rules {
        Rules {
            measures_all: false,
            long_queue: Some(seconds(self.0.game_queue)),
            longest_stall: seconds(self.0.longest_stall),
        }
    }

    /// Game traffic is free until the path objects, since it would go stale while a window grew.
    fn first_allowance(&self, limits: Limits) -> Allowance {
        let window = self.0.first_window.min(limits.max_window.into());
        let rate = (window / GAME_BURST.as_secs_f64()) as u32;
        Allowance {
            transfer: Limit { rate, window: window as u32 },
            game: Limit { rate, window: limits.max_window },
            estimate: (window / self.0.game_queue) as u32,
            ack_interval: (window / self.0.acks_per_window) as u32,
            max_fill: u16::MAX,
            ..Allowance::default()
        }
    }

    /// The first silence is taken for a lost tail, and the answer to the probe names what is missing.
    fn timeout(&self, rtt: &Rtt, timeouts: Timeouts) -> Duration {
        match timeouts.exp_count {
            1 => rtt.patience() + ACK_DELAY + SYN / 2,
            count => rtt.rto(count - 1).min(MAX_PROBE_INTERVAL.max(rtt.patience() + SYN)),
        }
    }

    fn controller(&self, first: &Feedback, _: u64) -> Box<dyn Controller> {
        Box::new(Udt::new(self.0.clone(), first))
    }
}

/// Times are in seconds and sizes in bytes.
#[derive(Debug)]
struct Udt {
    tuned: Arc<Parameters>,
    path: PathEstimate,
    phase: Phase,
    /// What may be in flight when a transfer sends.
    window: f64,
    /// What game traffic may have in flight beyond that.
    headroom: f64,
    /// For how long the queue has been over the target, and over the game's.
    standing: Standing,
    game_standing: Standing,
    /// The least queue since it passed the game's target, unless it has grown from there.
    steady_delay: Option<f64>,
    /// Acknowledgements up to these numbers tell of the time before the last cut, and the last ping.
    cut_at: u64,
    pinged_at: u64,
    /// When the queue is checked, unless it is seen empty before.
    check_at: Time,
    /// Whether a check has left the base as it was. Until then it may hide a queue that was there first.
    is_base_proven: bool,
    /// What the connection had before it yielded to the present queue.
    flight_before: f64,
    rate_before: f64,
    /// The delivery rate when a queue last stood.
    full_rate: f64,
    /// How far the pace may pass the link's capacity: not at all under notable loss, and then ever more.
    overflow_gain: f64,
    /// Until then, a queue that is not ours is not taken for a longer route.
    route_doubted_until: Time,
}

impl Controller for Udt {
    fn adopt(&mut self, feedback: &Feedback) {
        *self = Udt::new(self.tuned.clone(), feedback);
    }

    fn update(&mut self, now: Time, feedback: &Feedback, cuts: &mut u64) -> Allowance {
        let before = self.window;
        if feedback.tally.after_outage {
            // The path that is back may be another.
            self.adopt(feedback);
            self.window = self.tuned.first_window;
        } else {
            self.path.update(feedback, self.phase.yields(), &self.tuned);
            self.step(now, feedback);
        }
        let max_window = f64::from(feedback.limits.max_window);
        self.window = self.window.clamp(1.0, max_window);
        self.headroom = self.headroom.min(max_window);
        *cuts += u64::from(self.window < before);
        Allowance { pings: self.take_ping(now, feedback), ..self.allowance(feedback) }
    }
}

impl Udt {
    fn new(tuned: Arc<Parameters>, first: &Feedback) -> Udt {
        Udt {
            tuned,
            path: PathEstimate::new(first),
            phase: Phase::Startup,
            window: first.current.transfer.window.into(),
            headroom: first.limits.max_window.into(),
            standing: Standing::default(),
            game_standing: Standing::default(),
            steady_delay: None,
            cut_at: first.newest_sent,
            pinged_at: 0,
            check_at: Time::NEVER,
            is_base_proven: false,
            flight_before: 0.0,
            rate_before: 0.0,
            full_rate: 0.0,
            overflow_gain: f64::INFINITY,
            route_doubted_until: Time::ZERO,
        }
    }

    /// The longest queue that transfers may cause.
    fn target(&self) -> f64 {
        // A datagram's sample includes its own time on the link, and that of a short one ahead of it.
        let own = self.path.datagram_time;
        self.tolerance() + own + own.min(self.fill_time())
    }

    /// The part of the target that does not come of a slow link.
    fn tolerance(&self) -> f64 {
        let (tuned, path) = (&*self.tuned, &self.path);
        tuned.target_queue.max(tuned.target_share * path.base)
            + tuned.margin_in_target * path.margin
    }

    /// How long a datagram may take on the link, unless it holds a single message.
    fn fill_time(&self) -> f64 {
        self.tuned.max_datagram_time / 4.0
    }

    /// How much of the delay that game traffic meets is put down to its own datagram.
    fn own_time(&self) -> f64 {
        self.path.datagram_time.min(2.0 * self.fill_time())
    }

    /// The longest queue that game traffic may cause.
    fn game_target(&self) -> f64 {
        let (tuned, path) = (&*self.tuned, &self.path);
        let jitter = tuned.margin_per_jitter * (path.full_jitter - path.datagram_time / 2.0);
        tuned.game_queue + jitter.max(path.margin / 2.0) + self.own_time()
    }

    /// What the pairs show, unless there are none or the path delivers more than that.
    fn capacity(&self, feedback: &Feedback) -> f64 {
        let capacity = f64::from(feedback.capacity);
        if capacity > self.tuned.drain_gain() * self.path.rate() { capacity } else { f64::INFINITY }
    }

    /// Whether game traffic has all the headroom that there is.
    fn is_game_free(&self, feedback: &Feedback) -> bool {
        self.headroom >= feedback.limits.max_window.into()
    }

    /// The rate to tell the game.
    fn estimate(&self, feedback: &Feedback) -> f64 {
        let (tuned, path) = (&*self.tuned, &self.path);
        let by_window = |queue: f64| self.window / (path.round_trip() + path.margin + queue);
        match self.phase {
            Phase::Startup => {
                // The first estimate holds until something speaks against it, however long the path is.
                let is_unchallenged =
                    self.is_game_free(feedback) && self.route_doubted_until == Time::ZERO;
                let first =
                    if is_unchallenged { tuned.first_window / tuned.game_queue } else { 0.0 };
                // Nothing has shown yet that the path carries its window promptly.
                by_window(tuned.game_queue).max(path.rate()).max(first)
            }
            Phase::Probe { .. } | Phase::Compete(_) => {
                by_window(tuned.target_queue + self.own_time()).max(path.rate())
            }
            Phase::Drain { .. } => tuned.drain_gain() * path.rate(),
            Phase::Check(_) => by_window(0.0).min(path.rate()),
        }
    }

    fn transfer_rate(&self, feedback: &Feedback) -> f64 {
        let (tuned, path) = (&*self.tuned, &self.path);
        // The RTT stays long for a while after a stall, when the link is free again.
        let queue = if self.phase.grows() {
            path.queue.min(self.target().max(tuned.game_queue))
        } else {
            path.queue
        };
        let round_trip =
            feedback.smoothed_rtt.as_secs_f64().clamp(1e-6, path.base + queue + path.margin);
        let gain = if matches!(self.phase, Phase::Startup) { 2.0 } else { 1.0 + tuned.pacing_lead };
        (gain * self.window / round_trip).min(self.overflow_rate(feedback))
    }

    /// The rate that a shallow buffer would not take, if loss suggests that there is one. Pairs can
    /// show too little, so the further the delivery rate passes theirs, the less they limit it.
    fn overflow_rate(&self, feedback: &Feedback) -> f64 {
        let capacity = f64::from(feedback.capacity);
        let delivered = self.path.rate() / self.tuned.drain_gain();
        match capacity > 0.0 {
            true => capacity.max(delivered * delivered / capacity) * self.overflow_gain,
            false => f64::INFINITY,
        }
    }

    /// With little headroom this is about the path's rate, and with much it only keeps bursts from
    /// overflowing a link whose capacity is known.
    fn game_rate(&self, feedback: &Feedback) -> f64 {
        if let Phase::Compete(compete) = self.phase
            && !self.is_game_free(feedback)
        {
            return self.estimate(feedback).max(compete.game_rate / self.tuned.drain_gain());
        }
        let by_window = (self.window + self.headroom) / self.path.round_trip();
        // The window still holds it to one datagram at a time, if the link has faded.
        let least = if self.phase.yields() { self.rate_before / 4.0 } else { 0.0 };
        let sustained = self.estimate(feedback).min(by_window).max(least) / self.tuned.drain_gain();
        let rate =
            sustained + (self.headroom / self.tuned.longest_stall).min(self.capacity(feedback));
        // A game that was held finds more room by its headroom, and need not overflow a buffer again.
        let is_wary = !self.is_game_free(feedback) && self.overflow_gain < 2.0;
        if is_wary { rate.min(self.overflow_rate(feedback) / self.overflow_gain) } else { rate }
    }

    /// The delay may be that of acknowledgements which fill a narrow reverse path. So they are asked
    /// for no more often than the RTT is over its base, down to one each SYN.
    fn ack_interval(&self, feedback: &Feedback) -> f64 {
        let smoothed = feedback.smoothed_rtt.as_secs_f64().max(1e-6);
        let share = (smoothed - self.path.base).min(SYN.as_secs_f64()) / smoothed;
        self.window * share.max(1.0 / self.tuned.acks_per_window).min(1.0 / 3.0)
    }

    fn allowance(&self, feedback: &Feedback) -> Allowance {
        let (estimate, max_window) = (self.estimate(feedback), feedback.limits.max_window);
        let limit = |rate: f64, window: f64| Limit {
            rate: (rate as u32).max(MIN_RATE),
            window: (window as u32).min(max_window),
        };
        // A game that is held back leaves gaps, which say nothing against the link.
        let told = if feedback.tally.game_waited { estimate.max(self.full_rate) } else { estimate };
        let game = limit(self.game_rate(feedback), self.window + self.headroom);
        Allowance {
            transfer: limit(self.transfer_rate(feedback), self.window),
            game,
            estimate: (told as u32).max(MIN_RATE),
            ack_interval: self.ack_interval(feedback) as u32,
            max_fill: ((estimate * self.fill_time()) as u16).max(MIN_FILL),
            is_watched: game.window < max_window || !self.phase.grows(),
            pings: false,
        }
    }
}

fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}
