//! The part of an inbox that the game's thread shares with the shards. Event batches come in from
//! every shard, and each goes back to its shard once the game has read it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crossbeam_channel::{Receiver, Sender, bounded};
use drumfire_proto::event_batch::{EventBatch, Membership};
use drumfire_proto::frame::{FrameBuffers, FrameOwner};
use drumfire_proto::time::Time;
use parking_lot::Mutex;

use super::waker::Waker;

/// The most event batches that one shard has out at one inbox. Its channel holds that many, so it
/// is never full. At one batch a millisecond it covers a tick of a second; past it the shard fills
/// fewer, larger ones.
pub const BATCHES_OUT: usize = 1024;
/// Returned credit of this many bytes is worth waking a shard for.
const URGENT_CREDIT: u64 = 2 << 10;

/// The event batches that the inboxes have given back to one shard.
#[derive(Debug, Default)]
pub struct Returns {
    #[expect(clippy::vec_box, reason = "batches travel boxed, to keep the channels small")]
    batches: Mutex<Vec<Box<EventBatch>>>,
    any: AtomicBool,
    /// Whether somebody waits for the shard to see them.
    awaited: AtomicBool,
}

impl Returns {
    fn push(&self, events: Box<EventBatch>) {
        let mut batches = self.batches.lock();
        batches.push(events);
        self.any.store(true, Release);
    }

    pub fn are_awaited(&self) -> bool {
        self.awaited.load(Acquire)
    }

    /// Trades an empty list for what has come back. A shard does not wait for a game's thread, so it
    /// gets nothing while one is adding to the list.
    #[expect(clippy::vec_box, reason = "batches travel boxed, to keep the channels small")]
    pub fn take(&self, empty: &mut Vec<Box<EventBatch>>) {
        if (self.any.load(Acquire) || self.are_awaited())
            && let Some(mut batches) = self.batches.try_lock()
        {
            std::mem::swap(&mut *batches, empty);
            self.any.store(false, Release);
            self.awaited.store(false, Release);
        }
    }
}

#[derive(Debug)]
pub struct InboxShared {
    pub events: (Sender<Box<EventBatch>>, Receiver<Box<EventBatch>>),
    pub waker: Waker,
    /// By shard.
    returns: Vec<(Arc<Returns>, Waker)>,
    /// How many shards have more event batches for it than they may have out.
    pub backlogged: AtomicUsize,
    pub spare: Mutex<FrameBuffers>,
    /// When the game last polled or waited, in nanoseconds.
    pub heartbeat: AtomicU64,
    /// The earliest that it will poll again; zero if that is not known, or if it waits.
    pub next_poll: AtomicU64,
    /// When it last polled, until the flush that ends that tick; then zero.
    pub tick_began: AtomicU64,
    /// Somebody wants the inbox's wait to end.
    pub woken: AtomicBool,
    retired: AtomicBool,
    returning: Mutex<()>,
}

impl InboxShared {
    /// `returns` has each shard's list and waker.
    pub fn new(returns: Vec<(Arc<Returns>, Waker)>, waker: Waker, now: Time) -> InboxShared {
        InboxShared {
            events: bounded(BATCHES_OUT * returns.len()),
            waker,
            returns,
            backlogged: AtomicUsize::new(0),
            spare: Mutex::default(),
            heartbeat: AtomicU64::new(now.0),
            next_poll: AtomicU64::new(0),
            tick_began: AtomicU64::new(0),
            woken: AtomicBool::new(false),
            retired: AtomicBool::new(false),
            returning: Mutex::default(),
        }
    }

    /// Whether it is an inbox of the server whose first shard has this list.
    pub fn belongs_to(&self, first_shard: &Arc<Returns>) -> bool {
        Arc::ptr_eq(&self.returns[0].0, first_shard)
    }

    /// Whether its inbox was dropped.
    pub fn is_retired(&self) -> bool {
        self.retired.load(Acquire)
    }

    pub fn retire(&self) {
        self.retired.store(true, Release);
    }

    /// If its inbox was dropped, sends back the event batches that it will never read.
    pub fn return_unread(&self) {
        if !self.is_retired() {
            return;
        }
        // Two shards at once could send one shard's event batches back out of order.
        let _turn = self.returning.lock();
        let mut batches: Vec<_> = self.events.1.try_iter().collect();
        batches.iter_mut().for_each(|events| events.unread = true);
        self.take_back(FrameBuffers { batches, ..FrameBuffers::default() });
    }
}

impl FrameOwner for InboxShared {
    /// A batch that nobody waits for is collected whenever its shard next wakes.
    fn take_back(&self, mut buffers: FrameBuffers) {
        let (mut credit, mut awaited, mut shards) =
            (0, buffers.batches.len() >= BATCHES_OUT, 0u128);
        for events in buffers.batches.drain(..) {
            credit += events.credits.iter().map(|credit| credit.bytes).sum::<u64>();
            awaited |= events.membership.iter().any(|(_, change)| *change != Membership::Came);
            awaited |= !events.confirmations.is_empty();
            shards |= 1 << events.sender;
            self.returns[events.sender].0.push(events);
        }
        if awaited || credit >= URGENT_CREDIT {
            let senders =
                self.returns.iter().enumerate().filter(|(shard, _)| shards >> shard & 1 == 1);
            for (_, (returns, waker)) in senders {
                returns.awaited.store(true, Release);
                waker.wake();
            }
        }
        *self.spare.lock() = buffers;
    }
}
