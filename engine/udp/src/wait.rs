//! Waiting for sockets, always by polling: Winsock calls a socket indeterminate once a blocking
//! receive on it has timed out. Unlike `epoll`, a poll costs arriving datagrams nothing while their
//! socket is not being watched, and on Linux its timeout is finer than a millisecond.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::time::Duration;

use parking_lot::RwLock;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fd::{AsFd, BorrowedFd};
use rustix::io::Errno;

use super::windows::FineTimers;
use super::{Socket, SocketOptions, linux};

/// The longest wait while something cannot be watched.
const UNWATCHED: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(3600);

/// Lets one thread wait for sockets, and others cut that wait short.
#[derive(Debug)]
pub struct SocketPoller {
    signal: Signal,
    _timers: FineTimers,
}

#[derive(Debug)]
enum Signal {
    Event(linux::Event),
    /// A socket that is connected to itself, since Windows polls nothing but sockets. The lock is for
    /// replacing it when the system takes it away.
    Loopback(RwLock<UdpSocket>),
}

/// What about a socket ends a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Read,
    ReadOrWrite,
}

impl SocketPoller {
    /// The most sockets in one wait.
    pub const MAX_SOCKETS: usize = 7;

    pub fn new(options: &SocketOptions) -> io::Result<SocketPoller> {
        let signal = match options.is_batched() {
            true => Signal::Event(linux::Event::new()?),
            false => Signal::Loopback(RwLock::new(open_loopback()?)),
        };
        Ok(SocketPoller { signal, _timers: FineTimers::request() })
    }

    /// Ends the wait that is going on, or else the next one.
    pub fn wake(&self) {
        match &self.signal {
            Signal::Event(event) => event.signal(),
            // If the socket is full or broken, the waiter is awake anyway.
            Signal::Loopback(lock) => {
                let _ = lock.read().send(&[0]);
            }
        }
    }

    /// Returns after `timeout`, a wake-up, or what is of interest about a socket; or earlier.
    pub fn wait<'a>(
        &self,
        sockets: impl IntoIterator<Item = (&'a Socket, Interest)>,
        timeout: Duration,
    ) {
        let lock = match &self.signal {
            Signal::Event(event) => {
                if !watch(event.descriptor(), sockets, timeout).is_empty() {
                    event.clear();
                }
                return;
            }
            Signal::Loopback(lock) => lock,
        };
        let loopback = lock.read();
        let events = watch(loopback.as_fd(), sockets, timeout);
        if events.is_empty() || (!is_hung_up(events) && clear_loopback(&loopback)) {
            return;
        }
        drop(loopback);
        match open_loopback() {
            Ok(new) => *lock.write() = new,
            Err(_) => std::thread::sleep(timeout.min(UNWATCHED)),
        }
    }
}

/// Returns once a datagram or an error can be read, after `timeout`, or earlier.
pub fn wait_readable(socket: &UdpSocket, timeout: Duration) {
    poll(&mut [PollFd::new(socket, PollFlags::IN)], timeout);
}

/// Waits, and returns the events of `signal`. A broken socket is left out: it is always ready.
fn watch<'a>(
    signal: BorrowedFd<'_>,
    sockets: impl IntoIterator<Item = (&'a Socket, Interest)>,
    mut timeout: Duration,
) -> PollFlags {
    let mut entries: [_; 1 + 2 * SocketPoller::MAX_SOCKETS] =
        std::array::from_fn(|_| PollFd::from_borrowed_fd(signal, PollFlags::IN));
    let (mut watched, mut count) = ([None; SocketPoller::MAX_SOCKETS], 0);
    for (socket, interest) in sockets {
        if socket.is_broken() {
            timeout = timeout.min(UNWATCHED);
            continue;
        }
        let flags = match interest {
            Interest::Read => PollFlags::IN,
            Interest::ReadOrWrite => PollFlags::IN | PollFlags::OUT,
        };
        entries[1 + count] = PollFd::new(&socket.udp, flags);
        watched[count] = Some(socket);
        count += 1;
    }
    let sockets = watched.into_iter().flatten();
    for queues in sockets.clone().filter_map(|socket| socket.xdp.as_ref()?.descriptor()) {
        count += 1;
        entries[count] = PollFd::from_borrowed_fd(queues, PollFlags::IN);
    }
    poll(&mut entries[..=count], timeout);
    for (socket, entry) in sockets.zip(&entries[1..]) {
        if is_hung_up(entry.revents()) {
            socket.set_broken(true);
        }
    }
    entries[0].revents()
}

fn poll(entries: &mut [PollFd<'_>], timeout: Duration) {
    let timeout = timeout.min(LONGEST);
    let limit = Timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos() as _ };
    if rustix::event::poll(entries, Some(&limit)).is_err_and(|error| error != Errno::INTR) {
        // The caller would spin for as long as the failure lasts.
        std::thread::sleep(timeout.min(Duration::from_millis(5)));
    }
}

fn is_hung_up(events: PollFlags) -> bool {
    events.intersects(PollFlags::HUP | PollFlags::NVAL)
}

fn open_loopback() -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))
        .or_else(|_| UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)))?;
    socket.set_nonblocking(true)?;
    socket.connect(socket.local_addr()?)?;
    Ok(socket)
}

/// Reads the wake-ups that have come, and returns whether the socket still works.
fn clear_loopback(socket: &UdpSocket) -> bool {
    let error = (0..64).find_map(|_| socket.recv(&mut [0]).err());
    error.is_none_or(|error| matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted))
}
