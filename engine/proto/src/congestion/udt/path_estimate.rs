//! What `udt` knows of a path. Each RTT sample is the path's base, plus jitter, which comes and goes
//! by itself, plus a queue. Times are in seconds and sizes in bytes.

use super::Parameters;
use crate::congestion::Feedback;

#[derive(Debug, Default)]
pub struct PathEstimate {
    /// The round trip with no queue.
    pub base: f64,
    /// The least queue of the last report.
    pub queue: f64,
    /// The share of it that was on the way there, when the peer's clock last told.
    pub forward_share: f64,
    /// How much queue keeps this link busy through its gaps and bunches. Near zero on a steady one.
    pub margin: f64,
    /// How long the link takes over one of our datagrams, which is no queue.
    pub datagram_time: f64,
    /// Whether the last report follows a time in which nothing was sent, and not for want of rate.
    pub has_paused: bool,
    /// The least RTT since the route seemed to become longer; zero if it has not.
    longer_route: f64,
    /// How far the RTT moves from one report to the next: in full, and with one stall counting for
    /// no more than an ordinary gap.
    pub full_jitter: f64,
    jitter: f64,
    last_low: Option<f64>,
    /// Decaying sums of what was acknowledged, and of the time that it took.
    bytes: f64,
    datagrams: f64,
    elapsed: f64,
}

impl PathEstimate {
    pub fn new(first: &Feedback) -> PathEstimate {
        let base = least_rtt(first);
        // The first bytes took a round trip at least.
        PathEstimate { base, elapsed: base, forward_share: 1.0, ..PathEstimate::default() }
    }

    /// While the connection `yields`, its low rate says nothing of the link's.
    pub fn update(&mut self, feedback: &Feedback, yields: bool, tuned: &Parameters) {
        let (tally, least) = (&feedback.tally, least_rtt(feedback));
        let elapsed = tally.elapsed.as_secs_f64();
        // However far apart the reports are, an average rests on several.
        let weight = (elapsed / (tuned.memory + least)).min(0.5);
        let longest_rtt = tally.rtt_range.map_or(elapsed, |(_, high)| high.as_secs_f64());
        self.has_paused = elapsed > longest_rtt + tuned.longest_stall
            && self.rate() * tuned.longest_stall > feedback.limits.mtu.into();
        if tally.received_bytes > 0 {
            // A pause says nothing against the link.
            let elapsed = if self.has_paused { longest_rtt } else { elapsed };
            self.bytes = self.bytes * (1.0 - weight) + f64::from(tally.received_bytes);
            self.datagrams = self.datagrams * (1.0 - weight) + f64::from(tally.received);
            self.elapsed = self.elapsed * (1.0 - weight) + elapsed;
            let link_rate = self.rate().max(feedback.capacity.into());
            let most = if yields { self.datagram_time } else { tuned.max_datagram_time };
            self.datagram_time = (self.bytes / self.datagrams / link_rate).min(most);
        }
        let Some((low, high)) = tally.rtt_range else { return };
        let (low, high) = (low.as_secs_f64(), high.as_secs_f64());
        let last = self.last_low.replace(low).unwrap_or(low);
        let movement = high.max(last) - low.min(last);
        self.full_jitter += (movement.min(tuned.longest_stall) - self.full_jitter) * weight;
        self.jitter += (movement.min(tuned.max_margin) - self.jitter) * weight;
        // On a slow link one datagram in the queue bridges as much.
        let most = (tuned.max_margin - 2.0 * self.datagram_time).max(0.0);
        self.margin = (tuned.margin_per_jitter * self.jitter).min(most);

        self.longer_route = self.longer_route.min(low);
        let least = least.max(self.longer_route);
        let goal = least + self.margin * (1.0 - tuned.margin_in_target);
        let step = if goal > self.base { self.margin } else { goal - self.base };
        let drifted = self.base + step * (elapsed / tuned.base_drift).min(1.0);
        self.base = drifted.min(goal.max(self.base)).min(low).max(least);
        self.queue = (low - self.base).max(0.0);
        if let Some(forward) = tally.forward_rtt {
            let forward = forward.as_secs_f64() - self.base;
            self.forward_share =
                if self.queue > tuned.target_queue { forward / self.queue } else { 1.0 };
        }
    }

    /// What the path has delivered lately, in bytes a second.
    pub fn rate(&self) -> f64 {
        self.bytes / self.elapsed
    }

    pub fn round_trip(&self) -> f64 {
        self.base + self.queue
    }

    /// Takes this much of the queue for a part of the base.
    pub fn lengthen_route(&mut self, delay: f64) {
        self.base += delay;
        self.queue -= delay;
        self.longer_route = self.base;
    }

    pub fn forget_longer_route(&mut self, feedback: &Feedback) {
        if std::mem::take(&mut self.longer_route) > 0.0 {
            self.queue += self.base - least_rtt(feedback);
            self.base = least_rtt(feedback);
        }
    }
}

fn least_rtt(feedback: &Feedback) -> f64 {
    feedback.least_rtt.as_secs_f64().max(1e-6)
}
