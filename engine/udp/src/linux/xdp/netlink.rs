//! Questions to the kernel about devices, addresses, routes and neighbours, and its news of them.
//! The kernel answers within the call that asks, so nothing here waits.

use std::ffi::CStr;
use std::io::{self, Read};
use std::net::IpAddr;
use std::os::fd::RawFd;

use socket2::{Domain, Socket, Type};

use super::bpf::Mode;
use super::frame::Mac;

const HEADER: usize = 16;
const RTA_VIA: u16 = 18;
const RTA_ENCAP: u16 = 22;
const RTA_IP_PROTO: u16 = 27;
const RTA_SPORT: u16 = 28;
const RTAX_MTU: u16 = 2;
const IFLA_XDP_FD: u16 = 1;
const IFLA_XDP_FLAGS: u16 = 3;
const XDP_ONLY_IF_FREE: u32 = 1;
const ERROR_TEXT: u16 = 1;
/// Links, neighbours, IPv4's and IPv6's addresses, routes and rules, and next-hop objects.
const GROUPS: u32 = 0x1 | 0x4 | 0x10 | 0x40 | 0x80 | 0x100 | 0x400 | 1 << 18 | 1 << 31;

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub index: u32,
    pub name: String,
    /// `None` if it is not Ethernet.
    pub mac: Option<Mac>,
    pub mtu: usize,
    pub is_up: bool,
    pub is_loopback: bool,
    pub receive_queues: u32,
    /// The bond or bridge that it is a part of.
    pub master: Option<u32>,
    /// The device that carries it, if it is a VLAN.
    pub vlan_of: Option<u32>,
}

#[derive(Debug)]
pub struct Route {
    pub device: u32,
    pub gateway: Option<IpAddr>,
    pub source: Option<IpAddr>,
    pub mtu: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub device: u32,
    pub ip: IpAddr,
    /// `None` unless it is resolved.
    pub mac: Option<Mac>,
    /// Whether the kernel would check the address the next time that it used it.
    pub is_stale: bool,
}

pub enum Change {
    Neighbour(Neighbour),
    Routes,
    /// Devices or addresses; or anything, since news was lost.
    Other,
}

#[derive(Debug)]
pub struct Netlink {
    socket: Socket,
    buffer: Vec<u8>,
    sequence: u32,
}

impl Netlink {
    pub fn open() -> io::Result<Netlink> {
        let socket = Socket::new(Domain::from(libc::AF_NETLINK), Type::RAW, None)?;
        socket.set_nonblocking(true)?;
        Ok(Netlink { socket, buffer: vec![0; 32 << 10], sequence: 0 })
    }

    /// One for [`changes`](Self::changes).
    pub fn subscribe() -> io::Result<Netlink> {
        let netlink = Netlink::open()?;
        #[repr(C)]
        struct Address([u16; 2], [u32; 2]);
        crate::linux::bind(&netlink.socket, &Address([libc::AF_NETLINK as u16, 0], [0, GROUPS]))?;
        Ok(netlink)
    }

    /// What has changed since the last call, or as much of it as is soon read.
    pub fn changes(&mut self, mut each: impl FnMut(Change)) {
        for _ in 0..1024 {
            let len = match (&self.socket).read(&mut self.buffer) {
                Ok(len) => len,
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                    // What is still queued is older than what will now be asked afresh.
                    (0..4096).find(|_| (&self.socket).read(&mut self.buffer).is_err());
                    return each(Change::Other);
                }
                Err(_) => return,
            };
            for (kind, _, body) in messages(&self.buffer[..len]) {
                match kind {
                    libc::RTM_NEWNEIGH | libc::RTM_DELNEIGH => {
                        let Some(mut neighbour) = neighbour(body) else { continue };
                        neighbour.mac.take_if(|_| kind == libc::RTM_DELNEIGH);
                        each(Change::Neighbour(neighbour));
                    }
                    libc::RTM_GETNEIGH => {}
                    libc::RTM_NEWLINK..=libc::RTM_GETADDR => each(Change::Other),
                    _ => each(Change::Routes),
                }
            }
        }
    }

    pub fn devices(&mut self) -> io::Result<Vec<Device>> {
        self.list(libc::RTM_GETLINK, &[0; 16], device)
    }

    /// Why a driver refuses this program, in its own words. Only netlink passes those on, so it is
    /// asked again in that way.
    pub fn xdp_refusal(&mut self, device: u32, program: RawFd) -> Option<String> {
        let request = |program: RawFd, flags: u32| {
            let mut options = Request::new(&[]);
            options.add(IFLA_XDP_FD, &program.to_ne_bytes());
            options.add(IFLA_XDP_FLAGS, &(flags | Mode::Driver as u32).to_ne_bytes());
            let mut request = Request::new(&[0; 16]);
            request.bytes[HEADER + 4..][..4].copy_from_slice(&device.to_ne_bytes());
            let nested = libc::IFLA_XDP | libc::NLA_F_NESTED as u16;
            request.add(nested, &options.bytes[HEADER..options.len]);
            request
        };
        for option in [libc::NETLINK_EXT_ACK, libc::NETLINK_CAP_ACK] {
            crate::linux::enable(&self.socket, libc::SOL_NETLINK, option).ok()?;
        }
        let mut set = |request| self.ask(libc::RTM_SETLINK, libc::NLM_F_ACK, request, |_| {});
        match set(request(program, XDP_ONLY_IF_FREE)) {
            Err(error) => error.into_inner().map(|words| words.to_string()),
            // A program that is attached in this way would outlive the process.
            Ok(()) => set(request(-1, 0)).ok().and(None),
        }
    }

    /// The host's addresses, each with its device.
    pub fn addresses(&mut self) -> io::Result<Vec<(IpAddr, u32)>> {
        self.list(libc::RTM_GETADDR, &[0; 8], |body| {
            let (head, rest) = body.split_first_chunk::<8>()?;
            let own = attribute(rest, libc::IFA_LOCAL).or(attribute(rest, libc::IFA_ADDRESS))?;
            Some((ip(own)?, word(&head[4..])?))
        })
    }

    /// The devices of the main table's default routes, IPv4's first and the preferred one first.
    pub fn default_devices(&mut self) -> io::Result<Vec<u32>> {
        self.list(libc::RTM_GETROUTE, &[0; 12], |body| {
            let is_default = *body.get(1)? == 0 && *body.get(4)? == libc::RT_TABLE_MAIN;
            route(body).filter(|_| is_default).map(|route| route.device)
        })
    }

    /// The way that UDP from this port would take, if it is plain unicast.
    pub fn route(&mut self, to: IpAddr, from: Option<IpAddr>, port: u16) -> Option<Route> {
        let bits = if to.is_ipv4() { 32 } else { 128 };
        let mut head = [0; 12];
        head[0] = family(to);
        head[1] = bits;
        head[2] = from.map_or(0, |_| bits);
        let mut request = Request::new(&head);
        request.add_ip(libc::RTA_DST, to);
        from.into_iter().for_each(|from| request.add_ip(libc::RTA_SRC, from));
        request.add(RTA_IP_PROTO, &[libc::IPPROTO_UDP as u8]);
        request.add(RTA_SPORT, &port.to_be_bytes());
        self.one(libc::RTM_GETROUTE, request, route)
    }

    pub fn neighbour(&mut self, device: u32, ip: IpAddr) -> Option<Neighbour> {
        let mut head = [0; 12];
        head[0] = family(ip);
        head[4..8].copy_from_slice(&device.to_ne_bytes());
        let mut request = Request::new(&head);
        request.add_ip(libc::NDA_DST, ip);
        self.one(libc::RTM_GETNEIGH, request, neighbour)
    }

    fn one<T>(&mut self, kind: u16, request: Request, read: fn(&[u8]) -> Option<T>) -> Option<T> {
        let mut answer = None;
        self.ask(kind, 0, request, |body| answer = read(body)).ok().and(answer)
    }

    fn list<T>(
        &mut self,
        kind: u16,
        head: &[u8],
        read: fn(&[u8]) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        let mut all = Vec::new();
        self.ask(kind, libc::NLM_F_DUMP, Request::new(head), |body| all.extend(read(body)))
            .map(|()| all)
    }

    fn ask(
        &mut self,
        kind: u16,
        flags: libc::c_int,
        Request { mut bytes, len }: Request,
        mut each: impl FnMut(&[u8]),
    ) -> io::Result<()> {
        self.sequence = self.sequence.wrapping_add(1);
        let (dump, flags) = (flags == libc::NLM_F_DUMP, flags | libc::NLM_F_REQUEST);
        bytes[..4].copy_from_slice(&(len as u32).to_ne_bytes());
        bytes[4..6].copy_from_slice(&kind.to_ne_bytes());
        bytes[6..8].copy_from_slice(&(flags as u16).to_ne_bytes());
        bytes[8..12].copy_from_slice(&self.sequence.to_ne_bytes());
        self.socket.send(&bytes[..len])?;
        loop {
            let len = (&self.socket).read(&mut self.buffer)?;
            let received = messages(&self.buffer[..len]);
            for (kind, _, body) in received.filter(|(_, sequence, _)| *sequence == self.sequence) {
                match kind.into() {
                    libc::NLMSG_DONE => return Ok(()),
                    libc::NLMSG_ERROR => return outcome(body),
                    _ => each(body),
                }
                if !dump {
                    return Ok(());
                }
            }
        }
    }
}

/// A message whose header is yet to be filled in.
struct Request {
    bytes: [u8; 96],
    len: usize,
}

impl Request {
    fn new(head: &[u8]) -> Request {
        let mut bytes = [0; 96];
        bytes[HEADER..][..head.len()].copy_from_slice(head);
        Request { bytes, len: HEADER + head.len() }
    }

    fn add(&mut self, kind: u16, value: &[u8]) {
        let attribute = &mut self.bytes[self.len..][..4 + value.len()];
        attribute[..2].copy_from_slice(&(4 + value.len() as u16).to_ne_bytes());
        attribute[2..4].copy_from_slice(&kind.to_ne_bytes());
        attribute[4..].copy_from_slice(value);
        self.len += attribute.len().next_multiple_of(4);
    }

    fn add_ip(&mut self, kind: u16, ip: IpAddr) {
        match ip {
            IpAddr::V4(ip) => self.add(kind, &ip.octets()),
            IpAddr::V6(ip) => self.add(kind, &ip.octets()),
        }
    }
}

/// An error's code is followed by the request's header, and then by any words about it.
fn outcome(body: &[u8]) -> io::Result<()> {
    let code = word(body).unwrap_or(0).wrapping_neg();
    match body.get(4 + HEADER..).and_then(|rest| text(attribute(rest, ERROR_TEXT)?)) {
        _ if code == 0 => Ok(()),
        Some(words) => Err(io::Error::other(words)),
        None => Err(io::Error::from_raw_os_error(code as i32)),
    }
}

fn device(body: &[u8]) -> Option<Device> {
    let (head, rest) = body.split_first_chunk::<16>()?;
    let (kind, flags) = (half(&head[2..])?, word(&head[8..])? as libc::c_int);
    let mac = attribute(rest, libc::IFLA_ADDRESS).and_then(|mac| mac.try_into().ok());
    let number = |kind| attribute(rest, kind).and_then(word);
    let kinds = attribute(rest, libc::IFLA_LINKINFO);
    let is_kind =
        |which, name: &[u8]| kinds.and_then(|kinds| attribute(kinds, which)) == Some(name);
    Some(Device {
        index: word(&head[4..])?,
        name: text(attribute(rest, libc::IFLA_IFNAME)?)?,
        mac: mac.filter(|_| kind == libc::ARPHRD_ETHER),
        mtu: number(libc::IFLA_MTU)? as usize,
        is_up: flags & libc::IFF_LOWER_UP != 0,
        is_loopback: flags & libc::IFF_LOOPBACK != 0,
        receive_queues: number(libc::IFLA_NUM_RX_QUEUES).unwrap_or(1),
        // A VRF only chooses a routing table for its devices.
        master: number(libc::IFLA_MASTER)
            .filter(|_| !is_kind(libc::IFLA_INFO_SLAVE_KIND, b"vrf\0")),
        vlan_of: number(libc::IFLA_LINK).filter(|_| is_kind(libc::IFLA_INFO_KIND, b"vlan\0")),
    })
}

fn route(body: &[u8]) -> Option<Route> {
    let (head, rest) = body.split_first_chunk::<12>()?;
    let field = |kind| attribute(rest, kind);
    if head[7] != libc::RTN_UNICAST || field(RTA_ENCAP).is_some() {
        return None;
    }
    let mtu = field(libc::RTA_METRICS).and_then(|metrics| word(attribute(metrics, RTAX_MTU)?));
    Some(Route {
        device: word(field(libc::RTA_OIF)?)?,
        // A gateway of the other family comes after the number of its family.
        gateway: field(libc::RTA_GATEWAY).or_else(|| field(RTA_VIA)?.get(2..)).and_then(ip),
        source: field(libc::RTA_PREFSRC).and_then(ip),
        mtu: mtu.map(|mtu| mtu as usize),
    })
}

fn neighbour(body: &[u8]) -> Option<Neighbour> {
    let (head, rest) = body.split_first_chunk::<12>()?;
    let (ip, state) = (ip(attribute(rest, libc::NDA_DST)?)?, half(&head[8..])?);
    // The kernel gives the address only while it holds it to be valid.
    let mac = attribute(rest, libc::NDA_LLADDR).and_then(|mac| mac.try_into().ok());
    let is_stale = state == libc::NUD_STALE;
    (head[0] == family(ip)).then_some(Neighbour { device: word(&head[4..])?, ip, mac, is_stale })
}

/// Each message's kind, sequence number and body.
fn messages(mut bytes: &[u8]) -> impl Iterator<Item = (u16, u32, &[u8])> {
    std::iter::from_fn(move || {
        let len = word(bytes)? as usize;
        let (head, body) = bytes.get(..len)?.split_first_chunk::<HEADER>()?;
        bytes = bytes.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some((half(&head[4..])?, word(&head[8..])?, body))
    })
}

fn attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let len = usize::from(half(attributes)?);
        let value = attributes.get(4..len)?;
        if half(&attributes[2..])? & libc::NLA_TYPE_MASK as u16 == wanted {
            return Some(value);
        }
        attributes = attributes.get(len.next_multiple_of(4)..)?;
    }
}

fn text(bytes: &[u8]) -> Option<String> {
    Some(CStr::from_bytes_until_nul(bytes).ok()?.to_string_lossy().into())
}

fn half(bytes: &[u8]) -> Option<u16> {
    bytes.first_chunk().copied().map(u16::from_ne_bytes)
}

fn word(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn family(ip: IpAddr) -> u8 {
    (if ip.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }) as u8
}
