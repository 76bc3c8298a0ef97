//! Adds up what acknowledgements say, for the controller.

use std::time::Duration;

use super::{Demand, Pacer};
use crate::congestion::rtt::Rtt;
use crate::congestion::{Feedback, LOSS_WINDOW, Law, Rules, SlowStart, Tally};
use crate::sent_packets::{SentPackets, Settled};
use crate::time::Time;

impl Pacer {
    pub fn acknowledged(
        &mut self,
        now: Time,
        settled: &Settled,
        rtt: &Rtt,
        (law, rules): (&dyn Law, &Rules),
    ) {
        self.weigh_loss(settled);
        let after_outage = now >= self.silent_at && settled.lost > settled.received;
        let was_queued = self.is_queued;
        let elapsed = self.delivery_time(settled, now);
        self.silent_at = Time::NEVER;
        self.is_silent = false;
        self.unreported = 0;
        if let Some(sample) = settled.rtt {
            self.is_queued = rules.long_queue.is_some_and(|long| sample > rtt.least() + long);
        }
        if self.is_queued && !self.is_reverse_queued {
            self.since_queue = 0;
        }
        if after_outage {
            self.loss = 0;
        }
        if self.allowance.transfer.rate == 0 {
            return self.slow_start(settled, law);
        }
        let oldest = (settled.newest + 1).saturating_sub(settled.received.into());
        let (fills_window, backlogged) = (oldest < self.filled_to, oldest < self.backlogged_to);
        let game_waited = std::mem::take(&mut self.game_waited);
        let uses_estimate = std::mem::take(&mut self.uses_estimate);
        let may_show_delay = fills_window || uses_estimate || was_queued || self.is_queued;
        let is_news = backlogged || (may_show_delay && rules.long_queue.is_some());
        if is_news || settled.lost_bytes > 0 || self.allowance.is_watched || self.has_feedback() {
            let has_transfer = backlogged && self.demand == Demand::Transfer;
            let tally = self.tally();
            tally.fills_window |= fills_window;
            tally.uses_estimate |= uses_estimate;
            tally.has_transfer |= has_transfer;
            tally.game_waited |= game_waited;
            tally.after_outage |= after_outage;
            tally.elapsed += elapsed;
            tally.add(settled);
        }
    }

    /// Follows the acknowledgement that gave this sample. Without the peer's clock, all of the queue is
    /// taken to be on the way there.
    pub fn timed(&mut self, sample: Duration, peer_micros: Option<u64>, now: Time, rtt: &Rtt) {
        let queue = sample.saturating_sub(rtt.least());
        let reverse = peer_micros.map(|micros| self.reverse_path.sample(micros, now, queue));
        self.is_reverse_queued =
            reverse.is_some_and(|reverse| reverse > queue / 2) && self.is_queued;
        if let Some(Some(tally)) = self.tally.as_deref_mut() {
            let forward = sample - reverse.unwrap_or_default();
            tally.forward_rtt = Some(forward.min(tally.forward_rtt.unwrap_or(forward)));
        }
    }

    /// How long these bytes took, after those acknowledged before them.
    fn delivery_time(&mut self, settled: &Settled, now: Time) -> Duration {
        if settled.received_bytes == 0 {
            return Duration::ZERO;
        }
        let before = std::mem::replace(&mut self.last_ack, now - settled.held);
        self.last_ack - before
    }

    fn slow_start(&mut self, settled: &Settled, law: &dyn Law) {
        let (sent_bytes, arrival) = (self.sent_bytes, self.arrival);
        let progress = SlowStart { sent_bytes, has_loss: settled.lost_bytes > 0, arrival };
        law.slow_start(&mut self.allowance, progress, self.limits);
        self.epoch += 1;
    }

    fn weigh_loss(&mut self, settled: &Settled) {
        let total = u64::from(settled.received + settled.lost);
        let change = (i64::from(settled.lost) << 16) - i64::from(self.loss) * total as i64;
        let change = change.div_euclid(total.max(LOSS_WINDOW) as i64);
        self.loss = (i64::from(self.loss) + change) as u32;
    }

    /// Takes the peer's B and AS.
    pub fn measured(&mut self, capacity: u32, arrival: u32) {
        let smoothed = (u64::from(self.capacity) * 7 + u64::from(capacity)) / 8;
        self.capacity = if self.capacity == 0 { capacity } else { smoothed as u32 };
        self.arrival = arrival;
    }

    /// Takes back so many reports of loss.
    pub fn recovered(&mut self, count: u32) {
        self.loss = self.loss.saturating_sub(count.saturating_mul((1 << 16) / LOSS_WINDOW as u32));
        if self.allowance.transfer.rate > 0 {
            let tally = self.tally();
            tally.recovered = tally.recovered.saturating_add(count);
        }
    }

    pub fn has_feedback(&self) -> bool {
        self.tally.as_deref().is_some_and(Option::is_some)
    }

    fn tally(&mut self) -> &mut Tally {
        self.tally.get_or_insert_default().get_or_insert_default()
    }

    pub fn take_feedback(&mut self, sent_packets: &SentPackets, rtt: &Rtt) -> Option<Feedback> {
        Some(Feedback {
            tally: self.tally.as_mut()?.take()?,
            epoch: self.epoch,
            current: self.allowance,
            limits: self.limits,
            smoothed_rtt: rtt.smoothed(),
            least_rtt: rtt.least(),
            loss: self.loss(),
            capacity: self.capacity,
            arrival: self.arrival,
            in_flight: sent_packets.bytes() as u32,
            newest_sent: sent_packets.next_number().saturating_sub(1),
        })
    }
}

impl Tally {
    fn add(&mut self, settled: &Settled) {
        self.received = self.received.saturating_add(settled.received);
        self.received_bytes = self.received_bytes.saturating_add(settled.received_bytes);
        self.lost = self.lost.saturating_add(settled.lost);
        self.lost_bytes = self.lost_bytes.saturating_add(settled.lost_bytes);
        self.naks += u32::from(settled.lost_bytes > 0);
        self.newest_acked = self.newest_acked.max(settled.newest);
        self.newest_lost = self.newest_lost.max(settled.newest_lost);
        if let Some(sample) = settled.rtt {
            let (low, high) = self.rtt_range.unwrap_or((sample, sample));
            self.rtt_range = Some((low.min(sample), high.max(sample)));
        }
    }
}
