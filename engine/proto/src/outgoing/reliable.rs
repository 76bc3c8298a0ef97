//! The sending end of one reliable channel: a stream of sized messages, cut into segments.
//!
//! Work is per segment, not per message. Small messages lie packed in one buffer, as they will on
//! the wire; a large one stays in the allocation it came in. A segment is resent as it is, in a new
//! datagram, unless the path has shrunk.

mod cancel;
mod recut;

use std::collections::VecDeque;
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::latest::{Staged, Staging};
use super::packet::Packet;
use super::{INLINE_LIMIT, MessageRef, Owner, STAGING_ENTRY, cost};
use crate::context::Context;
use crate::counters::Counter;
use crate::sent_packets::SentItem;
use crate::slab::{is_bloated, trim};
use crate::time::Time;
use crate::wire::bytes::{Reader, Writer, varint_len};
use crate::wire::item::Holds;
use crate::wire::{MAX_DATAGRAM, item};

/// In place of a stream's bytes on their way: the peer takes no more for now.
pub const STALLED: u32 = u32::MAX;
/// A part of a message smaller than this is not worth its header.
const MIN_PART: usize = 32;
/// Repeats are for segments up to this size, among the newest few, and not so soon that one burst
/// of loss takes every copy.
const REPEAT_BYTES: u16 = 300;
const REPEAT_DEPTH: usize = 8;
const REPEAT_GAP: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub struct SendStream {
    owner: Owner,
    /// Offsets: all before `acknowledged` has arrived, all before `cut` is in segments, `end` is
    /// the end of what was queued, and the peer allows up to `limit`.
    acknowledged: u64,
    cut: u64,
    end: u64,
    limit: u64,
    /// Small messages. `packed[..packed_acknowledged]` is spent, `packed[packed_cut..]` is uncut,
    /// and `packed_base` bytes were removed from the front.
    packed: Vec<u8>,
    packed_base: u64,
    packed_acknowledged: usize,
    packed_cut: usize,
    uncut: VecDeque<Run>,
    /// From the oldest unacknowledged segment on, whose serial is `first_serial`.
    segments: VecDeque<Segment>,
    first_serial: u64,
    /// The serials of lost segments, in order.
    lost: VecDeque<u64>,
    /// Where each message that wants a receipt ends, and its tag.
    receipts: VecDeque<(u64, u64)>,
    staging: Option<Box<Staging>>,
}

#[derive(Debug)]
enum Run {
    /// So many bytes of `packed`.
    Packed(usize),
    /// What is left of a message of `len` bytes.
    Large { rest: Bytes, len: usize },
    /// The byte that tells the peer to drop the message before it, which was cancelled half sent.
    Abandon,
}

#[derive(Debug)]
struct Segment {
    offset: u64,
    sent: Time,
    content: SegmentData,
    len: u16,
    /// How many datagrams in flight carry it.
    copies: u8,
    repeats: u8,
    acknowledged: bool,
}

#[derive(Debug)]
enum SegmentData {
    /// At this position in `packed`, counted from its very first byte.
    Packed(u64),
    /// A part of a message of `len` bytes. The first part is preceded by that size.
    Part {
        data: Bytes,
        len: u32,
        first: bool,
    },
    Abandonment,
}

impl SendStream {
    pub fn new(owner: Owner, window: u32, latest: bool) -> SendStream {
        SendStream {
            owner,
            acknowledged: 0,
            cut: 0,
            end: 0,
            limit: window.into(),
            packed: Vec::new(),
            packed_base: 0,
            packed_acknowledged: 0,
            packed_cut: 0,
            uncut: VecDeque::with_capacity(1),
            segments: VecDeque::with_capacity(1),
            first_serial: 0,
            lost: VecDeque::new(),
            receipts: VecDeque::new(),
            staging: latest.then(Box::default),
        }
    }

    #[inline]
    fn unsent(&self) -> usize {
        (self.end - self.cut) as usize + self.staging.as_ref().map_or(0, |staging| staging.bytes())
    }

    #[inline]
    fn has_credit(&self) -> bool {
        self.cut + MAX_DATAGRAM as u64 <= self.limit
    }

    /// About how many bytes could go now.
    #[inline]
    pub fn ready(&self) -> usize {
        self.lost.len() * INLINE_LIMIT + if self.has_credit() { self.unsent() } else { 0 }
    }

    /// The bytes that have been sent and still count toward the channel's budget, or [`STALLED`].
    #[inline]
    pub fn unacknowledged(&self) -> u32 {
        let is_moving = self.has_credit() || !self.segments.is_empty();
        if is_moving { (self.cut - self.acknowledged) as u32 } else { STALLED }
    }

    pub fn is_idle(&self) -> bool {
        self.segments.is_empty() && self.unsent() == 0
    }

    pub fn credit(&mut self, limit: u64) {
        self.limit = self.limit.max(limit);
    }

    #[inline]
    pub fn push(&mut self, message: &MessageRef<'_>, cx: &mut Context<'_>) {
        if message.packed > 0 {
            self.packed.extend_from_slice(message.data());
            return self.count_packed(message.range.len());
        }
        let Some(staging) = &mut self.staging else {
            return self.append(message.data(), || message.share(), message.receipt);
        };
        if let Some(old) = staging.put(message.key, Staged::new(message.share(), message.receipt)) {
            cx.count(Counter::Superseded);
            self.give_up(old.data.len(), old.receipt, cx);
        }
    }

    /// Commits the oldest staged message to the stream, where nothing supersedes it any more.
    fn unstage(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(message) = self.staging.as_deref_mut().and_then(Staging::take) else {
            return false;
        };
        cx.refund(self.owner.channel, STAGING_ENTRY, message.data.len() > INLINE_LIMIT);
        self.append(&message.data, || message.data.clone(), message.receipt);
        true
    }

    #[inline]
    fn append(&mut self, data: &[u8], share: impl FnOnce() -> Bytes, receipt: Option<u64>) {
        let size = cost(true, data.len());
        if data.len() > INLINE_LIMIT {
            self.uncut.push_back(Run::Large { rest: share(), len: data.len() });
            self.end += size as u64;
        } else {
            self.packed.put_sized(data);
            self.count_packed(size);
        }
        if let Some(tag) = receipt {
            self.receipts.push_back((self.end, tag));
        }
    }

    fn count_packed(&mut self, size: usize) {
        match self.uncut.back_mut() {
            Some(Run::Packed(bytes)) => *bytes += size,
            _ => self.uncut.push_back(Run::Packed(size)),
        }
        self.end += size as u64;
    }

    /// Writes lost segments, then new ones, while they fit.
    pub fn write(&mut self, packet: &mut Packet<'_>, cx: &mut Context<'_>) {
        while let Some(serial) = self.lost.front() {
            if !self.send((serial - self.first_serial) as usize, packet, cx.now) {
                return;
            }
            cx.count(Counter::Resends);
            self.lost.pop_front();
            packet.has_fresh_segment = true;
        }
        while self.has_credit() {
            let limit = packet.capacity().min(packet.max_fill);
            let room = item::Segment::capacity(packet.short_room(), self.cut);
            while ((self.end - self.cut) as usize) < room && self.unstage(cx) {}
            let most = item::Segment::capacity(limit, self.cut);
            let Some((content, len)) = self.cut_next(room, most) else { return };
            let (offset, sent, len) = (self.cut, cx.now, len as u16);
            let segment =
                Segment { offset, sent, content, len, copies: 0, repeats: 0, acknowledged: false };
            self.segments.push_back(segment);
            self.cut += u64::from(len);
            self.send(self.segments.len() - 1, packet, cx.now);
            packet.has_fresh_segment = true;
        }
    }

    /// Takes up to `room` bytes: whole small messages, or a part of a large one. No segment can
    /// hold more than `most`.
    fn cut_next(&mut self, room: usize, most: usize) -> Option<(SegmentData, usize)> {
        let (cut, finished) = match self.uncut.front_mut()? {
            Run::Packed(bytes) => {
                let len = whole_messages(&self.packed[self.packed_cut..][..*bytes], room);
                if len == 0 {
                    return self.detach_over(most).then(|| self.cut_next(room, most))?;
                }
                let content = SegmentData::Packed(self.packed_base + self.packed_cut as u64);
                self.packed_cut += len;
                *bytes -= len;
                ((content, len), *bytes == 0)
            }
            Run::Large { rest, len } => {
                let first = rest.len() == *len;
                let prefix = if first { varint_len(*len as u64) } else { 0 };
                if room < MIN_PART.min(prefix + rest.len()) {
                    return None;
                }
                let data = rest.slice(..rest.len().min(room - prefix));
                rest.advance(data.len());
                let size = prefix + data.len();
                ((SegmentData::Part { data, len: *len as u32, first }, size), rest.is_empty())
            }
            Run::Abandon => (room > 0).then_some(((SegmentData::Abandonment, 1), true))?,
        };
        if finished {
            self.uncut.pop_front();
        }
        Some(cut)
    }

    /// With a low datagram limit, even a packed message can be too long for one segment. If the
    /// next one is, this makes a large one of it.
    fn detach_over(&mut self, most: usize) -> bool {
        let message = Reader(&self.packed[self.packed_cut..]).sized().unwrap_or_default();
        let size = cost(true, message.len());
        let Some(Run::Packed(bytes)) = self.uncut.front_mut().filter(|_| size > most) else {
            return false;
        };
        self.packed_cut += size;
        *bytes -= size;
        if *bytes == 0 {
            self.uncut.pop_front();
        }
        self.uncut
            .push_front(Run::Large { rest: Bytes::copy_from_slice(message), len: message.len() });
        true
    }

    /// Writes a segment if it fits.
    fn send(&mut self, index: usize, packet: &mut Packet<'_>, now: Time) -> bool {
        let (channel, segment) = (self.owner.channel, &mut self.segments[index]);
        let len = usize::from(segment.len);
        if len > item::Segment::capacity(packet.room(), segment.offset) {
            return false;
        }
        let holds = match segment.content {
            SegmentData::Packed(_) => Holds::Messages,
            SegmentData::Part { .. } => Holds::Part,
            SegmentData::Abandonment => Holds::Abandonment,
        };
        item::Segment::begin(packet.out, channel, holds, segment.offset, len);
        match &segment.content {
            SegmentData::Packed(position) => {
                packet.out.extend_from_slice(
                    &self.packed[(position - self.packed_base) as usize..][..len],
                );
            }
            SegmentData::Part { data, len, first } => {
                if *first {
                    packet.out.put_varint((*len).into());
                }
                packet.out.extend_from_slice(data);
            }
            SegmentData::Abandonment => packet.out.push(0),
        }
        segment.copies = segment.copies.saturating_add(1);
        segment.sent = now;
        packet.add_item(SentItem::Segment { channel, serial: self.first_serial + index as u64 });
        true
    }

    pub fn repeat(&mut self, most: u8, packet: &mut Packet<'_>, cx: &mut Context<'_>) {
        for index in self.segments.len().saturating_sub(REPEAT_DEPTH)..self.segments.len() {
            let segment = &self.segments[index];
            let wanted =
                segment.is_in_flight() && segment.len <= REPEAT_BYTES && segment.repeats < most;
            if wanted && segment.sent + REPEAT_GAP <= cx.now && self.send(index, packet, cx.now) {
                self.segments[index].repeats += 1;
                cx.count(Counter::Repeats);
            }
        }
    }

    pub fn has_tail(&self) -> bool {
        self.segments.back().is_some_and(Segment::is_in_flight)
    }

    pub fn repeat_tail(&mut self, packet: &mut Packet<'_>, cx: &mut Context<'_>) {
        if self.send_again(self.segments.len().saturating_sub(1), packet, cx.now) {
            cx.count(Counter::Repeats);
        }
    }

    pub fn probe(&mut self, packet: &mut Packet<'_>, cx: &mut Context<'_>) {
        if self.send_again(0, packet, cx.now) {
            cx.count(Counter::Resends);
        }
    }

    /// Writes one more copy of a segment that is in flight, unless one has only just left.
    fn send_again(&mut self, index: usize, packet: &mut Packet<'_>, now: Time) -> bool {
        let is_due = |segment: &Segment| segment.is_in_flight() && segment.sent < now;
        self.segments.get(index).is_some_and(is_due) && self.send(index, packet, now)
    }

    /// Notes whether one copy of a segment arrived or was lost.
    pub fn settle(&mut self, serial: u64, arrived: bool, cx: &mut Context<'_>) {
        let Some(index) = serial.checked_sub(self.first_serial) else { return };
        let segment = &mut self.segments[index as usize];
        segment.copies = segment.copies.saturating_sub(1);
        segment.acknowledged |= arrived;
        let wanted = segment.copies == 0 && !segment.acknowledged;
        match self.lost.binary_search(&serial) {
            Err(position) if wanted => self.lost.insert(position, serial),
            Ok(position) if arrived => _ = self.lost.remove(position),
            _ => {}
        }
        while self.segments.front().is_some_and(|oldest| oldest.acknowledged) {
            self.pop_segment(cx);
        }
        while let Some(&(end, tag)) = self.receipts.front()
            && end <= self.acknowledged
        {
            cx.events.receipt(self.owner.player, Some(tag), true);
            self.receipts.pop_front();
        }
        self.compact();
    }

    fn pop_segment(&mut self, cx: &mut Context<'_>) {
        let Some(segment) = self.segments.pop_front() else { return };
        self.first_serial += 1;
        self.acknowledged += u64::from(segment.len);
        let shared = match segment.content {
            SegmentData::Packed(position) => {
                self.packed_acknowledged =
                    (position - self.packed_base) as usize + usize::from(segment.len);
                false
            }
            SegmentData::Part { len, .. } => len as usize > INLINE_LIMIT,
            SegmentData::Abandonment => return,
        };
        cx.refund(self.owner.channel, segment.len.into(), shared);
    }

    /// Moves no more bytes than it frees, so the cost does not grow with the depth of the queue.
    fn compact(&mut self) {
        let spent =
            if self.segments.is_empty() { self.packed_cut } else { self.packed_acknowledged };
        if spent > 0 && spent >= self.packed.len() / 2 {
            self.packed.drain(..spent);
            self.packed_base += spent as u64;
            self.packed_acknowledged = 0;
            self.packed_cut -= spent;
        }
    }

    fn give_up(&self, len: usize, receipt: Option<u64>, cx: &mut Context<'_>) {
        cx.refund(self.owner.channel, STAGING_ENTRY + cost(true, len), len > INLINE_LIMIT);
        cx.events.receipt(self.owner.player, receipt, false);
    }

    pub fn shrink(&mut self) {
        if is_bloated(self.packed.capacity(), self.packed.len()) {
            self.packed.shrink_to(self.packed.capacity() / 2);
        }
        trim(&mut self.uncut);
        trim(&mut self.segments);
        trim(&mut self.lost);
        trim(&mut self.receipts);
        self.staging.iter_mut().for_each(|staging| staging.shrink());
    }
}

impl Segment {
    fn is_in_flight(&self) -> bool {
        !self.acknowledged && self.copies > 0
    }
}

/// How many bytes of whole messages from the front of `packed` fit in `room`.
fn whole_messages(packed: &[u8], room: usize) -> usize {
    if packed.len() <= room {
        return packed.len();
    }
    let mut reader = Reader(&packed[..room]);
    reader.skip_sized();
    room - reader.0.len()
}
