//! Opening sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Protocol, SockRef, Type};

use super::{Socket, SocketOptions, linux, windows};

impl Socket {
    /// Binds `count` sockets to one port, or just one where the system cannot spread datagrams over
    /// several. `[::]` takes IPv4 too, and stands for `0.0.0.0` on a host without IPv6.
    pub fn listen(
        address: SocketAddr,
        count: usize,
        options: &SocketOptions,
    ) -> io::Result<Vec<Socket>> {
        // The first is bound without SO_REUSEPORT and gains it afterwards, so that it fails if the
        // port is taken, even by another drumfire.
        let first = or_without_ipv6(address, |address| Socket::open(address, false, options))?;
        first.warn_of_small_buffer(options)?;
        let (address, mut sockets) = (first.address, vec![first]);
        if count > 1 && options.is_batched() {
            linux::share_port(&SockRef::from(&sockets[0].udp))?;
            for _ in 1..count {
                sockets.push(Socket::open(address, true, options)?);
            }
        }
        Ok(sockets)
    }

    /// A socket on a free port from which to reach `server`. It is not connected, so it goes on
    /// working when the machine's address changes.
    pub fn towards(server: SocketAddr, options: &SocketOptions) -> io::Result<Socket> {
        let local: SocketAddr = match (server.is_ipv4(), server.ip().is_loopback()) {
            (true, true) => (Ipv4Addr::LOCALHOST, 0).into(),
            (true, false) => (Ipv4Addr::UNSPECIFIED, 0).into(),
            (false, true) => (Ipv6Addr::LOCALHOST, 0).into(),
            (false, false) => (Ipv6Addr::UNSPECIFIED, 0).into(),
        };
        Socket::open(local, false, options)
    }

    fn open(address: SocketAddr, shared: bool, options: &SocketOptions) -> io::Result<Socket> {
        let socket =
            socket2::Socket::new(Domain::for_address(address), Type::DGRAM, Some(Protocol::UDP))?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        // Some systems refuse a size over their limit, where Linux grants what it can.
        let _ = socket.set_recv_buffer_size(options.receive_buffer);
        let _ = socket.set_send_buffer_size(options.send_buffer);
        if shared {
            linux::share_port(&socket)?;
        }
        if options.is_batched() {
            linux::configure(&socket, address, options.offload)?;
        }
        linux::forbid_fragments(&socket);
        windows::prepare(&socket)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        let udp = std::net::UdpSocket::from(socket);
        Ok(Socket { address: udp.local_addr()?, udp, broken: false.into(), xdp: None })
    }

    /// A small send buffer needs no warning, since what does not fit in it waits.
    fn warn_of_small_buffer(&self, options: &SocketOptions) -> io::Result<()> {
        // Linux reports twice what it granted, the other half being for its own bookkeeping.
        let overhead = if linux::AVAILABLE { 2 } else { 1 };
        let granted = SockRef::from(&self.udp).recv_buffer_size()? / overhead;
        let asked = options.receive_buffer;
        if granted < asked {
            tracing::warn!(
                "bursts may be dropped: asked for a receive buffer of {asked} bytes and got \
                 {granted} (sysctl -w net.core.rmem_max={asked})"
            );
        }
        Ok(())
    }
}

/// Opens `address`, where `[::]` stands for `0.0.0.0` on a host without IPv6.
pub fn or_without_ipv6<T>(
    address: SocketAddr,
    open: impl Fn(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    match open(address) {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && !is_taken(&error) => {
            open((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        result => result,
    }
}

fn is_taken(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::AddrInUse | io::ErrorKind::PermissionDenied)
}
