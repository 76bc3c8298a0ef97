//! What all of one server's threads share.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use crossbeam_channel::{Receiver, Sender};
use drumfire_proto::TicketKey;
use drumfire_proto::config::settings::Settings;
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::outgoing::announcements::News;
use drumfire_proto::player::PlayerId;
use drumfire_proto::reason::clip;
use drumfire_proto::slots::PlayerSlots;
use drumfire_proto::time::Time;
use drumfire_udp::Socket;
use parking_lot::Mutex;

use super::clock::Clock;
use super::commands::CommandBatch;
use super::datagrams::{Datagrams, Outbound};
use super::feedback::Reports;
use super::inbox::{InboxShared, Returns};
use super::operator::SharedOrders;
use super::placement::Placement;
use super::player_table::{PlayerShared, PlayerTable};
use super::queue::BatchQueue;
use super::send_memory::SendMemory;
use super::shutdown::{Phase, SharedPhase};
use super::stage_metrics::MetricsRegistry;
use super::tunnels::Tunnels;
use super::waker::{Handoff, Waker};
use crate::config::RuntimeSettings;
use crate::memory_account::MemoryAccount;

#[derive(Debug)]
pub struct ServerShared {
    pub protocol: ProtocolConfig,
    pub settings: Settings,
    pub runtime: RuntimeSettings,
    pub clock: Clock,
    pub shards: Vec<ShardPort>,
    pub senders: Vec<BatchQueue<Outbound>>,
    pub reports: (Sender<Reports>, Receiver<Reports>),
    /// Only to read their drop counts: the port is free again once the threads have ended.
    pub sockets: Vec<Weak<Socket>>,
    pub metrics: MetricsRegistry,
    /// Every thread's waker, to stop them.
    pub wakers: Vec<Waker>,
    /// By thread: how the stage before it wakes it.
    pub handoffs: Vec<Arc<Handoff>>,
    pub inboxes: Mutex<Vec<Weak<InboxShared>>>,
    pub players: AtomicUsize,
    pub player_slots: Arc<PlayerSlots>,
    pub send_memory: Arc<SendMemory>,
    /// The bytes that the game holds of what players sent. They count as received.
    pub game_memory: Arc<MemoryAccount>,
    pub flags: Flags,
    pub tunnels: Tunnels,
}

/// The queues into one shard, and what it publishes.
#[derive(Debug)]
pub struct ShardPort {
    pub datagrams: BatchQueue<Datagrams>,
    pub commands: BatchQueue<CommandBatch>,
    pub rate_updates: (Sender<Reports>, Receiver<Reports>),
    pub returns: Arc<Returns>,
    /// The last phase of shutting down that the shard has carried out.
    pub phase: SharedPhase,
    /// How many in eight of its players' unreliable datagrams the shard wants dropped unread.
    pub shed_eighths: AtomicU8,
    /// Until when its datagrams may stay in the sockets, in nanoseconds.
    pub read_at: AtomicU64,
    pub player_table: PlayerTable,
    pub waker: Waker,
}

#[derive(Debug, Default)]
pub struct Flags {
    pub draining: AtomicBool,
    /// How far the game wants the shards to go in shutting down.
    pub phase: SharedPhase,
    /// The server is being dropped, so its inboxes may never be polled again.
    pub dropped: AtomicBool,
    /// An inbox was dropped since the shards last looked; counts up.
    pub retirements: AtomicUsize,
    /// The ticket keys that the game last set, and how often it has.
    pub ticket_keys: Mutex<Vec<TicketKey>>,
    pub rotations: AtomicUsize,
    pub operator: SharedOrders,
    stopped: AtomicBool,
    /// The first thread to panic, and its message.
    pub failure: OnceLock<(String, String)>,
}

impl ServerShared {
    #[inline]
    pub fn entry(&self, player: PlayerId) -> Option<&PlayerShared> {
        self.shards.get(player.shard())?.player_table.find(player)
    }

    pub fn is_stopped(&self) -> bool {
        self.flags.stopped.load(Acquire)
    }

    /// Whether every shard has carried out this phase of shutting down.
    pub fn has_reached(&self, phase: Phase) -> bool {
        self.shards.iter().all(|shard| shard.phase.get() >= phase)
    }

    /// When the sockets must next be read, if that is not yet.
    pub fn read_at(&self, now: Time) -> Option<Time> {
        let first = self.shards.iter().map(|shard| Time(shard.read_at.load(Relaxed))).min();
        first.filter(|time| now < *time && *time != Time::NEVER)
    }

    /// For a game that wants its players' datagrams sooner than was predicted.
    pub fn read_now(&self, now: Time) {
        if self.read_at(now).is_some() {
            let waiting =
                self.shards.iter().filter(|shard| shard.read_at.load(Relaxed) != Time::NEVER.0);
            waiting.for_each(|shard| shard.read_at.store(0, Relaxed));
            self.wake_all();
        }
    }

    /// Refuses further joins, and the first time warns those who are playing.
    pub fn drain(&self) {
        if !self.flags.draining.swap(true, Release) {
            self.flags.operator.change(|orders| orders.warn_of_drain(self.clock.now()));
            self.wake_all();
        }
    }

    /// What to tell a player who is banned.
    pub fn ban_on(&self, account: Option<u64>, address: std::net::IpAddr) -> Option<String> {
        let bans = self.flags.operator.bans.get()?;
        bans.find(account, address, self.clock.environment.system_time()).map(|text| clip(&text))
    }

    pub fn announce(&self, text: &str) {
        self.flags.operator.change(|orders| orders.announce(News::Text(clip(text).into())));
        self.wake_all();
    }

    pub fn wake_all(&self) {
        self.wakers.iter().for_each(Waker::wake);
    }

    /// Stops the server, and has every poll say why.
    pub fn fail(&self, thread: &str, message: String) {
        let _ = self.flags.failure.set((thread.into(), message));
        self.stop();
    }

    /// Ends every thread, and every inbox's wait.
    pub fn stop(&self) {
        self.flags.stopped.store(true, Release);
        self.wake_all();
        self.live_inboxes().iter().for_each(|inbox| inbox.waker.wake());
    }

    pub fn add_inbox(&self, waker: Waker) -> Arc<InboxShared> {
        let returns = self.shards.iter().map(|shard| (shard.returns.clone(), shard.waker.clone()));
        let inbox = Arc::new(InboxShared::new(returns.collect(), waker, self.clock.now()));
        let mut inboxes = self.inboxes.lock();
        if inboxes.len() == inboxes.capacity() {
            inboxes.retain(|inbox| inbox.strong_count() > 0);
        }
        inboxes.push(Arc::downgrade(&inbox));
        inbox
    }

    pub fn live_inboxes(&self) -> Vec<Arc<InboxShared>> {
        let mut inboxes = self.inboxes.lock();
        inboxes.retain(|inbox| inbox.strong_count() > 0);
        inboxes.iter().filter_map(Weak::upgrade).filter(|inbox| !inbox.is_retired()).collect()
    }
}
