//! A safe face on the system's ENet 1.3, loaded at run time so that a machine without it can still
//! build and run the rest. The declarations follow `<enet/enet.h>`.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::net::{SocketAddr, SocketAddrV4};
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, bail, ensure};

/// The number names the binary interface that these declarations describe.
const LIBRARY: &str = "libenet.so.7";
pub const RELIABLE: u32 = 1;
pub const UNSEQUENCED: u32 = 2;

#[repr(C)]
struct Address {
    /// In network byte order.
    host: u32,
    port: u16,
}

/// The fields with which `ENetHost` begins.
#[repr(C)]
struct RawHost {
    socket: c_int,
    address: Address,
}

/// The fields with which `ENetPeer` begins.
#[repr(C)]
struct RawPeer {
    dispatch_list: [*mut c_void; 2],
    host: *mut RawHost,
    outgoing_id: u16,
    /// The peer's index in its host's array.
    incoming_id: u16,
}

/// The fields with which `ENetPacket` begins.
#[repr(C)]
struct RawPacket {
    references: usize,
    flags: u32,
    data: *mut u8,
    len: usize,
}

#[repr(C)]
struct RawEvent {
    kind: c_int,
    peer: *mut RawPeer,
    channel: u8,
    data: u32,
    packet: *mut RawPacket,
}

struct Api {
    linked_version: unsafe extern "C" fn() -> u32,
    host_create: unsafe extern "C" fn(*const Address, usize, usize, u32, u32) -> *mut RawHost,
    host_destroy: unsafe extern "C" fn(*mut RawHost),
    host_connect: unsafe extern "C" fn(*mut RawHost, *const Address, usize, u32) -> *mut RawPeer,
    host_service: unsafe extern "C" fn(*mut RawHost, *mut RawEvent, u32) -> c_int,
    host_check_events: unsafe extern "C" fn(*mut RawHost, *mut RawEvent) -> c_int,
    host_flush: unsafe extern "C" fn(*mut RawHost),
    peer_send: unsafe extern "C" fn(*mut RawPeer, u8, *mut RawPacket) -> c_int,
    peer_throttle_configure: unsafe extern "C" fn(*mut RawPeer, u32, u32, u32),
    packet_create: unsafe extern "C" fn(*const u8, usize, u32) -> *mut RawPacket,
    packet_resize: unsafe extern "C" fn(*mut RawPacket, usize) -> c_int,
    packet_destroy: unsafe extern "C" fn(*mut RawPacket),
    _library: libloading::Library,
}

fn api() -> Result<&'static Api> {
    static API: OnceLock<Result<Api>> = OnceLock::new();
    API.get_or_init(load).as_ref().map_err(|error| anyhow!("{error:#}"))
}

fn load() -> Result<Api> {
    // SAFETY: ENet runs nothing when loaded, each type in `Api` is that of the function's
    // declaration, and `Api` keeps the library mapped.
    unsafe {
        let library = libloading::Library::new(LIBRARY)
            .context("ENet is not installed (on Debian: apt-get install libenet-dev)")?;
        let initialize = library.get::<unsafe extern "C" fn() -> c_int>(b"enet_initialize")?;
        ensure!(initialize() == 0, "enet_initialize failed");
        Ok(Api {
            linked_version: *library.get(b"enet_linked_version")?,
            host_create: *library.get(b"enet_host_create")?,
            host_destroy: *library.get(b"enet_host_destroy")?,
            host_connect: *library.get(b"enet_host_connect")?,
            host_service: *library.get(b"enet_host_service")?,
            host_check_events: *library.get(b"enet_host_check_events")?,
            host_flush: *library.get(b"enet_host_flush")?,
            peer_send: *library.get(b"enet_peer_send")?,
            peer_throttle_configure: *library.get(b"enet_peer_throttle_configure")?,
            packet_create: *library.get(b"enet_packet_create")?,
            packet_resize: *library.get(b"enet_packet_resize")?,
            packet_destroy: *library.get(b"enet_packet_destroy")?,
            _library: library,
        })
    }
}

/// The installed version, or why there is none.
pub fn version() -> Result<String> {
    // SAFETY: the function only returns a constant.
    let [_, major, minor, patch] = unsafe { (api()?.linked_version)() }.to_be_bytes();
    Ok(format!("{major}.{minor}.{patch}"))
}

fn address(address: SocketAddr) -> Result<Address> {
    let SocketAddr::V4(address) = address else { bail!("ENet speaks only IPv4") };
    Ok(Address { host: u32::from_ne_bytes(address.ip().octets()), port: address.port() })
}

/// A peer's index in its host.
pub type Peer = u16;

pub enum Event {
    Connected(Peer),
    Disconnected(Peer),
    Received(Peer, Packet),
}

/// One socket and its peers.
pub struct Endpoint {
    api: &'static Api,
    raw: NonNull<RawHost>,
    /// The peers that have connected. They point into an array that lives as long as the host.
    peers: Vec<Option<NonNull<RawPeer>>>,
}

impl Endpoint {
    pub fn new(local: SocketAddr, peers: usize, channels: usize) -> Result<Self> {
        let (api, local) = (api()?, address(local)?);
        // SAFETY: `local` outlives the call, which copies it. Zero bandwidths mean no limit.
        let raw = unsafe { (api.host_create)(&local, peers, channels, 0, 0) };
        let raw = NonNull::new(raw).with_context(|| format!("ENet refused {peers} peers"))?;
        Ok(Self { api, raw, peers: vec![None; peers] })
    }

    fn fields(&self) -> &RawHost {
        // SAFETY: the host is live, and ENet changes it only in calls that need `&mut self`.
        unsafe { self.raw.as_ref() }
    }

    pub fn address(&self) -> SocketAddr {
        let Address { host, port } = self.fields().address;
        SocketAddrV4::new(host.to_ne_bytes().into(), port).into()
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        // SAFETY: ENet closes the socket only when the host is destroyed.
        unsafe { BorrowedFd::borrow_raw(self.fields().socket) }
    }

    pub fn connect(&mut self, server: SocketAddr, channels: usize) -> Result<()> {
        let server = address(server)?;
        // SAFETY: the host is live, and `server` outlives the call, which copies it.
        let peer = unsafe { (self.api.host_connect)(self.raw.as_ptr(), &server, channels, 0) };
        ensure!(!peer.is_null(), "ENet has no free peer");
        Ok(())
    }

    /// Sends what is queued, reads up to 256 datagrams, and returns the first event. A connection
    /// or disconnection ends the reading early.
    pub fn service(&mut self) -> Result<Option<Event>> {
        // SAFETY: `next` passes a live host and a writable event.
        self.next(|api, host, event| unsafe { (api.host_service)(host, event, 0) })
    }

    /// The next event among those already read.
    pub fn check_events(&mut self) -> Result<Option<Event>> {
        // SAFETY: `next` passes a live host and a writable event.
        self.next(|api, host, event| unsafe { (api.host_check_events)(host, event) })
    }

    fn next(
        &mut self,
        call: fn(&Api, *mut RawHost, *mut RawEvent) -> c_int,
    ) -> Result<Option<Event>> {
        let (peer, packet) = (ptr::null_mut(), ptr::null_mut());
        let mut event = RawEvent { kind: 0, peer, channel: 0, data: 0, packet };
        let status = call(self.api, self.raw.as_ptr(), &mut event);
        ensure!(status >= 0, "ENet failed: {}", std::io::Error::last_os_error());
        let Some(raw) = NonNull::new(event.peer).filter(|_| status > 0) else { return Ok(None) };
        // SAFETY: an event's peer lies in the live host's array.
        let peer = unsafe { raw.as_ref() }.incoming_id;
        Ok(Some(match (event.kind, NonNull::new(event.packet)) {
            (1, _) => {
                self.peers[usize::from(peer)] = Some(raw);
                Event::Connected(peer)
            }
            (2, _) => Event::Disconnected(peer),
            (3, Some(raw)) => Event::Received(peer, Packet { api: self.api, raw }),
            (kind, _) => bail!("ENet returned an event of unknown kind {kind}"),
        }))
    }

    /// Sets the peer's throttle, at both ends.
    pub fn configure_throttle(&mut self, peer: Peer, interval_ms: u32, up: u32, down: u32) {
        if let Some(peer) = self.peers[usize::from(peer)] {
            // SAFETY: the peer lies in the live host's array.
            unsafe { (self.api.peer_throttle_configure)(peer.as_ptr(), interval_ms, up, down) }
        }
    }

    /// Copies a message into a new packet.
    pub fn packet(&self, message: &[u8], flags: u32) -> Option<Packet> {
        // SAFETY: pointer and length are one slice's, and the mask leaves out the flag with which
        // ENet would keep the pointer.
        let raw = unsafe {
            let flags = flags & (RELIABLE | UNSEQUENCED);
            (self.api.packet_create)(message.as_ptr(), message.len(), flags)
        };
        NonNull::new(raw).map(|raw| Packet { api: self.api, raw })
    }

    pub fn send(&mut self, peer: Peer, channel: u8, packet: Packet) -> bool {
        let Some(peer) = self.peers[usize::from(peer)] else { return false };
        // SAFETY: peer and packet are live. ENet refuses a peer that has left.
        let taken =
            unsafe { (self.api.peer_send)(peer.as_ptr(), channel, packet.raw.as_ptr()) } == 0;
        if taken {
            // It is ENet's to destroy now.
            std::mem::forget(packet);
        }
        taken
    }

    pub fn flush(&mut self) {
        // SAFETY: the host is live.
        unsafe { (self.api.host_flush)(self.raw.as_ptr()) }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // SAFETY: the host is live, and nothing that points into it outlives `self`.
        unsafe { (self.api.host_destroy)(self.raw.as_ptr()) }
    }
}

/// A message that ENet holds no reference to.
pub struct Packet {
    api: &'static Api,
    raw: NonNull<RawPacket>,
}

impl Packet {
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the packet is ours alone, and `data` is null or holds `len` bytes.
        unsafe {
            let packet = self.raw.as_ref();
            if packet.data.is_null() {
                &[]
            } else {
                std::slice::from_raw_parts(packet.data, packet.len)
            }
        }
    }

    pub fn truncate(&mut self, len: usize) {
        if len < self.bytes().len() {
            // SAFETY: the packet is ours alone. Shrinking only sets its length, and cannot fail.
            unsafe { (self.api.packet_resize)(self.raw.as_ptr(), len) };
        }
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        // SAFETY: the packet is ours alone.
        unsafe { (self.api.packet_destroy)(self.raw.as_ptr()) }
    }
}
