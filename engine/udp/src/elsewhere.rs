//! Takes the place of the Linux module on other systems, so that no function needs a conditional.
//! Its types have no values, and only the portable back end runs.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use rustix::fd::BorrowedFd;

use super::{Outgoing, Received, SendBuffer, Written};

pub const AVAILABLE: bool = false;

pub fn configure(_: &socket2::Socket, _: SocketAddr, _: bool) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn share_port(_: &socket2::Socket) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn forbid_fragments(_: &socket2::Socket) {}

pub fn retry_oversized<T>(
    error: io::Error,
    _: &UdpSocket,
    _: bool,
    _: impl FnOnce() -> io::Result<T>,
) -> io::Result<Option<T>> {
    Err(error)
}

pub fn ask_for_slices(_: Duration) {}

pub fn thin(_: &UdpSocket, _: Option<super::Thinning>) -> std::io::Result<()> {
    Ok(())
}

pub fn steer(_: &UdpSocket, _: super::Steering, _: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn kernel_drops(_: &UdpSocket) -> u64 {
    0
}

pub fn send_buffer(_: &UdpSocket) -> Option<SendBuffer> {
    None
}

/// The private field keeps the compiler from calling the code that wraps one unreachable.
#[derive(Debug)]
pub struct Reader(Infallible);

impl Reader {
    pub fn new(_: usize, _: bool) -> Reader {
        unreachable!("callers check AVAILABLE")
    }

    pub fn read(&mut self, _: &UdpSocket, _: &mut impl FnMut(Received<'_>)) -> io::Result<bool> {
        match self.0 {}
    }
}

#[derive(Debug)]
pub enum Writer {}

impl Writer {
    pub fn new(_: bool) -> Writer {
        unreachable!("callers check AVAILABLE")
    }

    pub fn write(&mut self, _: &UdpSocket, _: &[u8], _: &[impl Outgoing]) -> Written {
        match *self {}
    }
}

#[derive(Debug)]
pub enum Event {}

impl Event {
    pub fn new() -> io::Result<Event> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn signal(&self) {
        match *self {}
    }

    pub fn clear(&self) {
        match *self {}
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        match *self {}
    }
}

pub mod xdp {
    use super::{BorrowedFd, Received, UdpSocket, Written, io};
    use crate::{SocketOptions, Thinning};

    pub type Shares = (Vec<(Queues, Receiver)>, Vec<Transmitter>);

    pub fn attach(
        _: &UdpSocket,
        _: &[usize],
        _: usize,
        _: crate::XdpOptions<'_>,
        _: &SocketOptions,
    ) -> io::Result<Shares> {
        let text = "only Linux has XDP: set network.backend to \"auto\"";
        Err(io::Error::new(io::ErrorKind::Unsupported, text))
    }

    #[derive(Debug)]
    pub enum Queues {}

    impl Queues {
        pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
            match *self {}
        }

        pub fn thin(&self, _: Option<Thinning>) {
            match *self {}
        }

        pub fn drops(&self) -> u64 {
            match *self {}
        }
    }

    #[derive(Debug)]
    pub enum Receiver {}

    impl Receiver {
        pub fn read(&mut self, _: &mut impl FnMut(Received<'_>)) -> bool {
            match *self {}
        }

        pub fn capacity(&self) -> usize {
            match *self {}
        }

        pub fn is_sockets_turn(&self) -> bool {
            match *self {}
        }
    }

    #[derive(Debug)]
    pub enum Transmitter {}

    impl Transmitter {
        pub fn write<D>(&mut self, _: &[u8], _: &[D], _: impl FnMut(&[D]) -> Written) -> Written {
            match *self {}
        }

        pub fn has_unsent(&self) -> bool {
            match *self {}
        }
    }
}
