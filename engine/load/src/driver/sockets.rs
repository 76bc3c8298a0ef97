//! A driver's sockets, and the poller that says which of them can be read.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use drumfire_udp::{SendQueue, Socket, SocketOptions};
use mio::Events;

use crate::system::Poller;

/// The most sockets that one wait reports.
const EVENTS: usize = 1024;

#[derive(Debug)]
pub struct Sockets {
    pub list: Vec<Entry>,
    server: SocketAddr,
    options: SocketOptions,
    poller: Poller,
    events: Events,
    /// A socket joins the poller at the first wait, because on loopback the server's send pays for
    /// telling the poller, and a caller who never waits should not add that to the server's cost.
    unwatched: Vec<usize>,
    /// What the kernel dropped in the sockets that have been replaced.
    earlier_drops: u64,
}

#[derive(Debug)]
pub struct Entry {
    pub socket: Socket,
    /// What the socket had no room for.
    pub unsent: Option<Box<SendQueue>>,
    watched: bool,
}

impl Sockets {
    pub fn new(server: SocketAddr, options: SocketOptions) -> io::Result<Sockets> {
        let (poller, events) = (Poller::new()?, Events::with_capacity(EVENTS));
        let (list, unwatched) = Default::default();
        Ok(Sockets { list, server, options, poller, events, unwatched, earlier_drops: 0 })
    }

    /// Adds a socket at the end, or replaces the one at `index` with one on a new port.
    pub fn open(&mut self, index: usize) -> io::Result<()> {
        let socket = Socket::towards(self.server, &self.options)?;
        let new = Entry { socket, unsent: None, watched: false };
        let Some(entry) = self.list.get_mut(index) else {
            self.list.push(new);
            self.unwatched.push(index);
            return Ok(());
        };
        let old = std::mem::replace(entry, new);
        self.earlier_drops += old.socket.kernel_drops();
        self.unwatched.extend(old.watched.then_some(index));
        Ok(())
    }

    pub fn kernel_drops(&self) -> u64 {
        self.earlier_drops + self.list.iter().map(|entry| entry.socket.kernel_drops()).sum::<u64>()
    }

    /// Waits until some can be read, but not past `until`, and appends them to `readable`.
    pub fn wait(&mut self, until: Instant, readable: &mut VecDeque<usize>) -> io::Result<()> {
        for index in self.unwatched.drain(..) {
            self.poller.watch(index, self.list[index].socket.udp())?;
            self.list[index].watched = true;
        }
        match self.poller.wait(&mut self.events, until.saturating_duration_since(Instant::now())) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => readable.extend(self.events.iter().map(|event| event.token().0)),
        }
        Ok(())
    }
}
