//! Sending: packs acknowledgements and every channel's data into the next datagram, and seals it in
//! place. This is where acknowledgements are sent.

use std::time::Duration;

use super::{Connection, Handling, Side};
use crate::ack_tracker::AckTracker;
use crate::congestion::pacer::Permit;
use crate::congestion::rate_estimator::RateEstimator;
use crate::context::Context;
use crate::counters::Counter;
use crate::outgoing::packet::Packet;
use crate::player::Route;
use crate::sent_packets::SentItem;
use crate::time::Time;
use crate::wire::MIN_DATAGRAM;
use crate::wire::header::{Header, TAG, Urgency};
use crate::wire::item::Item;

/// A datagram this near its limit is padded to it when more follow: segmentation offload needs
/// equal sizes.
const PAD_WITHIN: usize = 48;
/// Often enough for the peer to tell at once in which direction a queue is building.
const CLOCK_INTERVAL: Duration = Duration::from_millis(100);
/// The most that a close takes beside its text.
const CLOSE_FIELDS: usize = 10;

impl Connection {
    /// Appends one datagram to `out` and says where it goes, if there is anything to send now.
    pub fn transmit(&mut self, out: &mut Vec<u8>, cx: &mut Context<'_>) -> Option<Route> {
        let start = out.len();
        let is_follow_up = self.path_size.take_follow_up() | std::mem::take(&mut self.sample_due);
        if is_follow_up && !self.finished {
            return Some(self.transmit_follow_up(out, cx));
        }
        if let Some((route, token)) = self.path.take_challenge(cx.now) {
            Header::begin(out, self.id, self.sent_packets.next_number());
            Item::Challenge(token).write(out);
            self.seal(out, start, Urgency::None, false, cx);
            return Some(route);
        }
        self.pacer.prepare(cx.now, self.outgoing.demand());
        let permit = self.permit(cx);
        let sends_close = self.closing.as_ref().is_some_and(|closing| closing.is_due(cx.now));
        let has_data = self.outgoing.may_send(permit);
        let repeats_tail = self.take_tail(permit, cx) && !has_data;
        if !has_data
            && self.outgoing.ready() > 0
            && self.may_send_data()
            && permit != Permit::NoTransfers
        {
            self.note_blocked();
        }
        let has_control = self.ping > Urgency::None
            || self.path.response.is_some()
            || self.owes_announcement()
            || self.incoming.owes_credit();
        if !(has_data
            || repeats_tail
            || sends_close
            || self.ack_tracker.is_ack_due(cx.now)
            || (has_control && !self.finished))
        {
            self.pair_open = false;
            return self.transmit_size_probe(out, cx);
        }
        // A busy shard seeks no larger size. It needs a confirmed one all the more, to send in runs.
        if cx.thread.lag.is_zero() || !self.path_size.is_confirmed() {
            self.path_size.note_demand(self.outgoing.ready());
        }
        let starts_pair = permit == Permit::Open
            && self.outgoing.ready() >= 2 * self.path_size.size()
            && self.pacer.take_pair(&self.sent_packets, &cx.protocol.rules);
        let pair = starts_pair || (self.pair_open && permit == Permit::Open);
        self.pair_open = starts_pair;
        let timed_out = self.probe;
        let urgency = self.pack(out, permit, sends_close, pair, repeats_tail, cx);
        self.seal(out, start, urgency, pair, cx);
        if timed_out {
            self.path_size.unanswered(out.len() - start);
        }
        if sends_close {
            self.announced(cx);
        }
        Some(self.path.route)
    }

    /// For the datagram that [`transmit`](Self::transmit) has just written.
    #[inline]
    pub fn handling(&self) -> Handling {
        self.path_size.handling(self.sent_packets.next_number().saturating_sub(1))
    }

    /// Part of the periodic check. Unreliable data sets no timer, so nothing else would notice that
    /// all of it vanishes.
    pub(super) fn check_path_size(&mut self, cx: &mut Context<'_>) {
        if cx.now - self.timers.last_progress > self.timers.keepalive * 3 / 2 {
            self.path_size.unanswered(self.sent_packets.bytes());
        }
        self.path_size.shrink_memory(cx.now);
        cx.count(Counter::PathSizeSamples);
        cx.thread.counters[Counter::PathSizeBytes] += self.path_size.size() as u64;
    }

    /// A probe goes when nothing else can, and its loss says nothing of congestion.
    fn transmit_size_probe(&mut self, out: &mut Vec<u8>, cx: &mut Context<'_>) -> Option<Route> {
        let (start, number) = (out.len(), self.sent_packets.next_number());
        let size = self.path_size.take_probe(number, cx.now).filter(|_| !self.finished)?;
        cx.count(Counter::SizeProbes);
        Packet::begin(out, &mut self.sent_packets, self.id, size).pad();
        self.seal(out, start, Urgency::None, false, cx);
        self.sent_packets.disregard_newest();
        Some(self.path.route)
    }

    /// It repeats the acknowledgement, since the last may have ridden in a datagram that vanished.
    #[cold]
    fn transmit_follow_up(&mut self, out: &mut Vec<u8>, cx: &mut Context<'_>) -> Route {
        let start = out.len();
        let mut packet = Packet::begin(out, &mut self.sent_packets, self.id, MIN_DATAGRAM);
        acknowledge(&mut packet, &mut self.ack_tracker, &mut self.estimator, cx);
        self.seal(out, start, Urgency::Prompt, false, cx);
        self.path.route
    }

    /// A server holds back what the game sends to a player until it has let them in.
    pub(super) fn may_send_data(&self) -> bool {
        self.is_welcomed() || self.side == Side::Client
    }

    fn permit(&self, cx: &Context<'_>) -> Permit {
        let permit = match (self.may_send_data(), self.pair_open) {
            (false, _) => Permit::Closed,
            (true, true) => Permit::Open,
            (true, false) => self.pacer.permit(cx.now, self.sent_packets.bytes()),
        };
        if permit == Permit::Open && cx.thread.withholds_transfers {
            Permit::NoTransfers
        } else {
            permit
        }
    }

    fn note_blocked(&mut self) {
        self.pacer.blocked(&self.sent_packets, self.outgoing.has_game_traffic());
        self.outgoing.note_blocked();
        // A window full of datagrams that asked for no early acknowledgement would stay shut.
        if !self.sent_packets.awaits_ack() && self.opens_at() == Time::NEVER {
            self.ping = Urgency::Prompt;
        }
    }

    fn pack(
        &mut self,
        out: &mut Vec<u8>,
        permit: Permit,
        sends_close: bool,
        pair: bool,
        repeats_tail: bool,
        cx: &mut Context<'_>,
    ) -> Urgency {
        // Nothing is taken after a close, so those that are unacknowledged go ahead of each.
        let announces = self.owes_announcement() || (sends_close && self.is_welcomed());
        let loss = self.loss_to_repair(cx);
        let mut packet = Packet::begin(out, &mut self.sent_packets, self.id, self.path_size.size());
        packet.max_fill = self.pacer.max_fill();
        packet.parity_for = loss.filter(|_| self.parity);
        packet.ask(std::mem::replace(&mut self.ping, Urgency::None));
        // An acknowledgement that can wait goes last, where it cannot crowd out a full-sized item.
        if self.ack_tracker.is_ack_due(cx.now) || sends_close {
            acknowledge(&mut packet, &mut self.ack_tracker, &mut self.estimator, cx);
        }
        if let Some(token) = self.path.response.take() {
            packet.try_put(&Item::Response(token));
            packet.ask(Urgency::Lazy);
        }
        if announces {
            let close = self.closing.as_ref().filter(|_| sends_close);
            let spare =
                close.map_or(0, |closing| CLOSE_FIELDS + closing.reason.to_wire(false).text.len());
            self.outgoing.announcements.write(&mut packet, spare, cx.now);
        }
        if let Some(closing) = self.closing.as_ref().filter(|_| sends_close)
            && packet.try_put(&Item::Close(closing.reason.to_wire(closing.data_left)))
        {
            packet.add_item(SentItem::Close);
            packet.ask(Urgency::Prompt);
        }
        self.incoming.write_credits(&mut packet);
        if std::mem::take(&mut self.probe) {
            self.outgoing.probe(&mut packet, cx);
        }
        self.outgoing.fill(&mut packet, permit, cx);
        if self.ack_tracker.has_news() {
            acknowledge(&mut packet, &mut self.ack_tracker, &mut self.estimator, cx);
        }
        if self.ack_tracker.has_news() {
            // It found no room. If none ever does, the peer takes us for stalled.
            self.ack_tracker.acknowledge_by(cx.now + self.timers.keepalive);
        }
        self.idleness.write(&mut packet);
        self.arrivals.write(&mut packet, cx.now);
        // An overloaded thread's lag so counts as the reverse path's, and holds none of the peer's inputs back.
        let clock = Item::Clock((cx.now - cx.thread.lag).0 / 1000);
        if packet.has_ack && cx.now >= self.clock_due && packet.try_put(&clock) {
            self.clock_due = if self.timestamps { cx.now + CLOCK_INTERVAL } else { Time::NEVER };
        }
        if let Some(redundancy) = &mut self.redundancy {
            let before = packet.out.len();
            loss.inspect(|loss| self.outgoing.repeat(loss.repeats(), &mut packet, cx));
            if repeats_tail {
                cx.count(Counter::TailRepairs);
                self.outgoing.repeat_tails(&mut packet, cx);
            }
            if loss.is_some() && (packet.has_fresh_segment || packet.out.len() > before) {
                redundancy.sent_segments(packet.has_fresh_segment, cx.now, self.rtt.smoothed());
            }
            if packet.has_first_fragment {
                redundancy.parity_share = packet.parity_share;
            }
        }
        if pair || (packet.room() <= PAD_WITHIN && self.outgoing.ready() > 0) {
            packet.pad();
        }
        packet.urgency
    }

    fn seal(
        &mut self,
        out: &mut Vec<u8>,
        start: usize,
        mut urgency: Urgency,
        pair: bool,
        cx: &mut Context<'_>,
    ) {
        let (now, number, size) =
            (cx.now, self.sent_packets.next_number(), out.len() - start + TAG);
        let rules = &cx.protocol.rules;
        if urgency > Urgency::None {
            urgency = urgency.max(self.pacer.sent(now, size, &self.sent_packets));
            if rules.measures_all {
                urgency = Urgency::Prompt;
            }
            self.timers.last_asked = now;
        }
        if urgency >= Urgency::Soon && !self.sent_packets.awaits_ack() {
            self.timers.awaiting_since = now;
        }
        if urgency >= Urgency::Soon {
            self.pacer.asked(now, &self.rtt, rules);
        }
        out[start] = Header::flags(
            urgency,
            pair,
            urgency > Urgency::None && self.pacer.measures(&self.sent_packets, rules),
        );
        self.sealer.seal(&mut cx.thread.sealing, number, out, start);
        self.server_watch.iter_mut().for_each(|watch| watch.sent(number, &out[start..]));
        self.lead.iter_mut().for_each(|lead| lead.sent(number, now));
        self.traffic.sent += size as u64;
        self.sent_packets.sent(now, size, urgency);
        let (outgoing, incoming) = (&mut self.outgoing, &mut self.incoming);
        self.sent_packets
            .bound(|item, status| super::receive::settle(item, status, outgoing, incoming, cx));
    }
}

/// Writes the acknowledgement, and what rides with it, as far as there is room.
fn acknowledge(
    packet: &mut Packet<'_>,
    ack_tracker: &mut AckTracker,
    estimator: &mut Option<Box<RateEstimator>>,
    cx: &Context<'_>,
) {
    let (room, now) = (packet.room(), cx.now);
    if !ack_tracker.write_ack(packet.out, room, now - cx.thread.lag) {
        return;
    }
    packet.has_ack = true;
    if ack_tracker.recovered > 0 && packet.try_put(&Item::Recovered(ack_tracker.recovered)) {
        ack_tracker.recovered = 0;
    }
    if let Some((capacity, arrival)) =
        estimator.as_mut().and_then(|estimator| estimator.report(now))
    {
        packet.try_put(&Item::Rates { capacity, arrival });
    }
}
