//! What headers a datagram needs, by the kernel's routes and neighbours. Each send stage asks the
//! kernel once for each address, keeps the answer, and follows the kernel's news of changes.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::attachment::Attachment;
use super::frame::{ETHERNET, Headers, IPV4, IPV6, Mac, UDP, as_ipv6};
use super::netlink::{Change, Device, Netlink};
use super::rings::MAX_FRAME;

const NEWS_INTERVAL: Duration = Duration::from_millis(1);
/// The kernel sends no news of a redirect or of a path's new MTU.
const ROUTE_LIFE: Duration = Duration::from_secs(30);
/// Forged sources may cost this much time and memory, and no more. A datagram whose route cannot be
/// asked for yet goes by the ordinary socket.
const LOOKUP_INTERVAL: Duration = Duration::from_micros(100);
const LOOKUP_BURST: u32 = 256;
const MAX_ROUTES: usize = 1 << 17;
/// The kernel checks a neighbour only when it sends to it. So while one is stale, a datagram goes by
/// the ordinary socket this often.
const REMINDER_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct NextHops {
    attachment: Arc<Attachment>,
    kernel: Netlink,
    news: Netlink,
    device: Device,
    /// By remote and local address.
    routes: HashMap<(u128, u128), Known>,
    hops: Vec<Hop>,
    hop_indices: HashMap<IpAddr, usize>,
    now: Instant,
    news_due: Instant,
    /// The rate limit on lookups: the time by which those made so far are paid for.
    lookups_until: Instant,
}

#[derive(Clone, Copy, Debug)]
struct Known {
    /// `None` if the route is not a plain one through our device.
    path: Option<Path>,
    expires: Instant,
}

#[derive(Clone, Copy, Debug)]
struct Path {
    source: IpAddr,
    hop: u32,
    max_payload: u16,
}

#[derive(Debug)]
struct Hop {
    mac: Option<Mac>,
    /// When next to remind the kernel of it, if it is stale.
    reminder: Option<Instant>,
}

impl NextHops {
    pub fn new(attachment: Arc<Attachment>) -> io::Result<NextHops> {
        let now = Instant::now();
        let mut this = NextHops {
            attachment,
            kernel: Netlink::open()?,
            news: Netlink::subscribe()?,
            device: Device::default(),
            routes: HashMap::new(),
            hops: Vec::new(),
            hop_indices: HashMap::new(),
            now,
            news_due: now,
            lookups_until: now,
        };
        this.start_over();
        Ok(this)
    }

    /// Call it before each batch.
    pub fn refresh(&mut self, now: Instant) {
        self.now = now;
        if now < self.news_due {
            return;
        }
        self.news_due = now + NEWS_INTERVAL;
        let mut start_over = false;
        self.news.changes(|change| match change {
            Change::Neighbour(neighbour) if neighbour.device != self.device.index => {}
            Change::Neighbour(neighbour) => {
                if let Some(index) = self.hop_indices.get(&neighbour.ip) {
                    self.hops[*index] =
                        Hop { mac: neighbour.mac, reminder: neighbour.is_stale.then_some(now) };
                }
            }
            Change::Routes => self.routes.clear(),
            Change::Other => start_over = true,
        });
        if start_over {
            self.start_over();
        }
    }

    pub fn is_device_up(&self) -> bool {
        self.device.is_up
    }

    /// `None` if a datagram of this length must go by the ordinary socket.
    #[inline]
    pub fn headers(
        &mut self,
        remote: SocketAddr,
        local: Option<IpAddr>,
        len: usize,
    ) -> Option<Headers> {
        let is_scoped = matches!(remote, SocketAddr::V6(remote) if remote.scope_id() != 0);
        if is_scoped || remote.port() == 0 || !self.device.is_up {
            return None;
        }
        let bound = self.attachment.address;
        let (to, from) = (remote.ip().to_canonical(), local.unwrap_or(bound.ip()).to_canonical());
        let key = (as_ipv6(to).to_bits(), as_ipv6(from).to_bits());
        let path = match self.routes.get(&key).copied() {
            Some(known) if self.now < known.expires => known.path,
            known if !self.may_look_up() => known?.path,
            _ => self.learn(key, to, from),
        };
        let path = path.filter(|path| len <= path.max_payload.into())?;
        let hop = &mut self.hops[path.hop as usize];
        if let Some(reminder) = hop.reminder.as_mut().filter(|at| **at <= self.now) {
            *reminder = self.now + REMINDER_INTERVAL;
            return None;
        }
        Some(Headers {
            next_hop: hop.mac?,
            device: self.device.mac?,
            source: (path.source, bound.port()).into(),
            destination: (to, remote.port()).into(),
        })
    }

    fn may_look_up(&mut self) -> bool {
        let until = self.lookups_until.max(self.now) + LOOKUP_INTERVAL;
        let allowed = until <= self.now + LOOKUP_INTERVAL * LOOKUP_BURST;
        if allowed {
            self.lookups_until = until;
        }
        allowed
    }

    #[cold]
    fn learn(&mut self, key: (u128, u128), to: IpAddr, from: IpAddr) -> Option<Path> {
        if self.routes.len().max(self.hops.len()) >= MAX_ROUTES {
            self.forget();
        }
        let path = self.look_up(to, Some(from).filter(|from| !from.is_unspecified()));
        self.routes.insert(key, Known { path, expires: self.now + ROUTE_LIFE });
        path
    }

    fn look_up(&mut self, to: IpAddr, from: Option<IpAddr>) -> Option<Path> {
        let (device, port) = (self.device.index, self.attachment.address.port());
        let route = self.kernel.route(to, from, port).filter(|route| route.device == device)?;
        let source = from.or(route.source).filter(|source| source.is_ipv4() == to.is_ipv4())?;
        let mtu = route.mtu.unwrap_or(usize::MAX).min(self.device.mtu).min(MAX_FRAME - ETHERNET);
        let max_payload = mtu.checked_sub(UDP + if to.is_ipv4() { IPV4 } else { IPV6 })? as u16;
        let hop = *self.hop_indices.entry(route.gateway.unwrap_or(to)).or_insert_with_key(|ip| {
            let neighbour = self.kernel.neighbour(device, *ip);
            self.hops.push(Hop {
                mac: neighbour.and_then(|it| it.mac),
                reminder: neighbour.filter(|it| it.is_stale).map(|_| self.now),
            });
            self.hops.len() - 1
        });
        Some(Path { source, hop: hop as u32, max_payload })
    }

    #[cold]
    fn start_over(&mut self) {
        self.forget();
        self.device = self.attachment.follow_host(&mut self.kernel).unwrap_or_default();
    }

    fn forget(&mut self) {
        self.routes.clear();
        self.hops.clear();
        self.hop_indices.clear();
    }
}
