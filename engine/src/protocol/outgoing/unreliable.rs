//! The queue of one unreliable or sequenced channel, and the splitting of what does not fit.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};

use super::packet::Packet;
use super::{INLINE_LIMIT, Owner, Parcel, cost};
use crate::protocol::context::Context;
use crate::protocol::counters::Counter;
use crate::protocol::flight::Cargo;
use crate::protocol::incoming::reassembly::EXPIRY;
use crate::protocol::player::PlayerId;
use crate::protocol::prefetch::prefetch;
use crate::protocol::slab::trim;
use crate::protocol::time::Time;
use crate::protocol::wire::header::Urgency;
use crate::protocol::wire::item::{Item, MAX_DISTANCE, MAX_FRAGMENTS, Piece, message_len};

/// A first fragment smaller than this is not worth its place in a datagram.
const MIN_FIRST_FRAGMENT: usize = 64;

#[derive(Debug)]
pub struct Queue {
    owner: Owner,
    messages: VecDeque<Waiting>,
    bytes: usize,
    /// The datagram that carried the first fragment of `messages[0]`, if that has left.
    anchor: Option<u64>,
}

#[derive(Debug)]
struct Waiting {
    /// What is still to be sent of its `len` bytes.
    data: Bytes,
    len: u32,
    key: u32,
    receipt: Option<u64>,
    deadline: Time,
}

impl Queue {
    pub fn new(owner: Owner) -> Queue {
        Queue { owner, messages: VecDeque::with_capacity(1), bytes: 0, anchor: None }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn prefetch(&self) {
        self.messages.front().into_iter().for_each(prefetch);
    }

    pub fn is_fragmenting(&self) -> bool {
        self.anchor.is_some()
    }

    pub fn deadline(&self) -> Time {
        self.messages.front().map_or(Time::NEVER, |first| Time(first.deadline.0.saturating_add(1)))
    }

    pub fn push(&mut self, parcel: &Parcel<'_>, cx: &Context<'_>) {
        let spec = cx.rules.channels.get(parcel.channel).expect("the lane's channel exists");
        let (data, deadline) = (parcel.share(), cx.now + spec.expiry);
        self.bytes += cost(false, data.len());
        let (len, key, receipt) = (data.len() as u32, parcel.key, parcel.receipt);
        self.messages.push_back(Waiting { data, len, key, receipt, deadline });
    }

    pub fn write(&mut self, packet: &mut Packet<'_>, watches: &mut Watches, cx: &mut Context<'_>) {
        while let Some(first) = self.messages.front() {
            let len = message_len(first.key, first.data.len());
            let finished = match self.anchor {
                Some(anchor) if packet.number - anchor > MAX_DISTANCE => {
                    self.drop_first(watches, cx);
                    continue;
                }
                Some(anchor) => self.write_later_fragment(packet, anchor, cx),
                None if len > packet.capacity() => {
                    return self.write_first_fragment(packet, watches, cx);
                }
                None if len > packet.room() => false,
                None => {
                    let (channel, key) = (self.owner.channel, first.key);
                    Item::Message { channel, key, data: &first.data }.write(packet.out);
                    first.receipt.inspect(|tag| packet.load(Cargo::Receipt(*tag)));
                    packet.ask(Urgency::Lazy);
                    true
                }
            };
            if !finished {
                return;
            }
            self.pop(cx);
        }
    }

    /// Takes whatever room is left, provided that the rest still fits in the fragments allowed.
    fn write_first_fragment(
        &mut self,
        packet: &mut Packet<'_>,
        watches: &mut Watches,
        cx: &mut Context<'_>,
    ) {
        let first = &mut self.messages[0];
        let size = Piece::first_capacity(packet.room(), first.key).min(first.data.len() - 1);
        let count =
            1 + (first.data.len() - size).div_ceil(Piece::later_capacity(packet.capacity()));
        if packet.has_first_fragment || size < MIN_FIRST_FRAGMENT || count > MAX_FRAGMENTS {
            return;
        }
        let piece =
            Piece::First { count: count as u8, channel: self.owner.channel, key: first.key };
        if let Some(tag) = first.receipt {
            watches.0.push(Watch { anchor: packet.number, tag, unsettled: count as u8 });
        }
        first.deadline = cx.now + EXPIRY;
        (self.anchor, packet.has_first_fragment) = (Some(packet.number), true);
        first.write_piece(packet, piece, size, packet.number, cx);
    }

    /// Returns whether that was the last.
    fn write_later_fragment(
        &mut self,
        packet: &mut Packet<'_>,
        anchor: u64,
        cx: &mut Context<'_>,
    ) -> bool {
        let first = &mut self.messages[0];
        let size = first.data.len().min(Piece::later_capacity(packet.capacity()));
        if size <= Piece::later_capacity(packet.room()) {
            let piece = Piece::Later { distance: (packet.number - anchor) as u8 };
            first.write_piece(packet, piece, size, anchor, cx);
        }
        first.data.is_empty()
    }

    fn pop(&mut self, cx: &mut Context<'_>) -> Option<u64> {
        let message = self.messages.pop_front()?;
        let (len, cost) = (message.len as usize, cost(false, message.len as usize));
        (self.bytes, self.anchor) = (self.bytes - cost, None);
        cx.refund(self.owner.channel, cost, len > INLINE_LIMIT);
        message.receipt
    }

    fn drop_first(&mut self, watches: &mut Watches, cx: &mut Context<'_>) {
        let anchor = self.anchor;
        let receipt = self.pop(cx);
        match anchor {
            Some(anchor) => watches.settle(self.owner.player, anchor, false, cx),
            None => cx.mail.receipt(self.owner.player, receipt, false),
        }
        cx.count(if anchor.is_some() { Counter::FragmentingAbandoned } else { Counter::Expired });
    }

    /// Drops the messages whose deadline is before `time`.
    pub fn expire(&mut self, time: Time, watches: &mut Watches, cx: &mut Context<'_>) {
        while self
            .messages
            .front()
            .is_some_and(|first| first.deadline < time || time == Time::NEVER)
        {
            self.drop_first(watches, cx);
        }
    }

    pub fn tidy(&mut self) {
        trim(&mut self.messages);
    }
}

impl Waiting {
    fn write_piece(
        &mut self,
        packet: &mut Packet<'_>,
        piece: Piece,
        size: usize,
        anchor: u64,
        cx: &mut Context<'_>,
    ) {
        Item::Fragment(piece, &self.data[..size]).write(packet.out);
        self.data.advance(size);
        packet.ask(Urgency::Lazy);
        if self.receipt.is_some() {
            packet.load(Cargo::Piece { anchor });
        }
        cx.count(Counter::FragmentsSent);
    }
}

/// The fragmented messages that await a receipt.
#[derive(Debug, Default)]
pub struct Watches(Vec<Watch>);

#[derive(Debug)]
struct Watch {
    anchor: u64,
    tag: u64,
    unsettled: u8,
}

impl Watches {
    /// A message is delivered once every piece was taken in, and unconfirmed as soon as one was not.
    pub fn settle(&mut self, player: PlayerId, anchor: u64, taken: bool, cx: &mut Context<'_>) {
        let Ok(index) = self.0.binary_search_by_key(&anchor, |watch| watch.anchor) else { return };
        self.0[index].unsettled -= 1;
        if !taken || self.0[index].unsettled == 0 {
            cx.mail.receipt(player, Some(self.0.remove(index).tag), taken);
        }
    }

    pub fn discard(&mut self, player: PlayerId, cx: &mut Context<'_>) {
        self.0.drain(..).for_each(|watch| cx.mail.receipt(player, Some(watch.tag), false));
    }
}
