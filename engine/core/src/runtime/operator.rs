//! What passes between a server's operator and its shards: bans, announcements and requests for a
//! listing one way, and records of who came and went the other. A shard reads one counter in each
//! step, and takes the lock only when that has changed.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt::Debug;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use crossbeam_channel::Sender;
use drumfire_proto::outgoing::announcements::{News, enqueue};
use drumfire_proto::time::Time;
use drumfire_proto::{LinkStats, PlayerId, Reason, Refusal};
use parking_lot::Mutex;

/// Who is kept out. A shard asks when a player joins, changes address or is given an account, so the
/// answer must be quick.
pub trait Bans: Any + Debug + Send + Sync {
    /// What to tell this player, if they are banned at this time.
    fn find(&self, account: Option<u64>, address: IpAddr, now: SystemTime) -> Option<String>;
}

#[derive(Debug, Default)]
pub struct SharedOrders {
    pub orders: Mutex<Orders>,
    changes: AtomicUsize,
    pub bans: OnceLock<Arc<dyn Bans>>,
}

#[derive(Debug, Default)]
pub struct Orders {
    /// How often the bans have changed.
    pub ban_changes: u64,
    /// The latest announcements, numbered from 1: as many as a connection keeps.
    pub news: VecDeque<(u64, News)>,
    pub drain_deadline: Option<Duration>,
    pub listings: Vec<ListingRequest>,
    pub records: Option<Arc<RecordQueue>>,
}

/// Asks a shard about a stretch of its slots, short enough to delay no player.
#[derive(Debug)]
pub struct ListingRequest {
    pub shard: usize,
    pub first_slot: usize,
    /// Takes the players, and the slot to go on from if there are more.
    pub reply: Sender<(Vec<Snapshot>, Option<usize>)>,
}

/// One player at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    /// Who.
    pub player: PlayerId,
    /// From their ticket, or as the game has named it.
    pub account: Option<u64>,
    /// Where they are now.
    pub address: SocketAddr,
    /// The time since they joined, to the second.
    pub age: Duration,
    /// The state of their link.
    pub link: LinkStats,
    /// The bytes of their authentic datagrams so far, without IP and UDP headers.
    pub bytes_received: u64,
    /// The same for datagrams to them.
    pub bytes_sent: u64,
    /// Reliable bytes for them that have not arrived.
    pub queued: usize,
}

/// Somebody came, went or was kept out.
#[derive(Debug)]
pub enum Record {
    /// They were let in.
    Joined(Snapshot),
    /// Without a reason if they went without a word, but by choice: a page that was closed or reloaded,
    /// or a client that was dropped.
    Left(Snapshot, Option<Reason>),
    /// They were turned down after the key exchange, by the engine or by the game.
    TurnedDown(Snapshot, Reason),
    /// They were refused before it.
    Refused {
        /// It may be forged.
        address: SocketAddr,
        /// From their ticket, if that could be read.
        account: Option<u64>,
        /// Why.
        refusal: Refusal,
    },
}

/// The way to the thread that writes the log. No shard waits for it.
#[derive(Debug)]
pub struct RecordQueue {
    /// `None` only wakes the reader.
    pub sender: Sender<Option<Box<Record>>>,
    /// Records that met a full queue.
    pub overflows: AtomicU64,
    /// Refused handshakes since the reader last zeroed it. Anyone can forge those, so only the first
    /// [`MAX_REFUSALS`](Self::MAX_REFUSALS) are queued.
    pub refusals: AtomicU64,
}

impl RecordQueue {
    pub const MAX_REFUSALS: u64 = 20;

    pub fn push(&self, record: Record) {
        if self.sender.try_send(Some(Box::new(record))).is_err() {
            self.overflows.fetch_add(1, Relaxed);
        }
    }

    pub fn push_refusal(&self, record: impl FnOnce() -> Record) {
        if self.refusals.fetch_add(1, Relaxed) < Self::MAX_REFUSALS {
            self.push(record());
        }
    }
}

impl SharedOrders {
    /// The caller then wakes the shards.
    pub fn change(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders.lock());
        self.changes.fetch_add(1, Release);
    }

    #[inline]
    pub fn changes(&self) -> usize {
        self.changes.load(Acquire)
    }
}

impl Orders {
    pub fn announce(&mut self, news: News) {
        let number = self.news.back().map_or(1, |(last, _)| last + 1);
        enqueue(&mut self.news, number, news);
    }

    pub fn warn_of_drain(&mut self, now: Time) {
        self.announce(News::Draining(self.drain_deadline.map(|deadline| now + deadline)));
    }
}
