//! The writer against a model of a host's queues, on virtual time.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use drumfire_proto::player::Route;

use super::*;

const CAPACITY: usize = 416 << 10;
const COST: usize = 2304;
const STEP: Duration = Duration::from_micros(100);
const SLOW: u16 = 60_000;

/// A host with a queue of its own for port [`SLOW`], and one network card for all other ports.
#[derive(Default)]
struct Host {
    slow: VecDeque<(u16, u32)>,
    card: VecDeque<(u16, u32)>,
}

impl Host {
    fn used(&self) -> usize {
        (self.slow.len() + self.card.len()) * COST
    }
}

impl Sink for Arc<Mutex<Host>> {
    fn write(&mut self, bytes: &[u8], batch: &[Datagram], _: &mut Counters) -> usize {
        let mut host = self.lock().unwrap();
        let room = CAPACITY.saturating_sub(host.used()).div_ceil(COST);
        for datagram in batch.iter().take(room) {
            let number = u32::from_le_bytes(*bytes[datagram.range()].first_chunk().unwrap());
            match datagram.remote().port() {
                SLOW => host.slow.push_back((SLOW, number)),
                port => host.card.push_back((port, number)),
            }
        }
        batch.len().min(room)
    }

    fn buffer(&self) -> Option<SendBuffer> {
        Some(SendBuffer { used: self.lock().unwrap().used(), capacity: CAPACITY })
    }
}

struct Outcome {
    /// The port and the step of each datagram that left by the network card, and the step it left
    /// in.
    left: Vec<(u16, u32, u32)>,
    dropped: u64,
    longest_queue: usize,
}

/// Runs a second. `offer` gives the ports that get a datagram in a step; the network card sends
/// `card_rate` in each, and the slow route one in a hundred steps.
fn run(card_rate: usize, offer: impl Fn(u32) -> Vec<u16>) -> Outcome {
    let host = Arc::<Mutex<Host>>::default();
    let (mut writer, mut counters) = (FairWriter::new(Box::new(host.clone())), Counters::default());
    let (mut queue, mut left, mut longest_queue) = (Datagrams::default(), Vec::new(), 0);
    for step in 0..10_000u32 {
        let now = Time::ZERO + STEP * step;
        for port in offer(step) {
            let route = Route::to(([127, 0, 0, 1], port).into());
            queue.push(&step.to_le_bytes().repeat(300), route, now);
        }
        writer.write_deferred(now, &mut counters);
        let taken = writer.write(&queue.bytes, queue.list(), now, &mut counters);
        queue.remove_first(taken);
        longest_queue = longest_queue.max(queue.list().len());
        assert!(writer.deferred.bytes() <= MAX_DEFERRED_BYTES + MAX_DEFERRED_BYTES_PER_ROUTE);

        let host = &mut *host.lock().unwrap();
        let sent = host.card.drain(..card_rate.min(host.card.len()));
        left.extend(sent.map(|(port, offered)| (port, offered, step)));
        if step % 100 == 99 {
            host.slow.pop_front();
        }
    }
    assert!(!writer.has_deferred() && writer.deferred.bytes() == 0 && queue.list().is_empty());
    Outcome { left, dropped: counters[Counter::DroppedSendQueue], longest_queue }
}

/// The slow route is offered a window of 2,000 datagrams, beside a download and ten players.
#[test]
fn a_slow_route_delays_no_other() {
    let outcome = run(8, |step| {
        let mut ports = vec![SLOW; if step < 200 { 10 } else { 0 }];
        ports.extend((step < 9000).then_some([1; 4]).into_iter().flatten());
        ports.extend((2..12).filter(|_| step % 300 == 0));
        ports
    });
    assert_eq!((outcome.left.len(), outcome.longest_queue), (36_000 + 340, 0));
    let delay = outcome.left.iter().map(|(_, offered, left)| left - offered).max();
    assert!(delay <= Some(10), "{delay:?} steps");
    assert!(outcome.dropped > 1500);
}

/// The download's bursts are still in the buffer when the slow route is written, in any phase.
#[test]
fn a_download_that_is_taken_for_the_slow_route_is_soon_let_go() {
    for start in (0..100).step_by(3) {
        let outcome = run(1, |step| {
            let download = vec![1; if step % 100 == 0 && step < 9000 { 30 } else { 0 }];
            let slow = vec![SLOW; if (start..start + 200).contains(&step) { 10 } else { 0 }];
            [download, slow].concat()
        });
        assert_eq!((outcome.left.len(), outcome.longest_queue), (2700, 0), "from step {start}");
        for (_, offered, left) in outcome.left {
            assert!(left - offered <= 150, "from step {start}: {offered} left at {left}");
        }
    }
}

#[test]
fn a_slow_card_pushes_back_and_loses_nothing() {
    let outcome = run(1, |step| if step == 0 { (1..=5000).collect() } else { Vec::new() });
    assert!(outcome.left.iter().map(|(port, ..)| *port).eq(1..=5000));
    assert!(outcome.dropped == 0 && outcome.longest_queue > 4000);
}

#[test]
fn bursts_over_a_share_leave_whole_and_in_order() {
    let outcome =
        run(1, |step| (1..=10).flat_map(|port| [port; 8]).filter(|_| step < 40).collect());
    assert_eq!((outcome.left.len(), outcome.dropped), (3200, 0));
    for port in 1..=10 {
        assert!(outcome.left.iter().filter(|sent| sent.0 == port).map(|sent| sent.1).is_sorted());
    }
}
