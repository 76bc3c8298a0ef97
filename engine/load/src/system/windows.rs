//! Files, limits, clocks and the poller on Windows.

use std::collections::HashMap;
use std::io;
use std::net::UdpSocket;
use std::os::windows::process::CommandExt;
use std::path::{Component, Path, Prefix};
use std::process::Command;
use std::time::Duration;

use drumfire_udp::windows::FineTimers;
pub use drumfire_udp::windows::{process_cpu_time, thread_cpu_time};
use mio::{Events, Interest, Poll, Token};

/// Windows has 16,384 ports to give out, for all programs together.
pub const MAX_SOCKETS: usize = 10_000;

/// Here `mio` watches only sockets that it owns, so it gets a second handle to each. It reports one
/// only once, unless the reads go through it or it is told again.
#[derive(Debug)]
pub struct Poller {
    handles: HashMap<Token, mio::net::UdpSocket>,
    poll: Poll,
    reported: Vec<Token>,
    _timers: FineTimers,
}

impl Poller {
    pub fn new() -> io::Result<Poller> {
        let (handles, reported) = Default::default();
        Ok(Poller { handles, poll: Poll::new()?, reported, _timers: FineTimers::request() })
    }

    /// Watches the socket until another gets its index.
    pub fn watch(&mut self, index: usize, socket: &UdpSocket) -> io::Result<()> {
        let mut handle = mio::net::UdpSocket::from_std(socket.try_clone()?);
        self.poll.registry().register(&mut handle, Token(index), Interest::READABLE)?;
        self.handles.insert(Token(index), handle);
        Ok(())
    }

    /// The timeout is rounded up to a millisecond.
    pub fn wait(&mut self, events: &mut Events, timeout: Duration) -> io::Result<()> {
        for token in self.reported.drain(..) {
            let handle = self.handles.get_mut(&token).expect("only watched sockets are reported");
            self.poll.registry().reregister(handle, token, Interest::READABLE)?;
        }
        self.poll.poll(events, Some(timeout))?;
        self.reported.extend(events.iter().map(|event| event.token()));
        Ok(())
    }
}

/// There is no such limit.
pub fn raise_file_limit(needed: u64) -> u64 {
    needed
}

/// There is no such limit.
pub fn survive_size_limit() -> io::Result<()> {
    Ok(())
}

/// Whether the name is one such as `NUL`, `CON` or `\\.\pipe\report`.
pub fn is_device(path: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    let Some(Component::Prefix(prefix)) = path.components().next() else { return false };
    matches!(prefix.kind(), Prefix::DeviceNS(_))
}

/// Ctrl-C goes to a whole process group, and our server must outlast its players.
pub fn apart_from_ctrl_c(command: &mut Command) -> &mut Command {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    command.creation_flags(CREATE_NEW_PROCESS_GROUP)
}
