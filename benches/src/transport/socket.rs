//! Loopback sockets, set up alike for every contender.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use socket2::SockRef;

use crate::clock::{self, Time};

pub const LOOPBACK: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);
/// Larger than any contender's datagram.
pub const DATAGRAM_ROOM: usize = 2048;
/// The kernel grants at most `net.core.rmem_max` and `wmem_max`, to everyone alike.
const BUFFER_BYTES: usize = 8 << 20;

/// A non-blocking socket on a free loopback port, with large buffers.
pub fn bind() -> io::Result<UdpSocket> {
    let socket = UdpSocket::bind(LOOPBACK)?;
    socket.set_nonblocking(true)?;
    enlarge(socket.as_fd())?;
    Ok(socket)
}

pub fn enlarge(socket: BorrowedFd) -> io::Result<()> {
    let socket = SockRef::from(&socket);
    socket.set_recv_buffer_size(BUFFER_BYTES)?;
    socket.set_send_buffer_size(BUFFER_BYTES)
}

/// Blocks until one of the sockets can be read, at most until `deadline`.
pub fn wait<'a>(
    sockets: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Time,
) -> io::Result<()> {
    let mut watched: Vec<_> =
        sockets.into_iter().map(|socket| PollFd::new(socket, PollFlags::POLLIN)).collect();
    match ppoll(&mut watched, Some(clock::until(deadline).into()), None) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Turns a non-blocking call's "not now" into `None`.
pub fn ready<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
        other => other.map(Some),
    }
}
