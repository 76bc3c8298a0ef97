//! A UDP relay that puts an impaired link between each player and the server, the same for every
//! contender. It runs on a thread of the parent process.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};
use drumfire_proto::link_model::Link;
use drumfire_proto::time::Time as LinkTime;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::clock::{self};
use crate::job::{Job, Workload};
use crate::links::Links;
use crate::machine;
use crate::transport::socket::{self, DATAGRAM_ROOM};

/// The epoll token of the socket that players send to. The others are their indices in `paths`.
const FRONT: u64 = u64::MAX;
/// How long the thread may block before it looks whether it is still wanted.
const STOP_INTERVAL: Duration = Duration::from_millis(20);
/// How often a relay that datagrams must not wake looks at its sockets and links.
const STEP: Duration = Duration::from_millis(1);

/// Datagrams offered to the links so far.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub up: u64,
    pub down: u64,
    /// Of `up`, those that found the bottleneck's queue full.
    pub overflowed_up: u64,
}

/// The parent's handle. The thread ends once it is stopped or dropped.
pub struct Relay {
    address: SocketAddr,
    traffic: Arc<Mutex<Traffic>>,
    thread: JoinHandle<Result<()>>,
}

impl Relay {
    /// Waking the relay would cost the server's core. So in an arena, where that cost is measured, no
    /// datagram does, and each is up to two steps late.
    pub fn start(links: &Links, job: Job, server: SocketAddr, cpu: usize) -> Result<Self> {
        let (front, epoll) = (socket::bind()?, Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?);
        epoll.add(&front, EpollEvent::new(EpollFlags::EPOLLIN, FRONT))?;
        let address = front.local_addr()?;
        let (paths, indices, due, counted) = Default::default();
        let (links, origin) = (links.clone(), clock::now());
        let mut forwarder =
            Forwarder { links, job, origin, server, front, epoll, paths, indices, due, counted };
        let traffic = Arc::new(Mutex::default());
        let published = Arc::downgrade(&traffic);
        let thread = thread::spawn(move || {
            machine::confine(&[cpu])?;
            while let Some(published) = published.upgrade() {
                match job.workload {
                    Workload::Arena { .. } => thread::sleep(STEP),
                    _ => forwarder.wait()?,
                }
                forwarder.step()?;
                *published.lock().expect("no holder panics") = forwarder.counted;
            }
            Ok(())
        });
        Ok(Self { address, traffic, thread })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock().expect("no holder panics")
    }

    pub fn stop(self) -> Result<()> {
        drop(self.traffic);
        self.thread.join().map_err(|_| anyhow!("the relay panicked"))?
    }
}

struct Forwarder {
    links: Links,
    job: Job,
    /// When the first player came. The links' time begins then, so that every trial meets the same part of a trace.
    origin: Duration,
    server: SocketAddr,
    front: UdpSocket,
    epoll: Epoll,
    paths: Vec<Path>,
    indices: HashMap<SocketAddr, usize>,
    /// The paths on which a datagram arrives, and when. Some entries are out of date.
    due: BinaryHeap<Reverse<(LinkTime, usize)>>,
    counted: Traffic,
}

/// One player's way to the server and back.
struct Path {
    player: SocketAddr,
    /// Gives the player an address of their own in the server's eyes.
    back: UdpSocket,
    up: Link<()>,
    down: Link<()>,
}

impl Path {
    fn next_arrival(&self) -> LinkTime {
        self.up.next_arrival().min(self.down.next_arrival())
    }
}

impl Forwarder {
    fn wait(&self) -> Result<()> {
        let arrival = self.due.peek().map(|Reverse((time, _))| *time - LinkTime::ZERO);
        let deadline = arrival.map_or(Duration::MAX, |arrival| self.origin + arrival);
        // epoll's own timeout counts whole milliseconds.
        Ok(socket::wait([self.epoll.0.as_fd()], deadline.min(clock::now() + STOP_INTERVAL))?)
    }

    fn step(&mut self) -> Result<()> {
        let mut events = [EpollEvent::empty(); 1024];
        let ready = self.epoll.wait(&mut events, EpollTimeout::ZERO)?;
        for event in &events[..ready] {
            match event.data() {
                FRONT => self.take_from_players()?,
                index => self.take_from_server(index as usize)?,
            }
        }
        let now = link_time(self.origin);
        while let Some(&Reverse((time, index))) = self.due.peek().filter(|due| due.0.0 <= now) {
            self.due.pop();
            let path = &mut self.paths[index];
            if path.next_arrival() != time {
                continue;
            }
            while let Some((_, datagram, ())) = path.up.receive(now) {
                path.back.send_to(&datagram, self.server)?;
            }
            while let Some((_, datagram, ())) = path.down.receive(now) {
                self.front.send_to(&datagram, path.player)?;
            }
            self.schedule(index, LinkTime::NEVER);
        }
        Ok(())
    }

    /// Follows a change to a path whose next arrival was at `before`.
    fn schedule(&mut self, index: usize, before: LinkTime) {
        let next = self.paths[index].next_arrival();
        if next < before {
            self.due.push(Reverse((next, index)));
        }
    }

    fn take_from_players(&mut self) -> Result<()> {
        let mut buffer = [0; DATAGRAM_ROOM];
        while let Some((len, player)) = socket::ready(self.front.recv_from(&mut buffer))? {
            let index = match self.indices.get(&player) {
                Some(&index) => index,
                None => self.add_path(player)?,
            };
            self.counted.up += 1;
            let (before, link) = (self.paths[index].next_arrival(), &mut self.paths[index].up);
            let overflowed = link.overflowed;
            link.send(link_time(self.origin), &buffer[..len], ());
            self.counted.overflowed_up += link.overflowed - overflowed;
            self.schedule(index, before);
        }
        Ok(())
    }

    fn take_from_server(&mut self, index: usize) -> Result<()> {
        let (path, mut buffer) = (&mut self.paths[index], [0; DATAGRAM_ROOM]);
        let before = path.next_arrival();
        while let Some(len) = socket::ready(path.back.recv(&mut buffer))? {
            self.counted.down += 1;
            path.down.send(link_time(self.origin), &buffer[..len], ());
        }
        self.schedule(index, before);
        Ok(())
    }

    fn add_path(&mut self, player: SocketAddr) -> Result<usize> {
        if self.paths.is_empty() {
            self.origin = clock::now();
        }
        let (index, back) = (self.paths.len(), socket::bind()?);
        self.epoll.add(&back, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?;
        // Fresh seeds, so that the rounds are independent samples.
        let path = self.links.of(index, self.job.troubled)?;
        let [up, down] = [path.up, path.down].map(|spec| Link::new(spec, fastrand::u64(..)));
        self.paths.push(Path { player, back, up, down });
        self.indices.insert(player, index);
        Ok(index)
    }
}

fn link_time(origin: Duration) -> LinkTime {
    LinkTime::ZERO + (clock::now() - origin)
}
