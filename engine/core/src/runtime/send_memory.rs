//! The bytes queued for all players, which the game's threads charge and the shards refund.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use crate::MemoryAccount;

/// A channel may always hold this much.
const LITTLE_BYTES: usize = 2 << 10;

/// Reliable and unreliable data have separate shares of `limits.memory`, so that a reliable backlog
/// never refuses an unreliable send.
#[derive(Debug)]
pub struct SendMemory {
    /// Indexed by whether the data is reliable.
    used: [CachePadded<MemoryAccount>; 2],
    limits: [usize; 2],
    /// The game's own buffers that are queued for somebody.
    shared: Mutex<HashMap<Identity, Weak<Charged>>>,
}

/// A buffer's address and length, and whether it is sent reliably.
type Identity = (usize, usize, bool);

impl SendMemory {
    pub fn new(total: usize) -> SendMemory {
        let (used, shared) = Default::default();
        SendMemory { used, limits: [total / 8, total / 8 * 3], shared }
    }

    #[inline]
    pub fn used(&self, reliable: bool) -> usize {
        self.used[usize::from(reliable)].get()
    }

    /// Memory is kept back for players who hold little, so those who hold the most are refused first.
    /// Once three quarters are used, a channel may hold a sixteenth of what is free, or half if it is
    /// empty. `unflushed` is what the asking handle has yet to charge, and `queued` what the channel holds.
    #[inline]
    pub fn has_room(&self, reliable: bool, unflushed: usize, queued: usize, bytes: usize) -> bool {
        let (used, limit) = (self.used(reliable) + unflushed, self.limits[usize::from(reliable)]);
        let part = || limit.saturating_sub(used) / if queued == 0 { 2 } else { 16 };
        used == 0 || used + bytes <= limit / 4 * 3 || queued + bytes <= part().max(LITTLE_BYTES)
    }

    /// How many reliable bytes to free by closing players. It is zero until memory is so short that
    /// even a player with an empty queue could be refused.
    pub fn shortfall(&self) -> usize {
        let (used, limit) = (self.used(true), self.limits[usize::from(true)]);
        if used > limit / 16 * 15 { used - limit / 8 * 7 } else { 0 }
    }

    /// Takes unreliable and reliable bytes. A zero leaves its counter's cache line alone.
    pub fn charge(&self, bytes: [usize; 2]) {
        self.accounts(bytes).for_each(|(account, bytes)| account.add(bytes));
    }

    pub fn refund(&self, bytes: [usize; 2]) {
        self.accounts(bytes).for_each(|(account, bytes)| account.subtract(bytes));
    }

    fn accounts(&self, bytes: [usize; 2]) -> impl Iterator<Item = (&MemoryAccount, usize)> {
        self.used.iter().map(|account| &**account).zip(bytes).filter(|(_, bytes)| *bytes > 0)
    }

    /// Charges a large message until the last player's reference to it is dropped. If it is
    /// `shared`, [`find`](Self::find) finds it until then.
    pub fn hold(self: &Arc<Self>, reliable: bool, data: Bytes, shared: bool) -> Bytes {
        self.used[usize::from(reliable)].add(data.len());
        let charged = Charged { data, reliable, shared, memory: self.clone() };
        if !shared {
            return Bytes::from_owner(charged);
        }
        let charged = Arc::new(charged);
        self.shared.lock().insert(identity(&charged.data, reliable), Arc::downgrade(&charged));
        Bytes::from_owner(Reference(charged))
    }

    /// A further reference to a buffer that is already charged.
    pub fn find(&self, reliable: bool, data: &Bytes) -> Option<Bytes> {
        let charged = self.shared.lock().get(&identity(data, reliable))?.upgrade()?;
        Some(Bytes::from_owner(Reference(charged)))
    }
}

/// An address names the same bytes for as long as a [`Charged`] keeps them alive.
fn identity(data: &Bytes, reliable: bool) -> Identity {
    (data.as_ptr().addr(), data.len(), reliable)
}

#[derive(Debug)]
struct Charged {
    data: Bytes,
    reliable: bool,
    shared: bool,
    memory: Arc<SendMemory>,
}

struct Reference(Arc<Charged>);

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

impl AsRef<[u8]> for Reference {
    fn as_ref(&self) -> &[u8] {
        &self.0.data
    }
}

impl Drop for Charged {
    fn drop(&mut self) {
        self.memory.used[usize::from(self.reliable)].subtract(self.data.len());
        if self.shared {
            // Another thread may have charged the same buffer anew.
            let (mut shared, key) =
                (self.memory.shared.lock(), identity(&self.data, self.reliable));
            if shared.get(&key).is_some_and(|charged| charged.strong_count() == 0) {
                shared.remove(&key);
            }
        }
    }
}
