//! The AF_XDP back end. It works beside the ordinary sockets, which hold the port and carry whatever
//! it cannot: loopback, other devices, fragments, and datagrams for an unresolved neighbour.

mod advice;
mod attachment;
mod bpf;
mod device;
mod ethtool;
mod frame;
mod netlink;
mod next_hops;
mod program;
mod receiver;
mod rings;
mod transmitter;

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;

use rustix::event::epoll;

use self::advice::explain;
use self::attachment::Attachment;
use self::bpf::Mode;
#[cfg(fuzzing)]
pub use self::frame::check_frame;
use self::netlink::Netlink;
use self::next_hops::NextHops;
pub use self::receiver::Receiver;
use self::rings::{FRAME, XdpSocket, XdpSocketOptions};
pub use self::transmitter::Transmitter;
use crate::{SocketOptions, Thinning, XdpMode, XdpOptions};

/// Taken for the card's ring if its driver does not tell, and added if it does: some hold back a batch.
const SPARE_FRAMES: u32 = 1024;

/// What goes with one ordinary socket: the queues that are read and waited for together with it.
#[derive(Debug)]
pub struct Queues {
    attachment: Arc<Attachment>,
    queues: Vec<Arc<XdpSocket>>,
    /// An `epoll` over the queues, if there are several.
    any: Option<OwnedFd>,
    /// Whether the program's own drops count as this socket's.
    is_first: bool,
}

impl Queues {
    /// Readable while a queue has frames.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.any.as_ref().map(AsFd::as_fd).or(self.queues.first().map(|queue| queue.socket.as_fd()))
    }

    pub fn thin(&self, thinning: Option<Thinning>) {
        let _ = self.attachment.program.thin(thinning);
    }

    pub fn drops(&self) -> u64 {
        let by_program = if self.is_first { self.attachment.program.dropped() } else { 0 };
        by_program + self.queues.iter().map(|queue| queue.drops()).sum::<u64>()
    }
}

/// One pair for each ordinary socket, and a transmitter for each writer.
pub type Shares = (Vec<(Queues, Receiver)>, Vec<Transmitter>);

/// Attaches for the port of this socket, and deals out the device's queues. `batches` has the batch
/// size of each socket's reader.
pub fn attach(
    socket: &UdpSocket,
    batches: &[usize],
    writers: usize,
    xdp: XdpOptions<'_>,
    options: &SocketOptions,
) -> io::Result<Shares> {
    let address = socket.local_addr()?;
    let kernel = &mut Netlink::open()?;
    let device = device::choose(kernel, xdp.device, address.ip().to_canonical())?;
    let devices = kernel.devices()?;
    let (receiving, sending) = device::queue_counts(&device, &devices);
    // A bond's driver runs the program on its parts, whose frames cannot reach the bond's sockets.
    let has_parts = device::parts(&device, &devices).next().is_some();
    let mode = if xdp.mode == XdpMode::Generic || has_parts { Mode::Generic } else { Mode::Driver };
    let attachment = Arc::new(Attachment::new(kernel, (&device, receiving), address, mode)?);
    let mode = attachment.mode;

    let (mut shares, mut tx) = (Vec::from_iter(batches.iter().map(|_| Vec::new())), Vec::new());
    let mut card_frames = (mode == Mode::Driver && xdp.mode == XdpMode::Auto)
        .then(|| ethtool::receive_ring(&device.name).unwrap_or(0) + SPARE_FRAMES);
    for index in 0..receiving {
        let sends = index < sending && tx.len() < writers;
        let open = |card_frames| {
            XdpSocket::open(&XdpSocketOptions {
                device: device.index,
                index,
                // Linux gives a socket twice the buffer that it asks for, too.
                receive_frames: frames(2 * options.receive_buffer, 1 << 17),
                send_frames: sends.then_some(frames(options.send_buffer, 2048)),
                card_frames,
            })
        };
        let mut rings = open(card_frames);
        if let (Err(error), Some(_)) = (&rings, card_frames) {
            tracing::debug!(%error, "no zero-copy");
            card_frames = None;
            rings = open(None);
        }
        let (rx_rings, tx_rings) =
            rings.map_err(|error| explain(error, "open an AF_XDP socket", &device))?;
        attachment.program.add_socket(index, &rx_rings.queue.socket)?;
        shares[index as usize % batches.len()].push(rx_rings);
        tx.extend(tx_rings.map(|rings| Arc::new(Mutex::new(rings))));
    }
    let (mut receivers, mut transmitters) = (Vec::new(), Vec::new());
    for rings in tx.into_iter().cycle().take(writers) {
        let next_hops = NextHops::new(attachment.clone())?;
        transmitters.push(Transmitter { rings, next_hops, has_unsent: false });
    }
    for (share, batch) in shares.into_iter().zip(batches) {
        let queues: Vec<_> = share.iter().map(|rings| rings.queue.clone()).collect();
        let any = (queues.len() > 1).then(|| watch_all(&queues)).transpose()?;
        let (attachment, batch) = (attachment.clone(), *batch as u32);
        receivers.push((
            Queues { attachment, queues, any, is_first: receivers.is_empty() },
            Receiver { queues: share, address, device: device.index, batch, busy_reads: 0 },
        ));
    }
    let zero_copy = card_frames.is_some();
    tracing::info!(device = device.name, queues = receiving, ?mode, zero_copy, "attached XDP");
    Ok((receivers, transmitters))
}

/// How many frames stand for a buffer of so many bytes.
fn frames(bytes: usize, most: usize) -> u32 {
    (bytes / FRAME).clamp(64, most).next_power_of_two() as u32
}

fn watch_all(queues: &[Arc<XdpSocket>]) -> io::Result<OwnedFd> {
    let any = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for queue in queues {
        epoll::add(&any, &queue.socket, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
    }
    Ok(any)
}
