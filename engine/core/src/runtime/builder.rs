//! Builds a server's stages and the queues between them, for real and simulated servers alike.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_channel::bounded;
use crossbeam_utils::sync::Parker;
use drumfire_proto::config::server_keys;
use drumfire_proto::config::settings::Settings;
use drumfire_proto::connection::Side;
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::entropy::Entropy;
use drumfire_proto::handshake::cookie::CookieKey;
use drumfire_proto::handshake::listener::ListenerConfig;
use drumfire_proto::handshake::reset::Resets;
use drumfire_proto::keys::Secret;
use drumfire_proto::slots::PlayerSlots;
use drumfire_proto::time::Time;
use drumfire_udp::Socket;

use super::Stage;
use super::backend::{Sink, Source};
use super::clock::Clock;
use super::controller::Controller;
use super::inbox::InboxShared;
use super::placement::slots_per_shard;
use super::player_table::PlayerTable;
use super::ports::{ReceivePort, SendPort, ShardPort};
use super::queue::BatchQueue;
use super::receive::Receive;
use super::send::Transmit;
use super::send_memory::SendMemory;
use super::shard::{HANDSHAKES_PER_CPU, Shard, ShardLinks};
use super::shared::{Flags, ServerShared};
use super::stage_metrics::{MetricsRegistry, StageMetrics};
use super::tunnels::Tunnels;
use super::waker::{Handoff, Waker};
use crate::config::RuntimeSettings;
use crate::plan::{Plan, Role, ThreadPlan};
use crate::{Config, ConfigError, PublicKey};

/// A deeper send queue would only hold a second, sealed copy of a large flush.
const SEND_DEPTH: usize = 16;
/// Key exchanges wait for about half a second. This many are that for a shard with nothing else to do.
const MAX_WAITING: usize = 2048;

/// What differs between a real server and a simulated one.
pub struct Wiring {
    pub clock: Clock,
    /// One for each of the plan's threads.
    pub wakers: Vec<Waker>,
    /// One for each receive stage, and one for each send stage.
    pub sources: Vec<Box<dyn Source>>,
    pub sinks: Vec<Box<dyn Sink>>,
    pub sockets: Vec<Weak<Socket>>,
    /// How many CPUs there are, if the game's thread must share them with the stages: under a quota, or
    /// with only one.
    pub scarce_cpus: Option<f64>,
}

/// The stages of one thread, each with the metrics that it writes.
pub type ThreadStages = Vec<(Box<dyn Stage>, Arc<StageMetrics>)>;

/// The game's end of a server.
pub struct ServerParts {
    pub shared: Arc<ServerShared>,
    pub inbox: Arc<InboxShared>,
    pub parker: Parker,
    pub key: PublicKey,
}

/// Returns the stages of each of the plan's threads.
pub fn build_stages(
    config: &Config,
    plan: &Plan,
    wiring: Wiring,
) -> Result<(ServerParts, Vec<ThreadStages>), ConfigError> {
    let Wiring { clock, wakers, sources, sinks, sockets, scarce_cpus } = wiring;
    let mut entropy = clock.environment.entropy();
    let shared = Arc::new(shared(config, plan, clock, wakers, sockets)?);
    let parker = Parker::new();
    let inbox = shared.add_inbox(Waker::Parked(parker.unparker().clone()));
    let listener_config = listener_config(config, plan, scarce_cpus, &mut entropy);
    let (mut sources, mut sinks) = (sources.into_iter(), sinks.into_iter());
    let mut build = |role: Role| {
        let waker = |other: Role| match plan.thread_of(other) {
            thread if thread == plan.thread_of(role) => Waker::Silent,
            thread if other == Role::Control => shared.wakers[thread].clone(),
            thread => Waker::Handoff(shared.handoffs[thread].clone()),
        };
        let (shared, metrics) = (shared.clone(), shared.metrics.metrics(role));
        let stage: Box<dyn Stage> = match role {
            Role::Receive(index) => {
                let source = sources.next().expect("there is a source for each receive stage");
                let wakers = (0..plan.shards).map(|shard| waker(Role::Shard(shard))).collect();
                Box::new(Receive::new(shared, index, source, wakers, metrics.clone()))
            }
            Role::Shard(index) => {
                let senders =
                    plan.senders_of(index).into_iter().map(|n| (n, waker(Role::Send(n)))).collect();
                let links = ShardLinks {
                    senders,
                    controller: waker(Role::Control),
                    server_inbox: inbox.clone(),
                };
                let (listener, entropy) = (listener_config.clone(), entropy.fork());
                Box::new(Shard::new(shared, index, listener, links, entropy, metrics.clone()))
            }
            Role::Send(index) => {
                let sink = sinks.next().expect("there is a sink for each send stage");
                Box::new(Transmit::new(shared, index, sink, metrics.clone()))
            }
            Role::Control => Box::new(Controller::new(shared, metrics.clone())),
        };
        (stage, metrics)
    };
    let stages_of = |thread: &ThreadPlan| thread.roles.iter().map(|role| build(*role)).collect();
    let thread_stages = plan.threads.iter().map(stages_of).collect();
    Ok((ServerParts { shared, inbox, parker, key: listener_config.key.public() }, thread_stages))
}

fn shared(
    config: &Config,
    plan: &Plan,
    clock: Clock,
    wakers: Vec<Waker>,
    sockets: Vec<Weak<Socket>>,
) -> Result<ServerShared, ConfigError> {
    let (protocol, settings) =
        (ProtocolConfig::new(config, Side::Server)?, Settings::of(config).clone());
    let runtime = RuntimeSettings::of(config).clone();
    let handoff = |waker: &Waker| Arc::new(Handoff { thread: waker.clone(), ..Handoff::default() });
    let handoffs = Vec::from_iter(wakers.iter().map(handoff));
    let receiver = &wakers[plan.thread_of(Role::Receive(0))];
    let receive_waker = |index| wakers[plan.thread_of(Role::Receive(index))].clone();
    let shard_waker = |shard| {
        let handoff = handoffs[plan.thread_of(Role::Shard(shard))].clone();
        Waker::Lendable(handoff, Box::new(receiver.clone()))
    };
    let receive_port = |index| ReceivePort {
        unread_since: Time::NEVER.into(),
        next_read: Time::ZERO.into(),
        waker: receive_waker(index),
    };
    let send_port = |index| {
        let shards = (0..plan.shards).filter(|shard| plan.senders_of(*shard).contains(&index));
        let depth = runtime.queue_depth.min(SEND_DEPTH);
        let queue = BatchQueue::new(depth, shards.map(shard_waker).collect());
        SendPort { queue, blocked_since: Time::NEVER.into() }
    };
    let shard_port = |shard| ShardPort {
        datagrams: BatchQueue::new(
            runtime.queue_depth,
            (0..plan.receivers).map(receive_waker).collect(),
        ),
        commands: BatchQueue::new(runtime.queue_depth, Vec::new()),
        rate_updates: bounded(1),
        returns: Arc::default(),
        phase: Default::default(),
        load: Default::default(),
        demand: Default::default(),
        player_table: PlayerTable::new(
            slots_per_shard(&settings, plan.shards),
            protocol.channels.span(),
        ),
        waker: shard_waker(shard),
    };
    Ok(ServerShared {
        receivers: (0..plan.receivers).map(receive_port).collect(),
        shards: (0..plan.shards).map(shard_port).collect(),
        senders: (0..plan.senders).map(send_port).collect(),
        reports: bounded(plan.shards),
        metrics: MetricsRegistry::new(plan.threads.iter().flat_map(|thread| thread.roles.clone())),
        inboxes: Default::default(),
        players: AtomicUsize::new(0),
        player_slots: Arc::new(PlayerSlots::new(settings.max_players, settings.address_share())),
        send_memory: Arc::new(SendMemory::new(settings.memory)),
        game_memory: Arc::default(),
        bulk_bucket: Default::default(),
        flags: Flags::default(),
        tunnels: Tunnels::new(receiver.clone()),
        protocol,
        settings,
        runtime,
        clock,
        sockets,
        handoffs,
        wakers,
    })
}

fn listener_config(
    config: &Config,
    plan: &Plan,
    scarce_cpus: Option<f64>,
    entropy: &mut Entropy,
) -> ListenerConfig {
    let (settings, shards) = (Settings::of(config), plan.shards);
    let (key, ticket_keys) = server_keys(config);
    // There no time is spare: what the joins use up, the game must wait out.
    let ration = scarce_cpus.map(|cpus| (cpus * HANDSHAKES_PER_CPU).ceil() as usize);
    let rate = settings.handshakes_per_second.or(ration);
    ListenerConfig {
        cookies: CookieKey::new(entropy),
        key: key.cloned().unwrap_or_else(|| Secret::new(entropy.bytes()).into()),
        ticket_keys: ticket_keys.to_vec(),
        audience: settings.audience.clone(),
        tickets_required: settings.tickets_required,
        interval: rate
            .map_or(Duration::ZERO, |rate| Duration::from_secs(shards as u64) / rate as u32),
        max_waiting: rate.map_or(MAX_WAITING, |rate| rate.div_ceil(2 * shards)),
        resets: Resets::new(key, ticket_keys, shards),
    }
}
