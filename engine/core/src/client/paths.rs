//! A client's sockets, and which of the server's addresses it uses. Runs under the client's lock,
//! on `df-client` or the game's thread.
//!
//! All traffic takes the current path. A socket that the system takes away is replaced at once. When
//! the server falls silent or its address has no route, a search begins: some datagrams are copied
//! to each of the server's addresses, each through a new socket. The first path on which the server
//! is heard becomes the current one. To the server, that is a player whose address has changed.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use drumfire_proto::config::settings::Settings;
use drumfire_proto::counters::Counters;
use drumfire_proto::time::Time;
use drumfire_proto::wire::header::Header;
use drumfire_udp::{
    Reader, SendQueue, Socket, SocketOptions, SocketPoller, Writer, with_translations,
};

use super::threadless::ThreadlessClient;
use crate::Config;
use crate::plan::socket_options;
use crate::runtime::datagrams::count_written;

/// Longer than the gap between keepalives, which is at most a second and a tenth of the timeout.
const MAX_SILENCE: Duration = Duration::from_millis(1500);
const REPLACE_INTERVAL: Duration = Duration::from_millis(250);
/// How often a search opens the sockets that it lacks, since the network may have changed again.
const ROUND_INTERVAL: Duration = Duration::from_millis(500);
const COPY_INTERVAL: Duration = Duration::from_millis(50);
const TRIALS_PER_FAMILY: usize = (SocketPoller::MAX_SOCKETS - 1) / 2;

#[derive(Debug)]
pub struct Paths {
    current: Path,
    /// Not empty only during a search.
    trials: Vec<Path>,
    addresses: Addresses,
    translating: Option<JoinHandle<Vec<SocketAddr>>>,
    options: SocketOptions,
    writer: Writer,
    /// The connection's own record of when it last heard the server, and when we saw that change.
    heard: Option<(Time, Instant)>,
    /// The trial that last passed a datagram on, unless the current path has since.
    last_source: Option<usize>,
    max_silence: Duration,
    /// Whether the host has said, since the server was last heard, that it has no route.
    unroutable: bool,
    next_replacement: Instant,
    next_round: Instant,
    next_copy: Instant,
    copy: SendQueue,
}

#[derive(Debug)]
struct Path {
    socket: Arc<Socket>,
    server: SocketAddr,
}

impl Path {
    fn open(server: SocketAddr, options: &SocketOptions) -> io::Result<Path> {
        Ok(Path { socket: Arc::new(Socket::towards(server, options)?), server })
    }
}

/// All the addresses at which a server may be reached.
#[derive(Clone, Debug)]
pub struct Addresses {
    resolved: Vec<SocketAddr>,
    /// Those, with the system's NAT64 translations.
    pub candidates: Vec<SocketAddr>,
}

impl Addresses {
    pub fn new(resolved: Vec<SocketAddr>) -> Addresses {
        Addresses { candidates: with_translations(&resolved), resolved }
    }
}

impl Paths {
    pub fn new(server: SocketAddr, addresses: Addresses, config: &Config) -> io::Result<Paths> {
        let (options, now) = (socket_options(config), Instant::now());
        Ok(Paths {
            current: Path::open(server, &options)?,
            trials: Vec::new(),
            addresses,
            translating: None,
            writer: Writer::new(&options),
            options,
            heard: None,
            last_source: None,
            max_silence: MAX_SILENCE.min(Settings::of(config).timeout / 4),
            unroutable: false,
            next_replacement: now,
            next_round: now,
            next_copy: now,
            copy: SendQueue::default(),
        })
    }

    pub fn server(&self) -> SocketAddr {
        self.current.server
    }

    pub fn socket(&self) -> &Socket {
        &self.current.socket
    }

    /// The sockets to wait on, the current one first.
    pub fn sockets(&self) -> impl Iterator<Item = Arc<Socket>> {
        std::iter::once(&self.current).chain(&self.trials).map(|path| path.socket.clone())
    }

    /// Passes a batch from each socket to the client, and returns whether more may be there.
    pub fn read(&mut self, reader: &mut Reader, client: &mut ThreadlessClient) -> bool {
        let mut more = reader.read(&self.current.socket, |datagram| {
            self.last_source = None;
            client.receive(datagram.data, datagram.arrived);
        });
        self.note_answer(client);
        for index in 0..self.trials.len() {
            let Some(trial) = self.trials.get(index) else { break };
            more |= reader.read(&trial.socket, |datagram| {
                // Another address of a name may be another server, which must not reset us.
                if trial.server == self.current.server || Header::read(datagram.data).is_some() {
                    self.last_source = Some(index);
                    client.receive(datagram.data, datagram.arrived);
                }
            });
            self.note_answer(client);
        }
        more
    }

    /// Ends a search if the connection has accepted a datagram. The other paths are closed at once,
    /// or late datagrams on them would make the client switch back and forth.
    fn note_answer(&mut self, client: &ThreadlessClient) {
        let known = self.heard.map(|(time, _)| time);
        let Some(time) = client.session.connection.last_heard().filter(|time| Some(*time) != known)
        else {
            return;
        };
        self.heard = Some((time, Instant::now()));
        self.unroutable = false;
        if let Some(index) = self.last_source.take() {
            self.current = self.trials.swap_remove(index);
            tracing::debug!(server = %self.current.server, "moved to another path");
        }
        self.trials.clear();
    }

    /// Writes to the current path, and leaves in `batch` what its socket has no room for.
    pub fn write(&mut self, batch: &mut SendQueue, counters: &mut Counters) {
        batch.redirect(self.server());
        let written = batch.write(&mut self.writer, &self.current.socket);
        count_written(&written, counters);
        self.unroutable |= written.is_unroutable();
    }

    /// During a search, copies the newest datagram to every other path. The server drops duplicates.
    pub fn copy_newest(&mut self, batch: &SendQueue, now: Instant, counters: &mut Counters) {
        if self.trials.is_empty() || now < self.next_copy {
            return;
        }
        let Some(data) = batch.newest() else { return };
        self.next_copy = now + COPY_INTERVAL;
        for trial in &self.trials {
            self.copy.remove_first(self.copy.len());
            self.copy.bytes.extend_from_slice(data);
            self.copy.commit(trial.server, false, true);
            count_written(&self.copy.write(&mut self.writer, &trial.socket), counters);
        }
    }

    /// When [`maintain`](Self::maintain) next has something to do.
    pub fn deadline(&self) -> Option<Instant> {
        self.replacement_due().into_iter().chain(self.round_due()).min()
    }

    fn replacement_due(&self) -> Option<Instant> {
        self.current.socket.is_broken().then_some(self.next_replacement)
    }

    /// There is no search during the handshake, which is tied to one address and port.
    fn round_due(&self) -> Option<Instant> {
        let silence = if self.unroutable { Duration::ZERO } else { self.max_silence };
        self.heard.map(|(_, heard)| self.next_round.max(heard + silence))
    }

    /// Opens the sockets that are called for. One that cannot be opened is tried again later.
    pub fn maintain(&mut self, now: Instant) {
        if self.replacement_due().is_some_and(|due| due <= now) {
            self.next_replacement = now + REPLACE_INTERVAL;
            if let Ok(path) = Path::open(self.current.server, &self.options) {
                self.current = path;
            }
        }
        if self.round_due().is_some_and(|due| due <= now) {
            self.next_round = now + ROUND_INTERVAL;
            self.translate();
            self.open_trials();
        }
    }

    /// The current address gets a new socket too: the old one may be tied to a network that is gone.
    fn open_trials(&mut self) {
        let mut wanted = vec![self.current.server];
        for &address in &self.addresses.candidates {
            let family = wanted.iter().filter(|other| other.is_ipv6() == address.is_ipv6());
            if family.count() < TRIALS_PER_FAMILY && !wanted.contains(&address) {
                wanted.push(address);
            }
        }
        self.last_source = None;
        self.trials.retain(|trial| wanted.contains(&trial.server) && !trial.socket.is_broken());
        wanted.retain(|address| self.trials.iter().all(|trial| trial.server != *address));
        self.trials
            .extend(wanted.into_iter().flat_map(|address| Path::open(address, &self.options)));
    }

    /// A new network may have a NAT64 prefix of its own. Asking may take a name server, so a thread
    /// does it, and a later round of the search takes the answer.
    fn translate(&mut self) {
        if let Some(Ok(all)) =
            self.translating.take_if(|thread| thread.is_finished()).map(JoinHandle::join)
        {
            self.addresses.candidates = all;
        } else if self.translating.is_none()
            && self
                .addresses
                .resolved
                .iter()
                .any(|address| address.is_ipv4() && !address.ip().is_loopback())
        {
            let resolved = self.addresses.resolved.clone();
            let thread = std::thread::Builder::new().name("df-resolve".into());
            self.translating = thread.spawn(move || with_translations(&resolved)).ok();
        }
    }
}

/// A C program may unload the library once its clients are freed, so the thread must be gone. Only
/// Apple's look-up can be slow, and there a library with thread-local variables stays loaded.
impl Drop for Paths {
    fn drop(&mut self) {
        self.translating.take_if(|_| !cfg!(target_vendor = "apple")).map(JoinHandle::join);
    }
}
