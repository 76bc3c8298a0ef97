//! The server's places: one for each player, and those that the game keeps for players who may come
//! back. They are also counted by address, so that one address cannot fill a server. All shards
//! share the table, and lock it only when a player joins or leaves, or dials a server that is
//! nearly full.

use std::net::IpAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::fairness::HostCounts;

#[derive(Debug)]
pub struct Places {
    max_players: usize,
    /// An address that holds more than this is kept out of the last quarter.
    per_address: Option<usize>,
    taken: AtomicUsize,
    /// How many [`KeptPlace`]s there are.
    kept: AtomicUsize,
    /// By the host that each player joined from.
    by_host: Mutex<HostCounts>,
}

/// One place, until it is dropped.
#[derive(Debug)]
pub struct Place {
    places: Arc<Places>,
    /// `None` if it counts against no address.
    host: Option<IpAddr>,
}

/// A player's place on a server, from [`Join::keep_place`](crate::Join::keep_place). Until it is
/// dropped, it counts toward `limits.max_players` even if they have gone, and a drain waits for it.
///
/// While a game that vets joins keeps any place, it is also asked about those who find the server
/// full or draining. It lets a returning player in with `accept_into`.
#[derive(Debug)]
pub struct KeptPlace(Arc<Place>);

impl Places {
    pub fn new(max_players: usize, per_address: Option<usize>) -> Places {
        let (taken, kept, by_host) = Default::default();
        Places { max_players, per_address, taken, kept, by_host }
    }

    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }

    pub fn any_is_kept(&self) -> bool {
        self.kept.load(Relaxed) > 0
    }

    /// Whether there is a place for one more player from this address.
    pub fn has_room(&self, from: IpAddr) -> bool {
        self.has_room_beside(self.taken(), from)
    }

    fn has_room_beside(&self, taken: usize, from: IpAddr) -> bool {
        let holds_many = |most| self.lock().get(from) > most;
        taken < self.max_players - self.max_players / 4
            || (taken < self.max_players && !self.per_address.is_some_and(holds_many))
    }

    pub fn take(self: &Arc<Self>, from: IpAddr) -> Option<Arc<Place>> {
        let one_more = |taken| self.has_room_beside(taken, from).then_some(taken + 1);
        self.taken.fetch_update(Relaxed, Relaxed, one_more).ok()?;
        let is_exempt = self.per_address.is_none() || from.to_canonical().is_loopback();
        if !is_exempt {
            self.lock().add(from);
        }
        Some(Arc::new(Place { places: self.clone(), host: (!is_exempt).then_some(from) }))
    }

    /// The place for one more connection, if it is one of this server's.
    pub fn share(self: &Arc<Self>, kept: &KeptPlace) -> Option<Arc<Place>> {
        Arc::ptr_eq(self, &kept.0.places).then(|| kept.0.clone())
    }

    fn lock(&self) -> MutexGuard<'_, HostCounts> {
        self.by_host.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.taken.fetch_sub(1, Relaxed);
        if let Some(host) = self.host {
            self.places.lock().remove(host);
        }
    }
}

impl KeptPlace {
    pub(crate) fn new(place: Arc<Place>) -> KeptPlace {
        place.places.kept.fetch_add(1, Relaxed);
        KeptPlace(place)
    }
}

impl Clone for KeptPlace {
    fn clone(&self) -> KeptPlace {
        KeptPlace::new(self.0.clone())
    }
}

impl Drop for KeptPlace {
    fn drop(&mut self) {
        self.0.places.kept.fetch_sub(1, Relaxed);
    }
}
