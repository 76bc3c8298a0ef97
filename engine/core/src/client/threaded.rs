//! A [`ThreadlessClient`] and its sockets, behind a lock that the game's thread and `df-client` share.

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use drumfire_proto::counters::Counter;
use drumfire_udp::{Interest, Reader, SendBuffer, SendQueue, SocketPoller};
use parking_lot::{Condvar, Mutex};

use super::paths::{Addresses, Paths};
use super::threadless::ThreadlessClient;
use crate::plan::socket_options;
use crate::runtime::threads::{HEARTBEAT, panic_message};
use crate::{Config, Error, Reason};

const THREAD: &str = "df-client";
const SEND_BATCH: usize = 108;
/// So many datagrams are packed without asking the socket whether it has room.
const SMALL_BATCH: usize = 4;
/// How often a full socket is tried. The system calls it writable only once much of it is free.
const RETRY: Duration = Duration::from_millis(10);
/// How often the connection's timers run while the socket is full.
const TIMER_INTERVAL: Duration = Duration::from_millis(250);

/// Dropping it closes the connection, and waits for the thread, which ends with that.
#[derive(Debug)]
pub struct Threaded {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug)]
struct Shared {
    core: Mutex<Core>,
    /// Signalled when there are events.
    news: Condvar,
    poller: SocketPoller,
    server: SocketAddr,
    failure: OnceLock<String>,
}

#[derive(Debug)]
struct Core {
    client: ThreadlessClient,
    paths: Paths,
    /// What the socket had no room for. While there is any, the rest waits in the connection, where
    /// expiry and priority apply.
    batch: SendQueue,
    last_packed: Instant,
    /// When the network thread will wake by itself, and what about the socket wakes it sooner.
    wakes_at: Instant,
    wakes_on: Interest,
}

impl Threaded {
    pub fn start(server: SocketAddr, all: &Addresses, config: &Config) -> Result<Threaded, Error> {
        let (options, now) = (socket_options(config), Instant::now());
        let client = ThreadlessClient::new(server, config, now)?;
        let core = Mutex::new(Core {
            client,
            paths: Paths::new(server, all.clone(), config)?,
            batch: SendQueue::default(),
            last_packed: now,
            wakes_at: now,
            wakes_on: Interest::Read,
        });
        let poller = SocketPoller::new(&options)?;
        let shared = Arc::new(Shared {
            core,
            news: Condvar::new(),
            poller,
            server,
            failure: OnceLock::new(),
        });
        let (network, mut reader) = (shared.clone(), Reader::new(&options, 16));
        let thread = std::thread::Builder::new().name(THREAD.into()).spawn(move || {
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| network.run(&mut reader))) {
                let _waiters_are_asleep = network.core.lock();
                let _ = network.failure.set(panic_message(&*panic));
                network.news.notify_all();
            }
        })?;
        Ok(Threaded { shared, thread: Some(thread) })
    }

    pub fn server(&self) -> SocketAddr {
        self.shared.server
    }

    /// Fails if the network thread has panicked.
    pub fn check(&self) -> Result<(), Error> {
        let failure = self.shared.failure.get().cloned();
        failure.map_or(Ok(()), |message| Err(Error::Thread { thread: THREAD.into(), message }))
    }

    /// For what gives the client nothing to send.
    pub fn with<T>(&self, look: impl FnOnce(&mut ThreadlessClient) -> T) -> T {
        look(&mut self.shared.core.lock().client)
    }

    /// Acts on the game's thread, and sends what comes of it from there, which saves a wake-up.
    pub fn act<T>(&self, act: impl FnOnce(&mut ThreadlessClient, Instant) -> T) -> T {
        let mut core = self.shared.core.lock();
        let result = act(&mut core.client, Instant::now());
        if let Some(deadline) = core.pump()
            && (deadline < core.wakes_at || core.interest() != core.wakes_on)
        {
            core.wakes_at = deadline;
            core.wakes_on = core.interest();
            self.shared.poller.wake();
        }
        result
    }

    pub fn wait_for_events(&self, timeout: Duration) {
        let Shared { core, news, failure, .. } = &*self.shared;
        let waiting = |core: &mut Core| !core.client.has_events() && failure.get().is_none();
        news.wait_while_for(&mut core.lock(), waiting, timeout);
    }
}

impl Drop for Threaded {
    fn drop(&mut self) {
        if self.shared.failure.get().is_none() {
            self.act(|client, now| client.end(Reason::Shutdown, now));
        }
        self.shared.poller.wake();
        // A panic has already been caught and recorded.
        self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    /// The network thread, which ends with the connection.
    fn run(&self, reader: &mut Reader) {
        let mut sockets = Vec::new();
        loop {
            let mut guard = self.core.lock();
            let core = &mut *guard;
            let more = core.paths.read(reader, &mut core.client);
            core.paths.maintain(Instant::now());
            let deadline = core.pump();
            let (news, interest, now) = (core.client.has_events(), core.interest(), Instant::now());
            let timeout =
                deadline.map(|deadline| deadline.saturating_duration_since(now).min(HEARTBEAT));
            core.wakes_at = now + timeout.unwrap_or_default();
            core.wakes_on = interest;
            sockets.clear();
            sockets.extend(core.paths.sockets());
            drop(guard);
            if news {
                self.news.notify_all();
            }
            let interests = std::iter::once(interest).chain(std::iter::repeat(Interest::Read));
            match timeout {
                Some(timeout) if !more => {
                    self.poller.wait(sockets.iter().map(Arc::as_ref).zip(interests), timeout)
                }
                Some(_) => {}
                None => return,
            }
        }
    }
}

impl Core {
    /// Sends all that is due and that the socket takes, and returns when to do so again.
    fn pump(&mut self) -> Option<Instant> {
        let mut more = true;
        while self.write() && more {
            more = self.pack(SMALL_BATCH) && self.pack(self.room());
        }
        let due = if self.batch.is_empty() {
            self.client.deadline()?
        } else {
            self.run_timers();
            self.client.deadline().map(|_| Instant::now() + RETRY)?
        };
        Some(self.paths.deadline().map_or(due, |other| other.min(due)))
    }

    /// Returns whether the socket took the whole batch.
    fn write(&mut self) -> bool {
        if !self.batch.is_empty() {
            self.paths.write(&mut self.batch, &mut self.client.session.connection.thread.counters);
        }
        self.batch.is_empty()
    }

    /// Fills the batch up to `limit` datagrams, and returns whether there may be more.
    fn pack(&mut self, limit: usize) -> bool {
        let (now, before) = (Instant::now(), self.batch.len());
        self.last_packed = now;
        let server = self.paths.server();
        while self.batch.len() < limit && self.client.transmit_to(server, now, &mut self.batch) {}
        if self.batch.len() > before {
            let counters = &mut self.client.session.connection.thread.counters;
            self.paths.copy_newest(&self.batch, now, counters);
        }
        self.batch.len() >= limit
    }

    /// How many datagrams like those in the batch the socket would take now.
    fn room(&self) -> usize {
        let cost = SendBuffer::cost(self.batch.bytes.len() / SMALL_BATCH);
        let room = |buffer: SendBuffer| buffer.capacity.saturating_sub(buffer.used) / cost;
        self.paths.socket().send_buffer().map_or(SEND_BATCH, room).min(SEND_BATCH)
    }

    /// A full socket must not stop timeouts, expiry or a close. The connection runs its timers when it
    /// is asked for a datagram, so it is asked for one now and then.
    fn run_timers(&mut self) {
        if self.last_packed.elapsed() < TIMER_INTERVAL {
            return;
        }
        if self.batch.len() >= 2 * SEND_BATCH {
            self.batch.remove_first(1);
            self.client.session.connection.thread.counters[Counter::DroppedSendQueue] += 1;
        }
        self.pack(self.batch.len() + 1);
    }

    fn interest(&self) -> Interest {
        if self.batch.is_empty() { Interest::Read } else { Interest::ReadOrWrite }
    }
}
