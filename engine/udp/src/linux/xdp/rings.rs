//! The AF_XDP socket of one of a device's queues, its frames and its four rings. The receiving half
//! and the sending half have rings and frames of their own, so two threads use them with no lock.

use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use libc::{SOL_XDP, xdp_desc, xdp_ring_offset};
use socket2::{Domain, Socket, Type};

use crate::linux::{option, set_option};

/// The room for each frame that the kernel copies.
pub const FRAME: usize = 2048;
/// In zero-copy, all of the host's traffic arrives in our frames. Intel's cards round a frame's room
/// down to whole kilobytes, so with the smaller ones they would lose every full-sized packet.
const ZERO_COPY_FRAME: usize = 4096;
/// The kernel keeps the rest in front of a frame that it receives.
pub const MAX_FRAME: usize = FRAME - 256;
/// From Linux 6.17 on, this lifts the limit of 32 frames for each call in copy mode.
const XDP_MAX_TX_SKB_BUDGET: libc::c_int = 9;
/// The kernel frees a queue some time after its last socket has closed.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug)]
struct Mapping {
    start: *mut u8,
    len: usize,
}

// SAFETY: it is plain memory, and its users divide it among themselves.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(len: usize, flags: libc::c_int, file: RawFd, offset: u64) -> io::Result<Mapping> {
        let (anywhere, access) = (std::ptr::null_mut(), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: a new mapping at an address of the kernel's choice disturbs no other memory.
        match unsafe { libc::mmap64(anywhere, len, access, flags, file, offset as _) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Mapping { start: start.cast(), len }),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it is ours, and nothing borrows from it any more.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}

/// One end of a ring whose other end is the kernel's.
#[derive(Debug)]
struct Ring<T> {
    memory: Mapping,
    /// Where the producer's count, the consumer's count and the entries are.
    offsets: [usize; 3],
    mask: u32,
    /// How many entries we have produced or consumed, published or not.
    position: u32,
    entry: PhantomData<T>,
}

const PRODUCER: usize = 0;
const CONSUMER: usize = 1;
const ENTRIES: usize = 2;

impl<T: Copy> Ring<T> {
    fn map(socket: &Socket, page: u64, at: xdp_ring_offset, size: u32) -> io::Result<Ring<T>> {
        let offsets = [at.producer, at.consumer, at.desc].map(|offset| offset as usize);
        let len = offsets[ENTRIES] + size as usize * size_of::<T>();
        let flags = libc::MAP_SHARED | libc::MAP_POPULATE;
        let memory = Mapping::new(len, flags, socket.as_raw_fd(), page)?;
        Ok(Ring { memory, offsets, mask: size - 1, position: 0, entry: PhantomData })
    }

    fn word(&self, which: usize) -> &AtomicU32 {
        // SAFETY: the kernel gave the offset, of an aligned word that it too accesses atomically.
        unsafe { AtomicU32::from_ptr(self.memory.start.add(self.offsets[which]).cast()) }
    }

    fn slot(&self, position: u32) -> *mut T {
        let entries = self.memory.start.wrapping_add(self.offsets[ENTRIES]).cast::<T>();
        entries.wrapping_add((position & self.mask) as usize)
    }

    /// Each ring has an entry for every frame that can be in it, so there is always room.
    fn push(&mut self, entry: T) {
        // SAFETY: the slot is in the mapping, and the kernel reads it only once it is published.
        unsafe { self.slot(self.position).write(entry) };
        self.position = self.position.wrapping_add(1);
    }

    /// The entry so far past the next, which must be among those [`available`](Self::available).
    fn peek(&self, ahead: u32) -> T {
        // SAFETY: the slot is in the mapping, and holds plain numbers.
        unsafe { self.slot(self.position.wrapping_add(ahead)).read() }
    }

    fn available(&self) -> u32 {
        self.word(PRODUCER).load(Acquire).wrapping_sub(self.position)
    }

    fn unconsumed(&self) -> u32 {
        self.position.wrapping_sub(self.word(CONSUMER).load(Acquire))
    }

    fn publish(&self) {
        self.word(PRODUCER).store(self.position, Release);
    }

    fn release(&mut self, count: u32) {
        self.position = self.position.wrapping_add(count);
        self.word(CONSUMER).store(self.position, Release);
    }
}

/// The AF_XDP socket of one of the device's queues, and its frames (the UMEM).
#[derive(Debug)]
pub struct XdpSocket {
    pub socket: Socket,
    frames: Mapping,
    frame_size: usize,
}

/// How to set up a queue. The counts of frames to receive and to send are powers of two.
pub struct XdpSocketOptions {
    pub device: u32,
    pub index: u32,
    pub receive_frames: u32,
    /// `None` if nothing is sent on it.
    pub send_frames: Option<u32>,
    /// For zero-copy: how many frames the card's own ring holds.
    pub card_frames: Option<u32>,
}

impl XdpSocket {
    pub fn open(options: &XdpSocketOptions) -> io::Result<(RxRings, Option<TxRings>)> {
        let (waiting, sending) = (options.receive_frames, options.send_frames.unwrap_or(0));
        // However many frames wait for us, the card must have others for the rest of the host.
        let receiving = waiting + options.card_frames.unwrap_or(0);
        let frame_size = if options.card_frames.is_some() { ZERO_COPY_FRAME } else { FRAME };
        let socket = Socket::new(Domain::from(libc::AF_XDP), Type::RAW, None)?;
        let len = (receiving + sending) as usize * frame_size;
        let frames = Mapping::new(len, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0)?;
        // SAFETY: it is only advice, about our own mapping. With small pages, every other frame
        // would cost a TLB miss.
        unsafe { libc::madvise(frames.start.cast(), len, libc::MADV_HUGEPAGE) };
        #[repr(C)]
        struct Registration([u64; 2], [u32; 2]);
        let registration = Registration([frames.start as u64, len as u64], [frame_size as u32, 0]);
        set_option(&socket, SOL_XDP, libc::XDP_UMEM_REG, &registration)?;
        set_option(&socket, SOL_XDP, libc::XDP_UMEM_FILL_RING, &receiving.next_power_of_two())?;
        set_option(&socket, SOL_XDP, libc::XDP_RX_RING, &waiting)?;
        set_option(&socket, SOL_XDP, libc::XDP_UMEM_COMPLETION_RING, &sending.max(1))?;
        if sending > 0 {
            set_option(&socket, SOL_XDP, libc::XDP_TX_RING, &sending)?;
            let _ = set_option(&socket, SOL_XDP, XDP_MAX_TX_SKB_BUDGET, &sending);
            let _ = socket.set_send_buffer_size(sending as usize * FRAME);
        }
        let words = option::<32>(&socket, SOL_XDP, libc::XDP_MMAP_OFFSETS)
            .ok_or_else(io::Error::last_os_error)?;
        // SAFETY: the sizes are equal, and it holds only numbers.
        let at: libc::xdp_mmap_offsets = unsafe { std::mem::transmute(words) };

        let queue = Arc::new(XdpSocket { socket, frames, frame_size });
        let socket = &queue.socket;
        let mut rx = RxRings {
            received: Ring::map(socket, libc::XDP_PGOFF_RX_RING as _, at.rx, waiting)?,
            fill: Ring::map(
                socket,
                libc::XDP_UMEM_PGOFF_FILL_RING,
                at.fr,
                receiving.next_power_of_two(),
            )?,
            queue: queue.clone(),
        };
        let address = |frame: u32| u64::from(frame) * frame_size as u64;
        (0..receiving).for_each(|frame| rx.fill.push(address(frame)));
        rx.fill.publish();
        let tx = options.send_frames.map(|size| {
            io::Result::Ok(TxRings {
                sending: Ring::map(socket, libc::XDP_PGOFF_TX_RING as _, at.tx, size)?,
                completed: Ring::map(socket, libc::XDP_UMEM_PGOFF_COMPLETION_RING, at.cr, size)?,
                free: (receiving..receiving + size).map(address).collect(),
                queue: queue.clone(),
                zero_copy: options.card_frames.is_some(),
            })
        });
        let tx = tx.transpose()?;
        queue.bind(options)?;
        Ok((rx, tx))
    }

    /// It does not ask for `XDP_USE_NEED_WAKEUP`. With that, Intel's drivers stop the whole queue while
    /// our ring is full, and without it they drop just our datagram.
    fn bind(&self, options: &XdpSocketOptions) -> io::Result<()> {
        let address = libc::sockaddr_xdp {
            sxdp_family: libc::AF_XDP as _,
            sxdp_flags: options.card_frames.map_or(libc::XDP_COPY, |_| libc::XDP_ZEROCOPY),
            sxdp_ifindex: options.device,
            sxdp_queue_id: options.index,
            sxdp_shared_umem_fd: 0,
        };
        let began = Instant::now();
        loop {
            match crate::linux::bind(&self.socket, &address) {
                Err(error)
                    if error.raw_os_error() == Some(libc::EBUSY)
                        && began.elapsed() < RELEASE_TIMEOUT => {}
                result => return result,
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Frames that were lost for want of room.
    pub fn drops(&self) -> u64 {
        option::<12>(&self.socket, SOL_XDP, libc::XDP_STATISTICS).map_or(0, |words| {
            // SAFETY: the sizes are equal, and it holds only numbers.
            let counts: libc::xdp_statistics = unsafe { std::mem::transmute(words) };
            counts.rx_dropped + counts.rx_ring_full
        })
    }

    fn frame(&self, address: u64, len: usize) -> *mut [u8] {
        assert!(address as usize + len <= self.frames.len, "the kernel returns only our frames");
        std::ptr::slice_from_raw_parts_mut(self.frames.start.wrapping_add(address as usize), len)
    }
}

/// The half that receives.
#[derive(Debug)]
pub struct RxRings {
    received: Ring<xdp_desc>,
    fill: Ring<u64>,
    pub queue: Arc<XdpSocket>,
}

impl RxRings {
    pub fn frames(&self) -> usize {
        self.received.mask as usize + 1
    }

    pub fn has_frames(&self) -> bool {
        self.received.available() > 0
    }

    /// Hands over up to `most` frames, gives them back to the kernel, and returns whether more wait.
    #[inline]
    pub fn read(&mut self, most: u32, mut each: impl FnMut(&mut [u8])) -> bool {
        const PREFETCH: u32 = 4;
        let available = self.received.available();
        let count = available.min(most);
        for index in 0..count {
            if index + PREFETCH < available {
                let later = self.received.peek(index + PREFETCH);
                prefetch(self.queue.frames.start.wrapping_add(later.addr as usize));
            }
            let xdp_desc { addr, len, .. } = self.received.peek(index);
            // SAFETY: a frame is ours alone from the receive ring until the fill ring is published.
            each(unsafe { &mut *self.queue.frame(addr, len as usize) });
            self.fill.push(addr & !(self.queue.frame_size as u64 - 1));
        }
        self.received.release(count);
        self.fill.publish();
        self.has_frames()
    }
}

/// Another core or the card wrote the frame, so it is not in this core's cache.
#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch(frame: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    for line in 0..3 {
        // SAFETY: a prefetch accesses nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(frame.wrapping_add(64 * line).cast()) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: *const u8) {}

/// The half that sends.
#[derive(Debug)]
pub struct TxRings {
    sending: Ring<xdp_desc>,
    completed: Ring<u64>,
    /// The frame that came back last goes first, while it is still in cache.
    free: Vec<u64>,
    queue: Arc<XdpSocket>,
    zero_copy: bool,
}

impl TxRings {
    /// Queues the frame that `fill` writes and gives the length of, unless none is free.
    #[inline]
    pub fn push(&mut self, fill: impl FnOnce(&mut [u8]) -> usize) -> bool {
        if self.free.is_empty() {
            self.reclaim();
        }
        let Some(addr) = self.free.pop() else { return false };
        // SAFETY: a free frame is ours alone until it is published.
        let len = fill(unsafe { &mut *self.queue.frame(addr, FRAME) }) as u32;
        self.sending.push(xdp_desc { addr, len, options: 0 });
        true
    }

    /// Has the kernel send what is queued, and returns how many calls that took.
    pub fn kick(&mut self) -> usize {
        self.sending.publish();
        let (mut calls, mut left) = (0, self.sending.unconsumed());
        while left > 0 {
            // What it could not send stays in the ring, which says more than the error does.
            let _ = self.queue.socket.send_with_flags(&[], libc::MSG_DONTWAIT);
            calls += 1;
            let before = std::mem::replace(&mut left, self.sending.unconsumed());
            if self.zero_copy || left == before {
                break;
            }
        }
        self.reclaim();
        calls
    }

    /// Whether frames are queued that may need another [`kick`](Self::kick).
    pub fn has_unsent(&self) -> bool {
        self.sending.unconsumed() > 0
    }

    fn reclaim(&mut self) {
        let count = self.completed.available();
        self.free.extend((0..count).map(|index| self.completed.peek(index)));
        self.completed.release(count);
    }
}
