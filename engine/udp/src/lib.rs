//! UDP sockets that never block: a [`SocketPoller`] to wait on, a [`Reader`] that takes what has
//! come, and a [`Writer`] that may take only part of a batch. They use `recvmmsg` and `sendmmsg` on
//! Linux, and the standard library's calls everywhere. Nothing here knows what the datagrams hold.
//! On Linux, [`attach_xdp`] puts AF_XDP beside them.
//!
//! It is for drumfire's own crates, and may change in any release.
#![allow(missing_docs, reason = "plain fields and accessors need none")]

mod attach;
mod bind;
#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(windows))]
mod not_windows;
mod outgoing;
mod portable;
mod resolve;
mod send_queue;
#[cfg(unix)]
mod signals;
mod steering;
mod thinning;
mod wait;
#[cfg(windows)]
pub mod windows;
mod write;
mod xdp_options;

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustix::io::Errno;

pub use self::attach::attach_xdp;
pub use self::bind::or_without_ipv6;
#[cfg(not(target_os = "linux"))]
use self::elsewhere as linux;
pub use self::linux::ask_for_slices;
#[cfg(all(fuzzing, target_os = "linux"))]
pub use self::linux::xdp::check_frame;
#[cfg(not(windows))]
use self::not_windows as windows;
pub use self::outgoing::{Outgoing, Written};
pub use self::resolve::{resolve, with_translations};
pub use self::send_queue::SendQueue;
#[cfg(unix)]
pub use self::signals::SignalHandler;
pub use self::steering::Steering;
pub use self::thinning::Thinning;
pub use self::wait::{Interest, SocketPoller, wait_readable};
#[cfg(windows)]
pub use self::windows::SignalHandler;
pub use self::windows::prepare as prepare_socket;
pub use self::write::Writer;
pub use self::xdp_options::{XdpMode, XdpOptions};

/// What a [`SignalHandler`] is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// SIGTERM or SIGINT; on Windows, Ctrl-C and its like.
    Stop,
    Hangup,
}

/// When a [`SignalHandler`] takes SIGHUP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnHangup {
    Always,
    /// Only if it would end the process: not under `nohup`, nor if the program has a handler.
    IfFatal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// The best that the system has.
    Auto,
    Portable,
}

#[derive(Clone, Copy, Debug)]
pub struct SocketOptions {
    pub backend: Backend,
    pub offload: bool,
    pub receive_buffer: usize,
    pub send_buffer: usize,
}

impl SocketOptions {
    pub fn is_batched(&self) -> bool {
        self.backend == Backend::Auto && linux::AVAILABLE
    }
}

#[derive(Debug)]
pub struct Socket {
    udp: UdpSocket,
    address: SocketAddr,
    broken: AtomicBool,
    xdp: Option<linux::xdp::Queues>,
}

impl Socket {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The socket itself, to register with a poller.
    pub fn udp(&self) -> &UdpSocket {
        &self.udp
    }

    /// Has the kernel thin out what arrives, where it can. The reader must apply the same rule.
    pub fn thin(&self, thinning: Option<Thinning>) {
        let _ = linux::thin(&self.udp, thinning);
        self.xdp.iter().for_each(|queues| queues.thin(thinning));
    }

    /// Has the kernel choose by this rule among all the sockets that [`listen`](Self::listen) gave.
    pub fn steer(sockets: &[Socket], steering: Steering) -> io::Result<()> {
        linux::steer(&sockets[0].udp, steering, sockets.len())
    }

    /// Datagrams that the kernel dropped, because the receive buffer was full or to thin them out.
    pub fn kernel_drops(&self) -> u64 {
        linux::kernel_drops(&self.udp) + self.xdp.as_ref().map_or(0, |queues| queues.drops())
    }

    /// How full the send buffer is, where the system tells.
    pub fn send_buffer(&self) -> Option<SendBuffer> {
        linux::send_buffer(&self.udp)
    }

    /// Whether the system has taken the socket away, as iOS does from a suspended app: a call on it
    /// said so, and nothing has been read from it since.
    pub fn is_broken(&self) -> bool {
        self.broken.load(Relaxed)
    }

    fn set_broken(&self, broken: bool) {
        self.broken.store(broken, Relaxed);
    }

    fn note_error(&self, error: &io::Error) {
        if ends_socket(error) {
            self.set_broken(true);
        }
    }
}

/// Whether an error is about the socket itself, and not one datagram or route.
fn ends_socket(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, NotConnected};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | NotConnected)
        || matches!(
            Errno::from_io_error(error),
            Some(Errno::BADF | Errno::NOTSOCK | Errno::SHUTDOWN)
        )
}

/// A socket's send buffer, in bytes as the kernel counts them. A datagram stays in it until it has
/// left the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendBuffer {
    pub used: usize,
    pub capacity: usize,
}

impl SendBuffer {
    /// About the most that a datagram of this length takes of the buffer, with the kernel's
    /// bookkeeping.
    pub fn cost(len: usize) -> usize {
        len + 1100
    }
}

/// One datagram, as it is read.
#[derive(Debug)]
pub struct Received<'a> {
    /// Cut short if it was too long, but still longer than any datagram limit.
    pub data: &'a mut [u8],
    pub remote: SocketAddr,
    /// Which of our addresses it came to; known only on a wildcard socket.
    pub local: Option<IpAddr>,
    /// When the kernel took it in, if the back end knows; or else when it was read.
    pub arrived: Instant,
}

/// The buffers for reading. One serves any number of sockets that have the same options.
#[derive(Debug)]
pub struct Reader {
    kind: ReaderKind,
    batch: usize,
    /// With it, the reader is for one socket alone.
    xdp: Option<linux::xdp::Receiver>,
}

#[derive(Debug)]
enum ReaderKind {
    Batched(linux::Reader),
    Portable(portable::Reader),
}

impl Reader {
    pub fn new(options: &SocketOptions, batch: usize) -> Reader {
        let kind = match options.is_batched() {
            true => ReaderKind::Batched(linux::Reader::new(batch, options.offload)),
            false => ReaderKind::Portable(portable::Reader::new(batch)),
        };
        Reader { kind, batch, xdp: None }
    }

    /// The size of the socket's receive buffer, or what the rings amount to if that is less, if this
    /// reader knows when each datagram arrived.
    pub fn timestamped_capacity(&self, socket: &Socket) -> usize {
        let rings = self.xdp.as_ref().map_or(usize::MAX, |xdp| xdp.capacity());
        match self.kind {
            ReaderKind::Batched(_) => {
                socket2::SockRef::from(&socket.udp).recv_buffer_size().unwrap_or(0).min(rings)
            }
            ReaderKind::Portable(_) => 0,
        }
    }

    /// Reads one batch without waiting, and returns whether more may be there.
    pub fn read(&mut self, socket: &Socket, mut each: impl FnMut(Received<'_>)) -> bool {
        let more_in_rings = self.xdp.as_mut().is_some_and(|xdp| xdp.read(&mut each));
        if self.xdp.as_ref().is_some_and(|xdp| !xdp.is_sockets_turn()) {
            return true;
        }
        let mut any = false;
        let mut each = |datagram: Received<'_>| {
            any = true;
            each(datagram);
        };
        let more = match &mut self.kind {
            ReaderKind::Batched(reader) => reader.read(&socket.udp, &mut each),
            ReaderKind::Portable(reader) => reader.read(&socket.udp, &mut each),
        };
        if any && socket.is_broken() {
            socket.set_broken(false);
        }
        more.inspect_err(|error| socket.note_error(error)).unwrap_or(false) || more_in_rings
    }
}
