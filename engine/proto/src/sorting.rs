//! The last step of per-frame sorting, run by `poll` on the game's thread.
//!
//! The shards have marked each message with its order and named the players whose messages came out
//! of order. Only `poll` knows where a frame begins, so it is here that such a message either moves
//! to its place or turns out to be stale. A frame with nothing out of order costs nothing.

use super::event_batch::{Entry, EventBatch, MessageInfo};
use super::player::PlayerId;

/// Where an entry is: which event batch of the frame, and where in it.
pub type Position = (u32, u32);

/// Works out the order of one frame, and keeps its buffers for the next.
#[derive(Debug, Default)]
pub struct Sorter {
    /// The frame's entries in the order to hand them over. Empty if they are in order as they lie.
    sequence: Vec<Option<Position>>,
    players: Vec<PlayerId>,
    picks: Vec<Pick>,
    /// The indices in `sequence` that the picked messages came from, by player.
    indices: Vec<(PlayerId, usize)>,
}

#[derive(Clone, Copy, Debug)]
struct Pick {
    info: MessageInfo,
    position: Position,
    stale: bool,
}

/// What sorting did to a frame's late sequenced messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub saved: u64,
    pub stale: u64,
}

impl Sorter {
    pub fn sort(&mut self, batches: &[Box<EventBatch>]) -> Outcome {
        self.sequence.clear();
        self.players.clear();
        self.players.extend(batches.iter().flat_map(|events| &events.disordered));
        if self.players.is_empty() {
            return Outcome::default();
        }
        self.players.sort_unstable();
        self.pick(batches);
        let outcome = self.mark_stale();
        // Each player's messages trade places among themselves; everything else stays put.
        self.picks.sort_unstable_by_key(|pick| (pick.info.player, pick.info.order, pick.position));
        self.indices.sort_unstable();
        for (pick, (_, index)) in self.picks.iter().zip(&self.indices) {
            self.sequence[*index] = (!pick.stale).then_some(pick.position);
        }
        outcome
    }

    /// The order worked out, with `None` for a stale message; empty if nothing had to move.
    pub fn sequence(&self) -> &[Option<Position>] {
        &self.sequence
    }

    fn pick(&mut self, batches: &[Box<EventBatch>]) {
        self.picks.clear();
        self.indices.clear();
        for (events, index) in batches.iter().zip(0..) {
            for (entry, offset) in events.entries.iter().zip(0..) {
                let position = (index, offset);
                if let Entry::Message(info, _) = entry
                    && self.players.binary_search(&info.player).is_ok()
                {
                    self.picks.push(Pick { info: *info, position, stale: false });
                    self.indices.push((info.player, self.sequence.len()));
                }
                self.sequence.push(Some(position));
            }
        }
    }

    /// The first of a key's messages in this frame knows the newest that earlier frames had.
    fn mark_stale(&mut self) -> Outcome {
        let sequence_of = |pick: &Pick| (pick.info.player, pick.info.channel, pick.info.key);
        self.picks.sort_unstable_by_key(|pick| (sequence_of(pick), pick.position));
        let mut outcome = Outcome::default();
        for picks in self.picks.chunk_by_mut(|a, b| sequence_of(a) == sequence_of(b)) {
            let handed = picks[0].info.previous;
            for pick in picks.iter_mut().filter(|pick| pick.info.sequenced) {
                pick.stale = pick.info.order <= handed;
                if pick.stale {
                    outcome.stale += 1;
                } else if pick.info.order < pick.info.previous {
                    outcome.saved += 1;
                }
            }
        }
        outcome
    }
}
