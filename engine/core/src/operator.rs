//! What a server offers to whoever runs it: listings, bans, and a record of who comes and goes. The
//! feature `admin` is built on it, and a game can build its own tools the same way.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, bounded};

use crate::monitor::Monitor;
pub use crate::runtime::operator::{Bans, Record, Snapshot};
use crate::runtime::operator::{ListingRequest, RecordQueue};
use crate::runtime::shared::ServerShared;

/// How long a shard may take over its part of a listing.
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RECORDS: usize = 8192;

/// Steers a server from any thread. It does not keep the server running.
#[derive(Clone, Debug)]
pub struct Operator(pub(crate) Arc<ServerShared>);

/// Receives a server's [`Record`]s. No shard waits for it: past 8,192 unread ones they are only counted.
#[derive(Clone, Debug)]
pub struct Records {
    operator: Operator,
    queue: Arc<RecordQueue>,
    receiver: Receiver<Option<Box<Record>>>,
}

impl Operator {
    /// A handle on the server's figures and health.
    pub fn monitor(&self) -> Monitor {
        Monitor(self.0.clone())
    }

    /// Everyone who is playing or being vetted. It waits for the shards, which answer a few hundred
    /// players at a time between their other work. `None` if the server has stopped, or a shard is stuck.
    pub fn players(&self) -> Option<Vec<Snapshot>> {
        let (mut all, operator) = (Vec::new(), &self.0.flags.operator);
        for (shard, port) in self.0.shards.iter().enumerate() {
            let mut next = Some(0);
            while let Some(first_slot) = next {
                if self.0.is_stopped() {
                    return None;
                }
                let (reply, answer) = bounded(1);
                let request = ListingRequest { shard, first_slot, reply: reply.clone() };
                operator.change(|orders| orders.listings.push(request));
                port.waker.wake();
                let Ok((snapshots, rest)) = answer.recv_timeout(LISTING_TIMEOUT) else {
                    operator
                        .orders
                        .lock()
                        .listings
                        .retain(|request| !request.reply.same_channel(&reply));
                    return None;
                };
                all.extend(snapshots);
                next = rest;
            }
        }
        Some(all)
    }

    /// The server's bans, which the first call creates. `None` if it has bans of another type.
    pub fn bans<B: Bans + Default>(&self) -> Option<Arc<B>> {
        let bans = self.0.flags.operator.bans.get_or_init(|| Arc::new(B::default()));
        (bans.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// Closes the players who are banned now, with [`Reason::BANNED`](crate::Reason::BANNED). Call it after
    /// a change of the bans.
    pub fn enforce_bans(&self) {
        self.0.flags.operator.change(|orders| orders.ban_changes += 1);
        self.0.wake_all();
    }

    /// Begins the record. A server has one, so any earlier one gets no more.
    pub fn records(&self) -> Records {
        let (sender, receiver) = bounded(MAX_RECORDS);
        let queue = Arc::new(RecordQueue { sender, overflows: 0.into(), refusals: 0.into() });
        self.0.flags.operator.change(|orders| orders.records = Some(queue.clone()));
        Records { operator: self.clone(), queue, receiver }
    }

    /// As [`Server::announce`](crate::Server::announce).
    pub fn announce(&self, text: &str) {
        self.0.announce(text);
    }

    /// As [`Server::drain`](crate::Server::drain).
    pub fn drain(&self) {
        self.0.drain();
    }
}

impl Records {
    /// Waits so long for the next one, or until [`close`](Self::close).
    pub fn next(&self, timeout: Duration) -> Option<Record> {
        let woken = self.receiver.recv_timeout(timeout).ok()?;
        woken.or_else(|| self.receiver.try_recv().ok()?).map(|record| *record)
    }

    /// How many records met a full queue since the last call.
    pub fn take_unread(&self) -> u64 {
        self.queue.overflows.swap(0, Relaxed)
    }

    /// Anyone can forge a handshake, so only the first twenty [`Refused`](Record::Refused) after each call
    /// are recorded. Returns how many more there were.
    pub fn take_skipped_refusals(&self) -> u64 {
        self.queue.refusals.swap(0, Relaxed).saturating_sub(RecordQueue::MAX_REFUSALS)
    }

    /// Asks for no more, and ends a wait for the next.
    pub fn close(&self) {
        self.operator.0.flags.operator.change(|orders| {
            orders.records.take_if(|queue| Arc::ptr_eq(queue, &self.queue));
        });
        let _ = self.queue.sender.try_send(None);
    }
}
