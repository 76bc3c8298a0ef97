//! Shares a socket's send buffer among routes, on a send stage's thread.
//!
//! A datagram stays in the buffer until it has left the host, so one route that is slow inside the
//! host (a shaped class, a tunnel, a neighbour that does not answer) could fill the buffer for all.
//! Hence only its first half is free for the taking. Beyond that, routes are written one at a time,
//! and each is charged with what its write left in the buffer. The datagrams of a route that is over
//! its share wait here. They fill their connection's window, so the rest of its data waits there.
//! Those that wait too long are dropped, as at any bottleneck.

mod charges;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::time::Duration;

use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::fairness::{ByteQueue, FairQueue};
use drumfire_proto::time::Time;
use drumfire_udp::{Outgoing, SendBuffer};

use self::charges::Charges;
use super::backend::Sink;
use super::datagrams::{Datagram, Datagrams};

/// A route's share is this fraction of the buffer.
const SHARES: usize = 16;
/// As long as an unreliable message may wait in its connection by default.
const MAX_DEFERRAL: Duration = Duration::from_millis(500);
/// Beyond this, a route's datagrams are dropped at once.
const MAX_DEFERRED_BYTES_PER_ROUTE: usize = 512 << 10;
/// Beyond this it is the whole link that is slow, and the writer takes no more.
const MAX_DEFERRED_BYTES: usize = 4 << 20;

pub struct FairWriter {
    buffer: SharedBuffer,
    /// Runs of one route's datagrams, each of which bears the time at which it was deferred.
    deferred: FairQueue<SocketAddr, Datagrams>,
}

/// The sink, and what is known of its buffer.
struct SharedBuffer {
    sink: Box<dyn Sink>,
    /// What is left of the first half, at least.
    free: usize,
    share: usize,
    charges: Charges,
}

impl FairWriter {
    pub fn new(sink: Box<dyn Sink>) -> FairWriter {
        let buffer = SharedBuffer { sink, free: 0, share: 0, charges: Charges::default() };
        FairWriter { buffer, deferred: FairQueue::default() }
    }

    pub fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    /// Whether any datagram that it took still waits for [`write_deferred`](Self::write_deferred).
    pub fn holds_datagrams(&self) -> bool {
        self.has_deferred() || self.buffer.sink.has_unsent()
    }

    /// Takes datagrams from the front until there is no room for anyone, and returns how many.
    pub fn write(
        &mut self,
        bytes: &[u8],
        batch: &[Datagram],
        now: Time,
        counters: &mut Counters,
    ) -> usize {
        let (mut rest, mut measured) = (batch, false);
        while let Some(first) = rest.first() {
            let mut fitting = count_within(rest, self.buffer.free);
            if (fitting < rest.len() || self.has_deferred()) && !measured {
                self.buffer.measure(None, now);
                fitting = count_within(rest, self.buffer.free);
            }
            measured = fitting == 0 || self.has_deferred();
            let (offered, taken) = if measured {
                let run = rest.iter().take_while(|next| next.remote() == first.remote()).count();
                (run, self.write_run(bytes, &rest[..run], now, counters))
            } else {
                (fitting, self.buffer.write_free(bytes, &rest[..fitting], counters))
            };
            rest = &rest[taken..];
            if taken < offered {
                break;
            }
        }
        batch.len() - rest.len()
    }

    /// Drops the deferred datagrams that are too old, and writes those whose routes have drained.
    /// Returns whether it wrote any.
    pub fn write_deferred(&mut self, now: Time, counters: &mut Counters) -> bool {
        if self.buffer.sink.has_unsent() {
            self.buffer.sink.write(&[], &[], counters);
        }
        if !self.has_deferred() {
            return false;
        }
        self.buffer.measure(None, now);
        let mut any = false;
        let mut finish = |run: &mut Datagrams| {
            if now - run.list()[0].at >= MAX_DEFERRAL {
                counters[Counter::DroppedSendQueue] += run.list().len() as u64;
                return true;
            }
            let (taken, _) = self.buffer.write_share(&run.bytes, run.list(), now, counters);
            any |= taken > 0;
            run.remove_first(taken);
            run.list().is_empty()
        };
        for _ in 0..self.deferred.len() {
            let route = self.deferred.next_turn().expect("each flow has one turn");
            self.deferred.update(route, |runs| while runs.pop_if(&mut finish).is_some() {});
        }
        self.deferred.remove_empty();
        any
    }

    /// Writes one route's datagrams as far as its share goes, and defers the rest.
    fn write_run(
        &mut self,
        bytes: &[u8],
        run: &[Datagram],
        now: Time,
        counters: &mut Counters,
    ) -> usize {
        let route = run[0].remote();
        let queued = self.deferred.get(route).map(ByteQueue::bytes);
        let (taken, full) = match queued {
            Some(_) => (0, false),
            None => self.buffer.write_share(bytes, run, now, counters),
        };
        if full || taken == run.len() || self.deferred.bytes() >= MAX_DEFERRED_BYTES {
            return taken;
        }
        let mut rest = Datagrams::default();
        for datagram in &run[taken..] {
            if queued.unwrap_or(0) + rest.bytes.len() < MAX_DEFERRED_BYTES_PER_ROUTE {
                rest.bytes.extend_from_slice(&bytes[datagram.range()]);
                rest.commit_with(datagram.route, now, datagram.handling);
            } else {
                counters[Counter::DroppedSendQueue] += 1;
            }
        }
        if let size @ 1.. = rest.bytes.len() {
            self.deferred.update(route, |runs| runs.push(rest, size));
        }
        run.len()
    }
}

impl SharedBuffer {
    /// Writes datagrams that fit in the first half, whoever's they are.
    fn write_free(&mut self, bytes: &[u8], batch: &[Datagram], counters: &mut Counters) -> usize {
        let taken = self.sink.write(bytes, batch, counters);
        self.free -= batch[..taken].iter().map(cost).sum::<usize>();
        taken
    }

    /// Writes one route's datagrams while it is within its share; the buffer has just been measured.
    /// Returns how many, and whether the socket was full.
    fn write_share(
        &mut self,
        bytes: &[u8],
        run: &[Datagram],
        now: Time,
        counters: &mut Counters,
    ) -> (usize, bool) {
        let mut done = 0;
        while let Some(route) = run.get(done).map(Datagram::remote) {
            let charged = self.charges.of(route);
            let allowed = self.free.max(self.share.saturating_sub(charged));
            let count = count_within(&run[done..], allowed).max(usize::from(charged == 0));
            if count == 0 {
                break;
            }
            let taken = self.sink.write(bytes, &run[done..done + count], counters);
            self.measure(Some(route), now);
            done += taken;
            if taken < count {
                return (done, true);
            }
        }
        (done, false)
    }

    /// Reads the buffer's level. A rise is charged to the route that was just written, if any.
    fn measure(&mut self, written: Option<SocketAddr>, now: Time) {
        let unlimited = SendBuffer { used: 0, capacity: usize::MAX };
        let SendBuffer { used, capacity } = self.sink.buffer().unwrap_or(unlimited);
        self.free = (capacity / 2).saturating_sub(used);
        self.share = capacity / SHARES;
        self.charges.observe(used, written, now);
    }
}

fn cost(datagram: &Datagram) -> usize {
    SendBuffer::cost(datagram.range().len())
}

/// How many datagrams from the front fit in so much of the buffer.
fn count_within(datagrams: &[Datagram], room: usize) -> usize {
    let left = datagrams.iter().scan(room, |room, datagram| {
        *room = room.checked_sub(cost(datagram))?;
        Some(())
    });
    left.count()
}
