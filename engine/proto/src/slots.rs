//! The server's slots: one for each player, and those that the game keeps for players who may come
//! back. They are also counted by address, so that one address cannot fill a server. All shards
//! share the table, and lock it only when a player joins or leaves, or dials a server that is
//! nearly full.

use std::net::IpAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::fairness::HostCounts;

#[derive(Debug)]
pub struct PlayerSlots {
    max_players: usize,
    /// An address that holds more than this is kept out of the last quarter.
    per_address: Option<usize>,
    taken: AtomicUsize,
    /// How many [`KeptSlot`]s there are.
    kept: AtomicUsize,
    /// By the host that each player joined from.
    by_host: Mutex<HostCounts>,
}

/// One slot, until it is dropped.
#[derive(Debug)]
pub struct PlayerSlot {
    slots: Arc<PlayerSlots>,
    /// `None` if it counts against no address.
    host: Option<IpAddr>,
}

/// A player's slot on a server, from [`Join::keep_slot`](crate::Join::keep_slot). Until it is
/// dropped, it counts toward `limits.max_players` even if they have gone, and a drain waits for it.
///
/// While a game that vets joins keeps any slot, it is also asked about those who find the server
/// full or draining. It lets a returning player in with `accept_into`.
#[derive(Debug)]
pub struct KeptSlot(Arc<PlayerSlot>);

impl PlayerSlots {
    pub fn new(max_players: usize, per_address: Option<usize>) -> PlayerSlots {
        let (taken, kept, by_host) = Default::default();
        PlayerSlots { max_players, per_address, taken, kept, by_host }
    }

    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    pub fn any_is_kept(&self) -> bool {
        self.kept.load(Relaxed) > 0
    }

    /// Whether there is a slot for one more player from this address.
    pub fn has_room(&self, from: IpAddr) -> bool {
        self.has_room_beside(self.taken(), from)
    }

    fn has_room_beside(&self, taken: usize, from: IpAddr) -> bool {
        let holds_many = |most| self.lock().get(from) > most;
        taken < self.max_players - self.max_players / 4
            || (taken < self.max_players && !self.per_address.is_some_and(holds_many))
    }

    pub fn take(self: &Arc<Self>, from: IpAddr) -> Option<Arc<PlayerSlot>> {
        let one_more = |taken| self.has_room_beside(taken, from).then_some(taken + 1);
        self.taken.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        let is_exempt = self.per_address.is_none() || from.to_canonical().is_loopback();
        if !is_exempt {
            self.lock().add(from);
        }
        Some(Arc::new(PlayerSlot { slots: self.clone(), host: (!is_exempt).then_some(from) }))
    }

    /// The slot for one more connection, if it is one of this server's.
    pub fn share(self: &Arc<Self>, kept: &KeptSlot) -> Option<Arc<PlayerSlot>> {
        Arc::ptr_eq(self, &kept.0.slots).then(|| kept.0.clone())
    }

    fn lock(&self) -> MutexGuard<'_, HostCounts> {
        self.by_host.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for PlayerSlot {
    fn drop(&mut self) {
        self.slots.taken.fetch_sub(1, Relaxed);
        if let Some(host) = self.host {
            self.slots.lock().remove(host);
        }
    }
}

impl KeptSlot {
    pub(crate) fn new(slot: Arc<PlayerSlot>) -> KeptSlot {
        slot.slots.kept.fetch_add(1, Relaxed);
        KeptSlot(slot)
    }
}

impl Clone for KeptSlot {
    fn clone(&self) -> KeptSlot {
        KeptSlot::new(self.0.clone())
    }
}

impl Drop for KeptSlot {
    fn drop(&mut self) {
        self.0.slots.kept.fetch_sub(1, Relaxed);
    }
}
