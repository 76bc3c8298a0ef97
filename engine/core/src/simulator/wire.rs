//! Servers whose sockets are queues in memory.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crossbeam_utils::sync::Parker;
use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;
use drumfire_proto::wire::header::Header;
use drumfire_udp::{Received, SendBuffer};
use parking_lot::Mutex;

use super::threads::SimulatedThreads;
use crate::config::RuntimeSettings;
use crate::environment::Environment;
use crate::plan::{Core, CpuLocks, Machine, Plan, Role};
use crate::runtime::backend::{Sink, Source};
use crate::runtime::builder::{ServerParts, ThreadStages, Wiring, build_stages};
use crate::runtime::clock::Clock;
use crate::runtime::datagrams::{Datagram, Datagrams};
use crate::runtime::placement::shard_of;
use crate::runtime::threads::Threads;
use crate::runtime::waker::{ThreadParker, Waker};
use crate::{Config, Error, Server};

/// Where a simulated server listens. No real socket is ever opened.
pub const SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7777);
const BATCH: usize = 64;

/// The far side of a server's sockets.
#[derive(Clone)]
pub struct Wire {
    clock: Clock,
    /// One for each receive stage, and one for each send stage.
    inbound: Vec<(Pipe, Waker)>,
    outbound: Vec<Pipe>,
    /// What a socket holds, as Linux counts it: twice `network.receive_buffer`.
    capacity: usize,
    /// The most datagrams that one write takes.
    pub(super) write_limit: Arc<AtomicUsize>,
}

#[derive(Clone, Default)]
struct Pipe(Arc<Mutex<Batches>>);

#[derive(Default)]
struct Batches {
    full: VecDeque<Datagrams>,
    empty: Vec<Datagrams>,
    /// What the datagrams take of a socket's buffer.
    cost: usize,
}

impl Pipe {
    fn push<'a>(&self, datagrams: impl Iterator<Item = (&'a [u8], Route, Time)>) {
        let Batches { full, empty, cost } = &mut *self.0.lock();
        for (data, route, at) in datagrams {
            *cost += SendBuffer::cost(data.len());
            if full.back().is_none_or(|last| last.list().len() >= BATCH) {
                full.push_back(empty.pop().unwrap_or_default());
            }
            full.back_mut().into_iter().for_each(|last| last.push(data, route, at));
        }
    }

    /// Shows one batch to `each`, and returns whether there are more.
    fn pop(&self, mut each: impl FnMut(&mut [u8], Route, Time)) -> bool {
        let Some(mut batch) = self.0.lock().full.pop_front() else { return false };
        for index in 0..batch.list().len() {
            let datagram = batch.list()[index];
            each(&mut batch.bytes[datagram.range()], datagram.route, datagram.at);
        }
        let taken: usize = batch.iter().map(|(_, data)| SendBuffer::cost(data.len())).sum();
        batch.clear();
        let Batches { full, empty, cost } = &mut *self.0.lock();
        *cost -= taken;
        empty.push(batch);
        !full.is_empty()
    }
}

impl Source for (Pipe, Clock, usize) {
    fn timestamped_capacity(&self) -> usize {
        self.2
    }

    fn read(&mut self, each: &mut dyn FnMut(Received<'_>)) -> bool {
        self.0.pop(|data, Route { remote, local, .. }, at| {
            each(Received { data, remote, local, arrived: self.1.instant(at) })
        })
    }
}

impl Sink for (Pipe, Arc<AtomicUsize>) {
    fn write(&mut self, bytes: &[u8], batch: &[Datagram], counters: &mut Counters) -> usize {
        let batch = &batch[..batch.len().min(self.1.load(Relaxed))];
        counters[Counter::DatagramsSent] += batch.len() as u64;
        counters[Counter::BytesSent] +=
            batch.iter().map(|datagram| datagram.range().len() as u64).sum::<u64>();
        self.0.push(
            batch.iter().map(|datagram| (&bytes[datagram.range()], datagram.route, datagram.at)),
        );
        batch.len()
    }
}

impl Wire {
    /// Like the kernel, picks the receive stage by the sender's address. Returns whether its socket had room.
    pub fn deliver(&self, from: SocketAddr, datagram: &[u8], arrived: Instant) -> bool {
        let low = if let SocketAddr::V4(from) = from { from.ip().octets()[3] } else { 0 };
        let receiver = (usize::from(from.port()) + usize::from(low)) % self.inbound.len();
        let has_room = self.inbound[receiver].0.0.lock().cost < self.capacity;
        self.deliver_to(receiver, has_room.then_some((from, datagram)), arrived);
        has_room
    }

    /// The receive stage to which the kernel steers a datagram, where each has a shard of its own.
    pub fn steer(&self, datagram: &[u8]) -> usize {
        Header::read(datagram).map_or(0, |header| shard_of(header.connection, self.inbound.len()))
    }

    /// Puts datagrams in one receive stage's socket.
    pub fn deliver_to<'a>(
        &self,
        receiver: usize,
        datagrams: impl IntoIterator<Item = (SocketAddr, &'a [u8])>,
        arrived: Instant,
    ) {
        let ((pipe, waker), at) = (&self.inbound[receiver], self.clock.time(arrived));
        pipe.push(datagrams.into_iter().map(|(from, data)| (data, Route::to(from), at)));
        // A simulated thread watches its socket, as a real one does. A workbench's cannot.
        if let Waker::Parked(_) = waker {
            waker.wake();
        }
    }

    pub(super) fn has_unread(&self, receiver: usize) -> bool {
        !self.inbound[receiver].0.0.lock().full.is_empty()
    }

    /// Takes all that the server has sent.
    pub fn drain(&self, mut each: impl FnMut(SocketAddr, &[u8])) {
        (0..self.outbound.len()).for_each(|sender| self.drain_from(sender, &mut each));
    }

    /// Takes all that one send stage has sent.
    pub fn drain_from(&self, sender: usize, mut each: impl FnMut(SocketAddr, &[u8])) {
        while self.outbound[sender].pop(|data, route, _| each(route.remote, data)) {}
    }
}

fn build(
    config: &Config,
    plan: &Plan,
    environment: Environment,
    wakers: Vec<Waker>,
) -> Result<(ServerParts, Vec<ThreadStages>, Wire), Error> {
    let clock = Clock::start(environment);
    let inbound = (0..plan.receivers)
        .map(|n| (Pipe::default(), wakers[plan.thread_of(Role::Receive(n))].clone()));
    let outbound = (0..plan.senders).map(|_| Pipe::default()).collect();
    let write_limit = Arc::new(AtomicUsize::new(usize::MAX));
    let capacity = 2 * RuntimeSettings::of(config).receive_buffer;
    let wire =
        Wire { clock: clock.clone(), inbound: inbound.collect(), outbound, capacity, write_limit };
    let sources = wire
        .inbound
        .iter()
        .map(|(pipe, _)| Box::new((pipe.clone(), clock.clone(), capacity)) as _)
        .collect();
    let sinks = wire
        .outbound
        .iter()
        .map(|pipe| Box::new((pipe.clone(), wire.write_limit.clone())) as _)
        .collect();
    let wiring = Wiring { clock, wakers, sources, sinks, sockets: Vec::new(), scarce_cpus: None };
    let (parts, thread_stages) = build_stages(config, plan, wiring)?;
    Ok((parts, thread_stages, wire))
}

/// A server whose threads the caller steps.
pub(crate) fn stepped(
    config: &Config,
    environment: Environment,
) -> Result<(ServerParts, Wire, SimulatedThreads), Error> {
    let machine = Machine { cores: vec![Core { cpus: vec![0], node: 0 }], ..Machine::default() };
    let plan = Plan::new(config, &machine)?;
    let flags = Vec::from_iter(plan.threads.iter().map(|_| Arc::default()));
    let wakers = flags.iter().cloned().map(Waker::Flag).collect();
    let (parts, thread_stages, wire) = build(config, &plan, environment, wakers)?;
    Ok((parts, wire, SimulatedThreads::new(&plan, thread_stages, flags)))
}

/// A server with its real threads and real time, and no sockets.
pub struct Workbench {
    pub server: Server,
    pub wire: Wire,
}

/// For measuring the engine apart from the kernel.
pub fn workbench(config: &Config) -> Result<Workbench, Error> {
    let machine = Machine::detect();
    let plan = Plan::new(config, &machine)?;
    let parkers: Vec<_> =
        plan.threads.iter().map(|_| ThreadParker::Parked(Parker::new())).collect();
    let wakers = parkers.iter().map(ThreadParker::waker).collect();
    let (parts, thread_stages, wire) = build(config, &plan, Environment::default(), wakers)?;
    let locks = CpuLocks::default();
    let threads = Threads::spawn(&parts.shared, &plan, &machine, thread_stages, parkers, locks)?;
    Ok(Workbench { server: Server::new(parts, SERVER, Some(threads)), wire })
}
