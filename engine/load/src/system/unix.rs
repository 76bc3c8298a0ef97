//! Files, limits, clocks and the poller on Unix.

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rustix::event::{PollFd, PollFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

/// Linux has 28,232 ports to give out, and finds a free one ever more slowly as they fill.
pub const MAX_SOCKETS: usize = 20_000;

#[derive(Debug)]
pub struct Poller(Poll);

impl Poller {
    pub fn new() -> io::Result<Poller> {
        Poll::new().map(Poller)
    }

    /// Watches the socket until it is closed.
    pub fn watch(&mut self, index: usize, socket: &UdpSocket) -> io::Result<()> {
        let source = &mut SourceFd(&socket.as_raw_fd());
        self.0.registry().register(source, Token(index), Interest::READABLE)
    }

    /// Each socket that is reported must be read until it is empty.
    pub fn wait(&mut self, events: &mut Events, timeout: Duration) -> io::Result<()> {
        // The poller counts whole milliseconds, so a shorter wait is spent on its descriptor.
        if let Ok(short) = timeout.try_into()
            && (Duration::from_nanos(1)..Duration::from_millis(1)).contains(&timeout)
        {
            let poller = self.0.registry().as_fd();
            let _ = rustix::event::poll(&mut [PollFd::new(&poller, PollFlags::IN)], Some(&short));
        }
        self.0.poll(events, Some(Duration::from_millis(timeout.as_millis() as u64)))
    }
}

/// Returns the new limit on open files, or `needed` if that is less.
pub fn raise_file_limit(needed: u64) -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let Some(current) = current.filter(|current| *current < needed) else { return needed };
    // A hard limit gives way only to a privileged process.
    let mut limits = [needed, maximum.unwrap_or(needed).min(needed)].into_iter();
    let set = |limit: &u64| {
        let maximum = maximum.map(|most| most.max(*limit));
        setrlimit(Resource::Nofile, Rlimit { current: Some(*limit), maximum }).is_ok()
    };
    limits.find(set).unwrap_or(current)
}

/// Makes a write past `ulimit -f` fail. By default it kills the process.
pub fn survive_size_limit() -> io::Result<()> {
    signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default()).map(drop)
}

pub fn process_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Whether the name is that of one of the process's own descriptors. Those may lead on to a file,
/// which is then the shell's and not ours to replace.
pub fn is_device(path: &Path) -> bool {
    let devices = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    devices.iter().any(|name| path.starts_with(name))
}

/// Ctrl-C goes to a whole process group, and our server must outlast its players.
pub fn apart_from_ctrl_c(command: &mut Command) -> &mut Command {
    command.process_group(0)
}
