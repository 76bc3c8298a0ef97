//! The receive stage, `df-recv-N`: reads one socket and routes each datagram to its shard.

mod tunnels;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::handshake::listener::Listener;
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;
use drumfire_proto::wire::handshake::Handshake;
use drumfire_proto::wire::header::{HEADER, Header};
use drumfire_udp::{Received, SendBuffer, Thinning};

use super::backend::Source;
use super::datagrams::Datagrams;
use super::gather::Gather;
use super::placement::shard_of;
use super::shared::ServerShared;
use super::stage_metrics::StageMetrics;
use super::tick::PerWait;
use super::tunnels::Arrivals;
use super::waker::Waker;
use super::{Next, Stage};

/// While a shard's queue is full its batch grows to this, and then its datagrams are dropped.
const MAX_BATCH_BYTES: usize = 512 << 10;
/// On a thread that it shares, the stage must keep its socket from overflowing, where reliable data
/// would be lost with the rest.
const READS_PER_STEP: usize = 8;
const RETRY: Duration = Duration::from_micros(200);

pub struct Receive {
    shared: Arc<ServerShared>,
    source: Box<dyn Source>,
    /// By shard.
    batches: Vec<(Datagrams, Waker)>,
    /// Whether a batch met a full queue last time.
    congested: bool,
    thinning: Option<Thinning>,
    gather: Gather,
    paused_until: Time,
    /// What arrives during a wait for the tick, as the socket's buffer counts it, and how much may.
    arriving: PerWait,
    may_wait_bytes: u64,
    /// On the stage that reads the tunnels.
    arrivals: Option<Box<Arrivals>>,
    counters: Counters,
    metrics: Arc<StageMetrics>,
}

impl Receive {
    pub fn new(
        shared: Arc<ServerShared>,
        source: Box<dyn Source>,
        wakers: Vec<Waker>,
        metrics: Arc<StageMetrics>,
    ) -> Receive {
        let batches = wakers.into_iter().map(|waker| (Datagrams::default(), waker)).collect();
        Receive {
            gather: Gather::new(shared.runtime.gather),
            paused_until: Time::ZERO,
            arriving: PerWait::default(),
            may_wait_bytes: source.timestamped_capacity() as u64 / 3,
            shared,
            source,
            batches,
            congested: false,
            thinning: None,
            arrivals: None,
            counters: Counters::default(),
            metrics,
        }
    }

    /// Drops as many of the datagrams with only unreliable data as the busiest shard asks for.
    fn follow_overload(&mut self) {
        let shed = self.shared.shards.iter().map(|shard| shard.shed_eighths.load(Relaxed)).max();
        let ((mask, kind), counter_offset) = (Header::LAZY, HEADER as u8 - 1);
        let thinning = shed.filter(|shed| *shed > 0).map(|shed| Thinning {
            mask,
            kind,
            counter_offset,
            eighths: 8 - shed,
        });
        if self.thinning != thinning {
            self.thinning = thinning;
            self.source.thin(thinning);
        }
    }

    /// Returns whether more may be there.
    fn read(&mut self) -> bool {
        let Receive { shared, batches, counters, gather, thinning, arriving, .. } = self;
        let (before, congested) = (counters[Counter::DatagramsReceived], self.congested);
        let more = self.source.read(&mut |Received { data, remote, local, arrived }| {
            let route = Route { local, ..Route::to(remote) };
            gather.count(data.len(), route.remote);
            arriving.count += SendBuffer::cost(data.len()) as u64;
            counters[Counter::DatagramsReceived] += 1;
            counters[Counter::BytesReceived] += data.len() as u64;
            if thinning.is_some_and(|rule| rule.drops(data)) {
                return counters[Counter::DroppedOverload] += 1;
            }
            match destination(data, shared).map(|shard| &mut batches[shard].0) {
                Ok(batch) if batch.bytes.len() < MAX_BATCH_BYTES || !congested => {
                    batch.push(data, route, shared.clock.time(arrived))
                }
                Ok(_) => counters[Counter::DroppedShardQueue] += 1,
                Err(cause) => counters[cause] += 1,
            }
        });
        if counters[Counter::DatagramsReceived] > before {
            counters[Counter::ReceiveCalls] += 1;
        }
        more
    }

    /// Returns whether every batch found room.
    fn hand_over(&mut self) -> bool {
        let mut all = true;
        for ((batch, waker), shard) in self.batches.iter_mut().zip(&self.shared.shards) {
            if !batch.list().is_empty() {
                all &= shard.datagrams.offer(batch);
                waker.wake();
            }
        }
        all
    }
}

/// By connection id, never by address, so that a player who moves still reaches their shard.
#[inline]
fn destination(datagram: &[u8], shared: &ServerShared) -> Result<usize, Counter> {
    if datagram.len() > shared.settings.largest_datagram() {
        Err(Counter::DroppedOversized)
    } else if let Some(header) = Header::read(datagram) {
        Ok(shard_of(header.connection, shared.shards.len()))
    } else {
        let handshake = Handshake::read(datagram).ok_or(Counter::DroppedMalformed)?;
        Ok(Listener::affinity(&handshake) % shared.shards.len())
    }
}

impl Stage for Receive {
    fn step(&mut self) -> Next {
        let now = self.shared.clock.now();
        if let Some(read_at) = self.shared.read_at(now).filter(|_| !self.congested)
            && self.arriving.estimate(now) < self.may_wait_bytes
        {
            return Next::at(read_at);
        }
        if now < self.paused_until {
            return Next::at(self.paused_until);
        }
        self.follow_overload();
        self.read_tunnels();
        let more = (0..READS_PER_STEP).all(|_| {
            let more = self.read();
            self.congested = !self.hand_over();
            more
        });
        self.metrics.publish(&self.counters);
        if more {
            return Next::NOW;
        }
        self.paused_until = now + self.gather.pause(now);
        match self.congested {
            _ if self.paused_until > now => Next::at(self.paused_until),
            true => Next { at: now + RETRY, on_datagram: true },
            false if !self.await_tunnels() => Next::NOW,
            false => Next { at: Time::NEVER, on_datagram: true },
        }
    }
}
