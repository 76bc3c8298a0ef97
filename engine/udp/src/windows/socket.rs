//! Making a Winsock UDP socket behave as other systems' do.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::windows::io::AsRawSocket;
use std::ptr::{from_ref, null_mut};

use windows_sys::Win32::Networking::WinSock::{
    SIO_UDP_CONNRESET, SIO_UDP_NETRESET, SO_EXCLUSIVEADDRUSE, SOCKET, SOL_SOCKET, WSAENETRESET,
    WSAIoctl, setsockopt,
};

/// Call it on a UDP socket, before the bind.
pub fn prepare(socket: &socket2::Socket) -> io::Result<()> {
    let (socket, on, off) = (socket.as_raw_socket() as SOCKET, 1u32, 0u32);
    // Each ICMP "port unreachable" or "time exceeded" would otherwise fail one read, which anybody
    // could use to keep a server busy. Where this is refused, the reader skips those failures.
    for report in [SIO_UDP_CONNRESET, SIO_UDP_NETRESET] {
        let (input, mut len) = (from_ref(&off).cast(), 0);
        // SAFETY: the socket is open, the input has the four bytes stated, and with no overlapped
        // structure the call keeps no pointer.
        unsafe { WSAIoctl(socket, report, input, 4, null_mut(), 0, &mut len, null_mut(), None) };
    }
    // Without it, a second program can bind one address of a wildcard socket's port, and take the
    // datagrams for that address.
    // SAFETY: the socket is open, and the value has the four bytes stated.
    match unsafe { setsockopt(socket, SOL_SOCKET, SO_EXCLUSIVEADDRUSE, from_ref(&on).cast(), 4) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// "Time exceeded", for which the standard library has no kind of error.
pub fn is_icmp_report(error: &io::Error) -> bool {
    error.raw_os_error() == Some(WSAENETRESET)
}

/// Other systems take `0.0.0.0` and `[::]`, which a server prints as its address, for this host.
pub fn destination(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}
