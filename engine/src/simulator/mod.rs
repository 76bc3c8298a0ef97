//! A deterministic simulator: the shipped stages and clients, on one thread and virtual time, joined
//! by modelled links. A run replays exactly from its seed. Not part of the promised API.

mod network;
mod processor;
mod tcp;
pub(crate) mod wire;

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub use drumfire_proto::config::{base_protocol, starting_at};
use drumfire_proto::entropy::Entropy;
use drumfire_proto::time::Time;

use self::network::Label;
pub use self::network::{Direction, Fate, Network, PathId, Transit};
pub use self::processor::Processor;
pub use self::wire::{Wire, Workbench, workbench};
use crate::plan::Role;
use crate::runtime::clock::Clock;
pub use crate::runtime::datagrams::Datagrams;
use crate::runtime::{Next, Stage};
use crate::{Channel, Config, Event, PlayerId, SendError, Server, ThreadlessClient};

/// Where the simulated server listens. No real socket is ever opened.
pub const SERVER: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7777);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(usize);

pub struct Simulation {
    /// The shipped server. Only its `wait` is of no use here, since that waits in real time.
    pub server: Server,
    pub network: Network,
    /// While set, the controller takes no step.
    pub controller_stalled: bool,
    pub processor: Processor,
    stages: Vec<(Role, Box<dyn Stage>, Next)>,
    wire: Wire,
    clock: Clock,
    nanos: Arc<AtomicU64>,
    entropy: Entropy,
    peers: Vec<Peer>,
    by_address: HashMap<SocketAddr, ClientId>,
    /// When each client next needs driving.
    agenda: BTreeSet<(Time, ClientId)>,
}

struct Peer {
    client: ThreadlessClient,
    address: SocketAddr,
    path: PathId,
    due: Time,
    frozen: bool,
}

/// Has a client find that its host has slept for so long.
pub fn count_sleep(client: &mut ThreadlessClient, sleep: Duration) {
    client.sleep_watch.simulate(sleep);
}

/// The bytes that a server's relay holds, which count toward its `limits.memory`.
pub fn relay_bytes(monitor: &crate::Monitor) -> usize {
    monitor.0.game_memory.get()
}

impl Simulation {
    pub fn new(seed: u64, config: &Config) -> Simulation {
        let (mut entropy, nanos) =
            (Entropy::Seeded(fastrand::Rng::with_seed(seed)), Arc::new(AtomicU64::new(0)));
        let clock = Clock { simulated: Some(nanos.clone()), ..Clock::starting_at(Instant::now()) };
        let (parts, wire, stages) =
            wire::stepped(config, clock.clone(), entropy.fork()).expect("a sound config");
        Simulation {
            server: Server::new(parts, SERVER, None),
            network: Network::new(entropy.u64()),
            controller_stalled: false,
            processor: Processor::default(),
            stages: stages.into_iter().map(|(role, stage)| (role, stage, Next::NOW)).collect(),
            wire,
            clock,
            nanos,
            entropy,
            peers: Vec::new(),
            by_address: HashMap::new(),
            agenda: BTreeSet::new(),
        }
    }

    /// The virtual present, as the API's methods take it.
    pub fn now(&self) -> Instant {
        self.clock.instant(self.clock.now())
    }

    pub fn elapsed(&self) -> Duration {
        self.clock.now() - Time::ZERO
    }

    /// One of the server's counters or gauges.
    pub fn stat(&self, name: &str) -> u64 {
        self.server
            .monitor()
            .stats()
            .get(name)
            .unwrap_or_else(|| panic!("no figure is called {name}"))
    }

    /// Starts a client's handshake, from an address of its own.
    pub fn add_client(&mut self, path: PathId, config: &Config) -> ClientId {
        let (id, now) = (ClientId(self.peers.len()), self.now());
        let client = ThreadlessClient::with_entropy(SERVER, config, now, self.entropy.fork())
            .expect("a sound config");
        let address = (Ipv4Addr::from_bits(0x7f01_0000 + id.0 as u32), 50_000).into();
        self.peers.push(Peer { client, address, path, due: Time::NEVER, frozen: false });
        self.move_client(id, address);
        id
    }

    /// Adds a client and runs until both ends have seen `Connected`. It polls both, and drops any
    /// other events that the server has meanwhile.
    pub fn join(&mut self, path: PathId, config: &Config) -> (ClientId, PlayerId) {
        let (id, mut joined) = (self.add_client(path, config), None);
        let connected = self.run_until(Duration::from_secs(60), |sim| {
            for event in &sim.server.poll().expect("no stage has a thread to fail") {
                match event {
                    Event::Connected { player, join, .. } if join.address() == sim.address(id) => {
                        joined = Some(player)
                    }
                    _ => {}
                }
            }
            joined.is_some() && sim.client(id).is_connected()
        });
        let events = self.client(id).poll();
        assert!(connected, "the client did not join: {events:?}");
        (id, joined.expect("it connected"))
    }

    /// A client, to act on. It is driven again before time next moves.
    pub fn client(&mut self, id: ClientId) -> &mut ThreadlessClient {
        self.schedule(id, self.clock.now());
        &mut self.peers[id.0].client
    }

    /// Sends from a client and flushes.
    pub fn client_send(
        &mut self,
        id: ClientId,
        channel: Channel,
        data: &[u8],
    ) -> Result<(), SendError> {
        let now = self.now();
        let sent = self.client(id).send(channel, data);
        self.client(id).flush(now);
        sent
    }

    pub fn address(&self, id: ClientId) -> SocketAddr {
        self.peers[id.0].address
    }

    /// Gives a client a new address. What is sent to its old one is lost.
    pub fn move_client(&mut self, id: ClientId, address: SocketAddr) {
        let old = std::mem::replace(&mut self.peers[id.0].address, address);
        self.by_address.remove(&old);
        self.by_address.insert(address, id);
        self.client(id);
    }

    /// A frozen client neither sends nor receives, as if it had crashed.
    pub fn freeze(&mut self, id: ClientId, frozen: bool) {
        self.peers[id.0].frozen = frozen;
        self.client(id);
    }

    /// Stops the server's stages for so long, while the network and the clients go on.
    pub fn pause_server(&mut self, duration: Duration) {
        self.processor.busy_until = self.processor.busy_until.max(self.clock.now() + duration);
    }

    /// Does what dropping the server does, but keeps its stages running.
    pub fn drop_server(&mut self) {
        self.server.end();
    }

    /// Puts a datagram straight into the server's socket. Answers show in the network's tap.
    pub fn inject(&mut self, from: SocketAddr, datagram: &[u8]) {
        self.wire.deliver(from, datagram, self.now());
    }

    /// Lets so much time pass. With zero, runs all that can happen at this instant.
    pub fn run(&mut self, duration: Duration) {
        let end = self.clock.now() + duration;
        loop {
            let next = self.settle();
            if self.clock.now() == end {
                return;
            }
            self.nanos.store(next.min(end).0, Ordering::Relaxed);
        }
    }

    /// Moves the clock on while no stage and no client runs, as when all of them are stopped.
    pub fn skip(&mut self, duration: Duration) {
        self.nanos.store((self.clock.now() + duration).0, Ordering::Relaxed);
    }

    /// Runs until `done`, which is asked every millisecond. Returns false if `limit` passes first.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&mut Simulation) -> bool,
    ) -> bool {
        let end = self.elapsed() + limit;
        while !done(self) {
            if self.elapsed() >= end {
                return false;
            }
            self.run(Duration::from_millis(1));
        }
        true
    }

    /// Does all that is due now, and returns when there will be more.
    fn settle(&mut self) -> Time {
        let now = self.clock.now();
        for _ in 0..1_000_000 {
            self.carry(now);
            self.drive_clients(now);
            let stages = self.step_server(now);
            let clients = self.agenda.first().map_or(Time::NEVER, |(due, _)| *due);
            let next = stages.min(clients).min(self.network.deadline());
            if next > now {
                return next;
            }
        }
        panic!("something keeps asking to run at {now:?}, and would spin a real thread");
    }

    fn carry(&mut self, now: Time) {
        while let Some((mut datagram, label)) = self.network.arrival(now) {
            let instant = self.clock.instant(now);
            match label {
                Label::ToServer(from) if self.processor.admits(&self.server.monitor(), now) => {
                    self.wire.deliver(from, &datagram, instant)
                }
                Label::ToClient(to) => {
                    let awake =
                        self.by_address.get(&to).copied().filter(|id| !self.peers[id.0].frozen);
                    awake
                        .into_iter()
                        .for_each(|id| self.client(id).receive(&mut datagram, instant));
                }
                Label::ToServer(_) | Label::Tcp { .. } => {}
            }
        }
    }

    fn schedule(&mut self, id: ClientId, due: Time) {
        let old = std::mem::replace(&mut self.peers[id.0].due, due);
        if old != due {
            self.agenda.remove(&(old, id));
            self.agenda.insert((due, id));
        }
    }

    fn drive_clients(&mut self, now: Time) {
        let (instant, mut datagram) = (self.clock.instant(now), Vec::new());
        while let Some(&(_, id)) = self.agenda.first().filter(|(due, _)| *due <= now) {
            let peer = &mut self.peers[id.0];
            while !peer.frozen && peer.client.transmit(instant, &mut datagram) {
                self.network.send(now, Some(peer.path), Direction::Up, peer.address, &datagram);
                datagram.clear();
            }
            let deadline = peer.client.deadline().filter(|_| !peer.frozen);
            let due = deadline.map_or(Time::NEVER, |deadline| self.clock.time(deadline));
            assert!(due > now, "a client asks to run again at once, and would spin a real thread");
            self.schedule(id, due);
        }
    }

    /// Steps every stage, since no waker says here which has work.
    fn step_server(&mut self, now: Time) -> Time {
        if now < self.processor.busy_until {
            return self.processor.busy_until;
        }
        for (role, stage, next) in &mut self.stages {
            let stalled = *role == Role::Control && self.controller_stalled;
            *next = if stalled { Next::IDLE } else { stage.step() };
        }
        self.wire.drain(|to, datagram| {
            let path = self.by_address.get(&to).map(|id| self.peers[id.0].path);
            self.network.send(now, path, Direction::Down, to, datagram);
        });
        let server = self.server.monitor();
        self.processor.charge(&server, now);
        if server.0.shards.iter().any(|shard| !shard.rate_updates.1.is_empty()) {
            now
        } else {
            self.stages.iter().map(|stage| stage.2.at).min().unwrap_or(Time::NEVER)
        }
    }
}
