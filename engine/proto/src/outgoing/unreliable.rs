//! The queue of one unreliable or sequenced channel, and the splitting of what does not fit.
//!
//! While the link keeps up, messages go first in, first out. Once it has fallen behind, a new
//! message pushes out older ones: those with its key if the channel is sequenced, and the oldest of
//! any key if the queue is over its budget.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Buf;

use super::backlog::{Backlog, QueuedMessage};
use super::packet::Packet;
use super::run;
use super::split::Split;
use super::watches::Watches;
use super::{INLINE_LIMIT, MessageRef, Owner, QUEUE_ENTRY, ceiling, cost};
use crate::channel::{ChannelSpec, Delivery};
use crate::context::Context;
use crate::counters::Counter;
use crate::prefetch::prefetch;
use crate::sent_packets::SentItem;
use crate::slab::trim;
use crate::time::Time;
use crate::wire::header::Urgency;
use crate::wire::item::{FRAGMENT_EXPIRY, Item, message_len};

/// A queue that congestion control holds back is behind once it has not been empty for this long.
/// A burst that the pacer only spreads out is gone sooner.
const BLOCKED_BEHIND_AFTER: Duration = Duration::from_millis(10);
/// Any other waits for its thread or its socket, and may well leave in one go when they are ready.
const BEHIND_AFTER: Duration = Duration::from_millis(100);
/// A queue stands once it has been held back for this part of the channel's expiry. New messages then
/// push out those that have waited the second part of it, or each would wait for all of it.
const STANDING_SHARE: u32 = 2;
const STALE_SHARE: u32 = 16;

#[derive(Debug)]
pub struct UnreliableQueue {
    owner: Owner,
    /// These go before the backlog. While that has messages, only a half-sent one is here.
    messages: VecDeque<QueuedMessage>,
    bytes: usize,
    /// How `messages[0]` is cut, if its first fragment has left. The box is kept for the next.
    split: Option<Box<Option<Split>>>,
    backlog: Option<Box<Backlog>>,
    /// When the queue was last empty, and whether congestion control has held it back since.
    busy_since: Time,
    blocked: bool,
    /// Whether it had not been empty for [`BEHIND_AFTER`] when the last message came.
    is_far_behind: bool,
    /// It counts as standing until then, even if dropping messages has emptied it.
    stands_until: Time,
    /// Whether any of `messages` may be a run.
    has_runs: bool,
}

impl UnreliableQueue {
    pub fn new(owner: Owner) -> UnreliableQueue {
        UnreliableQueue {
            owner,
            messages: VecDeque::with_capacity(1),
            bytes: 0,
            split: None,
            backlog: None,
            busy_since: Time::ZERO,
            blocked: false,
            is_far_behind: false,
            stands_until: Time::ZERO,
            has_runs: false,
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn prefetch(&self) {
        self.messages.front().into_iter().for_each(prefetch);
    }

    pub fn is_fragmenting(&self) -> bool {
        self.split.as_ref().is_some_and(|split| split.is_some())
    }

    fn take_split(&mut self) -> Option<Split> {
        self.split.as_mut()?.take()
    }

    #[inline]
    fn first(&self) -> Option<&QueuedMessage> {
        self.messages.front().or_else(|| self.backlog.as_ref()?.first())
    }

    pub fn deadline(&self) -> Time {
        self.first().map_or(Time::NEVER, |first| Time(first.deadline.0.saturating_add(1)))
    }

    pub fn is_far_behind(&self) -> bool {
        self.is_far_behind
    }

    pub fn note_blocked(&mut self) {
        self.blocked = true;
    }

    fn spec<'a>(&self, cx: &Context<'a>) -> &'a ChannelSpec {
        cx.protocol.channels.get(self.owner.channel).expect("the lane's channel exists")
    }

    pub fn push(&mut self, message_ref: &MessageRef<'_>, cx: &mut Context<'_>) {
        let spec = self.spec(cx);
        let MessageRef { key, receipt, .. } = *message_ref;
        let (data, deadline) = (message_ref.share(), cx.now + spec.expiry);
        let behind = if self.bytes == 0 {
            self.busy_since = cx.now;
            self.blocked = false;
            false
        } else {
            cx.now
                >= self.busy_since + if self.blocked { BLOCKED_BEHIND_AFTER } else { BEHIND_AFTER }
        };
        self.is_far_behind = cx.now >= self.busy_since + BEHIND_AFTER;
        if self.blocked && cx.now >= self.busy_since + spec.expiry / STANDING_SHARE {
            self.stands_until = cx.now + spec.expiry;
        }
        if self.blocked && cx.now < self.stands_until {
            self.drop_stale(deadline - spec.expiry / STALE_SHARE, cx);
        }
        let is_run = message_ref.packed > 0;
        let run_cost = if is_run { run::fit(&data, usize::MAX).cost } else { 0 };
        let message = QueuedMessage { data, key, run_cost: run_cost as u32, receipt, deadline };
        if !is_run {
            self.add(message, behind, cx);
        } else if behind || self.backlog.is_some() {
            run::unpack(&message).for_each(|message| self.add(message, behind, cx));
        } else {
            self.bytes += run_cost;
            self.has_runs = true;
            self.messages.push_back(message);
        }
    }

    #[inline]
    fn add(&mut self, message: QueuedMessage, behind: bool, cx: &mut Context<'_>) {
        let key = message.key;
        self.bytes += cost(false, message.data.len());
        self.messages.push_back(message);
        if behind || self.backlog.as_ref().is_some_and(|backlog| backlog.claims(key)) {
            self.supersede(cx);
        }
        while behind && self.bytes > self.spec(cx).budget as usize && self.shed(cx) {}
    }

    /// Precedes whatever drops or moves single messages.
    #[cold]
    fn unpack_runs(&mut self) {
        if !std::mem::take(&mut self.has_runs) {
            return;
        }
        for message in std::mem::take(&mut self.messages) {
            match message.run_cost {
                0 => self.messages.push_back(message),
                _ => self.messages.extend(run::unpack(&message)),
            }
        }
    }

    /// On a sequenced channel, moves all that has not begun to leave into the backlog. A half-sent
    /// message is finished, or a state that takes longer than a tick to send would never arrive.
    #[cold]
    fn supersede(&mut self, cx: &mut Context<'_>) {
        self.unpack_runs();
        if self.spec(cx).delivery != Delivery::Sequenced {
            return;
        }
        while let Some(message) = self.messages.remove(self.is_fragmenting().into()) {
            if let Some(old) = self.backlog.get_or_insert_default().put(message) {
                self.give_up(old, Counter::Superseded, cx);
            }
        }
    }

    /// Drops one message, unless only one waits. Returns whether it did.
    #[cold]
    fn shed(&mut self, cx: &mut Context<'_>) -> bool {
        let (begun, max_idle) = (usize::from(self.is_fragmenting()), self.max_idle_keys(cx));
        let message = match &mut self.backlog {
            Some(backlog) if backlog.len() > 1 => backlog.shed(max_idle),
            _ if self.messages.len() > begun + 1 => self.messages.remove(begun),
            _ => None,
        };
        message.map(|message| self.give_up(message, Counter::Shed, cx)).is_some()
    }

    /// A sequenced channel's keys supersede their own messages instead.
    #[cold]
    fn drop_stale(&mut self, deadline: Time, cx: &mut Context<'_>) {
        let begun = usize::from(self.is_fragmenting());
        let is_stale = |message: &QueuedMessage| message.deadline < deadline;
        if self.spec(cx).delivery == Delivery::Sequenced
            || !self.messages.get(begun).is_some_and(is_stale)
        {
            return;
        }
        self.unpack_runs();
        while self.messages.get(begun).is_some_and(is_stale)
            && let Some(message) = self.messages.remove(begun)
        {
            self.give_up(message, Counter::Expired, cx);
        }
        self.stands_until = cx.now + self.spec(cx).expiry;
    }

    /// As many as one flush can hold.
    fn max_idle_keys(&self, cx: &Context<'_>) -> usize {
        ceiling(Delivery::Sequenced, self.spec(cx).budget as usize, QUEUE_ENTRY) / QUEUE_ENTRY
    }

    /// Returns whether it stopped at the end of a split message, so that another channel can have a turn.
    pub fn write(
        &mut self,
        packet: &mut Packet<'_>,
        watches: &mut Watches,
        cx: &mut Context<'_>,
    ) -> bool {
        while let Some(first) = self.first() {
            if first.deadline < cx.now {
                self.drop_first(watches, cx);
            } else if self.is_fragmenting() {
                return self.write_piece(packet, watches, cx);
            } else if first.run_cost > 0 {
                if !self.write_run(packet, cx) {
                    break;
                }
            } else {
                let (channel, key) = (self.owner.channel, first.key);
                let len = message_len(key, first.data.len());
                if len > packet.capacity() {
                    self.write_first_fragment(packet, watches, cx);
                    break;
                } else if len > packet.room() || packet.is_long_enough(len) {
                    break;
                }
                Item::Message { channel, key, data: &first.data }.write(packet.out);
                packet.has_message = true;
                first.receipt.inspect(|tag| packet.add_item(SentItem::Receipt(*tag)));
                packet.ask(Urgency::Lazy);
                self.pop(cx);
            }
        }
        false
    }

    /// Returns whether all of the run fitted.
    fn write_run(&mut self, packet: &mut Packet<'_>, cx: &mut Context<'_>) -> bool {
        let first = &mut self.messages[0];
        let room = if packet.has_message {
            packet.short_room()
        } else {
            packet.room().min(packet.short_room().max(run::first_len(&first.data)))
        };
        let fits = first.data.len() <= room;
        let front = match fits {
            true => run::Front { len: first.data.len(), cost: first.run_cost as usize },
            false => run::fit(&first.data, room),
        };
        if front.len > 0 {
            packet.out.extend_from_slice(&first.data[..front.len]);
            packet.has_message = true;
            packet.ask(Urgency::Lazy);
            first.data.advance(front.len);
            first.run_cost -= front.cost as u32;
            self.bytes -= front.cost;
            cx.refund(self.owner.channel, front.cost, false);
        }
        if fits {
            self.messages.pop_front();
        }
        fits
    }

    fn write_first_fragment(
        &mut self,
        packet: &mut Packet<'_>,
        watches: &mut Watches,
        cx: &mut Context<'_>,
    ) {
        let split = self.first().and_then(|first| Split::plan(first.data.len(), first.key, packet));
        let Some(split) = split else { return };
        let Some(mut first) = self.take_first() else { return };
        first.receipt.inspect(|tag| watches.add(split.anchor, *tag, split.count as u16));
        first.deadline = cx.now + FRAGMENT_EXPIRY;
        packet.has_first_fragment = true;
        packet.parity_share = split.parities as f32 / split.count as f32;
        self.messages.push_front(first);
        **self.split.get_or_insert_default() = Some(split);
        self.write_piece(packet, watches, cx);
    }

    /// Goes on with the half-sent message. Returns whether the datagram may take another.
    fn write_piece(
        &mut self,
        packet: &mut Packet<'_>,
        watches: &mut Watches,
        cx: &mut Context<'_>,
    ) -> bool {
        let Some(Some(split)) = self.split.as_deref_mut() else { return true };
        let (first, anchor, is_parity) = (&mut self.messages[0], split.anchor, split.is_sent());
        if !split.fits(packet) && !is_parity {
            // The path has shrunk. The pieces that have left can never be joined, so it begins again.
            // Until it can, it stays half sent, or it might supersede a newer message.
            if Split::plan(first.data.len(), first.key, packet).is_some() {
                first.receipt = first.receipt.filter(|_| watches.withdraw(anchor));
                self.write_first_fragment(packet, watches, cx);
            }
            return false;
        }
        if !split.fits(packet) || !split.reaches(packet) {
            self.drop_first(watches, cx);
            return true;
        }
        let before = packet.out.len();
        if !split.write((self.owner.channel, first.key), &first.data, packet) {
            return false;
        }
        packet.has_message = true;
        packet.ask(Urgency::Lazy);
        if is_parity {
            cx.thread.counters[Counter::ParityBytes] += (packet.out.len() - before) as u64;
        } else {
            first.receipt.inspect(|_| packet.add_item(SentItem::Piece { anchor }));
            cx.count(Counter::FragmentsSent);
        }
        let finished = split.is_finished();
        if finished {
            self.pop(cx);
        }
        finished
    }

    #[inline]
    fn take_first(&mut self) -> Option<QueuedMessage> {
        self.messages.pop_front().or_else(|| self.backlog.as_mut()?.take_first())
    }

    #[inline]
    fn pop(&mut self, cx: &mut Context<'_>) {
        self.split.iter_mut().for_each(|split| **split = None);
        self.take_first().inspect(|message| self.refund(message, cx));
    }

    #[inline]
    fn refund(&mut self, message: &QueuedMessage, cx: &mut Context<'_>) {
        let (len, cost) = (message.data.len(), cost(false, message.data.len()));
        self.bytes -= cost;
        cx.refund(self.owner.channel, cost, len > INLINE_LIMIT);
    }

    /// For a message of which nothing was sent.
    fn give_up(&mut self, message: QueuedMessage, cause: Counter, cx: &mut Context<'_>) {
        self.refund(&message, cx);
        cx.events.receipt(self.owner.player, message.receipt, false);
        cx.count(cause);
    }

    #[cold]
    fn drop_first(&mut self, watches: &mut Watches, cx: &mut Context<'_>) {
        self.unpack_runs();
        if let Some(split) = self.take_split() {
            self.pop(cx);
            if !split.is_sent() {
                watches.settle(self.owner.player, split.anchor, false, cx);
                cx.count(Counter::FragmentingAbandoned);
            }
            return;
        }
        // Only in the backlog does its key keep its turn. The first there may be a newer message.
        if !self.messages.is_empty() && self.spec(cx).delivery == Delivery::Sequenced {
            return self.supersede(cx);
        }
        let max_idle = self.max_idle_keys(cx);
        let first =
            self.messages.pop_front().or_else(|| self.backlog.as_mut()?.skip_first(max_idle));
        first.into_iter().for_each(|message| self.give_up(message, Counter::Expired, cx));
    }

    /// Drops messages from the front while their deadline is before `time`.
    pub fn expire(&mut self, time: Time, watches: &mut Watches, cx: &mut Context<'_>) {
        while self.first().is_some_and(|first| first.deadline < time || time == Time::NEVER) {
            self.drop_first(watches, cx);
        }
    }

    pub fn shrink(&mut self) {
        trim(&mut self.messages);
        self.backlog.take_if(|backlog| !backlog.sweep());
    }
}
