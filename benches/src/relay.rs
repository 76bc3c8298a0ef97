//! A UDP relay that puts an impaired link between each player and the server, the same for every
//! contender. It runs on a thread of the parent process.

use std::collections::HashMap;
use std::fs::File;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use drumfire_proto::link_model::{Link, PathSpec, Trace};
use drumfire_proto::time::Time as LinkTime;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};

use crate::clock::{self};
use crate::machine;
use crate::transport::socket::{self, DATAGRAM_ROOM};

/// The epoll token of the socket that players send to. The others are their indices in `paths`.
const FRONT: u64 = u64::MAX;
/// How long the thread may block before it looks whether it is still wanted.
const STOP_INTERVAL: Duration = Duration::from_millis(20);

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
    pub fn start(link: &str, server: SocketAddr, cpu: usize) -> Result<Self> {
        let link: PathSpec = link.parse().map_err(|error| anyhow!("the link {error}"))?;
        let read = |path: &str| anyhow::Ok(Arc::new(Trace::read(File::open(path)?)?));
        let link = link.load(|path| read(path).with_context(|| format!("cannot use {path}")))?;
        let (front, epoll) = (socket::bind()?, Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?);
        epoll.add(&front, EpollEvent::new(EpollFlags::EPOLLIN, FRONT))?;
        let address = front.local_addr()?;
        let (paths, indices, counted) = Default::default();
        let origin = clock::now();
        let mut forwarder =
            Forwarder { link, origin, server, front, epoll, paths, indices, counted };
        let traffic = Arc::new(Mutex::default());
        let published = Arc::downgrade(&traffic);
        let thread = thread::spawn(move || {
            machine::confine(cpu)?;
            while let Some(published) = published.upgrade() {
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
    link: PathSpec,
    /// When the first player came. The links' time begins then, so that every trial meets the same part of a trace.
    origin: Duration,
    server: SocketAddr,
    front: UdpSocket,
    epoll: Epoll,
    paths: Vec<Path>,
    indices: HashMap<SocketAddr, usize>,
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

impl Forwarder {
    fn step(&mut self) -> Result<()> {
        let links = self.paths.iter().flat_map(|path| [&path.up, &path.down]);
        let deadline = links
            .map(|link| self.origin + (link.next_arrival() - LinkTime::ZERO))
            .fold(clock::now() + STOP_INTERVAL, Duration::min);
        // epoll's own timeout counts whole milliseconds.
        socket::wait([self.epoll.0.as_fd()], deadline)?;
        let mut events = [EpollEvent::empty(); 64];
        let ready = self.epoll.wait(&mut events, EpollTimeout::ZERO)?;
        for event in &events[..ready] {
            match event.data() {
                FRONT => self.take_from_players()?,
                index => self.take_from_server(index as usize)?,
            }
        }
        let now = link_time(self.origin);
        for path in &mut self.paths {
            while let Some((_, datagram, ())) = path.up.receive(now) {
                path.back.send_to(&datagram, self.server)?;
            }
            while let Some((_, datagram, ())) = path.down.receive(now) {
                self.front.send_to(&datagram, path.player)?;
            }
        }
        Ok(())
    }

    fn take_from_players(&mut self) -> Result<()> {
        let mut buffer = [0; DATAGRAM_ROOM];
        while let Some((len, player)) = socket::ready(self.front.recv_from(&mut buffer))? {
            let index = match self.indices.get(&player) {
                Some(&index) => index,
                None => self.add_path(player)?,
            };
            self.counted.up += 1;
            let link = &mut self.paths[index].up;
            let overflowed = link.overflowed;
            link.send(link_time(self.origin), &buffer[..len], ());
            self.counted.overflowed_up += link.overflowed - overflowed;
        }
        Ok(())
    }

    fn take_from_server(&mut self, index: usize) -> Result<()> {
        let (path, mut buffer) = (&mut self.paths[index], [0; DATAGRAM_ROOM]);
        while let Some(len) = socket::ready(path.back.recv(&mut buffer))? {
            self.counted.down += 1;
            path.down.send(link_time(self.origin), &buffer[..len], ());
        }
        Ok(())
    }

    fn add_path(&mut self, player: SocketAddr) -> Result<usize> {
        if self.paths.is_empty() {
            self.origin = clock::now();
        }
        let (index, back) = (self.paths.len(), socket::bind()?);
        self.epoll.add(&back, EpollEvent::new(EpollFlags::EPOLLIN, index as u64))?;
        // Fresh seeds, so that the rounds are independent samples.
        let [up, down] =
            [&self.link.up, &self.link.down].map(|spec| Link::new(spec.clone(), fastrand::u64(..)));
        self.paths.push(Path { player, back, up, down });
        self.indices.insert(player, index);
        Ok(index)
    }
}

fn link_time(origin: Duration) -> LinkTime {
    LinkTime::ZERO + (clock::now() - origin)
}
