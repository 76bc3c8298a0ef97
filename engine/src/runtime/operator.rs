//! What passes between a server's operator and its shards: bans, announcements and requests for a
//! listing one way, and records of who came and went the other. A shard reads one counter in each
//! step, and takes the lock only when that has changed.
#![cfg_attr(not(feature = "admin"), allow(dead_code, reason = "only `admin` asks and listens"))]

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use crossbeam_channel::Sender;
use drumfire_proto::connection::Traffic;
use drumfire_proto::outgoing::announcements::{MAX_WAITING, News};
use drumfire_proto::time::Time;
use drumfire_proto::{LinkStats, PlayerId, Reason, Refusal};
use parking_lot::{Mutex, MutexGuard, RwLock, RwLockReadGuard};

use super::bans::BanList;

#[derive(Debug, Default)]
pub struct Operator {
    orders: Mutex<Orders>,
    changes: AtomicUsize,
    bans: RwLock<BanList>,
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
    /// The inode of the admin socket that was made last.
    #[cfg(unix)]
    pub socket: Option<u64>,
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
    pub player: PlayerId,
    pub account: Option<u64>,
    pub address: SocketAddr,
    /// The time since they joined, to the second.
    pub age: Duration,
    pub link: LinkStats,
    pub traffic: Traffic,
    /// Reliable bytes for them that have not arrived.
    pub queued: usize,
}

#[derive(Debug)]
pub enum Record {
    Joined(Snapshot),
    /// Without a reason if they went without a word, but by choice: a page that was closed or reloaded,
    /// or a client that was dropped.
    Left(Snapshot, Option<Reason>),
    /// Turned down after the key exchange, by the engine or by the game.
    TurnedDown(Snapshot, Reason),
    /// Refused before it.
    Refused {
        address: SocketAddr,
        account: Option<u64>,
        refusal: Refusal,
    },
}

/// The way to the thread that writes the log. No shard waits for it.
#[derive(Debug)]
pub struct RecordQueue {
    pub sender: Sender<Box<Record>>,
    /// Records that met a full queue.
    pub overflows: AtomicU64,
    /// Refused handshakes since the reader last zeroed it. Anyone can forge those, so only the first
    /// [`MAX_REFUSALS`](Self::MAX_REFUSALS) are queued.
    pub refusals: AtomicU64,
}

impl RecordQueue {
    pub const MAX_REFUSALS: u64 = 20;

    pub fn push(&self, record: Record) {
        if self.sender.try_send(Box::new(record)).is_err() {
            self.overflows.fetch_add(1, Relaxed);
        }
    }

    pub fn push_refusal(&self, record: impl FnOnce() -> Record) {
        if self.refusals.fetch_add(1, Relaxed) < Self::MAX_REFUSALS {
            self.push(record());
        }
    }
}

impl Operator {
    /// The caller then wakes the shards.
    pub fn change(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.orders());
        self.changes.fetch_add(1, Release);
    }

    #[inline]
    pub fn changes(&self) -> usize {
        self.changes.load(Acquire)
    }

    pub fn bans(&self) -> RwLockReadGuard<'_, BanList> {
        self.bans.read()
    }

    /// Joins wait for `change`, but not for its result to be dropped. The caller then wakes the shards.
    pub fn change_bans<T>(&self, change: impl FnOnce(&mut BanList) -> T) -> T {
        let result = change(&mut self.bans.write());
        self.change(|orders| orders.ban_changes += 1);
        result
    }

    pub fn orders(&self) -> MutexGuard<'_, Orders> {
        self.orders.lock()
    }
}

impl Orders {
    pub fn announce(&mut self, news: News) {
        let number = self.news.back().map_or(1, |(last, _)| last + 1);
        if self.news.len() >= MAX_WAITING {
            let text = self.news.iter().position(|(_, it)| matches!(it, News::Text(_)));
            self.news.remove(text.unwrap_or(0));
        }
        self.news.push_back((number, news));
    }

    pub fn warn_of_drain(&mut self, now: Time) {
        self.announce(News::Draining(self.drain_deadline.map(|deadline| now + deadline)));
    }
}
