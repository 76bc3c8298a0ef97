//! Joins the fragments of unreliable messages.
//!
//! A message is known by its anchor: the full number of the datagram with its first fragment.
//! Anchors never repeat, so pieces of different messages cannot be mixed.
//!
//! Memory is taken for the pieces that have come, never for the count that a peer claims.

use std::collections::VecDeque;

use super::{ITEM_BITS, Origin};
use crate::ack_tracker::Taken;
use crate::channel::Channel;
use crate::context::Context;
use crate::counters::Counter;
use crate::spares::Pieces;
use crate::time::Time;
use crate::wire::MAX_DATAGRAM;
use crate::wire::item::{FRAGMENT_EXPIRY, MAX_FRAGMENTS, MAX_WIDE_FRAGMENTS, Piece};
use crate::wire::parity::{Parity, xor_into};

/// What an incomplete message is charged besides its bytes, so that tiny ones are bounded too.
const PARTIAL_ENTRY: usize = 512;
/// That covers the entries of [`MAX_FRAGMENTS`] pieces. Each further one is charged this.
const PIECE_ENTRY: usize = 24;
/// Each fragment is looked for among a player's incomplete messages, so their number bounds what a
/// datagram of hundreds of tiny fragments costs.
const MAX_PARTIALS: usize = 256;
/// A player may always hold this much, however many others fill the server's budget.
const LITTLE_BYTES: usize = 8 << 10;
/// Wide fragments make a message no larger than others could.
const MAX_MESSAGE: usize = MAX_FRAGMENTS * MAX_DATAGRAM;
/// The share of repaired messages is taken over about so many.
const REPAIRED_WINDOW: f32 = 128.0;

#[derive(Debug, Default)]
pub struct Reassembly {
    /// In the order of their deadlines.
    partials: VecDeque<Partial>,
    /// What this player holds of the fragment budgets.
    bytes: u32,
    /// The share of recent messages that needed parity.
    repaired: f32,
    /// One past the highest anchor that was given up or repaired. A piece before it may be of such a
    /// message.
    discarded_to: u64,
}

#[derive(Debug)]
struct Partial {
    anchor: u64,
    deadline: Time,
    head: Option<Head>,
    /// Each piece's distance from the anchor, and its range in `data`.
    pieces: Pieces,
    data: Vec<u8>,
    /// A bit for the distance of each piece that was rebuilt from parity.
    rebuilt: u128,
}

#[derive(Clone, Copy, Debug)]
struct Head {
    count: u16,
    channel: Channel,
    key: u32,
    origin: Origin,
}

#[derive(Debug)]
pub enum Progress {
    Incomplete(Taken),
    Complete(Whole),
}

#[derive(Debug)]
pub struct Whole {
    pub channel: Channel,
    pub key: u32,
    pub first: Origin,
    pub data: Vec<u8>,
}

impl Reassembly {
    pub fn add(
        &mut self,
        piece: Piece,
        data: &[u8],
        origin: Origin,
        cx: &mut Context<'_>,
    ) -> Progress {
        cx.count(Counter::FragmentsReceived);
        self.expire(origin.arrived, cx);
        let (distance, head) = match piece {
            Piece::First { count, channel, key } => (0, Some(Head { count, channel, key, origin })),
            Piece::Later { distance } => (distance, None),
        };
        let stored = origin
            .number
            .checked_sub(distance.into())
            .and_then(|anchor| self.store(anchor, distance, head, data, origin, cx));
        self.progress(stored, cx)
    }

    /// Rebuilds the one piece that is missing of those which the parity covers. Parity is used as it
    /// comes or not at all, so it takes no memory.
    pub fn repair(
        &mut self,
        parity: &Parity<'_>,
        origin: Origin,
        cx: &mut Context<'_>,
    ) -> Progress {
        self.expire(origin.arrived, cx);
        let anchor = origin.number.checked_sub(parity.distance.into());
        let partial = self.partials.iter().rfind(|partial| Some(partial.anchor) == anchor);
        let Some(partial) = partial else { return Progress::Incomplete(Taken::All) };
        let (anchor, mut sum) = (partial.anchor, [0; MAX_DATAGRAM]);
        let Some((distance, data)) = partial.rebuild(parity, &mut sum) else {
            return Progress::Incomplete(Taken::All);
        };
        // A first fragment is the last of its channel in its datagram.
        let first = Origin { number: anchor, item: (1 << ITEM_BITS) - 1, ..origin };
        let (count, channel, key) = (parity.count.into(), parity.channel, parity.key);
        let head = (distance == 0).then_some(Head { count, channel, key, origin: first });
        let stored = self.store(anchor, distance, head, data, origin, cx);
        if let Some(index) = stored {
            cx.count(Counter::FragmentsRepaired);
            self.partials[index].rebuilt |= 1 << distance;
            // The piece may yet come. If the message is dropped, that must not confirm it.
            self.discarded_to = self.discarded_to.max(anchor + 1);
        }
        self.progress(stored, cx)
    }

    pub fn repaired(&self) -> f32 {
        self.repaired
    }

    fn progress(&mut self, stored: Option<usize>, cx: &mut Context<'_>) -> Progress {
        let Some(index) = stored else {
            cx.count(Counter::FragmentsRejected);
            return Progress::Incomplete(Taken::Partly);
        };
        let partial = &self.partials[index];
        match partial.head {
            Some(head) if partial.pieces.len() == usize::from(head.count) => {
                cx.count(Counter::Reassembled);
                self.repaired +=
                    (f32::from(partial.rebuilt != 0) - self.repaired) / REPAIRED_WINDOW;
                let data = self.remove(index, cx).join(cx);
                Progress::Complete(Whole {
                    channel: head.channel,
                    key: head.key,
                    first: head.origin,
                    data,
                })
            }
            // Had its other pieces been discarded, a full acknowledgement of this one would tell
            // the sender that the message was delivered.
            _ if partial.anchor < self.discarded_to => Progress::Incomplete(Taken::Partly),
            _ => Progress::Incomplete(Taken::All),
        }
    }

    /// Returns the index of the piece's message, unless the piece conflicts or there is no room.
    fn store(
        &mut self,
        anchor: u64,
        distance: u16,
        head: Option<Head>,
        data: &[u8],
        origin: Origin,
        cx: &mut Context<'_>,
    ) -> Option<usize> {
        self.make_room(PARTIAL_ENTRY + data.len(), anchor, cx);
        let known = self.partials.iter().rposition(|partial| partial.anchor == anchor);
        if known.is_none() && self.partials.len() >= MAX_PARTIALS {
            self.discard(0, cx);
        }
        if known.is_none() && self.charge(PARTIAL_ENTRY, cx) {
            let (pieces, data) = (cx.thread.spares.pieces(), cx.thread.spares.buffer());
            let deadline = origin.arrived + FRAGMENT_EXPIRY;
            self.partials.push_back(Partial {
                anchor,
                deadline,
                head: None,
                pieces,
                data,
                rebuilt: 0,
            });
        }
        let last =
            self.partials.len().checked_sub(1).filter(|last| self.partials[*last].anchor == anchor);
        let index = known.or(last)?;
        let partial = &self.partials[index];
        if partial.rebuilt & bit(distance) != 0 {
            return Some(index);
        }
        let count = head.or(partial.head).map_or(MAX_WIDE_FRAGMENTS, |head| head.count.into());
        let conflicts = partial.data.len() + data.len() > MAX_MESSAGE
            || partial.pieces.len() >= count
            || partial.pieces.iter().any(|piece| piece.0 == distance);
        let entry = if partial.pieces.len() < MAX_FRAGMENTS { 0 } else { PIECE_ENTRY };
        if conflicts || !self.charge(entry + data.len(), cx) {
            self.discard(index, cx);
            return None;
        }
        let partial = &mut self.partials[index];
        let start = partial.data.len() as u32;
        partial.data.extend_from_slice(data);
        partial.pieces.push((distance, start..partial.data.len() as u32));
        partial.head = partial.head.or(head);
        Some(index)
    }

    /// At the player's budget, the oldest incomplete messages give way: they are the least likely
    /// to complete.
    fn make_room(&mut self, bytes: usize, spared: u64, cx: &mut Context<'_>) {
        while self.bytes as usize + bytes > cx.protocol.player_fragment_bytes
            && let Some(oldest) = self.partials.iter().position(|partial| partial.anchor != spared)
        {
            self.discard(oldest, cx);
        }
    }

    /// Takes from both budgets, if they allow. The last quarter of the server's is kept for players
    /// who hold little, so that a few hoarders cannot shut out the rest.
    pub fn charge(&mut self, bytes: usize, cx: &mut Context<'_>) -> bool {
        let (own, memory) = (self.bytes as usize + bytes, &mut cx.thread.memory);
        let modest = own <= cx.protocol.player_fragment_bytes / 16;
        let limit = if modest { memory.fragment_limit } else { memory.fragment_limit / 4 * 3 };
        let fits = memory.fragments + bytes <= limit || own <= LITTLE_BYTES;
        let allowed = fits && own <= cx.protocol.player_fragment_bytes;
        if allowed {
            self.bytes = own as u32;
            memory.fragments += bytes;
        }
        allowed
    }

    pub fn refund(&mut self, bytes: usize, cx: &mut Context<'_>) {
        self.bytes -= bytes as u32;
        cx.thread.memory.fragments -= bytes;
    }

    fn remove(&mut self, index: usize, cx: &mut Context<'_>) -> Partial {
        let partial = self.partials.remove(index).expect("callers pass an index that they found");
        let entries = partial.pieces.len().saturating_sub(MAX_FRAGMENTS) * PIECE_ENTRY;
        self.refund(PARTIAL_ENTRY + entries + partial.data.len(), cx);
        partial
    }

    fn discard(&mut self, index: usize, cx: &mut Context<'_>) {
        let partial = self.remove(index, cx);
        self.discarded_to = self.discarded_to.max(partial.anchor + 1);
        cx.count(Counter::ReassemblyExpired);
        cx.thread.spares.keep_buffer(partial.data);
        cx.thread.spares.keep_pieces(partial.pieces);
    }

    pub fn deadline(&self) -> Time {
        self.partials.front().map_or(Time::NEVER, |oldest| oldest.deadline)
    }

    pub fn expire(&mut self, now: Time, cx: &mut Context<'_>) {
        while self.partials.front().is_some_and(|oldest| oldest.deadline <= now) {
            self.discard(0, cx);
        }
    }
}

/// Parity covers no piece at a distance past the last bit.
fn bit(distance: u16) -> u128 {
    1u128.checked_shl(distance.into()).unwrap_or(0)
}

impl Partial {
    /// The distance and the data of the missing piece, if just one is missing and the lengths agree.
    fn rebuild<'a>(&self, parity: &Parity<'_>, sum: &'a mut [u8]) -> Option<(u16, &'a [u8])> {
        let members = parity.members.iter().fold(0, |all, member| all | bit((*member).into()));
        let present = self.pieces.iter().filter(|piece| members & bit(piece.0) != 0);
        let (missing, len) = present.clone().fold((members, parity.lengths), |left, piece| {
            (left.0 & !bit(piece.0), left.1 ^ piece.1.len() as u16)
        });
        let data = parity.data.get(..len.into()).filter(|_| missing.is_power_of_two())?;
        let sum = sum.get_mut(..data.len())?;
        sum.copy_from_slice(data);
        present.for_each(|(_, range)| {
            xor_into(sum, &self.data[range.start as usize..range.end as usize])
        });
        Some((missing.trailing_zeros() as u16, sum))
    }

    fn join(mut self, cx: &mut Context<'_>) -> Vec<u8> {
        let spares = &mut cx.thread.spares;
        if !self.pieces.is_sorted_by_key(|piece| piece.0) {
            self.pieces.sort_unstable_by_key(|piece| piece.0);
            let mut ordered = spares.buffer();
            for (_, range) in &self.pieces {
                ordered.extend_from_slice(&self.data[range.start as usize..range.end as usize]);
            }
            spares.keep_buffer(std::mem::replace(&mut self.data, ordered));
        }
        spares.keep_pieces(self.pieces);
        self.data
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::internals::Surroundings;

    /// Field fault: fragments with absurd or conflicting counts, overlaps and duplicates.
    #[test]
    fn hostile_pieces_never_join_across_messages_or_pass_a_budget() {
        let config = Config::default().with("limits.player_fragment_memory", "128KiB").unwrap();
        let mut surroundings = Surroundings::new(&config);
        let cx = &mut surroundings.context();
        let (mut reassembly, mut rng, mut completed) =
            (Reassembly::default(), fastrand::Rng::with_seed(1), 0);
        for step in 0..100_000u64 {
            let origin =
                Origin { number: step / 3 + rng.u64(..4), item: 1, arrived: Time(step * 100_000) };
            let small = if rng.bool() { rng.u8(1..4) } else { rng.u8(1..128) };
            let (piece, distance) = match rng.u8(..3) {
                0 => (
                    Piece::First {
                        count: (small + rng.u8(..2)).into(),
                        channel: Channel::UNRELIABLE,
                        key: 0,
                    },
                    0,
                ),
                _ => (Piece::Later { distance: small.into() }, small),
            };
            // Each piece says which message it belongs to, and where in it.
            let data = [origin.number.wrapping_sub(distance.into()) as u8, distance]
                .repeat(rng.usize(1..500));
            if let Progress::Complete(whole) = reassembly.add(piece, &data, origin, cx) {
                assert!(whole.data.chunks(2).all(|pair| pair[0] == whole.first.number as u8));
                assert!(whole.data[1] == 0 && whole.data.chunks(2).is_sorted());
                completed += 1;
            }
            assert!(cx.thread.memory.fragments <= 128 << 10);
        }
        reassembly.expire(Time::NEVER, cx);
        assert!(completed > 1000 && cx.thread.counters[Counter::FragmentsRejected] > 1000);
        assert_eq!(cx.thread.memory.fragments, 0);
    }
}
