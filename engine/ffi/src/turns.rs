//! A server's state, which threads use in turn. A call that waits for events gives way to any other.

use std::sync::{Mutex, MutexGuard};

use drumfire::InboxId;

use crate::status::{Failure, lock};

pub struct Turns<T> {
    state: Mutex<T>,
    /// Held by the thread that is next. Without it, one that waits in a loop would take the state again
    /// before that thread had woken.
    next: Mutex<()>,
    inbox: InboxId,
}

impl<T> Turns<T> {
    pub fn new(state: T, inbox: InboxId) -> Turns<T> {
        Turns { state: Mutex::new(state), next: Mutex::new(()), inbox }
    }

    /// For a call that does not wait.
    pub fn take(&self) -> Result<MutexGuard<'_, T>, Failure> {
        if let Ok(state) = self.state.try_lock() {
            return Ok(state);
        }
        let _next = lock(&self.next)?;
        self.inbox.wake();
        lock(&self.state)
    }

    /// For one that may.
    pub fn take_to_wait(&self) -> Result<MutexGuard<'_, T>, Failure> {
        let _next = lock(&self.next)?;
        lock(&self.state)
    }
}
