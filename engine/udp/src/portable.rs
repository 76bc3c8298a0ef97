//! One standard-library call for each datagram.

use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::time::Instant;

use super::{Outgoing, Received, Written, linux, windows};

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

    pub fn read(
        &mut self,
        socket: &UdpSocket,
        each: &mut impl FnMut(Received<'_>),
    ) -> io::Result<bool> {
        for _ in 0..self.batch {
            match socket.recv_from(&mut self.buffer) {
                Ok((len, remote)) => {
                    let data = &mut self.buffer[..len];
                    each(Received { data, remote, local: None, arrived: Instant::now() });
                }
                Err(error) if is_loss(&error) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}

/// Windows reports an ICMP answer to an earlier datagram as a reset on the next read. That datagram
/// is lost, and the socket is fine.
fn is_loss(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused | ErrorKind::Interrupted
    ) || windows::is_icmp_report(error)
}

pub fn write(socket: &UdpSocket, bytes: &[u8], batch: &[impl Outgoing]) -> Written {
    let mut written = Written::default();
    while let Some(datagram) = batch.get(written.taken()) {
        let send = || socket.send_to(&bytes[datagram.range()], datagram.remote());
        let retry = |error| linux::retry_oversized(error, socket, datagram.may_fragment(), send);
        match send().map(Some).or_else(retry) {
            Ok(None) => written.sent += 1,
            Ok(Some(len)) => {
                written.calls += 1;
                written.sent += 1;
                written.sent_bytes += len;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => written.refuse(1, error),
        }
    }
    written
}
