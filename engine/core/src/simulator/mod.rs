//! The deterministic simulator: the shipped stages and clients, on one thread and virtual time, joined
//! by modelled links. A run replays exactly from its seed. Not part of the promised API.

mod agenda;
pub(crate) mod engine;
pub(crate) mod network;
mod processor;
mod tcp;
mod threads;
mod wire;

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use drumfire_proto::config::{base_protocol, starting_at, with_parameters};

pub use self::engine::{ClientId, Simulator};
pub use self::network::{Direction, Fate, Network, PathId, Transit};
pub use self::processor::Processor;
pub use self::wire::{SERVER, Wire, Workbench, workbench};
use crate::environment::Environment;
use crate::runtime::clock::Clock;
pub use crate::runtime::datagrams::Datagrams;
use crate::{Channel, Config, Event, PlayerId, SendError, Server, ThreadlessClient};

/// One server and its clients, which a test steps by hand.
pub struct Simulation {
    /// The shipped server. Its `wait` returns at once.
    pub server: Server,
    simulator: Simulator<ThreadlessClient>,
}

impl Deref for Simulation {
    type Target = Simulator<ThreadlessClient>;
    fn deref(&self) -> &Self::Target {
        &self.simulator
    }
}

impl DerefMut for Simulation {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.simulator
    }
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
        let mut simulator = Simulator::new(Environment::from_seed(seed));
        let (parts, address) = simulator.listen(SERVER, config).expect("a sound config");
        Simulation { server: Server::new(parts, address, None), simulator }
    }

    fn wire(&self) -> &Wire {
        &self.hosts[&SERVER.port()].wire
    }

    /// One of the server's counters or gauges.
    pub fn stat(&self, name: &str) -> u64 {
        let stats = self.server.monitor().stats();
        stats.get(name).unwrap_or_else(|| panic!("no figure is called {name}"))
    }

    /// Starts a client's handshake, from an address of its own.
    pub fn add_client(&mut self, path: PathId, config: &Config) -> ClientId {
        let clock = Clock::start(self.clock.environment.clone());
        let client = ThreadlessClient::on_clock(clock, SERVER, config);
        self.attach(client.expect("a sound config"), SERVER.port(), path)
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

    /// Has the server's sockets take at most so many datagrams in a write. With 0 they are full.
    pub fn limit_writes(&self, datagrams: usize) {
        self.wire().write_limit.store(datagrams, Relaxed);
    }

    /// How often the server's threads have run.
    pub fn wake_ups(&self) -> u64 {
        self.hosts[&SERVER.port()].threads.steps
    }

    /// Loses every wake-up of the server's thread of this name, to show that the simulator notices.
    pub fn lose_wake_ups(&mut self, thread: &str) {
        self.hosts.values_mut().for_each(|host| host.threads.deaf = Some(thread.into()));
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
        self.wire().deliver(from, datagram, self.now());
    }

    /// Lets so much time pass. With zero, runs all that can happen at this instant.
    pub fn run(&mut self, duration: Duration) {
        let end = self.clock.now() + duration;
        loop {
            let next = self.settle();
            if self.clock.now() == end {
                return;
            }
            self.clock.environment.advance_to(next.min(end));
        }
    }

    /// Moves the clock on while no stage and no client runs, as when all of them are stopped.
    pub fn skip(&mut self, duration: Duration) {
        self.clock.environment.advance_to(self.clock.now() + duration);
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
}
