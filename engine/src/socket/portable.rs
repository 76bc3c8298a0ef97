//! One standard-library call for each datagram, on a socket that does not block.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use super::{Datagrams, Received, Socket};
use crate::protocol::counters::{Counter, Counters};
use crate::protocol::player::Route;

/// Holds any datagram, since Windows makes an error of one that does not fit.
const BUFFER: usize = 1 << 16;

#[derive(Debug)]
pub struct Reader {
    buffer: Vec<u8>,
    batch: usize,
}

impl Reader {
    pub fn new(batch: usize) -> Reader {
        Reader { buffer: vec![0; BUFFER], batch }
    }

    pub fn read(&mut self, socket: &Socket, each: &mut impl FnMut(Received<'_>)) -> bool {
        for _ in 0..self.batch {
            match socket.udp.recv_from(&mut self.buffer) {
                Ok((0, from)) if from == own_address(socket) => {}
                Ok((len, from)) => {
                    each(Received {
                        data: &mut self.buffer[..len],
                        route: Route::to(from),
                        arrived: Instant::now(),
                    });
                }
                Err(error) if is_loss(&error) => {}
                Err(_) => return false,
            }
        }
        true
    }
}

/// Windows reports an ICMP answer to an earlier datagram as a reset on the next read. That datagram
/// is lost, and the socket is fine.
fn is_loss(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused | ErrorKind::Interrupted
    )
}

/// Returns the last error, if there was any.
pub fn write(
    socket: &UdpSocket,
    datagrams: &Datagrams,
    counters: &mut Counters,
) -> Option<io::Error> {
    let mut failure = None;
    for (datagram, data) in datagrams.iter() {
        counters[Counter::SendCalls] += 1;
        match socket.send_to(data, datagram.route.remote) {
            Ok(len) => {
                counters[Counter::DatagramsSent] += 1;
                counters[Counter::BytesSent] += len as u64;
            }
            Err(error) => {
                counters[Counter::DroppedSendError] += 1;
                failure = Some(error);
            }
        }
    }
    failure
}

/// The standard library can wait for a socket only by blocking on it.
pub fn wait(socket: &UdpSocket, timeout: Duration) {
    let timeout = timeout.max(Duration::from_micros(1));
    if socket.set_read_timeout(Some(timeout)).and_then(|()| socket.set_nonblocking(false)).is_ok() {
        // A datagram, a timeout and an error all end the wait alike.
        let _ = socket.peek_from(&mut [0]);
        let _ = socket.set_nonblocking(true);
    }
}

/// Wakes a wait with an empty datagram from the socket to itself.
pub fn ring(socket: &Socket) {
    // If the buffer is too full for it, the waiter is awake anyway.
    let _ = socket.udp.send_to(&[], own_address(socket));
}

fn own_address(socket: &Socket) -> SocketAddr {
    match socket.address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, socket.address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, socket.address.port()).into(),
        _ => socket.address,
    }
}
