//! What other threads have for one of the relay's workers.

use drumfire_core::InboxId;
use parking_lot::Mutex;

use super::admission::RoomId;

#[derive(Debug)]
pub struct Mailbox {
    pub inbox: InboxId,
    tasks: Mutex<Vec<Task>>,
}

#[derive(Debug)]
pub enum Task {
    /// The directory has dropped this room, to which nobody is connected.
    Evict(RoomId),
}

impl Mailbox {
    pub fn new(inbox: InboxId) -> Mailbox {
        Mailbox { inbox, tasks: Mutex::default() }
    }

    pub fn post(&self, task: Task) {
        self.tasks.lock().push(task);
        self.inbox.wake();
    }

    pub fn take(&self) -> Vec<Task> {
        std::mem::take(&mut *self.tasks.lock())
    }
}
