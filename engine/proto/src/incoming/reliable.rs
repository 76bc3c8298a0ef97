//! The receiving end of one reliable channel: ordering, duplicates, large messages and credit.
//!
//! A segment waits here while there is a gap before it, while the game has paused the peer, and
//! while the game has too many of the channel's messages to poll. Only what leaves earns credit.

use std::collections::BTreeMap;

use crate::ack_tracker::Taken;
use crate::channel::Channel;
use crate::context::{Context, ProtocolConfig};
use crate::counters::Counter;
use crate::event_batch::{Credit, MessageInfo};
use crate::memory::Holding;
use crate::player::PlayerId;
use crate::progress::Progress;
use crate::reason::Violation;
use crate::time::Time;
use crate::wire::bytes::{Reader, sized_len};
use crate::wire::item::{Holds, Segment};

/// What an early segment is charged besides its bytes, so that tiny ones are bounded too.
const EARLY_ENTRY: usize = 96;

#[derive(Debug)]
pub struct ReceiveStream {
    pub channel: Channel,
    /// Whether small messages go to the game as they come, ahead of gaps.
    unordered: bool,
    pub paused: bool,
    /// All before this offset has arrived and gone on.
    next: u64,
    /// The peer may send up to here.
    pub limit: u64,
    pub owes_credit: bool,
    /// Bytes of finished messages that the game has not polled.
    unpolled: u64,
    unpolled_messages: u32,
    /// Keeps the frame's sorting from undoing the stream's order.
    last_order: u64,
    early: BTreeMap<u64, Early>,
    early_bytes: usize,
    /// The large message being assembled, and its size.
    large: Vec<u8>,
    large_len: Option<u32>,
    last_large_len: u32,
}

/// A segment that cannot go on yet.
#[derive(Debug)]
struct Early {
    holds: Holds,
    len: u16,
    arrived: Time,
    /// Empty if its messages have already gone to the game.
    data: Vec<u8>,
}

impl ReceiveStream {
    pub fn new(channel: Channel, unordered: bool, protocol: &ProtocolConfig) -> ReceiveStream {
        ReceiveStream {
            channel,
            unordered,
            paused: false,
            next: 0,
            limit: protocol.parameters.window.into(),
            owes_credit: false,
            unpolled: 0,
            unpolled_messages: 0,
            last_order: 0,
            early: BTreeMap::new(),
            early_bytes: 0,
            large: Vec::new(),
            large_len: None,
            last_large_len: 0,
        }
    }

    pub fn bytes(&self) -> usize {
        self.early_bytes + self.large.len()
    }

    pub fn progress(&self) -> Option<Progress> {
        self.large_len.map(|total| Progress { received: self.large.len(), total: total as usize })
    }

    pub fn holding(&self) -> Holding {
        Holding { unfinished: self.large.len(), waiting: self.early_bytes + self.unpolled as usize }
    }

    /// Whether data with no gap before it waits for the game.
    pub fn is_held_back(&self) -> bool {
        self.early.first_key_value().is_some_and(|(offset, _)| *offset <= self.next)
    }

    /// Whether any message that arrived has not been polled.
    pub fn has_unseen(&self) -> bool {
        self.unpolled > 0 || self.is_held_back()
    }

    pub fn is_in_order(&self, segment: &Segment<'_>) -> bool {
        segment.offset == self.next
    }

    /// Judges a segment that overlaps data already received, which happens when the peer has recut
    /// its segments for a narrower path. One that lies within that data is a duplicate. Any other
    /// is refused: it is an old, larger segment, whose pieces will follow.
    pub fn overlap(&self, segment: &Segment<'_>) -> Option<Taken> {
        let (start, end) = (segment.offset, segment.offset + segment.data.len() as u64);
        let held = self.early.range(..end).next_back();
        let (from, to) = match held.filter(|_| start >= self.next) {
            Some((offset, early)) => (*offset, offset + u64::from(early.len)),
            None => (0, self.next),
        };
        (start < to).then_some(if from <= start && end <= to { Taken::All } else { Taken::Refused })
    }

    pub fn is_new(&self, segment: &Segment<'_>) -> Result<bool, Violation> {
        let end = segment.offset + segment.data.len() as u64;
        if end <= self.next || self.early.contains_key(&segment.offset) {
            return Ok(false);
        }
        if segment.offset < self.next || end > self.limit { Err(Violation) } else { Ok(true) }
    }

    /// Whether one more out-of-order segment may be stored. `held` is the [`bytes`](Self::bytes) of
    /// all the connection's streams.
    ///
    /// Flow control does not bound the bookkeeping of tiny segments, so this does. It also keeps
    /// memory free for the large message that the segments wait behind.
    pub fn has_room_for_early(&self, held: usize, cx: &Context<'_>) -> bool {
        let spare = cx.thread.memory.limit.saturating_sub(self.large_len.unwrap_or(0) as usize);
        self.early_bytes < 2 * cx.protocol.parameters.window as usize
            && held - self.large.len() < spare / 2
    }

    /// Takes a segment that [`is_new`](Self::is_new).
    pub fn receive(
        &mut self,
        segment: Segment<'_>,
        mut info: MessageInfo,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        self.last_order = self.last_order.max(info.order);
        if !self.unordered {
            info.order = self.last_order;
        }
        self.accounted(cx, |stream, cx| {
            if !stream.is_in_order(&segment) || !stream.may_deliver(cx) {
                return stream.take_early(segment, info, cx);
            }
            stream.consume(segment.holds, segment.data, info, cx)?;
            stream.next += segment.data.len() as u64;
            stream.consume_early(info, false, cx)
        })
    }

    /// Hands the game what was held back: as much as it may have now, or `all`.
    pub fn release(
        &mut self,
        player: PlayerId,
        all: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        let (channel, arrived, order) = (self.channel, Time::ZERO, self.last_order);
        let info =
            MessageInfo { player, arrived, order, previous: 0, key: 0, channel, sequenced: false };
        self.accounted(cx, |stream, cx| stream.consume_early(info, all, cx))
    }

    /// Follows a change with the shard's count of memory, and with the peer's credit.
    #[inline]
    fn accounted<T>(
        &mut self,
        cx: &mut Context<'_>,
        change: impl FnOnce(&mut ReceiveStream, &mut Context<'_>) -> T,
    ) -> T {
        let before = self.bytes();
        let result = change(self, cx);
        cx.thread.memory.streams = cx.thread.memory.streams + self.bytes() - before;
        self.raise_limit(cx.credit_window());
        result
    }

    fn may_deliver(&self, cx: &Context<'_>) -> bool {
        !self.paused && self.unpolled_messages < cx.thread.memory.max_unpolled_messages
    }

    fn take_early(
        &mut self,
        segment: Segment<'_>,
        info: MessageInfo,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        let (holds, len) = (segment.holds, segment.data.len() as u16);
        let before = self.early.range(..segment.offset).next_back();
        let overlaps = before
            .is_some_and(|(offset, early)| offset + u64::from(early.len) > segment.offset)
            || self.early.range(segment.offset..segment.offset + u64::from(len)).next().is_some();
        if overlaps {
            return Err(Violation);
        }
        let mut data = Vec::new();
        if holds == Holds::Messages && self.unordered && self.may_deliver(cx) {
            self.deliver(segment.data, info, cx)?;
        } else {
            data.extend_from_slice(segment.data);
        }
        self.early_bytes += EARLY_ENTRY + data.len();
        self.early.insert(segment.offset, Early { holds, len, arrived: info.arrived, data });
        Ok(())
    }

    fn consume_early(
        &mut self,
        mut info: MessageInfo,
        all: bool,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        while (all || self.may_deliver(cx))
            && let Some(entry) = self.early.first_entry().filter(|entry| *entry.key() <= self.next)
        {
            let (offset, early) = entry.remove_entry();
            self.early_bytes -= EARLY_ENTRY + early.data.len();
            if offset < self.next {
                return Err(Violation);
            }
            info.arrived = info.arrived.max(early.arrived);
            self.consume(early.holds, &early.data, info, cx)?;
            self.next += u64::from(early.len);
        }
        Ok(())
    }

    fn consume(
        &mut self,
        holds: Holds,
        data: &[u8],
        info: MessageInfo,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        match (holds, self.large_len) {
            (Holds::Messages, None) => self.deliver(data, info, cx),
            (Holds::Messages, Some(_)) => Err(Violation),
            (Holds::Abandonment, _) => {
                self.large = Vec::new();
                self.large_len = None;
                // Or each few bytes from the peer could take a large buffer from the pool.
                self.last_large_len = 0;
                Ok(())
            }
            (Holds::Part, Some(len)) => self.assemble(len, data, info, cx),
            (Holds::Part, None) => {
                let mut reader = Reader(data);
                let len =
                    reader.varint32().filter(|len| *len <= cx.protocol.parameters.max_message);
                let len = len.ok_or(Violation)?;
                // What the peer claims earns it no memory; what it has really sent before does.
                self.large = cx.thread.buffers.take(len.min(self.last_large_len) as usize);
                self.assemble(len, reader.0, info, cx)
            }
        }
    }

    fn deliver(
        &mut self,
        messages: &[u8],
        info: MessageInfo,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        let mut reader = Reader(messages);
        let count = reader.skip_sized() as u64;
        if !reader.is_empty() {
            return Err(Violation);
        }
        if count > 0 {
            cx.thread.counters[Counter::MessagesReceived] += count;
            cx.events.packed_messages(info, messages);
            self.charge(messages.len(), count as u32, info, cx);
        }
        Ok(())
    }

    fn assemble(
        &mut self,
        len: u32,
        part: &[u8],
        info: MessageInfo,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        let missing = (len as usize - self.large.len()).checked_sub(part.len()).ok_or(Violation)?;
        self.large.extend_from_slice(part);
        self.large_len = (missing > 0).then_some(len);
        if missing == 0 {
            cx.events.large_message(info, std::mem::take(&mut self.large).into());
            cx.count(Counter::MessagesReceived);
            self.last_large_len = len;
            self.charge(sized_len(len as usize), 1, info, cx);
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize, messages: u32, info: MessageInfo, cx: &mut Context<'_>) {
        let (player, channel, bytes) = (info.player, self.channel, bytes as u64);
        self.unpolled += bytes;
        self.unpolled_messages += messages;
        cx.events.credit(Credit { player, channel, bytes, messages });
    }

    pub fn polled(&mut self, credit: &Credit, window: u32) {
        self.unpolled -= credit.bytes;
        self.unpolled_messages -= credit.messages;
        self.raise_limit(window);
    }

    /// Moves the limit to a window past what the game has polled, in steps of at least an eighth of
    /// the window.
    ///
    /// An unfinished message counts as polled, so one larger than the window still gets through.
    /// Once finished it counts against the window, so such messages come one at a time.
    fn raise_limit(&mut self, window: u32) {
        let limit = (self.next + u64::from(window)).saturating_sub(self.unpolled);
        if limit >= self.limit + u64::from(window / 8) {
            self.limit = limit;
            self.owes_credit = true;
        }
    }
}
