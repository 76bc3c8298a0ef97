//! A batch of datagrams, end to end in one buffer.

use crate::protocol::player::Route;
use crate::protocol::time::Time;

#[derive(Debug, Default)]
pub struct Datagrams {
    /// Append a datagram here, then [`commit`](Self::commit) it.
    pub bytes: Vec<u8>,
    list: Vec<Datagram>,
}

#[derive(Clone, Copy, Debug)]
pub struct Datagram {
    pub route: Route,
    /// When it arrived. Unused on the way out.
    pub at: Time,
    start: u32,
    end: u32,
}

impl Datagram {
    pub fn range(&self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Datagrams {
    /// Makes a datagram of the bytes appended since the last one.
    #[inline]
    pub fn commit(&mut self, route: Route, at: Time) {
        let start = self.list.last().map_or(0, |last| last.end);
        self.list.push(Datagram { route, at, start, end: self.bytes.len() as u32 });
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
}
