//! What all of one server's threads share.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};

use crossbeam_channel::{Receiver, Sender};
use drumfire_proto::TicketKey;
use drumfire_proto::config::settings::Settings;
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::fairness::TokenBucket;
use drumfire_proto::outgoing::announcements::News;
use drumfire_proto::player::PlayerId;
use drumfire_proto::reason::clip;
use drumfire_proto::slots::PlayerSlots;
use drumfire_udp::Socket;
use parking_lot::Mutex;

use super::clock::Clock;
use super::feedback::Reports;
use super::inbox::InboxShared;
use super::operator::SharedOrders;
use super::placement::Placement;
use super::player_table::PlayerShared;
use super::ports::{ReceivePort, SendPort, ShardPort};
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
    pub receivers: Vec<ReceivePort>,
    pub shards: Vec<ShardPort>,
    pub senders: Vec<SendPort>,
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
    /// Keeps all the shards' transfers together under `limits.bulk_rate`.
    pub bulk_bucket: Mutex<TokenBucket>,
    pub flags: Flags,
    pub tunnels: Tunnels,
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
