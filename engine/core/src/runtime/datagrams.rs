//! A batch of datagrams, end to end in one buffer.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

use drumfire_proto::connection::Handling;
use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;
use drumfire_udp::{Outgoing, Written};

#[derive(Debug, Default)]
pub struct Datagrams {
    /// Append a datagram here, then [`commit`](Self::commit) it.
    pub bytes: Vec<u8>,
    list: Vec<Datagram>,
}

#[derive(Clone, Copy, Debug)]
pub struct Datagram {
    pub route: Route,
    /// When it arrived; on the way out, when it was put in the batch.
    pub at: Time,
    pub handling: Handling,
    start: u32,
    end: u32,
}

impl Datagram {
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Outgoing for Datagram {
    fn remote(&self) -> SocketAddr {
        self.route.remote
    }

    fn local(&self) -> Option<IpAddr> {
        self.route.local
    }

    fn range(&self) -> Range<usize> {
        Datagram::range(self)
    }

    fn may_segment(&self) -> bool {
        self.handling.may_segment
    }

    fn may_fragment(&self) -> bool {
        self.handling.may_fragment
    }
}

impl Datagrams {
    /// Makes a datagram of the bytes appended since the last one.
    #[inline]
    pub fn commit(&mut self, route: Route, at: Time) {
        self.commit_with(route, at, Handling::ANY);
    }

    #[inline]
    pub fn commit_with(&mut self, route: Route, at: Time, handling: Handling) {
        let start = self.list.last().map_or(0, |last| last.end);
        self.list.push(Datagram { route, at, handling, start, end: self.bytes.len() as u32 });
    }

    #[inline]
    pub fn push(&mut self, data: &[u8], route: Route, at: Time) {
        self.bytes.extend_from_slice(data);
        self.commit(route, at);
    }

    pub fn list(&self) -> &[Datagram] {
        &self.list
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Datagram, &[u8])> {
        self.list.iter().map(|datagram| (datagram, &self.bytes[datagram.range()]))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.list.clear();
    }

    /// Those that are kept stay end to end.
    pub fn retain(&mut self, mut keep: impl FnMut(&Datagram, &[u8]) -> bool) {
        let (bytes, mut end) = (&mut self.bytes, 0);
        self.list.retain_mut(|datagram| {
            let kept = keep(datagram, &bytes[datagram.range()]);
            if kept {
                bytes.copy_within(datagram.range(), end as usize);
                let length = datagram.end - datagram.start;
                datagram.start = end;
                end += length;
                datagram.end = end;
            }
            kept
        });
        bytes.truncate(end as usize);
    }

    pub fn remove_first(&mut self, count: usize) {
        let Some(end) = self.list.drain(..count).next_back().map(|last| last.end) else { return };
        self.bytes.drain(..end as usize);
        for datagram in &mut self.list {
            datagram.start -= end;
            datagram.end -= end;
        }
    }
}

pub fn count_written(written: &Written, counters: &mut Counters) {
    counters[Counter::DatagramsSent] += written.sent as u64;
    counters[Counter::BytesSent] += written.sent_bytes as u64;
    counters[Counter::DroppedSendError] += written.refused as u64;
    counters[Counter::SendCalls] += written.calls as u64;
    counters[Counter::GsoFallbacks] += written.offload_fallbacks as u64;
}

/// A batch on its way from a receive stage to a shard.
#[derive(Debug, Default)]
pub struct Inbound {
    pub datagrams: Datagrams,
    /// Until then they were left in the socket on purpose, which is no sign of load.
    pub due: Time,
}

/// A batch on its way from a shard to a send stage.
#[derive(Debug, Default)]
pub struct Outbound {
    pub datagrams: Datagrams,
    /// On the last batch of a flush, when the game flushed.
    pub flushed: Option<Time>,
}
