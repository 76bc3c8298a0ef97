//! What other threads have for one of the relay's workers.

use drumfire_core::InboxId;
use parking_lot::Mutex;

use super::admission::RoomId;

#[derive(Debug)]
pub struct Mailbox {
    pub inbox: InboxId,
    /// The rooms that the directory has dropped. Nobody is connected to them.
    evicted: Mutex<Vec<RoomId>>,
}

impl Mailbox {
    pub fn new(inbox: InboxId) -> Mailbox {
        Mailbox { inbox, evicted: Mutex::default() }
    }

    pub fn evict(&self, room: RoomId) {
        self.evicted.lock().push(room);
        self.inbox.wake();
    }

    pub fn take_evicted(&self) -> Vec<RoomId> {
        std::mem::take(&mut *self.evicted.lock())
    }
}
