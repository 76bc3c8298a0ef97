//! Each stage as the others see it: the queues into it, what it publishes, and its waker.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use crossbeam_utils::atomic::AtomicCell;
use drumfire_proto::time::{Time, nanos};

use super::commands::CommandBatch;
use super::datagrams::{Inbound, Outbound};
use super::feedback::Reports;
use super::inbox::Returns;
use super::player_table::PlayerTable;
use super::queue::BatchQueue;
use super::read_policy::Demand;
use super::shutdown::SharedPhase;
use super::waker::Waker;

#[derive(Debug)]
pub struct ReceivePort {
    /// What has arrived since then may be in the socket. Never, while the stage reads on arrival.
    pub unread_since: AtomicCell<Time>,
    /// When it means to read that.
    pub next_read: AtomicCell<Time>,
    pub waker: Waker,
}

#[derive(Debug)]
pub struct ShardPort {
    pub datagrams: BatchQueue<Inbound>,
    pub commands: BatchQueue<CommandBatch>,
    pub rate_updates: (Sender<Reports>, Receiver<Reports>),
    pub returns: Arc<Returns>,
    /// The last phase of shutting down that the shard has carried out.
    pub phase: SharedPhase,
    pub load: AtomicCell<Load>,
    pub demand: SharedDemand,
    pub player_table: PlayerTable,
    pub waker: Waker,
}

#[derive(Debug)]
pub struct SendPort {
    pub queue: BatchQueue<Outbound>,
    /// Since when the stage has held datagrams for a full socket and sent none. Never, if it holds none.
    pub blocked_since: AtomicCell<Time>,
}

/// How well a shard keeps up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(align(2))]
pub struct Load {
    pub is_overloaded: bool,
    /// How many in eight of its players' unreliable datagrams it wants dropped unread.
    pub shed_eighths: u8,
}

/// A [`Demand`] that one shard writes. Either half makes sense without the other.
#[derive(Debug, Default)]
pub struct SharedDemand {
    next_poll: AtomicCell<Time>,
    within: AtomicU64,
}

impl SharedDemand {
    pub fn get(&self) -> Demand {
        let within = Duration::from_nanos(self.within.load(Relaxed));
        Demand { next_poll: self.next_poll.load(), within }
    }

    pub fn set(&self, demand: Demand) {
        self.next_poll.store(demand.next_poll);
        self.within.store(nanos(demand.within), Relaxed);
    }
}
