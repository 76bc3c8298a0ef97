//! Takes the place of the Windows module on other systems, which need none of its remedies.

use std::io;
use std::net::SocketAddr;

pub fn prepare(_: &socket2::Socket) -> io::Result<()> {
    Ok(())
}

pub fn is_icmp_report(_: &io::Error) -> bool {
    false
}

pub fn destination(address: SocketAddr) -> SocketAddr {
    address
}

#[derive(Debug)]
pub struct FineTimers;

impl FineTimers {
    pub fn request() -> FineTimers {
        FineTimers
    }
}
