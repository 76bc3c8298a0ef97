//! How one unreliable message is cut into fragments and parity, and how far it has got.
//!
//! On a fast link with datagrams of 1,200 bytes, a first fragment holds up to 1,170 (with a key under 128) and a
//! later one 1,172. A message is abandoned unless all its fragments leave within a second and
//! within 128 datagram numbers, or 512 if a narrow path needs over 64 fragments.

use super::packet::Packet;
use crate::channel::Channel;
use crate::wire::MAX_DATAGRAM;
use crate::wire::item::{
    Item, MAX_DISTANCE, MAX_FRAGMENTS, MAX_WIDE_DISTANCE, MAX_WIDE_FRAGMENTS, Piece, WIDE_EXTRA,
};
use crate::wire::parity::{self, Parity, xor_into};

/// A first fragment smaller than this is not worth its place in a datagram.
const MIN_FIRST_FRAGMENT: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Split {
    /// The datagram with the first fragment.
    pub anchor: u64,
    /// The room of an empty datagram when the message was cut.
    capacity: usize,
    /// The sizes of the first fragment, and of each later one but the last.
    first: usize,
    later: usize,
    pub count: usize,
    pub parities: usize,
    /// How many fragments, and then parity items, have left.
    written: usize,
    /// A bit for the distance of each fragment that has left, if there is parity to name them in.
    distances: u128,
}

impl Split {
    /// Cuts a message that no datagram can hold, if it can begin in this one.
    pub fn plan(len: usize, key: u32, packet: &Packet<'_>) -> Option<Split> {
        // A slow link gets shorter fragments, as long as they stay few.
        let short = packet.max_fill.max(len / (MAX_FRAGMENTS / 4));
        let capacity = packet.capacity().min(short);
        let used = if packet.has_message { packet.capacity() - packet.room() } else { 0 };
        let room = packet.room().min(capacity.saturating_sub(used));
        let (anchor, written, distances) = (packet.number, 0, 0);
        let cut = |first: usize, later: usize, parities| {
            let count = 1 + (len - first).div_ceil(later);
            Split { anchor, capacity, first, later, count, parities, written, distances }
        };
        // It takes whatever room is left, provided that the rest still fits in the fragments allowed.
        let greedy = |room: usize, extra: usize| {
            let first = Piece::first_capacity(room.saturating_sub(extra), key).min(len - 1);
            cut(first, Piece::later_capacity(capacity - extra), 0)
        };
        let least = greedy(capacity, 0).count;
        let (split, most) = match with_parity(len, least, capacity, packet) {
            Some((size, _)) if size > Piece::first_capacity(room, key) => return None,
            Some((size, parities)) => (cut(size, size, parities), MAX_FRAGMENTS),
            // Only a path that is narrower than the one that the limit assumes needs so many.
            None if least > MAX_FRAGMENTS => (greedy(room, WIDE_EXTRA), MAX_WIDE_FRAGMENTS),
            None => (greedy(room, 0), MAX_FRAGMENTS),
        };
        (packet.may_split
            && !packet.has_first_fragment
            && split.first >= MIN_FIRST_FRAGMENT
            && split.count <= most)
            .then_some(split)
    }

    fn is_wide(&self) -> bool {
        self.count > MAX_FRAGMENTS
    }

    /// Whether every fragment has left, if not all parity.
    pub fn is_sent(&self) -> bool {
        self.written >= self.count
    }

    pub fn is_finished(&self) -> bool {
        self.written == self.count + self.parities
    }

    pub fn reaches(&self, packet: &Packet<'_>) -> bool {
        packet.number - self.anchor <= if self.is_wide() { MAX_WIDE_DISTANCE } else { MAX_DISTANCE }
    }

    /// Whether the path still carries the datagrams that the message was cut for.
    pub fn fits(&self, packet: &Packet<'_>) -> bool {
        self.capacity <= packet.capacity()
    }

    fn fragment<'a>(&self, index: usize, message: &'a [u8]) -> &'a [u8] {
        let end = self.first + index * self.later;
        &message[if index == 0 { 0 } else { end - self.later }..end.min(message.len())]
    }

    /// Writes the next fragment or parity item, if there is room.
    pub fn write(
        &mut self,
        (channel, key): (Channel, u32),
        message: &[u8],
        packet: &mut Packet<'_>,
    ) -> bool {
        let distance = (packet.number - self.anchor) as u16;
        let fits = if self.is_sent() {
            self.write_parity((channel, key), distance as u8, message, packet)
        } else {
            let piece = match self.written {
                0 => Piece::First { count: self.count as u16, channel, key },
                _ => Piece::Later { distance },
            };
            let data = self.fragment(self.written, message);
            let item = if self.is_wide() { Item::WideFragment } else { Item::Fragment };
            let fits = data.len() < packet.room() && packet.try_put(&item(piece, data));
            if fits && self.parities > 0 {
                self.distances |= 1 << distance;
            }
            fits
        };
        if fits {
            self.written += 1;
        }
        fits
    }

    /// Parity groups are interleaved, so that a burst of loss hits different groups. The parity
    /// items continue that rotation, so each is a full stride behind the last fragment that it
    /// covers.
    #[cold]
    fn write_parity(
        &self,
        (channel, key): (Channel, u32),
        distance: u8,
        message: &[u8],
        packet: &mut Packet<'_>,
    ) -> bool {
        let (mut sum, mut members) = ([0; MAX_DATAGRAM], [0; MAX_FRAGMENTS]);
        let (mut covered, mut lengths, mut longest) = (0, 0, 0);
        let distances = (0..distance).filter(|distance| self.distances >> distance & 1 == 1);
        let group = distances.enumerate().skip(self.written % self.parities).step_by(self.parities);
        for (index, distance) in group {
            let data = self.fragment(index, message);
            xor_into(&mut sum, data);
            members[covered] = distance;
            covered += 1;
            lengths ^= data.len() as u16;
            longest = longest.max(data.len());
        }
        let (count, members, data) = (self.count as u8, &members[..covered], &sum[..longest]);
        let parity = Parity { distance, count, channel, key, members, lengths, data };
        packet.try_write(|out| parity.write(out))
    }
}

/// The size of the fragments and the number of parity items, if the path's loss calls for any. The
/// fragments are even, since parity is as long as the longest, and leave room for its header.
fn with_parity(
    len: usize,
    least: usize,
    capacity: usize,
    packet: &Packet<'_>,
) -> Option<(usize, usize)> {
    let loss = packet.parity_for?;
    let fits = |count: &usize| len.div_ceil(*count) + parity::MAX_HEADER + count <= capacity;
    let size = len.div_ceil((least..=MAX_FRAGMENTS).find(fits)?);
    Some((size, loss.parities(len.div_ceil(size)))).filter(|(_, parities)| *parities > 0)
}
