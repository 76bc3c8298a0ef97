//! Datagrams for one peer that wait for a socket.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use crate::{Outgoing, Socket, Writer, Written};

#[derive(Debug, Default)]
pub struct SendQueue {
    /// Append a datagram here, then [`commit`](Self::commit) it.
    pub bytes: Vec<u8>,
    pub(crate) list: Vec<Queued>,
}

#[derive(Debug)]
pub(crate) struct Queued {
    to: SocketAddr,
    range: Range<usize>,
    may_segment: bool,
    may_fragment: bool,
}

impl Outgoing for Queued {
    fn remote(&self) -> SocketAddr {
        self.to
    }

    fn local(&self) -> Option<IpAddr> {
        None
    }

    fn range(&self) -> Range<usize> {
        self.range.clone()
    }

    fn may_segment(&self) -> bool {
        self.may_segment
    }

    fn may_fragment(&self) -> bool {
        self.may_fragment
    }
}

impl SendQueue {
    /// Makes a datagram of the bytes appended since the last one. The flags are those of [`Outgoing`].
    pub fn commit(&mut self, to: SocketAddr, may_segment: bool, may_fragment: bool) {
        let range = self.list.last().map_or(0, |last| last.range.end)..self.bytes.len();
        self.list.push(Queued { to, range, may_segment, may_fragment });
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn newest(&self) -> Option<&[u8]> {
        self.list.last().map(|last| &self.bytes[last.range()])
    }

    /// Sends every datagram there instead.
    pub fn redirect(&mut self, to: SocketAddr) {
        self.list.iter_mut().for_each(|datagram| datagram.to = to);
    }

    pub fn remove_first(&mut self, count: usize) {
        let Some(end) = self.list.drain(..count).next_back().map(|last| last.range.end) else {
            return;
        };
        self.bytes.drain(..end);
        for Queued { range, .. } in &mut self.list {
            *range = range.start - end..range.end - end;
        }
    }

    /// Writes the datagrams, and keeps only those that the socket has no room for.
    pub fn write(&mut self, writer: &mut Writer, socket: &Socket) -> Written {
        let written = writer.write(socket, &self.bytes, &self.list);
        self.remove_first(written.taken());
        written
    }
}
