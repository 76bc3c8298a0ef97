//! What a connection does with the messages that arrive: reliable streams are put in order,
//! fragments are joined, and sequenced messages are given their order for the frame's sorting.

pub mod reassembly;
mod reliable;
mod sequence;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::time::Duration;

use self::reassembly::{Progress, Reassembly};
use self::reliable::ReceiveStream;
use self::sequence::Sequence;
use super::ack_tracker::{AckTracker, Taken};
use super::channel::{Channel, Delivery};
use super::context::Context;
use super::counters::Counter;
use super::event_batch::{Credit, Entry, MessageInfo};
use super::memory::Holding;
use super::outgoing::packet::Packet;
use super::player::PlayerId;
use super::reason::Violation;
use super::sent_packets::SentItem;
use super::time::Time;
use super::wire::item::{Holds, Item, Segment};

/// The low bits of a message's order, which number the items of one datagram.
const ITEM_BITS: u32 = 11;
/// What a message on hold takes besides its bytes.
const HELD_ENTRY: usize = size_of::<Held>();

/// A peer who is refused for lack of memory still has one datagram taken this often. Without that
/// sign of progress they would end the connection as stalled.
const TRICKLE: Duration = Duration::from_secs(1);

/// Where and when an item came.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub number: u64,
    /// Which item of its datagram it is, from 1.
    pub item: u16,
    pub arrived: Time,
}

impl Origin {
    fn order(&self) -> u64 {
        self.number << ITEM_BITS | u64::from(self.item)
    }

    fn info(&self, player: PlayerId, channel: Channel, key: u32) -> MessageInfo {
        let (arrived, order) = (self.arrived, self.order());
        MessageInfo { player, arrived, order, previous: 0, key, channel, sequenced: false }
    }
}

#[derive(Debug)]
pub struct Incoming {
    player: PlayerId,
    /// The highest order of any message handed on.
    newest: u64,
    streams: Vec<ReceiveStream>,
    /// Whether any stream owes the peer credit, so that most datagrams never look at the streams.
    owes_credit: bool,
    /// Whether the game has asked for no reliable messages for now.
    paused: bool,
    /// Whether a stream that was held back may go on.
    release_due: bool,
    progressed: bool,
    /// While segments are refused for lack of memory: when one is taken all the same.
    next_trickle: Time,
    /// The datagram that was last let through in that way.
    trickled: u64,
    sequences: Vec<Sequence>,
    /// Most players never send a fragment, and most servers hold nothing.
    waiting: Option<Box<Waiting>>,
}

/// The unreliable messages that cannot go to the game yet.
#[derive(Debug, Default)]
struct Waiting {
    reassembly: Reassembly,
    /// Sequenced messages that wait for a gap before them to fill, in order.
    held: VecDeque<Held>,
    /// Gaps before this number have filled or were given up.
    held_from: u64,
}

#[derive(Debug)]
struct Held {
    info: MessageInfo,
    data: Vec<u8>,
}

impl Incoming {
    pub fn new(player: PlayerId) -> Incoming {
        Incoming {
            player,
            newest: 0,
            streams: Vec::new(),
            owes_credit: false,
            paused: false,
            release_due: false,
            progressed: false,
            next_trickle: Time::NEVER,
            trickled: u64::MAX,
            sequences: Vec::new(),
            waiting: None,
        }
    }

    /// `recuts` says that the peer may cut a segment again.
    pub fn segment(
        &mut self,
        segment: Segment<'_>,
        origin: Origin,
        recuts: bool,
        cx: &mut Context<'_>,
    ) -> Result<Taken, Violation> {
        let known = self.streams.iter().position(|stream| stream.channel == segment.channel);
        let index = known.or_else(|| self.add_stream(segment.channel, cx)).ok_or(Violation)?;
        if recuts && let Some(taken) = self.streams[index].overlap(&segment) {
            return Ok(taken);
        }
        if !self.streams[index].is_new(&segment)? {
            return Ok(Taken::All);
        }
        if !self.has_memory_for(index, &segment, origin, cx) {
            cx.count(Counter::MemoryRefusals);
            return Ok(Taken::Refused);
        }
        let (info, handed) =
            (origin.info(self.player, segment.channel, 0), cx.events.entries.len());
        self.streams[index].receive(segment, info, cx)?;
        self.progressed |= segment.holds != Holds::Messages || self.streams[index].bytes() > 0;
        // An entry in `disordered` without a message would take memory that the batch's weight does
        // not show.
        if cx.events.entries.len() > handed {
            self.note_order(info.order, cx);
        }
        self.newest = self.newest.max(info.order);
        self.owes_credit |= self.streams[index].owes_credit;
        Ok(Taken::All)
    }

    /// Returns its index, or `None` unless the channel is a reliable one.
    fn add_stream(&mut self, channel: Channel, cx: &Context<'_>) -> Option<usize> {
        let spec = cx.protocol.channels.get(channel).filter(|spec| spec.delivery.is_reliable())?;
        let mut stream =
            ReceiveStream::new(channel, spec.delivery == Delivery::Reliable, cx.protocol);
        stream.paused = self.paused;
        self.streams.reserve_exact(1);
        self.streams.push(stream);
        Some(self.streams.len() - 1)
    }

    fn has_memory_for(
        &mut self,
        stream: usize,
        segment: &Segment<'_>,
        origin: Origin,
        cx: &Context<'_>,
    ) -> bool {
        let stream = &self.streams[stream];
        let in_order = stream.is_in_order(segment);
        let fits = in_order || stream.has_room_for_early(self.stream_bytes(), cx);
        if fits && cx.thread.memory.admits(self.holding(), in_order, cx.inbox_is_full()) {
            self.next_trickle = Time::NEVER;
            return true;
        }
        if origin.arrived >= self.next_trickle {
            self.trickled = origin.number;
            self.next_trickle = Time::NEVER;
        }
        self.next_trickle = self.next_trickle.min(origin.arrived + TRICKLE);
        origin.number == self.trickled
    }

    /// `gapless` says that no datagram before this one is missing.
    pub fn message(
        &mut self,
        (channel, key): (Channel, u32),
        data: &[u8],
        origin: Origin,
        gapless: bool,
        cx: &mut Context<'_>,
    ) -> Result<Taken, Violation> {
        let mut info = origin.info(self.player, channel, key);
        info.sequenced = match cx.protocol.channels.get(channel).map(|spec| spec.delivery) {
            Some(Delivery::Unreliable) => false,
            Some(Delivery::Sequenced) => true,
            _ => return Err(Violation),
        };
        let (full, quota) = (cx.inbox_is_full(), &mut cx.thread.memory.unreliable_quota);
        if full || *quota == 0 {
            cx.count(Counter::InboxOverflows);
            return Ok(Taken::Partly);
        }
        *quota = quota.saturating_sub(size_of::<Entry>() + data.len());
        let may_hold = info.sequenced && cx.protocol.sorting && !cx.protocol.hold.is_zero();
        if may_hold && (!gapless || self.holds_messages()) && self.hold(info, data, cx) {
            return Ok(Taken::All);
        }
        Ok(self.hand_over(info, data, cx))
    }

    /// Takes fragments and parity. What comes of each goes to [`reassembled`](Self::reassembled).
    pub fn reassembly(&mut self) -> &mut Reassembly {
        &mut self.waiting.get_or_insert_default().reassembly
    }

    /// The share of recent fragmented messages that parity completed.
    pub fn repaired(&self) -> f32 {
        self.waiting.as_ref().map_or(0.0, |waiting| waiting.reassembly.repaired())
    }

    pub fn reassembled(
        &mut self,
        progress: Progress,
        origin: Origin,
        gapless: bool,
        cx: &mut Context<'_>,
    ) -> Result<Taken, Violation> {
        match progress {
            Progress::Incomplete(taken) => Ok(taken),
            Progress::Complete(whole) => {
                let origin = Origin { arrived: origin.arrived, ..whole.first };
                let taken =
                    self.message((whole.channel, whole.key), &whole.data, origin, gapless, cx);
                cx.thread.spares.keep_buffer(whole.data);
                taken
            }
        }
    }

    /// Tells the frame's sorting if something that was sent later has gone before.
    fn note_order(&mut self, order: u64, cx: &mut Context<'_>) {
        if order < self.newest
            && cx.protocol.sorting
            && cx.events.disordered.last() != Some(&self.player)
        {
            cx.events.disordered.push(self.player);
        }
        self.newest = self.newest.max(order);
    }

    /// Writes an unreliable message to the event batch.
    ///
    /// Whether a late sequenced message is saved or stale depends on when the game polls, which the
    /// shard cannot know. So its datagram is acknowledged only in part, which leaves its receipts
    /// unconfirmed. The rest of that datagram is still delivered.
    fn hand_over(&mut self, mut info: MessageInfo, data: &[u8], cx: &mut Context<'_>) -> Taken {
        if info.sequenced {
            info.previous = self.sequence(info.channel).advance(info.key, info.order, cx);
        }
        let late = info.order <= info.previous;
        if late && !cx.protocol.sorting {
            cx.count(Counter::Stale);
        } else {
            self.note_order(info.order, cx);
            cx.count(Counter::MessagesReceived);
            cx.events.message(info, data);
        }
        if late { Taken::Partly } else { Taken::All }
    }

    fn sequence(&mut self, channel: Channel) -> &mut Sequence {
        let known = self.sequences.iter().position(|sequence| sequence.channel == channel);
        let index = known.unwrap_or_else(|| {
            self.sequences.reserve_exact(1);
            self.sequences.push(Sequence::new(channel));
            self.sequences.len() - 1
        });
        &mut self.sequences[index]
    }

    /// A held message counts as delivered, so only one that nothing has overtaken is held.
    fn hold(&mut self, info: MessageInfo, data: &[u8], cx: &mut Context<'_>) -> bool {
        if info.order < self.sequence(info.channel).newest() {
            return false;
        }
        let Waiting { reassembly, held, .. } = &mut **self.waiting.get_or_insert_default();
        if !reassembly.charge(HELD_ENTRY + data.len(), cx) {
            self.release_to(info.order, cx);
            return false;
        }
        let mut buffer = cx.thread.spares.buffer();
        buffer.extend_from_slice(data);
        let index = held.partition_point(|held| held.info.order < info.order);
        held.insert(index, Held { info, data: buffer });
        true
    }

    fn holds_messages(&self) -> bool {
        self.waiting.as_ref().is_some_and(|waiting| !waiting.held.is_empty())
    }

    fn release_to(&mut self, order: u64, cx: &mut Context<'_>) {
        while let Some(waiting) = &mut self.waiting
            && waiting.held.front().is_some_and(|first| first.info.order <= order)
            && let Some(Held { info, data }) = waiting.held.pop_front()
        {
            waiting.held_from = waiting.held_from.max(info.order >> ITEM_BITS);
            waiting.reassembly.refund(HELD_ENTRY + data.len(), cx);
            self.hand_over(info, &data, cx);
            cx.thread.spares.keep_buffer(data);
        }
    }

    fn first_gap(&self, ack_tracker: &AckTracker) -> u64 {
        ack_tracker.first_gap(self.waiting.as_ref().map_or(0, |waiting| waiting.held_from))
    }

    /// Whether every datagram before `number` has arrived or been given up.
    pub fn is_gapless(&self, number: u64, ack_tracker: &AckTracker) -> bool {
        self.first_gap(ack_tracker) >= number
    }

    /// Lets go of the held messages whose gaps have filled or whose time is up, and of fragments
    /// that have expired.
    #[inline]
    pub fn advance(&mut self, ack_tracker: &AckTracker, cx: &mut Context<'_>) {
        let Some(waiting) = &mut self.waiting else { return };
        waiting.reassembly.expire(cx.now, cx);
        if waiting.held.is_empty() {
            return;
        }
        let (now, hold) = (cx.now, cx.protocol.hold);
        let due = waiting.held.iter().rfind(|held| held.info.arrived + hold <= now);
        if let Some(order) = due.map(|held| held.info.order) {
            self.release_to(order, cx);
        }
        self.release_to(self.first_gap(ack_tracker) << ITEM_BITS, cx);
    }

    pub fn deadline(&self, hold: Duration) -> Time {
        let Some(waiting) = &self.waiting else { return Time::NEVER };
        let held = waiting.held.iter().map(|held| held.info.arrived + hold);
        held.fold(waiting.reassembly.deadline(), Time::min)
    }

    pub fn is_at_rest(&self) -> bool {
        !self.owes_credit && !self.release_due && self.deadline(Duration::ZERO) == Time::NEVER
    }

    /// The game is done with some of a channel's messages.
    pub fn polled(&mut self, credit: &Credit, window: u32) {
        let channel = credit.channel;
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.channel == channel) {
            stream.polled(credit, window);
            self.owes_credit |= stream.owes_credit;
            self.release_due |= !stream.paused && stream.is_held_back();
        }
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        self.release_due = !paused;
        self.streams.iter_mut().for_each(|stream| stream.paused = paused);
    }

    /// Only for a channel on which something has arrived.
    pub fn set_channel_paused(&mut self, channel: Channel, paused: bool) {
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.channel == channel) {
            stream.paused = paused;
            self.release_due |= !paused;
        }
    }

    pub fn is_release_due(&self) -> bool {
        self.release_due
    }

    /// Hands the game the reliable messages that were held back: as many as it may have, or `all`.
    pub fn release(&mut self, all: bool, cx: &mut Context<'_>) -> Result<(), Violation> {
        self.release_due = false;
        self.progressed = true;
        for stream in &mut self.streams {
            stream.release(self.player, all, cx)?;
            self.owes_credit |= stream.owes_credit;
        }
        Ok(())
    }

    /// Whether any reliable message that could go to the game waits here instead.
    pub fn is_held_back(&self) -> bool {
        self.streams.iter().any(ReceiveStream::is_held_back)
    }

    /// Whether every message that is complete and in its turn has been written to the event batch.
    pub fn has_handed_all(&self) -> bool {
        !self.holds_messages() && !self.is_held_back()
    }

    /// Whether any reliable message has arrived that the game has not finished with.
    pub fn has_unseen(&self) -> bool {
        self.streams.iter().any(ReceiveStream::has_unseen)
    }

    /// Whether a segment brings anything that has not come before.
    pub fn is_new(&self, segment: &Segment<'_>) -> bool {
        let stream = self.streams.iter().find(|stream| stream.channel == segment.channel);
        stream.is_none_or(|stream| {
            stream.overlap(segment).is_none() && stream.is_new(segment) == Ok(true)
        })
    }

    pub fn credit_lost(&mut self, channel: Channel) {
        if let Some(stream) = self.streams.iter_mut().find(|stream| stream.channel == channel) {
            stream.owes_credit = true;
            self.owes_credit = true;
        }
    }

    pub fn owes_credit(&self) -> bool {
        self.owes_credit
    }

    pub fn write_credits(&mut self, packet: &mut Packet<'_>) {
        if !std::mem::take(&mut self.owes_credit) {
            return;
        }
        for stream in self.streams.iter_mut().filter(|stream| stream.owes_credit) {
            if packet.try_put(&Item::Credit { channel: stream.channel, limit: stream.limit }) {
                packet.add_item(SentItem::Credit(stream.channel));
                stream.owes_credit = false;
            }
            self.owes_credit |= stream.owes_credit;
        }
    }

    /// Of each channel that is in the middle of a large message.
    pub fn progress(&self) -> impl Iterator<Item = (Channel, crate::Progress)> {
        self.streams.iter().filter_map(|stream| Some((stream.channel, stream.progress()?)))
    }

    /// Whether that may have changed since this was last asked.
    #[inline]
    pub fn has_progressed(&self) -> bool {
        self.progressed
    }

    pub fn forget_progressed(&mut self) {
        self.progressed = false;
    }

    /// The bytes of unfinished reliable data that the peer makes us hold.
    pub fn stream_bytes(&self) -> usize {
        self.streams.iter().map(ReceiveStream::bytes).sum()
    }

    /// Those of them that wait for the peer, and not for the game.
    pub fn incomplete_bytes(&self) -> usize {
        let waiting = |stream: &&ReceiveStream| !stream.is_held_back();
        self.streams.iter().filter(waiting).map(ReceiveStream::bytes).sum()
    }

    fn holding(&self) -> Holding {
        self.streams.iter().map(ReceiveStream::holding).fold(Holding::default(), |sum, holding| {
            Holding {
                unfinished: sum.unfinished + holding.unfinished,
                waiting: sum.waiting + holding.waiting,
            }
        })
    }

    /// Hands over what was on hold, and drops what can no longer be completed.
    pub fn discard(&mut self, cx: &mut Context<'_>) {
        self.release_to(u64::MAX, cx);
        self.waiting.iter_mut().for_each(|waiting| waiting.reassembly.expire(Time::NEVER, cx));
        cx.thread.memory.streams -= self.stream_bytes();
        self.streams = Vec::new();
        self.owes_credit = false;
        self.release_due = false;
    }
}
