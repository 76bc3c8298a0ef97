//! A shard's connections. Each has a slot, whose index is part of its player id and connection id.
//! Only the shard's thread touches them.

use std::collections::VecDeque;
use std::sync::Arc;

use drumfire_proto::channel::Channel;
use drumfire_proto::connection::Connection;
use drumfire_proto::event_batch::EventBatch;
use drumfire_proto::fairness::TokenBucket;
use drumfire_proto::handshake::listener::HalfOpen;
use drumfire_proto::message::SendCost;
use drumfire_proto::player::PlayerId;
use drumfire_proto::prefetch::prefetch;
use drumfire_proto::slots::PlayerSlot;
use drumfire_proto::time::Time;

use super::identity::Identity;
use crate::runtime::placement::{Placement, player_id};

#[derive(Debug, Default)]
pub enum Slot {
    #[default]
    Free,
    /// With the time at which it is given up.
    HalfOpen(Box<(HalfOpen, Time)>),
    Taken(Box<Player>),
}

#[derive(Debug)]
pub struct Player {
    /// Whether the slot is in the shard's list of those with something to do.
    pub ready: bool,
    /// Whether it is to be there at the next flush.
    pub deferred: bool,
    /// Whether it is in the queue of transfers.
    pub among_transfers: bool,
    /// Whether their last turn left data unsent, which then waits for acknowledgements or the pacer.
    pub is_backlogged: bool,
    /// Whether it is in the list of those with feedback.
    pub reporting: bool,
    /// Whether the player is among the server's, and not just being told why they cannot be.
    pub counted: bool,
    /// Counts towards `limits.max_players` and `limits.players_per_address`.
    pub player_slot: Option<Arc<PlayerSlot>>,
    /// Which of the shard's inbox writers delivers to their inbox.
    pub writer: usize,
    pub pending_move: Option<Box<PendingMove>>,
    /// Channels that refused a message, and what it needed.
    pub watches: Vec<(Channel, SendCost)>,
    pub next_rtt_sample: Time,
    pub inflow: Inflow,
    /// Reliable bytes that have left their queues since the shard last looked for memory to free.
    pub drained_bytes: u32,
    pub identity: Identity,
    pub connection: Connection,
}

/// What a player has added to their inbox.
#[derive(Debug, Default)]
pub struct Inflow {
    /// The weight of their unreliable messages in their inbox's present frame.
    pub weight: u32,
    pub frame: u32,
    /// Their datagrams with reliable data. More than a game sends make them an uploader.
    pub reliable: TokenBucket,
}

/// Where a player's events wait while they move between inboxes.
#[derive(Debug, Default)]
pub struct PendingMove {
    /// `Entered`, and whatever the old inbox leaves unread.
    pub earlier: Box<EventBatch>,
    pub later: Box<EventBatch>,
}

#[derive(Debug)]
pub struct Slots {
    slots: Vec<Slot>,
    /// How many players each slot has had, which makes their ids unique.
    generations: Vec<u64>,
    /// Oldest first, so that stray datagrams have died down by the time a slot is reused.
    free: VecDeque<usize>,
    limit: usize,
    taken: usize,
}

impl Slots {
    pub fn new(limit: usize) -> Slots {
        Slots { slots: Vec::new(), generations: Vec::new(), free: VecDeque::new(), limit, taken: 0 }
    }

    /// How many have ever been in use.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// How many hold a connection.
    pub fn taken(&self) -> usize {
        self.taken
    }

    pub fn has_room(&self) -> bool {
        !self.free.is_empty() || self.slots.len() < self.limit
    }

    /// Takes a free slot, of which there must be one.
    pub fn reserve(&mut self) -> usize {
        self.free.pop_front().unwrap_or_else(|| {
            self.slots.push(Slot::Free);
            self.generations.push(0);
            self.slots.len() - 1
        })
    }

    pub fn release(&mut self, slot: usize) {
        if let Slot::Taken(_) = std::mem::take(&mut self.slots[slot]) {
            self.taken -= 1;
        }
        self.free.push_back(slot);
    }

    /// The id that the slot's next player will have.
    pub fn next_id(&self, shard: usize, slot: usize) -> PlayerId {
        player_id(self.generations[slot] + 1, shard, slot)
    }

    pub fn fill(&mut self, slot: usize, with: Slot) {
        if let Slot::Taken(_) = with {
            self.generations[slot] += 1;
            self.taken += 1;
        }
        self.slots[slot] = with;
    }

    #[inline]
    pub fn get(&mut self, slot: usize) -> Option<&mut Slot> {
        self.slots.get_mut(slot)
    }

    #[inline]
    pub fn at(&mut self, slot: usize) -> Option<&mut Player> {
        match self.slots.get_mut(slot)? {
            Slot::Taken(player) => Some(player),
            _ => None,
        }
    }

    /// Prefetches the players whose turn comes next; `ahead(n)` is the slot `n` turns from now. A
    /// player's state comes first, and two turns later what `then` finds through it.
    #[inline]
    pub fn look_ahead(
        &self,
        first_turn: bool,
        ahead: impl Fn(usize) -> Option<usize>,
        then: impl Fn(&Connection),
    ) {
        let player = |turns| self.peek(ahead(turns)?);
        if first_turn {
            (0..5).filter_map(player).for_each(prefetch);
        }
        player(5).into_iter().for_each(prefetch);
        player(3).into_iter().for_each(|next| then(&next.connection));
    }

    #[inline]
    pub fn peek(&self, slot: usize) -> Option<&Player> {
        match self.slots.get(slot)? {
            Slot::Taken(player) => Some(player),
            _ => None,
        }
    }

    /// The player, if they still have their slot.
    #[inline]
    pub fn find(&mut self, id: PlayerId) -> Option<&mut Player> {
        self.at(id.slot()).filter(|player| player.connection.player() == id)
    }

    pub fn half_open(&self, slot: usize, connection: u32) -> Option<&HalfOpen> {
        match self.slots.get(slot)? {
            Slot::HalfOpen(pending) if pending.0.established.connection == connection => {
                Some(&pending.0)
            }
            _ => None,
        }
    }

    /// A scan, for rare occasions.
    pub fn players(&mut self) -> impl Iterator<Item = &mut Player> {
        self.slots.iter_mut().filter_map(|slot| match slot {
            Slot::Taken(player) => Some(&mut **player),
            _ => None,
        })
    }
}
