//! What a connection has yet to send: a lane (the send queue of one channel) for each channel in
//! use, and the choice among them by priority and weight.

pub mod announcements;
mod backlog;
mod latest;
pub(crate) mod packet;
mod reliable;
mod run;
mod split;
mod unreliable;
mod watches;

use std::ops::Range;

use bytes::Bytes;

use self::announcements::Announcements;
use self::packet::Packet;
pub(crate) use self::reliable::STALLED;
use self::reliable::SendStream;
use self::unreliable::UnreliableQueue;
use self::watches::Watches;
use super::channel::{Channel, Delivery};
use super::congestion::pacer::{Demand, Permit};
use super::context::{Context, ProtocolConfig, Refund};
use super::player::PlayerId;
use super::prefetch::prefetch;
use super::sent_packets::SentItem;
use super::time::{Stamp, Time};
use super::wire::ack::Status;
use super::wire::bytes::sized_len;

/// A message over this size has an allocation of its own, shared by all whom it is sent to.
/// Smaller ones travel in batches, and are cheaper to copy than to count references to.
pub const INLINE_LIMIT: usize = 1024;
/// A lane with no more than this queued is game traffic, whatever its kind.
const LIGHT_BYTES: usize = 8 << 10;
/// The size of an unreliable message's entry in its queue.
const QUEUE_ENTRY: usize = 80;
/// The size of a reliable-latest message's entry, for as long as a newer one can replace it.
const STAGING_ENTRY: usize = 128;
/// The counts that the game and the shard share have 31 bits.
const MAX_CEILING: usize = 1 << 30;

/// What a message takes from its channel's budget when it is queued.
#[inline]
pub fn charge(delivery: Delivery, len: usize) -> usize {
    let staged = delivery == Delivery::ReliableLatest;
    cost(delivery.is_reliable(), len) + if staged { STAGING_ENTRY } else { 0 }
}

/// How much a channel may hold once it has taken a message of this `charge`.
///
/// `send` runs before the connection knows which older messages the new one pushes out. So a channel
/// that can give messages up has room for a flush on top of its budget.
pub(crate) fn ceiling(delivery: Delivery, budget: usize, charge: usize) -> usize {
    let budgets = match delivery {
        Delivery::Reliable | Delivery::ReliableOrdered => return budget,
        Delivery::Unreliable | Delivery::ReliableLatest => 2,
        // A flush may hold the state of every key, and it is the same keys that come last each time.
        Delivery::Sequenced => 16,
    };
    // However large they are: one unacknowledged, one half sent, one waiting, and its successor.
    budget.saturating_mul(budgets).max(charge.saturating_mul(4)).min(MAX_CEILING)
}

/// What a message takes in a stream or in an unreliable queue.
#[inline]
pub fn cost(reliable: bool, len: usize) -> usize {
    if reliable { sized_len(len) } else { QUEUE_ENTRY + len }
}

/// A message handed to a connection: a part of `buffer`.
#[derive(Clone, Debug)]
pub struct MessageRef<'a> {
    pub channel: Channel,
    pub key: u32,
    pub receipt: Option<u64>,
    pub buffer: &'a Bytes,
    pub range: Range<usize>,
    /// If not zero, these are so many small messages, packed as on the wire.
    pub packed: u32,
}

impl MessageRef<'_> {
    #[inline]
    fn data(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }

    /// What to give back if the message is dropped whole.
    pub fn refund(&self, protocol: &ProtocolConfig) -> Refund {
        let (channel, len) = (self.channel, self.range.len());
        if self.packed > 0 {
            let reliable = protocol.channels.is_reliable(channel);
            let bytes = if reliable { len } else { run::fit(self.data(), usize::MAX).cost };
            return Refund { channel, bytes, shared: false };
        }
        let bytes = charge(protocol.channels.delivery(channel), len);
        Refund { channel, bytes, shared: len > INLINE_LIMIT }
    }

    fn share(&self) -> Bytes {
        self.buffer.slice(self.range.clone())
    }
}

/// What a channel's send budget needs to know of its queue, besides how much is in it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The bytes that have been sent, if it is reliable.
    pub unacknowledged: u32,
    /// When it was last given a message.
    pub used_at: Stamp,
}

/// The player and channel that a lane belongs to.
#[derive(Clone, Copy, Debug)]
struct Owner {
    player: PlayerId,
    channel: Channel,
}

#[derive(Debug)]
pub struct Outgoing {
    player: PlayerId,
    /// The first credit of each stream.
    peer_window: u32,
    lanes: Vec<Lane>,
    /// The sum of the lanes' `ready`, so that a connection with nothing to send never looks at
    /// them.
    ready: usize,
    /// How far light lanes have run ahead of the pacer since it was last open, in bytes. Datagrams
    /// that they then share with the other lanes pay it back.
    overdrawn: u32,
    watches: Watches,
    pub announcements: Announcements,
}

#[derive(Debug)]
struct Lane {
    channel: Channel,
    priority: i8,
    weight: u8,
    /// Bytes sent, over weight. Of the lanes of one priority, the least served goes next.
    served: u64,
    /// The bytes that could go now.
    ready: usize,
    /// A reliable lane's bytes that have been sent.
    unacknowledged: u32,
    used_at: Stamp,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    Unreliable(UnreliableQueue),
    Reliable(Box<SendStream>),
}

impl Lane {
    /// Follows every change to the lane's queue.
    #[inline]
    fn recount(&mut self, total: &mut usize) {
        let ready = match &self.kind {
            Kind::Unreliable(queue) => queue.bytes(),
            Kind::Reliable(stream) => {
                self.unacknowledged = stream.unacknowledged();
                stream.ready()
            }
        };
        *total = *total + ready - self.ready;
        self.ready = ready;
    }

    /// Whether it is a reliable one with more waiting than a game's tick would leave.
    fn is_transfer(&self) -> bool {
        self.ready > LIGHT_BYTES && matches!(self.kind, Kind::Reliable(_))
    }

    /// Much unreliable data that stays behind shares the link by priority and weight, as a transfer does.
    fn may_pass_transfers(&self) -> bool {
        self.ready <= LIGHT_BYTES
            || matches!(&self.kind, Kind::Unreliable(queue) if !queue.is_far_behind())
    }

    /// A game exempts a channel by its priority.
    fn yields(&self) -> bool {
        self.is_transfer() && self.priority <= 0
    }

    fn is_fragmenting(&self) -> bool {
        matches!(&self.kind, Kind::Unreliable(queue) if queue.is_fragmenting())
    }
}

impl Outgoing {
    pub fn new(player: PlayerId, peer_window: u32) -> Outgoing {
        Outgoing {
            player,
            peer_window,
            lanes: Vec::new(),
            ready: 0,
            overdrawn: 0,
            watches: Watches::default(),
            announcements: Announcements::default(),
        }
    }

    /// The caller has checked the channel and the size, and charged the budget.
    #[inline]
    pub fn push(&mut self, message: &MessageRef<'_>, cx: &mut Context<'_>) {
        let known = self.lanes.iter().position(|lane| lane.channel == message.channel);
        let index = known.unwrap_or_else(|| self.add_lane(message.channel, cx));
        if self.lanes[index].ready == 0 {
            // A lane that was idle starts level with the others of its priority: no debt, and no
            // savings.
            let priority = self.lanes[index].priority;
            let rivals =
                self.lanes.iter().filter(|lane| lane.priority == priority && lane.ready > 0);
            self.lanes[index].served = rivals.map(|lane| lane.served).min().unwrap_or(0);
        }
        match &mut self.lanes[index].kind {
            Kind::Unreliable(queue) => queue.push(message, cx),
            Kind::Reliable(stream) => stream.push(message, cx),
        }
        self.lanes[index].used_at = Stamp::of(cx.now);
        self.lanes[index].recount(&mut self.ready);
    }

    fn add_lane(&mut self, channel: Channel, cx: &Context<'_>) -> usize {
        let spec = cx.protocol.channels.get(channel).expect("`send` checked the channel");
        let owner = Owner { player: self.player, channel };
        let kind = if spec.delivery.is_reliable() {
            let latest = spec.delivery == Delivery::ReliableLatest;
            Kind::Reliable(Box::new(SendStream::new(owner, self.peer_window, latest)))
        } else {
            Kind::Unreliable(UnreliableQueue::new(owner))
        };
        self.lanes.reserve_exact(1);
        self.lanes.push(Lane {
            channel,
            priority: spec.priority,
            weight: spec.weight,
            served: 0,
            ready: 0,
            unacknowledged: 0,
            used_at: Stamp::default(),
            kind,
        });
        self.lanes.len() - 1
    }

    /// The bytes that could go now if the pacer were open.
    pub fn ready(&self) -> usize {
        self.ready
    }

    /// Those of them that are not a transfer's.
    #[inline]
    pub fn game_bytes(&self) -> usize {
        if self.ready <= LIGHT_BYTES {
            return self.ready;
        }
        self.lanes.iter().filter(|lane| !lane.is_transfer()).map(|lane| lane.ready).sum()
    }

    #[inline]
    pub fn prefetch(&self) {
        self.lanes.iter().for_each(prefetch);
    }

    #[inline]
    pub fn prefetch_messages(&self) {
        for lane in &self.lanes {
            if let Kind::Unreliable(queue) = &lane.kind {
                queue.prefetch();
            }
        }
    }

    /// Whether a lane has something that this permit lets through.
    pub fn may_send(&self, permit: Permit) -> bool {
        self.ready > 0 && self.lanes.iter().any(|lane| admits(permit, lane))
    }

    #[inline]
    pub(crate) fn demand(&self) -> Demand {
        match self.ready {
            0 => Demand::None,
            ready if ready > LIGHT_BYTES && self.lanes.iter().any(Lane::is_transfer) => {
                Demand::Transfer
            }
            _ => Demand::Game,
        }
    }

    /// Whether anything waits that may go when transfers may not.
    pub(crate) fn has_game_traffic(&self) -> bool {
        self.demand() == Demand::Game || self.may_send(Permit::GameOnly)
    }

    #[inline]
    pub(crate) fn has_yielding_transfer(&self) -> bool {
        self.ready > LIGHT_BYTES && self.lanes.iter().any(Lane::yields)
    }

    /// Notes that congestion control is holding back what is queued.
    pub(crate) fn note_blocked(&mut self) {
        for lane in &mut self.lanes {
            if let Kind::Unreliable(queue) = &mut lane.kind {
                queue.note_blocked();
            }
        }
    }

    /// Fills the datagram with what this permit lets through.
    pub fn fill(&mut self, packet: &mut Packet<'_>, permit: Permit, cx: &mut Context<'_>) {
        // Light lanes that fill the link by themselves must share it, or the pacer would never open.
        let crowding = self.overdrawn as usize > 2 * LIGHT_BYTES
            && self.may_send(permit)
            && !cx.thread.withholds_transfers;
        let (admitted, start) = (if crowding { Permit::Open } else { permit }, packet.out.len());
        self.fill_from(packet, admitted, cx);
        let written = (packet.out.len() - start) as u32;
        self.overdrawn = match permit {
            Permit::Open | Permit::NoTransfers => 0,
            _ if crowding => self.overdrawn - written,
            _ => self.overdrawn.saturating_add(written),
        };
    }

    /// By priority, then a message that is half sent, then the least served.
    fn fill_from(&mut self, packet: &mut Packet<'_>, permit: Permit, cx: &mut Context<'_>) {
        let mut tried = 0u128;
        while self.ready > 0 {
            let untried = self.lanes.iter_mut().filter(|lane| tried >> lane.channel.0 & 1 == 0);
            let next = untried.filter(|lane| admits(permit, lane)).min_by_key(|lane| {
                (std::cmp::Reverse((lane.priority, lane.is_fragmenting())), lane.served, lane.ready)
            });
            let Some(lane) = next else { return };
            let before = packet.out.len();
            let may_go_on = match &mut lane.kind {
                Kind::Unreliable(queue) => queue.write(packet, &mut self.watches, cx),
                Kind::Reliable(stream) => {
                    stream.write(packet, cx);
                    false
                }
            };
            tried |= u128::from(!may_go_on) << lane.channel.0;
            lane.recount(&mut self.ready);
            packet.may_split &= may_go_on || lane.ready == 0;
            lane.served +=
                u64::from((packet.out.len() - before) as u32 * 256 / u32::from(lane.weight));
        }
    }

    /// Repeats small unacknowledged messages in the room that is left, each up to `most` times.
    pub fn repeat(&mut self, most: u8, packet: &mut Packet<'_>, cx: &mut Context<'_>) {
        self.streams().for_each(|stream| stream.repeat(most, packet, cx));
    }

    /// Whether the last segment of any stream is on its way.
    pub(crate) fn has_tail(&mut self) -> bool {
        self.streams().any(|stream| stream.has_tail())
    }

    /// Repeats the last segment of each stream, whatever its size.
    pub(crate) fn repeat_tails(&mut self, packet: &mut Packet<'_>, cx: &mut Context<'_>) {
        self.streams().for_each(|stream| stream.repeat_tail(packet, cx));
    }

    /// Cuts the unacknowledged segments again, for datagrams with this much room.
    #[cold]
    pub(crate) fn recut(&mut self, room: usize) {
        self.streams().for_each(|stream| stream.recut(room));
        self.lanes.iter_mut().for_each(|lane| lane.recount(&mut self.ready));
    }

    /// Sends the oldest unacknowledged data again, since no word of it has come.
    pub fn probe(&mut self, packet: &mut Packet<'_>, cx: &mut Context<'_>) {
        self.streams().for_each(|stream| stream.probe(packet, cx));
    }

    fn streams(&mut self) -> impl Iterator<Item = &mut SendStream> {
        self.lanes.iter_mut().filter_map(|lane| match &mut lane.kind {
            Kind::Reliable(stream) => Some(&mut **stream),
            Kind::Unreliable(_) => None,
        })
    }

    fn with_stream(&mut self, channel: Channel, act: impl FnOnce(&mut SendStream)) {
        if let Some(lane) = self.lanes.iter_mut().find(|lane| lane.channel == channel)
            && let Kind::Reliable(stream) = &mut lane.kind
        {
            act(stream);
            lane.recount(&mut self.ready);
        }
    }

    pub fn settle(&mut self, item: SentItem, status: Status, cx: &mut Context<'_>) {
        // A datagram that was taken in part is safe for reliable data, but confirms no receipt.
        let (arrived, delivered) = (status != Status::Lost, status == Status::Received);
        match item {
            SentItem::Segment { channel, serial } => {
                self.with_stream(channel, |stream| stream.settle(serial, arrived, cx))
            }
            SentItem::Receipt(tag) => cx.events.receipt(self.player, Some(tag), delivered),
            SentItem::Piece { anchor } => {
                self.watches.settle(self.player, anchor, delivered, cx);
            }
            SentItem::Announcements { newest } => self.announcements.settle(newest, arrived),
            SentItem::Credit(_) | SentItem::Close | SentItem::Idleness(_) => {}
        }
    }

    pub fn credit(&mut self, channel: Channel, limit: u64) {
        self.with_stream(channel, |stream| stream.credit(limit));
    }

    /// Drops the unreliable messages that have waited too long.
    pub fn expire(&mut self, cx: &mut Context<'_>) {
        if self.ready == 0 {
            return;
        }
        for lane in &mut self.lanes {
            if let Kind::Unreliable(queue) = &mut lane.kind {
                queue.expire(cx.now, &mut self.watches, cx);
                lane.recount(&mut self.ready);
            }
        }
    }

    pub fn deadline(&self) -> Time {
        let deadlines = self.lanes.iter().map(|lane| match &lane.kind {
            Kind::Unreliable(queue) => queue.deadline(),
            Kind::Reliable(_) => Time::NEVER,
        });
        deadlines.min().unwrap_or(Time::NEVER)
    }

    /// Whether any of the game's reliable data is unacknowledged.
    pub(crate) fn holds_reliable(&self) -> bool {
        let mut games = self.lanes.iter().filter(|lane| lane.channel != Channel::GREETING);
        games.any(|lane| matches!(&lane.kind, Kind::Reliable(stream) if !stream.is_idle()))
    }

    /// Of each of the game's channels that has had a message.
    #[inline]
    pub fn usage(&self) -> impl Iterator<Item = (Channel, Usage)> {
        let games = self.lanes.iter().filter(|lane| lane.channel != Channel::GREETING);
        games.map(|lane| {
            (lane.channel, Usage { unacknowledged: lane.unacknowledged, used_at: lane.used_at })
        })
    }

    /// Drops what one channel has not sent.
    pub fn cancel(&mut self, channel: Channel, peer_abandons: bool, cx: &mut Context<'_>) {
        let Some(lane) = self.lanes.iter_mut().find(|lane| lane.channel == channel) else { return };
        match &mut lane.kind {
            Kind::Unreliable(queue) => queue.expire(Time::NEVER, &mut self.watches, cx),
            Kind::Reliable(stream) => stream.cancel(peer_abandons, cx),
        }
        lane.recount(&mut self.ready);
    }

    /// Drops everything, with its refunds and its unconfirmed receipts.
    pub fn discard(&mut self, cx: &mut Context<'_>) {
        for lane in std::mem::take(&mut self.lanes) {
            match lane.kind {
                Kind::Unreliable(mut queue) => {
                    queue.expire(Time::NEVER, &mut self.watches, cx);
                }
                Kind::Reliable(stream) => stream.discard(cx),
            }
        }
        self.ready = 0;
        self.watches.discard(self.player, cx);
    }

    /// Returns the memory of bursts that are over, and of the greeting.
    pub fn shrink(&mut self) {
        self.lanes.retain_mut(|lane| match &mut lane.kind {
            Kind::Unreliable(queue) => {
                queue.shrink();
                true
            }
            Kind::Reliable(stream) => {
                stream.shrink();
                lane.channel != Channel::GREETING || !stream.is_idle()
            }
        });
    }
}

#[inline]
fn admits(permit: Permit, lane: &Lane) -> bool {
    match permit {
        Permit::Open => lane.ready > 0,
        Permit::NoTransfers => lane.ready > 0 && !lane.yields(),
        Permit::GameOnly => lane.ready > 0 && lane.may_pass_transfers(),
        Permit::Closed => false,
    }
}
