//! The simulated network: paths of two links each, which any number of clients and TCP flows share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use drumfire_proto::link_model::{Link, PathSpec};
use drumfire_proto::time::Time;

use super::agenda::Agenda;
use super::tcp::Tcp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Towards the server.
    Up,
    Down,
}

#[derive(Clone, Copy, Debug)]
pub enum Label {
    /// From this address, to this port.
    ToServer(SocketAddr, u16),
    ToClient(SocketAddr),
    Tcp {
        flow: usize,
        number: u64,
        ack: bool,
    },
}

/// A datagram as it is sent, for a tap to see.
#[derive(Clone, Copy, Debug)]
pub struct Transit<'a> {
    pub at: Duration,
    pub direction: Direction,
    /// The end that is not the server.
    pub address: SocketAddr,
    pub datagram: &'a [u8],
}

/// What a tap does with a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Pass,
    Drop,
    /// It enters its link so much later.
    Delay(Duration),
}

/// Sees each datagram as it is sent.
pub type Tap = dyn FnMut(Transit<'_>) -> Fate;

pub struct Network<T: ?Sized = Tap> {
    /// Up and down of each path in turn.
    links: Vec<Link<Label>>,
    /// Each with the link that carries its data. The other of that path carries its acknowledgements.
    flows: Vec<(usize, Tcp)>,
    pub(crate) tap: Option<Box<T>>,
    /// When each link that holds a datagram lets the next one out.
    arrivals: Agenda,
    delayed: BTreeMap<(Time, u64), (usize, Vec<u8>, Label)>,
    sent: u64,
    rng: fastrand::Rng,
}

impl Network {
    /// Shows every datagram to `tap` as it is sent, in place of any earlier tap.
    pub fn tap(&mut self, tap: impl FnMut(Transit<'_>) -> Fate + 'static) {
        self.tap = Some(Box::new(tap));
    }
}

impl<T: FnMut(Transit<'_>) -> Fate + ?Sized> Network<T> {
    pub(super) fn new(seed: u64) -> Network<T> {
        let (links, flows, tap, arrivals, delayed, sent) = Default::default();
        Network { links, flows, tap, arrivals, delayed, sent, rng: fastrand::Rng::with_seed(seed) }
    }

    /// Adds a path, described as for `--link`.
    pub fn add_path(&mut self, spec: &str) -> PathId {
        self.add_parsed_path(parse_path(spec))
    }

    pub(crate) fn add_parsed_path(&mut self, PathSpec { up, down }: PathSpec) -> PathId {
        self.links.extend([up, down].map(|spec| Link::new(spec, self.rng.u64(..))));
        PathId(self.links.len() - 2)
    }

    /// Changes both directions from now on. `loss=100%` is an outage.
    pub fn change_path(&mut self, path: PathId, spec: &str) {
        self.set_path(path, parse_path(spec));
    }

    pub(crate) fn set_path(&mut self, path: PathId, spec: PathSpec) {
        self.link(path, Direction::Up).spec = spec.up;
        self.link(path, Direction::Down).spec = spec.down;
    }

    pub fn link(&mut self, path: PathId, direction: Direction) -> &mut Link<Label> {
        &mut self.links[path.0 + direction as usize]
    }

    /// Starts an endless download down the path, and returns its number.
    pub fn add_tcp(&mut self, path: PathId) -> usize {
        self.add_flow(path, Direction::Down)
    }

    /// The same towards the server.
    pub fn add_tcp_upload(&mut self, path: PathId) -> usize {
        self.add_flow(path, Direction::Up)
    }

    fn add_flow(&mut self, path: PathId, direction: Direction) -> usize {
        self.flows.push((path.0 + direction as usize, Tcp::default()));
        self.flows.len() - 1
    }

    pub fn tcp(&mut self, flow: usize) -> &mut Tcp {
        &mut self.flows[flow].1
    }

    /// With no path, nobody is at the address.
    pub(super) fn send(&mut self, now: Time, path: Option<PathId>, label: Label, datagram: &[u8]) {
        let (direction, address) = match label {
            Label::ToServer(from, _) => (Direction::Up, from),
            Label::ToClient(to) => (Direction::Down, to),
            Label::Tcp { .. } => unreachable!("the network sends those itself"),
        };
        let transit = Transit { at: now - Time::ZERO, direction, address, datagram };
        let fate = self.tap.as_mut().map_or(Fate::Pass, |tap| tap(transit));
        let Some(link) = path.map(|path| path.0 + direction as usize) else { return };
        self.sent += 1;
        match fate {
            Fate::Pass => self.enter(link, now, datagram, label),
            Fate::Delay(delay) => {
                self.delayed.insert((now + delay, self.sent), (link, datagram.to_vec(), label));
            }
            Fate::Drop => {}
        }
    }

    fn enter(&mut self, link: usize, now: Time, datagram: &[u8], label: Label) {
        self.links[link].send(now, datagram, label);
        self.arrivals.set(link, self.links[link].next_arrival());
    }

    pub(super) fn deadline(&self) -> Time {
        let delayed = self.delayed.keys().next().map_or(Time::NEVER, |(time, _)| *time);
        let flows = self.flows.iter().map(|(_, flow)| flow.deadline());
        flows.fold(delayed.min(self.arrivals.next()), Time::min)
    }

    /// The next datagram to have come out of any link. TCP's are answered here.
    pub(super) fn arrival(&mut self, now: Time) -> Option<(Vec<u8>, Label)> {
        while let Some(entry) = self.delayed.first_entry().filter(|entry| entry.key().0 <= now) {
            let (link, datagram, label) = entry.remove();
            self.enter(link, now, &datagram, label);
        }
        for flow in 0..self.flows.len() {
            while let Some(number) = self.flows[flow].1.next_segment(now) {
                let label = Label::Tcp { flow, number, ack: false };
                self.enter(self.flows[flow].0, now, &[0; Tcp::SEGMENT], label);
            }
        }
        let link = self.arrivals.first_due(now)?;
        let arrived = self.links[link].receive(now);
        self.arrivals.set(link, self.links[link].next_arrival());
        let (_, datagram, label) = arrived?;
        match label {
            Label::Tcp { flow, number, ack: true } => self.flows[flow].1.acknowledged(number, now),
            Label::Tcp { flow, number, ack: false } => {
                let reverse_link = self.flows[flow].0 ^ 1;
                self.enter(reverse_link, now, &[0; 24], Label::Tcp { flow, number, ack: true });
            }
            _ => {}
        }
        Some((datagram, label))
    }
}

/// Also reads the traces that it names.
#[track_caller]
pub fn parse_path(text: &str) -> PathSpec {
    match text.parse().map(crate::traces::load) {
        Ok(Ok(spec)) => spec,
        Ok(Err(problem)) => panic!("{problem}"),
        Err(problem) => panic!("the link {text:?} {problem}"),
    }
}
