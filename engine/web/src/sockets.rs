//! The gateway's port, and how its TCP connections are written to.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use drumfire_udp::{or_without_ipv6, prepare_socket};
use socket2::{Domain, SockRef, Socket, Type};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;

const UDP_BUFFER: usize = 4 << 20;
/// A free TCP port is seldom taken on UDP.
const PORT_TRIES: usize = 32;

/// Binds the same port on TCP and on UDP. `[::]` takes IPv4 too.
pub fn bind(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    // Windows denies a port that it has reserved, or that another socket holds exclusively.
    let is_taken = |error: &io::Error| {
        matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied)
    };
    let mut tries = 1..PORT_TRIES;
    loop {
        match or_without_ipv6(address, bind_both) {
            Err(error) if address.port() == 0 && is_taken(&error) && tries.next().is_some() => {}
            outcome => return outcome,
        }
    }
}

fn bind_both(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let open = |kind| {
        let socket = Socket::new(Domain::for_address(address), kind, None)?;
        if address.is_ipv6() {
            socket.set_only_v6(false)?;
        }
        socket.set_nonblocking(true).map(|()| socket)
    };
    let (tcp, udp) = (open(Type::STREAM)?, open(Type::DGRAM)?);
    // So that a restart need not wait for the old connections. On Windows it would share the port.
    tcp.set_reuse_address(cfg!(unix))?;
    tcp.bind(&address.into())?;
    tcp.listen(1024)?;
    // Some systems refuse a size over their limit, and the default will do.
    let _ = (udp.set_recv_buffer_size(UDP_BUFFER), udp.set_send_buffer_size(UDP_BUFFER));
    prepare_socket(&udp)?;
    udp.bind(&tcp.local_addr()?)?;
    Ok((tcp.into(), udp.into()))
}

/// How many more files the process may open.
pub fn free_files() -> usize {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        let open = std::fs::read_dir("/dev/fd").map_or(0, Iterator::count);
        return usize::try_from(limit).unwrap_or(usize::MAX).saturating_sub(open);
    }
    usize::MAX
}

#[cfg(feature = "settings")]
pub fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        // macOS calls its hard limit infinite, and refuses more than this.
        let raised = current.map(|current| current.max(maximum.unwrap_or(10_240)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current: raised, maximum });
    }
}

/// A TCP connection that takes a write only when all but the last has been sent. What a slow peer
/// has no room for then waits outside the kernel, where it can still be dropped.
#[derive(Debug)]
pub struct ShortQueued(TcpStream);

impl ShortQueued {
    pub fn new(stream: TcpStream) -> io::Result<ShortQueued> {
        stream.set_nodelay(true)?;
        system::limit_unsent(&SockRef::from(&stream));
        Ok(ShortQueued(stream))
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::time::Duration;

    /// Without `MSG_EOR`, Linux adds to an unsent segment, up to 64 KiB, whatever the limit.
    pub const SEND_FLAGS: i32 = libc::MSG_EOR | libc::MSG_NOSIGNAL;

    /// A sandbox may lack either option, and the connection still works.
    pub fn limit_unsent(socket: &socket2::Socket) {
        let _ = socket.set_tcp_notsent_lowat(2048);
        let _ = socket.set_tcp_user_timeout(Some(Duration::from_secs(120)));
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub const SEND_FLAGS: i32 = 0;

    /// This counts what is in flight too, so it cannot be as small.
    pub fn limit_unsent(socket: &socket2::Socket) {
        let _ = socket.set_send_buffer_size(64 << 10);
    }
}

impl AsyncRead for ShortQueued {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl AsyncWrite for ShortQueued {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.poll_write_ready(cx))?;
            let send = || SockRef::from(&self.0).send_with_flags(bytes, system::SEND_FLAGS);
            match self.0.try_io(Interest::WRITABLE, send) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
