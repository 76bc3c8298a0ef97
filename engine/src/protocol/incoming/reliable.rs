//! The receiving end of one reliable channel: ordering, duplicates, large messages and credit.

use std::collections::BTreeMap;

use crate::protocol::arrivals::Taken;
use crate::protocol::channel::Channel;
use crate::protocol::context::{Context, Rules};
use crate::protocol::counters::Counter;
use crate::protocol::mail::Stamp;
use crate::protocol::reason::Violation;
use crate::protocol::wire::bytes::{Reader, sized_len};
use crate::protocol::wire::item::Segment;

/// What an early segment is charged besides its bytes, so that tiny ones are bounded too.
const EARLY_ENTRY: usize = 96;

#[derive(Debug)]
pub struct Stream {
    pub channel: Channel,
    /// Whether small messages go to the game as they come, ahead of gaps.
    unordered: bool,
    /// All before this offset has arrived.
    next: u64,
    /// The peer may send up to here.
    pub limit: u64,
    pub owes_credit: bool,
    /// Bytes of finished messages that the game has not polled.
    unpolled: u64,
    /// Keeps the frame's sorting from undoing the stream's order.
    last_order: u64,
    early: BTreeMap<u64, Early>,
    early_bytes: usize,
    /// The large message being assembled, and its size.
    large: Vec<u8>,
    large_len: Option<u32>,
    last_large_len: u32,
}

/// A segment that came ahead of a gap.
#[derive(Debug)]
struct Early {
    whole: bool,
    len: u16,
    /// Empty if its messages have already gone to the game.
    data: Vec<u8>,
}

impl Stream {
    pub fn new(channel: Channel, unordered: bool, rules: &Rules) -> Stream {
        Stream {
            channel,
            unordered,
            next: 0,
            limit: rules.terms.window.into(),
            owes_credit: false,
            unpolled: 0,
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

    /// `held` is the [`bytes`](Self::bytes) of all the connection's streams.
    pub fn receive(
        &mut self,
        segment: Segment<'_>,
        mut stamp: Stamp,
        held: usize,
        cx: &mut Context<'_>,
    ) -> Result<Taken, Violation> {
        let end = segment.offset + segment.data.len() as u64;
        if end <= self.next || self.early.contains_key(&segment.offset) {
            return Ok(Taken::All);
        }
        if segment.offset < self.next || end > self.limit {
            return Err(Violation);
        }
        // The window bounds the bytes that are early, but not the entries for them; and they must
        // leave memory for the message that they wait for.
        let spare = cx.commons.memory.limit.saturating_sub(self.large_len.unwrap_or(0) as usize);
        let hoards = segment.offset > self.next
            && (self.early_bytes >= 2 * cx.rules.terms.window as usize
                || held - self.large.len() >= spare / 2);
        if hoards || cx.commons.memory.is_exhausted() {
            cx.count(Counter::MemoryRefusals);
            return Ok(Taken::Refused);
        }
        if !self.unordered {
            self.last_order = self.last_order.max(stamp.order);
            stamp.order = self.last_order;
        }
        let before = self.bytes();
        let result = match segment.offset == self.next {
            true => self.take_in_order(segment, stamp, cx),
            false => self.take_early(segment, stamp, cx),
        };
        cx.commons.memory.streams = cx.commons.memory.streams + self.bytes() - before;
        self.polled(0, cx.rules.terms.window);
        result.map(|()| Taken::All)
    }

    fn take_early(
        &mut self,
        segment: Segment<'_>,
        stamp: Stamp,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        let (whole, len) = (segment.whole, segment.data.len() as u16);
        let before = self.early.range(..segment.offset).next_back();
        let overlaps = before
            .is_some_and(|(offset, early)| offset + u64::from(early.len) > segment.offset)
            || self.early.range(segment.offset..segment.offset + u64::from(len)).next().is_some();
        if overlaps {
            return Err(Violation);
        }
        let mut data = Vec::new();
        if whole && self.unordered {
            self.deliver(segment.data, stamp, cx)?;
        } else {
            data.extend_from_slice(segment.data);
        }
        self.early_bytes += EARLY_ENTRY + data.len();
        self.early.insert(segment.offset, Early { whole, len, data });
        Ok(())
    }

    fn take_in_order(
        &mut self,
        segment: Segment<'_>,
        stamp: Stamp,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        self.consume(segment.whole, segment.data, stamp, cx)?;
        self.next += segment.data.len() as u64;
        while let Some(entry) = self.early.first_entry().filter(|entry| *entry.key() <= self.next) {
            let (offset, early) = entry.remove_entry();
            self.early_bytes -= EARLY_ENTRY + early.data.len();
            if offset < self.next {
                return Err(Violation);
            }
            self.consume(early.whole, &early.data, stamp, cx)?;
            self.next += u64::from(early.len);
        }
        Ok(())
    }

    fn consume(
        &mut self,
        whole: bool,
        data: &[u8],
        stamp: Stamp,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        match (whole, self.large_len) {
            (true, None) => self.deliver(data, stamp, cx),
            (true, Some(_)) => Err(Violation),
            (false, Some(len)) => self.assemble(len, data, stamp, cx),
            (false, None) => {
                let mut reader = Reader(data);
                let len = reader.varint32().filter(|len| *len <= cx.rules.terms.max_message);
                let len = len.ok_or(Violation)?;
                // What the peer claims earns it no memory; what it has really sent before does.
                self.large = cx.commons.spools.take(len.min(self.last_large_len) as usize);
                self.assemble(len, reader.0, stamp, cx)
            }
        }
    }

    fn deliver(
        &mut self,
        messages: &[u8],
        stamp: Stamp,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        let mut reader = Reader(messages);
        let count = reader.skip_sized() as u64;
        if !reader.is_empty() {
            return Err(Violation);
        }
        if count > 0 {
            cx.commons.counters[Counter::MessagesReceived] += count;
            cx.mail.packed_messages(stamp, messages);
            self.charge(messages.len(), stamp, cx);
        }
        Ok(())
    }

    fn assemble(
        &mut self,
        len: u32,
        part: &[u8],
        stamp: Stamp,
        cx: &mut Context<'_>,
    ) -> Result<(), Violation> {
        let missing = (len as usize - self.large.len()).checked_sub(part.len()).ok_or(Violation)?;
        self.large.extend_from_slice(part);
        self.large_len = (missing > 0).then_some(len);
        if missing == 0 {
            cx.mail.large_message(stamp, std::mem::take(&mut self.large).into());
            cx.count(Counter::MessagesReceived);
            self.last_large_len = len;
            self.charge(sized_len(len as usize), stamp, cx);
        }
        Ok(())
    }

    fn charge(&mut self, bytes: usize, stamp: Stamp, cx: &mut Context<'_>) {
        self.unpolled += bytes as u64;
        cx.mail.credit(stamp.player, self.channel, bytes as u64);
    }

    /// Moves the limit to a window past what the game has polled. An unfinished message counts as
    /// polled, so one larger than the window still gets through; once finished it counts against
    /// the window, so they come one at a time.
    pub fn polled(&mut self, bytes: u64, window: u32) {
        self.unpolled -= bytes;
        let limit = (self.next + u64::from(window)).saturating_sub(self.unpolled);
        if limit >= self.limit + u64::from(window / 8) {
            (self.limit, self.owes_credit) = (limit, true);
        }
    }
}
