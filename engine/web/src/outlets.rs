//! Where the server's datagrams go: to a QUIC connection, or into the queue before a WebSocket.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};
use drumfire::gateway::{Outgoing, TunnelId};
use drumfire_proto::fairness::ByteQueue;
use parking_lot::Mutex;
use quinn::SendDatagramError;

use crate::counters::{Counters, Loss};

/// A datagram that has waited this long for a stream is dropped, as a router would drop it. The
/// protocol sends the reliable data again, and its congestion control slows down.
const MAX_AGE: Duration = Duration::from_millis(100);
/// What may wait for one browser.
pub const MAX_QUEUED_BYTES: usize = 256 << 10;
/// What a datagram in a queue takes beside its bytes.
const OVERHEAD: usize = 80;

#[derive(Debug, Default)]
pub struct Outlets(Mutex<HashMap<TunnelId, Outlet>>);

#[derive(Debug)]
pub enum Outlet {
    /// With the prefix by which HTTP/3 names the session.
    Quic(quinn::Connection, Bytes),
    Stream(Arc<StreamQueue>),
}

#[derive(Debug, Default)]
pub struct StreamQueue(Mutex<Stream>);

#[derive(Debug, Default)]
struct Stream {
    datagrams: ByteQueue<(Bytes, Instant)>,
    closed: bool,
    writer: Option<Waker>,
}

impl Outlets {
    pub fn insert(&self, tunnel: TunnelId, outlet: Outlet) {
        self.0.lock().insert(tunnel, outlet);
    }

    pub fn remove(&self, tunnel: TunnelId) {
        self.0.lock().remove(&tunnel);
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn send(&self, outgoing: &Outgoing, counters: &Counters) {
        let (outlets, now) = (self.0.lock(), Instant::now());
        for (tunnel, datagram) in outgoing.iter() {
            match outlets.get(&tunnel) {
                Some(Outlet::Quic(connection, prefix)) => {
                    let mut framed = BytesMut::with_capacity(prefix.len() + datagram.len());
                    framed.extend_from_slice(prefix);
                    framed.extend_from_slice(datagram);
                    // The protocol's probes find the size that fits by this very loss.
                    if connection.send_datagram(framed.freeze()) == Err(SendDatagramError::TooLarge)
                    {
                        counters.lose(Loss::TooLarge);
                    }
                }
                Some(Outlet::Stream(queue)) => queue.push(datagram, now, counters),
                None => {}
            }
        }
    }

    /// Has each stream end after what is queued for it.
    pub fn close_streams(&self) {
        for outlet in self.0.lock().values() {
            if let Outlet::Stream(queue) = outlet {
                let mut queue = queue.0.lock();
                queue.closed = true;
                queue.writer.take().into_iter().for_each(Waker::wake);
            }
        }
    }
}

impl StreamQueue {
    fn push(&self, datagram: &[u8], now: Instant, counters: &Counters) {
        let mut queue = self.0.lock();
        queue.drop_stale(now, counters);
        queue.datagrams.push((Bytes::copy_from_slice(datagram), now), datagram.len() + OVERHEAD);
        while queue.datagrams.bytes() > MAX_QUEUED_BYTES {
            queue.pop();
            counters.lose(Loss::SendQueue);
        }
        queue.writer.take().into_iter().for_each(Waker::wake);
    }

    /// The oldest datagram that is not stale, or `None` once the queue is closed and empty.
    pub fn poll_pop(&self, cx: &mut Context<'_>, counters: &Counters) -> Poll<Option<Bytes>> {
        let mut queue = self.0.lock();
        if !queue.datagrams.is_empty() {
            queue.drop_stale(Instant::now(), counters);
        }
        let datagram = queue.pop();
        if datagram.is_some() || queue.closed {
            return Poll::Ready(datagram);
        }
        queue.writer.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
        Poll::Pending
    }
}

impl Stream {
    fn pop(&mut self) -> Option<Bytes> {
        self.datagrams.pop().map(|(datagram, _)| datagram)
    }

    fn drop_stale(&mut self, now: Instant, counters: &Counters) {
        while self.datagrams.pop_if(|(_, queued)| now - *queued > MAX_AGE).is_some() {
            counters.lose(Loss::Stale);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_keeps_only_the_newest_by_age_and_by_size() {
        let (queue, counters, began) =
            (StreamQueue::default(), Counters::default(), Instant::now());
        for tick in 0..100 {
            queue.push(&[tick], began + Duration::from_millis(40) * tick.into(), &counters);
        }
        let kept = || Vec::from_iter(std::iter::from_fn(|| Some(queue.0.lock().pop()?[0])));
        assert_eq!(kept(), [97, 98, 99]);
        (0..=255).for_each(|number| queue.push(&[number; 1200], began, &counters));
        assert!(queue.0.lock().datagrams.bytes() <= MAX_QUEUED_BYTES);
        assert_eq!(kept(), Vec::from_iter(52..=255));
    }
}
