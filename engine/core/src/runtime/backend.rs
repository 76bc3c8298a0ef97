//! What the receive and send stages need of a back end: a read that never blocks, and a write that
//! may take only part of a batch.

use std::sync::Arc;

use drumfire_proto::counters::Counters;
use drumfire_udp::{Reader, Received, SendBuffer, Socket, Thinning, Writer};

use super::datagrams::{Datagram, count_written};

/// Where datagrams come from.
pub trait Source: Send {
    /// Reads one batch without waiting, and returns whether more may be there.
    fn read(&mut self, each: &mut dyn FnMut(Received<'_>)) -> bool;

    /// Applies this rule to what arrives from now on, if it can do so more cheaply than its reader.
    fn thin(&mut self, _: Option<Thinning>) {}

    /// How many bytes can wait to be read and keep their true arrival times, with about a kilobyte
    /// more for each datagram.
    fn timestamped_capacity(&self) -> usize {
        0
    }
}

impl Source for (Arc<Socket>, Reader) {
    fn read(&mut self, each: &mut dyn FnMut(Received<'_>)) -> bool {
        self.1.read(&self.0, each)
    }

    fn thin(&mut self, thinning: Option<Thinning>) {
        self.0.thin(thinning);
    }

    fn timestamped_capacity(&self) -> usize {
        self.1.timestamped_capacity(&self.0)
    }
}

/// Where datagrams go.
pub trait Sink: Send {
    /// Takes as many datagrams from the front as there is room for, and returns how many.
    fn write(&mut self, bytes: &[u8], batch: &[Datagram], counters: &mut Counters) -> usize;

    /// How full the buffer behind it is, if it has one and can tell.
    fn buffer(&self) -> Option<SendBuffer> {
        None
    }

    /// Whether datagrams that it took need a further write, even of none, before they leave.
    fn has_unsent(&self) -> bool {
        false
    }
}

impl Sink for (Arc<Socket>, Writer) {
    fn write(&mut self, bytes: &[u8], batch: &[Datagram], counters: &mut Counters) -> usize {
        let written = self.1.write(&self.0, bytes, batch);
        count_written(&written, counters);
        written.taken()
    }

    fn buffer(&self) -> Option<SendBuffer> {
        self.0.send_buffer()
    }

    fn has_unsent(&self) -> bool {
        self.1.has_unsent()
    }
}
