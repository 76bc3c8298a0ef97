//! Many threadless clients on one thread, with their sockets and one timer heap. Every load thread
//! has a driver, and so do the benchmarks.

mod sockets;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};
use std::{io, mem};

use drumfire::{Config, Recipient, ThreadlessClient};
use drumfire_udp::{Reader, SendQueue, Writer};

use self::sockets::Sockets;
use crate::tally::Flow;

const READ_BATCH: usize = 16;
const WRITE_BATCH: usize = 64;
/// The most timers that run between two waits, so that a driver that is behind still reads.
const TIMER_BATCH: usize = 1024;
/// How often a full socket is tried.
const RETRY: Duration = Duration::from_millis(1);

/// Carries the datagrams of many [`ThreadlessClient`]s, for a tool that has a loop of its own. Bots
/// do not need it.
///
/// Clients are numbered from 0 as they are added. After each [`wait`](Self::wait), take them from
/// [`next_ready`](Self::next_ready), poll each, and [`transmit`](Self::transmit) for it.
#[derive(Debug)]
pub struct Driver {
    server: SocketAddr,
    clients: Vec<Slot>,
    sockets: Sockets,
    /// Client `n` uses socket `n % max_sockets`. Neighbours, whom a server often serves one after
    /// the other, thus differ in their ports, and it cannot save work by sending to them as one.
    max_sockets: usize,
    recipients: HashMap<Recipient, usize>,
    timers: BinaryHeap<Reverse<(Instant, usize)>>,
    /// When the last wait ended, and how many more timers may run before the next.
    woke: (Instant, usize),
    readable: VecDeque<usize>,
    ready: VecDeque<usize>,
    reader: Reader,
    writer: Writer,
    outgoing: SendQueue,
    /// The time within which `sent` and `received` count.
    pub(crate) measured: Option<Range<Instant>>,
    pub(crate) sent: Flow,
    pub(crate) received: Flow,
}

#[derive(Debug)]
struct Slot {
    client: ThreadlessClient,
    /// Its key in `recipients`.
    recipient: Option<Recipient>,
    /// Its earliest entry in `timers`; any other entry for it is stale.
    timer: Option<Instant>,
    /// Whether it is in `ready`.
    is_ready: bool,
}

impl Driver {
    /// The sockets follow the `network` settings of `config`. Each client has one of its own until
    /// there are `max_sockets`, and further clients share those.
    pub fn new(server: SocketAddr, config: &Config, max_sockets: usize) -> io::Result<Driver> {
        let options = drumfire::plan::socket_options(config);
        Ok(Driver {
            server,
            clients: Vec::new(),
            sockets: Sockets::new(server, options)?,
            max_sockets: max_sockets.max(1),
            recipients: HashMap::new(),
            timers: BinaryHeap::new(),
            woke: (Instant::now(), 0),
            readable: VecDeque::new(),
            ready: VecDeque::new(),
            reader: Reader::new(&options, READ_BATCH),
            writer: Writer::new(&options),
            outgoing: SendQueue::default(),
            measured: None,
            sent: Flow::default(),
            received: Flow::default(),
        })
    }

    /// Returns the client's number. Its handshake leaves with its first `transmit`.
    pub fn add(&mut self, client: ThreadlessClient) -> io::Result<usize> {
        let number = self.clients.len();
        if number < self.max_sockets {
            self.sockets.open(number)?;
        }
        self.clients.push(Slot { client, recipient: None, timer: None, is_ready: false });
        Ok(number)
    }

    /// Gives a number to a new client, who gets a new port unless the socket is shared.
    pub fn replace(&mut self, number: usize, client: ThreadlessClient) -> io::Result<()> {
        if !self.is_shared(number % self.max_sockets) {
            self.sockets.open(number)?;
        }
        self.clients[number].client = client;
        Ok(())
    }

    /// The client with this number, to poll it and to queue messages.
    pub fn client(&mut self, number: usize) -> &mut ThreadlessClient {
        &mut self.clients[number].client
    }

    /// Datagrams that met a full receive buffer.
    pub fn socket_drops(&self) -> u64 {
        self.sockets.kernel_drops()
    }

    /// Waits until a datagram has come or a timer is due, but not past `limit`.
    pub fn wait(&mut self, limit: Instant) -> io::Result<()> {
        let until = match self.ready.is_empty() && self.readable.is_empty() {
            true => self.timers.peek().map_or(limit, |Reverse((at, _))| limit.min(*at)),
            false => Instant::now(),
        };
        self.sockets.wait(until, &mut self.readable)?;
        self.woke = (Instant::now(), TIMER_BATCH);
        Ok(())
    }

    /// The next client that has been given a datagram, or whose timer was due at the last wait.
    pub fn next_ready(&mut self) -> Option<usize> {
        loop {
            if let Some(number) = self.ready.pop_front() {
                self.clients[number].is_ready = false;
                return Some(number);
            }
            match self.readable.pop_front() {
                Some(socket) => self.read_socket(socket),
                None => return self.next_timer(),
            }
        }
    }

    /// Has the client come from `next_ready` by then, whatever its connection needs.
    pub fn wake_at(&mut self, number: usize, at: Instant) {
        let timer = &mut self.clients[number].timer;
        if timer.is_none_or(|armed| at < armed) {
            *timer = Some(at);
            self.timers.push(Reverse((at, number)));
        }
    }

    /// Empties the client's socket without waiting, for a caller who is about to poll the client.
    pub fn read(&mut self, number: usize) {
        self.read_socket(number % self.max_sockets);
        if self.ready.back() == Some(&number) {
            self.ready.pop_back();
            self.clients[number].is_ready = false;
        }
    }

    /// Flushes the client, sends all that is due, and sets its timer.
    pub fn transmit(&mut self, number: usize, now: Instant) {
        let Driver { outgoing, writer, .. } = self;
        let client = &mut self.clients[number].client;
        let entry = &mut self.sockets.list[number % self.max_sockets];
        client.flush(now);
        if let Some(unsent) = &mut entry.unsent {
            unsent.write(writer, &entry.socket);
            entry.unsent.take_if(|unsent| unsent.is_empty());
        }
        while entry.unsent.is_none() {
            while outgoing.len() < WRITE_BATCH && client.transmit_to(self.server, now, outgoing) {}
            let (count, bytes) = (outgoing.len(), outgoing.bytes.len() as u64);
            if count > 0 && outgoing.write(writer, &entry.socket).taken() < count {
                entry.unsent = Some(Box::new(mem::take(outgoing)));
            }
            if self.measured.as_ref().is_some_and(|window| window.contains(&now)) {
                self.sent += Flow { count: count as u64, bytes };
            }
            if count < WRITE_BATCH {
                break;
            }
        }
        let due = if entry.unsent.is_some() { Some(now + RETRY) } else { client.deadline() };
        due.into_iter().for_each(|due| self.wake_at(number, due));
        self.update_recipient(number);
    }

    fn is_shared(&self, socket: usize) -> bool {
        self.clients.len() - socket > self.max_sockets
    }

    /// The server names a client only after hearing from it, so after a transmit is soon enough.
    fn update_recipient(&mut self, number: usize) {
        let slot = &mut self.clients[number];
        let new = slot.client.recipient();
        if new == slot.recipient {
            return;
        }
        // The server may have given a departed client's id to another.
        let old = mem::replace(&mut slot.recipient, new);
        if let Some(old) = old.filter(|old| self.recipients.get(old) == Some(&number)) {
            self.recipients.remove(&old);
        }
        self.recipients.extend(new.map(|new| (new, number)));
    }

    fn read_socket(&mut self, socket: usize) {
        let is_shared = self.is_shared(socket);
        let Driver { clients, recipients, ready, reader, measured, received, .. } = self;
        while reader.read(&self.sockets.list[socket].socket, |datagram| {
            if measured.as_ref().is_some_and(|window| window.contains(&datagram.arrived)) {
                received.add(datagram.data.len());
            }
            let numbers = match is_shared.then(|| Recipient::of(datagram.data)).flatten() {
                Some(named) => recipients.get(&named).map_or(0..0, |number| *number..number + 1),
                None => socket..clients.len(),
            };
            for number in numbers.step_by(self.max_sockets) {
                let slot = &mut clients[number];
                slot.client.receive(datagram.data, datagram.arrived);
                if !slot.is_ready {
                    slot.is_ready = true;
                    ready.push_back(number);
                }
            }
        }) {}
    }

    fn next_timer(&mut self) -> Option<usize> {
        loop {
            let (woke, left) = self.woke;
            let &Reverse((at, number)) =
                self.timers.peek().filter(|Reverse((at, _))| *at <= woke)?;
            self.woke.1 = left.checked_sub(1)?;
            self.timers.pop();
            if self.clients[number].timer.take_if(|armed| *armed == at).is_some() {
                return Some(number);
            }
        }
    }
}
