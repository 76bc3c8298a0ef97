//! The datagram being filled with items, and the room that is left in it.

use crate::loss_estimate::LossEstimate;
use crate::sent_packets::{MAX_ITEMS, SentItem, SentPackets};
use crate::wire::header::{HEADER, Header, TAG, Urgency};
use crate::wire::item::Item;

/// Appends one datagram to a buffer that may hold others before it.
#[derive(Debug)]
pub struct Packet<'a> {
    pub out: &'a mut Vec<u8>,
    start: usize,
    /// Where the items must end, to leave room for the tag.
    end: usize,
    sent_packets: &'a mut SentPackets,
    pub number: u64,
    pub urgency: Urgency,
    /// It grows past this only by a single message, so that game traffic never waits long behind it.
    pub max_fill: usize,
    pub has_ack: bool,
    pub has_message: bool,
    pub has_first_fragment: bool,
    /// A split message takes the next datagrams too, so none begins behind a channel that has more to send.
    pub may_split: bool,
    /// Whether it carries a segment that is new or was lost.
    pub has_fresh_segment: bool,
    /// The loss that fragments should get parity for, if any.
    pub parity_for: Option<LossEstimate>,
    /// The parity of the message that begins here, over its size.
    pub parity_share: f32,
}

impl<'a> Packet<'a> {
    pub fn begin(
        out: &'a mut Vec<u8>,
        sent_packets: &'a mut SentPackets,
        connection: u32,
        limit: usize,
    ) -> Self {
        let (start, number) = (out.len(), sent_packets.next_number());
        out.reserve(limit);
        Header::begin(out, connection, number);
        let (end, urgency) = (start + limit - TAG, Urgency::None);
        Packet {
            out,
            start,
            end,
            sent_packets,
            number,
            urgency,
            max_fill: limit,
            has_ack: false,
            has_message: false,
            has_first_fragment: false,
            may_split: true,
            has_fresh_segment: false,
            parity_for: None,
            parity_share: 0.0,
        }
    }

    #[inline]
    pub fn room(&self) -> usize {
        if self.sent_packets.item_count() < MAX_ITEMS { self.end - self.out.len() } else { 0 }
    }

    /// The room that is left if the datagram is to stay as short as a slow link needs.
    #[inline]
    pub fn short_room(&self) -> usize {
        self.room().min((self.start + HEADER + self.max_fill).saturating_sub(self.out.len()))
    }

    /// Whether it has no more of that, once it carries a message.
    #[inline]
    pub fn is_long_enough(&self, next_len: usize) -> bool {
        self.has_message && next_len > self.short_room()
    }

    /// The room of an empty datagram.
    pub fn capacity(&self) -> usize {
        self.end - self.start - HEADER
    }

    /// Adds the item if it fits.
    pub fn try_put(&mut self, item: &Item<'_>) -> bool {
        self.try_write(|out| item.write(out))
    }

    /// Keeps what `write` appends if it fits.
    pub fn try_write(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let (before, room) = (self.out.len(), self.room());
        write(self.out);
        let fits = self.out.len() - before <= room;
        if !fits {
            self.out.truncate(before);
        }
        fits
    }

    pub fn ask(&mut self, urgency: Urgency) {
        self.urgency = self.urgency.max(urgency);
    }

    /// Notes something whose fate the sender must learn in good time.
    pub fn add_item(&mut self, item: SentItem) {
        self.sent_packets.add_item(item);
        self.ask(Urgency::Soon);
    }

    /// Fills the datagram to its limit with zeros, which read as padding.
    pub fn pad(&mut self) {
        self.out.resize(self.end, 0);
    }
}
