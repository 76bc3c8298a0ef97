//! Steps servers and clients in virtual time, and carries their datagrams. A `Simulation` runs it by
//! hand, and a `testing::World` whenever all of its threads wait.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use drumfire_proto::time::Time;

use super::agenda::Agenda;
use super::network::{Fate, Label, Network, PathId, Tap, Transit};
use super::processor::Processor;
use super::threads::SimulatedThreads;
use super::wire::{Wire, stepped};
use crate::environment::Environment;
use crate::runtime::builder::ServerParts;
use crate::runtime::clock::Clock;
use crate::runtime::shared::ServerShared;
use crate::virtual_network::Endpoint;
use crate::{Config, Error};

/// Clients count up from 127.1.0.0, so that no limit on an address applies to them.
const FIRST_CLIENT: u32 = 0x7f01_0000;
const CLIENT_PORT: u16 = 50_000;
const FIRST_FREE_PORT: u16 = 32_768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub(crate) usize);

/// `C` is a client, and `T` the network's tap.
pub struct Simulator<C, T: ?Sized = Tap> {
    pub network: Network<T>,
    /// While set, no controller takes a step.
    pub controller_stalled: bool,
    /// All servers share it.
    pub processor: Processor,
    /// The datagrams that found a server's socket full.
    pub socket_overflows: u64,
    pub(crate) clock: Clock,
    /// By port.
    pub(super) hosts: BTreeMap<u16, Host>,
    peers: Vec<Peer<C>>,
    by_address: HashMap<SocketAddr, ClientId>,
    /// When each client next needs driving.
    agenda: Agenda,
}

pub(super) struct Host {
    shared: Arc<ServerShared>,
    pub threads: SimulatedThreads,
    pub wire: Wire,
}

struct Peer<C> {
    client: C,
    address: SocketAddr,
    server_port: u16,
    path: PathId,
    is_frozen: bool,
}

#[allow(private_bounds, reason = "only this crate has clients to simulate")]
impl<C: Endpoint, T: FnMut(Transit<'_>) -> Fate + ?Sized> Simulator<C, T> {
    pub(crate) fn new(environment: Environment) -> Simulator<C, T> {
        Simulator {
            network: Network::new(u64::from_le_bytes(environment.random())),
            controller_stalled: false,
            processor: Processor::default(),
            socket_overflows: 0,
            clock: Clock::start(environment),
            hosts: BTreeMap::new(),
            peers: Vec::new(),
            by_address: HashMap::new(),
            agenda: Agenda::default(),
        }
    }

    /// The virtual present, as the API's methods take it.
    pub fn now(&self) -> Instant {
        self.clock.environment.now()
    }

    pub fn elapsed(&self) -> Duration {
        self.clock.now() - Time::ZERO
    }

    /// Starts a server. It is known by its port alone.
    pub(crate) fn listen(
        &mut self,
        mut address: SocketAddr,
        config: &Config,
    ) -> Result<(ServerParts, SocketAddr), Error> {
        self.hosts.retain(|_, host| !host.shared.is_stopped());
        let mut ports = match address.port() {
            0 => FIRST_FREE_PORT..=u16::MAX,
            port => port..=port,
        };
        let port = ports.find(|port| !self.hosts.contains_key(port));
        address.set_port(port.ok_or(Error::Bind { address, cause: ErrorKind::AddrInUse.into() })?);
        // A tuned plan names cores, and a simulator has none.
        let mut config = config.clone();
        for stage in ["receivers", "shards", "senders", "controller"] {
            config.set(&format!("affinity.{stage}"), "[]")?;
        }
        let (parts, wire, threads) = stepped(&config, self.clock.environment.clone())?;
        self.hosts.insert(address.port(), Host { shared: parts.shared.clone(), threads, wire });
        Ok((parts, address))
    }

    /// Gives a client an address of its own.
    pub(crate) fn attach(&mut self, client: C, server_port: u16, path: PathId) -> ClientId {
        let id = ClientId(self.peers.len());
        let address = (Ipv4Addr::from_bits(FIRST_CLIENT + id.0 as u32), CLIENT_PORT).into();
        self.peers.push(Peer { client, address, server_port, path, is_frozen: false });
        self.move_client(id, address);
        id
    }

    /// A client, to act on. It is driven again before time next moves.
    pub fn client(&mut self, id: ClientId) -> &mut C {
        self.agenda.set(id.0, self.clock.now());
        &mut self.peers[id.0].client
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
    pub fn freeze(&mut self, id: ClientId, is_frozen: bool) {
        self.peers[id.0].is_frozen = is_frozen;
        self.client(id);
    }

    /// Does all that is due now, and returns when there will be more.
    pub(crate) fn settle(&mut self) -> Time {
        self.hosts.retain(|_, host| !host.shared.is_stopped());
        let now = self.clock.now();
        for _ in 0..1_000_000 {
            self.deliver(now);
            self.drive_clients(now);
            let next = self.step_servers(now).min(self.agenda.next()).min(self.network.deadline());
            if next > now {
                return next;
            }
        }
        panic!("a bug in drumfire: something keeps asking to run at {now:?}");
    }

    fn deliver(&mut self, now: Time) {
        let instant = self.clock.instant(now);
        while let Some((mut datagram, label)) = self.network.arrival(now) {
            match label {
                Label::ToServer(from, port) => {
                    if let Some(host) = self.hosts.get(&port)
                        && !host.wire.deliver(from, &datagram, instant)
                    {
                        self.socket_overflows += 1;
                    }
                }
                Label::ToClient(to) => {
                    if let Some(&id) =
                        self.by_address.get(&to).filter(|id| !self.peers[id.0].is_frozen)
                    {
                        self.client(id).receive(&mut datagram, instant);
                    }
                }
                Label::Tcp { .. } => {}
            }
        }
    }

    fn drive_clients(&mut self, now: Time) {
        while let Some(number) = self.agenda.first_due(now) {
            let Peer { client, address, server_port, path, is_frozen } = &mut self.peers[number];
            let label = Label::ToServer(*address, *server_port);
            let send = &mut |datagram: &[u8]| self.network.send(now, Some(*path), label, datagram);
            let deadline =
                if *is_frozen { None } else { client.transmit(self.clock.instant(now), send) };
            let due = deadline.map_or(Time::NEVER, |deadline| self.clock.time(deadline));
            assert!(due > now, "a bug in drumfire: a client asks to run again at once");
            self.agenda.set(number, due);
        }
    }

    fn step_servers(&mut self, now: Time) -> Time {
        if now < self.processor.busy_until {
            return self.processor.busy_until;
        }
        let mut next = Time::NEVER;
        for Host { shared, threads, wire } in self.hosts.values_mut() {
            let due =
                threads.step(shared, |socket| wire.has_unread(socket), self.controller_stalled);
            // A server's clock begins at zero.
            next = next.min(self.clock.time(shared.clock.origin) + (due - Time::ZERO));
            wire.drain(|to, datagram| {
                let path = self.by_address.get(&to).map(|id| self.peers[id.0].path);
                self.network.send(now, path, Label::ToClient(to), datagram);
            });
        }
        self.processor.charge(self.hosts.values().map(|host| &*host.shared), now);
        next
    }
}
