//! UDP sockets that read and write in batches: with `recvmmsg` and `sendmmsg` on Linux, and with
//! the standard library's calls everywhere.

mod bind;
mod datagrams;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
#[path = "elsewhere.rs"]
mod linux;
mod portable;

use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::{Duration, Instant};

#[cfg(feature = "metrics")]
pub(crate) use self::bind::or_without_ipv6;
#[cfg(any(target_os = "linux", feature = "internals"))]
pub use self::datagrams::Datagram;
pub use self::datagrams::Datagrams;
pub(crate) use self::linux::ask_for_slices;
use crate::protocol::counters::{Counter, Counters};
use crate::protocol::player::Route;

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
    batched: bool,
}

impl Socket {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The socket itself, to register with a poller.
    #[cfg(feature = "internals")]
    pub fn udp(&self) -> &UdpSocket {
        &self.udp
    }

    /// Datagrams that the kernel dropped because the receive buffer was full.
    pub fn kernel_drops(&self) -> u64 {
        linux::kernel_drops(&self.udp)
    }
}

/// One datagram, as it is read.
#[derive(Debug)]
pub struct Received<'a> {
    /// Cut short if it was too long, but still longer than any datagram limit.
    pub data: &'a mut [u8],
    pub route: Route,
    /// When the kernel took it in, if the back end knows; or else when it was read.
    pub arrived: Instant,
}

/// The buffers for reading. One serves any number of sockets that have the same options.
#[derive(Debug)]
pub struct Reader(ReaderKind);

#[derive(Debug)]
enum ReaderKind {
    Batched(linux::Reader),
    Portable(portable::Reader),
}

impl Reader {
    pub fn new(options: &SocketOptions, batch: usize) -> Reader {
        Reader(match options.is_batched() {
            true => ReaderKind::Batched(linux::Reader::new(batch, options.offload)),
            false => ReaderKind::Portable(portable::Reader::new(batch)),
        })
    }

    /// Reads one batch without waiting, and returns whether more may be there.
    pub fn read(&mut self, socket: &Socket, mut each: impl FnMut(Received<'_>)) -> bool {
        match &mut self.0 {
            ReaderKind::Batched(reader) => reader.read(&socket.udp, &mut each),
            ReaderKind::Portable(reader) => reader.read(socket, &mut each),
        }
    }
}

/// The buffers for writing.
#[derive(Debug)]
pub struct Writer {
    batched: Option<linux::Writer>,
    last_warning: Option<Instant>,
    errors_since_warning: u64,
}

impl Writer {
    const WARNING_INTERVAL: Duration = Duration::from_secs(10);

    pub fn new(options: &SocketOptions) -> Writer {
        let batched = options.is_batched().then(|| linux::Writer::new(options.offload));
        Writer { batched, last_warning: None, errors_since_warning: 0 }
    }

    /// Sends every datagram. One that the host refuses is counted, and the rest still go.
    pub fn write(&mut self, socket: &Socket, datagrams: &Datagrams, counters: &mut Counters) {
        let before = counters[Counter::DroppedSendError];
        let error = match &mut self.batched {
            Some(writer) => writer.write(&socket.udp, datagrams, counters),
            None => portable::write(&socket.udp, datagrams, counters),
        };
        let Some(error) = error else { return };
        self.errors_since_warning += counters[Counter::DroppedSendError] - before;
        if self.last_warning.is_none_or(|last| last.elapsed() >= Self::WARNING_INTERVAL) {
            let datagrams = std::mem::take(&mut self.errors_since_warning);
            tracing::warn!(%error, datagrams, "the host refused to send");
            self.last_warning = Some(Instant::now());
        }
    }
}

/// Lets one thread wait for a socket, and others cut that wait short.
#[derive(Debug)]
pub struct Alarm {
    socket: Arc<Socket>,
    event: Option<linux::Event>,
}

impl Alarm {
    pub fn new(socket: Arc<Socket>) -> io::Result<Alarm> {
        Ok(Alarm { event: socket.batched.then(linux::Event::new).transpose()?, socket })
    }

    /// Ends the wait that is going on, or else the next one.
    pub fn ring(&self) {
        match &self.event {
            Some(event) => event.signal(),
            None => portable::ring(&self.socket),
        }
    }

    /// Returns after `timeout`, a ring or, if `readable`, a datagram. It may return early; and the
    /// portable back end hears a ring only together with datagrams.
    pub fn wait(&self, readable: bool, timeout: Duration) {
        match &self.event {
            Some(event) => event.wait(readable.then_some(&self.socket.udp), timeout),
            None if readable => portable::wait(&self.socket.udp, timeout),
            None => std::thread::sleep(timeout),
        }
    }
}
