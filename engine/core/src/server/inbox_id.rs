//! The name of an inbox, which any thread may hold.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use crate::runtime::inbox::InboxShared;

/// Names an [`Inbox`](super::Inbox), so that other threads can move players to it.
#[derive(Clone, Debug)]
pub struct InboxId(pub(super) Arc<InboxShared>);

impl InboxId {
    /// Ends the inbox's present or next [`wait`](super::Inbox::wait), for news from elsewhere.
    pub fn wake(&self) {
        self.0.woken.store(true, Release);
        self.0.waker.wake();
    }
}
