//! Receiving a datagram: the checks, cheapest first, then each item. The peer's acknowledgements
//! are processed here.

use std::time::Duration;

use super::{Connection, Side};
use crate::ack_tracker::Taken;
use crate::channel::Channel;
use crate::congestion::rate_estimator::{Arrival, RateEstimator};
use crate::congestion::rtt::Rtt;
use crate::context::{Context, ThreadState};
use crate::counters::Counter;
use crate::incoming::{Incoming, Origin};
use crate::outgoing::Outgoing;
use crate::player::Route;
use crate::reason::{Reason, Violation};
use crate::sent_packets::SentItem;
use crate::time::Time;
use crate::wire::ack::{Ack, Status};
use crate::wire::bytes::Reader;
use crate::wire::header::{Header, OVERHEAD, Urgency, expand};
use crate::wire::item::{Holds, Item, MAX_FRAGMENTS, Piece, Segment};
use crate::wire::parity::Parity;

/// The most that the rate limiter takes for a full datagram. It counts those under half of that as
/// small, and the 508 bytes of the narrowest path must not count so.
const NARROW_FULL_SIZE: usize = 920;

/// An authentic datagram that has not been seen before.
#[derive(Debug)]
pub struct Opened<'a> {
    header: Header,
    number: u64,
    items: &'a [u8],
}

/// What the items of one datagram have said of time.
#[derive(Default)]
struct Timing {
    rtt: Option<Duration>,
    clock: Option<u64>,
}

impl Connection {
    /// Authenticates and decrypts in place, or counts why not.
    pub fn open<'a>(
        &mut self,
        header: Header,
        datagram: &'a mut [u8],
        thread: &mut ThreadState,
    ) -> Option<Opened<'a>> {
        let number = expand(header.number, self.ack_tracker.expected());
        let cause = if header.connection != self.id || self.finished {
            Counter::DroppedUnknown
        } else if datagram.len() > self.path_size.limit() {
            Counter::DroppedOversized
        } else if !self.ack_tracker.is_new(number) {
            Counter::DroppedDuplicate
        } else if let Some(items) = self.opener.open(&mut thread.opening, number, datagram) {
            return Some(Opened { header, number, items });
        } else {
            Counter::DroppedForged
        };
        thread.counters[cause] += 1;
        None
    }

    pub fn take(&mut self, opened: Opened<'_>, route: Route, arrived: Time, cx: &mut Context<'_>) {
        let Opened { header, number, items } = opened;
        let size = items.len() + OVERHEAD;
        self.traffic.received += size as u64;
        let base = self.path_size.base();
        let full = if self.path_size.is_negotiated() { base.min(NARROW_FULL_SIZE) } else { base };
        if self.side == Side::Server && !self.rate_limiter.admits(size, full, arrived, cx.protocol)
        {
            return cx.count(Counter::DroppedRateLimit);
        }
        if number < self.ack_tracker.expected() {
            cx.count(Counter::Reordered);
        } else if self.side == Side::Server {
            self.path.heard(route, size, cx.now, &mut cx.thread.entropy);
        }
        self.arrivals.note(
            header.number,
            arrived + cx.thread.lag,
            arrived - self.timers.last_heard,
        );
        self.timers.last_heard = self.timers.last_heard.max(arrived);
        self.timers.timeouts.exp_count = 1;
        if header.measure && self.timestamps {
            self.clock_due = Time::ZERO;
        }
        if header.measure {
            let new = || Box::new(RateEstimator::new(self.peer_algorithm, base as u32));
            self.estimator.get_or_insert_with(new).arrived(Arrival {
                at: arrived,
                number,
                size,
                pair: header.pair,
            });
        }
        let taken =
            self.take_items(items, number, route, arrived, cx).unwrap_or_else(|Violation| {
                self.abort_for_violation(cx);
                Taken::Refused
            });
        let urgency = if self.finished { Urgency::Prompt } else { header.urgency };
        self.ack_tracker.record(number, taken, urgency, arrived, &self.rtt);
        self.await_poll(number, taken, arrived);
        if let Some(delay) = self.timers.answer_within.filter(|_| urgency == Urgency::Lazy) {
            self.ack_tracker.acknowledge_by(arrived + delay);
        }
    }

    pub(super) fn abort_for_violation(&mut self, cx: &mut Context<'_>) {
        cx.count(Counter::Violations);
        self.abort(Reason::ProtocolViolation, cx);
    }

    fn take_items(
        &mut self,
        items: &[u8],
        number: u64,
        route: Route,
        arrived: Time,
        cx: &mut Context<'_>,
    ) -> Result<Taken, Violation> {
        let (mut reader, mut taken) = (Reader(items), Taken::All);
        let mut origin = Origin { number, item: 0, arrived };
        let mut timing = Timing::default();
        while !reader.is_empty() {
            origin.item += 1;
            let item = match Item::read(&mut reader).ok_or(Violation)? {
                Item::WideFragment(..) if !self.path_size.is_negotiated() => Item::Skipped,
                Item::Parity(_) if !self.parity => Item::Skipped,
                Item::Segment(Segment { holds: Holds::Abandonment, .. }) if !self.abandonment => {
                    Item::Skipped
                }
                item => item,
            };
            self.note_payload(&item);
            taken = taken.max(self.take_item(item, origin, route, &mut timing, cx)?);
        }
        if let Some(sample) = timing.rtt.filter(|_| timing.clock.is_some() || !self.timestamps) {
            let clock = timing.clock.filter(|_| self.timestamps);
            self.pacer.timed(sample.saturating_sub(cx.thread.lag), clock, arrived, &self.rtt);
        }
        Ok(taken)
    }

    #[inline]
    fn take_item(
        &mut self,
        item: Item<'_>,
        origin: Origin,
        route: Route,
        timing: &mut Timing,
        cx: &mut Context<'_>,
    ) -> Result<Taken, Violation> {
        let gapless = |this: &Self, cx: &Context<'_>| {
            cx.protocol.hold.is_zero() || this.incoming.is_gapless(origin.number, &this.ack_tracker)
        };
        match item {
            Item::Segment(segment) if segment.channel == Channel::GREETING => {
                return self.take_greeting(segment, cx);
            }
            Item::Segment(segment) if !self.expects_data(cx) => {
                self.refuse(&segment);
                return Ok(Taken::Refused);
            }
            Item::Message { .. }
            | Item::Fragment(..)
            | Item::WideFragment(..)
            | Item::Parity(_)
                if !self.expects_data(cx) =>
            {
                return Ok(Taken::Partly);
            }
            Item::Segment(segment) => {
                return self.incoming.segment(segment, origin, self.path_size.is_negotiated(), cx);
            }
            Item::Message { channel, key, data } => {
                return self.incoming.message((channel, key), data, origin, gapless(self, cx), cx);
            }
            Item::Fragment(Piece::First { count, .. }, _) if usize::from(count) > MAX_FRAGMENTS => {
                cx.count(Counter::FragmentsRejected);
                return Ok(Taken::Partly);
            }
            Item::Parity(contents) => {
                if let Some(parity) = Parity::read(contents) {
                    let progress = self.incoming.reassembly().repair(&parity, origin, cx);
                    return self.incoming.reassembled(progress, origin, gapless(self, cx), cx);
                }
            }
            Item::Fragment(piece, data) | Item::WideFragment(piece, data) => {
                let progress = self.incoming.reassembly().add(piece, data, origin, cx);
                return self.incoming.reassembled(progress, origin, gapless(self, cx), cx);
            }
            Item::Ack(ack) => timing.rtt = self.take_ack(&ack, origin.arrived, cx)?,
            Item::Rates { capacity, arrival } => self.pacer.measured(capacity, arrival),
            Item::Recovered(count) => {
                cx.thread.counters[Counter::FalseNaks] += u64::from(count.min(u16::MAX.into()));
                self.pacer.recovered(count);
                self.redundancy.iter_mut().for_each(|redundancy| redundancy.loss.recovered(count));
            }
            Item::Credit { channel, limit } => self.outgoing.credit(channel, limit),
            Item::Close(close) => self.take_close(&close, cx),
            Item::Challenge(token) => {
                self.path.response = Some(token);
                // Only so does a client learn that its address has changed.
                if self.side == Side::Client {
                    self.restart_path_size();
                }
            }
            Item::Response(token) => self.take_response(route, token, cx),
            Item::Clock(micros) => {
                timing.clock = Some(micros);
                if let Some(clock) = &mut self.remote_clock {
                    clock.sample(Duration::from_micros(micros), origin.arrived, self.rtt.least());
                }
            }
            Item::Arrival { number, micros } => {
                let repeats = self.redundancy.as_ref().map_or(0, |it| it.loss.repeats_in_time());
                if let Some(lead) = &mut self.lead {
                    lead.report(number, Duration::from_micros(micros), repeats, origin.arrived);
                }
            }
            Item::Announcement(news) => return Ok(self.take_announcement(news, cx)),
            Item::Idleness(changes) => return Ok(self.take_idleness(changes, cx)),
            Item::Skipped => {}
        }
        Ok(Taken::All)
    }

    fn take_ack(
        &mut self,
        ack: &Ack<'_>,
        arrived: Time,
        cx: &mut Context<'_>,
    ) -> Result<Option<Duration>, Violation> {
        let (outgoing, incoming, mut closed) = (&mut self.outgoing, &mut self.incoming, false);
        let (mut closing, idleness) = (self.closing.as_mut(), &mut self.idleness);
        let settled = self.sent_packets.acknowledge(ack, arrived, |item, status| {
            if let (Some(closing), SentItem::Segment { channel, .. }) = (&mut closing, item)
                && channel != Channel::GREETING
                && status != Status::Lost
            {
                closing.note_progress(cx);
            }
            if let (SentItem::Idleness(changes), false) = (item, status == Status::Lost) {
                idleness.acknowledged(changes);
            }
            closed |= item == SentItem::Close && status != Status::Lost;
            settle(item, status, outgoing, incoming, cx);
        })?;
        self.server_watch.iter_mut().for_each(|watch| watch.acknowledged(settled.newest));
        if let Some(sample) = settled.rtt {
            self.remote_clock.iter_mut().for_each(|clock| clock.measured(sample));
            self.rtt.sample(sample);
            self.timers.timeouts.hasty = 0;
        }
        if settled.received > 0 {
            self.timers.last_progress = arrived;
        }
        if settled.received + settled.lost > 0 {
            self.timers.awaiting_since = self.timers.awaiting_since.max(arrived);
            self.timers.lag_allowed = false;
            cx.thread.counters[Counter::Lost] += u64::from(settled.lost);
            self.pacer.acknowledged(
                arrived,
                &settled,
                &self.rtt,
                (&*cx.protocol.law, &cx.protocol.rules),
            );
            self.sample_due |= self.pacer.take_ping();
            self.weigh_losses(&settled, cx);
            self.path_size.settled(&settled, arrived, self.rtt.smoothed());
        }
        if self.path_size.acknowledged(ack, settled.newest, arrived, &mut cx.thread.counters) {
            self.outgoing.recut(self.path_size.size() - OVERHEAD);
            // What was lost was too large, which no redundancy would mend.
            self.redundancy = None;
        }
        if closed {
            self.finish(Reason::Shutdown, cx);
        }
        Ok(settled.rtt)
    }

    fn restart_path_size(&mut self) {
        let before = self.path_size.size();
        self.path_size.restart();
        if self.path_size.size() < before {
            self.outgoing.recut(self.path_size.size() - OVERHEAD);
        }
    }

    fn take_response(&mut self, route: Route, token: u64, cx: &mut Context<'_>) {
        let Some(old) = self.path.answered(route, token) else { return };
        cx.count(Counter::Roams);
        // A new port is a NAT's doing; a new address is another network.
        if old.remote.ip() != route.remote.ip() {
            self.rtt = Rtt::default();
            self.pacer.restart(&*cx.protocol.law);
            self.restart_path_size();
            self.redundancy = None;
        }
        // The acknowledgement of this ping reports all that was sent to the old address as lost.
        self.ping = Urgency::Prompt;
    }
}

/// Passes the fate of a datagram's items to whichever half of the connection sent it.
pub fn settle(
    item: SentItem,
    status: Status,
    outgoing: &mut Outgoing,
    incoming: &mut Incoming,
    cx: &mut Context<'_>,
) {
    match item {
        SentItem::Credit(channel) if status == Status::Lost => incoming.credit_lost(channel),
        _ => outgoing.settle(item, status, cx),
    }
}
