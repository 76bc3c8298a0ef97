//! The receive stage, `df-recv-N`: reads one socket and routes each datagram to its shard.

use std::sync::Arc;
use std::time::Duration;

use super::bell::Bell;
use super::hub::Hub;
use super::shard::seats::shard_of;
use super::{Next, Stage};
use crate::protocol::counters::{Counter, Counters};
use crate::protocol::handshake::listener::Listener;
use crate::protocol::time::Time;
use crate::protocol::wire::handshake::Handshake;
use crate::protocol::wire::header::Header;
use crate::socket::{Datagrams, Reader, Received, Socket};
use crate::stats::ledger::Page;

/// So many small datagrams within the gather time are load; under half as many, load has ended.
const LOAD: u64 = 8;
/// Traffic of this mean size is a transfer, which gathering would only slow down.
const TRANSFER_BYTES: u64 = 768;
/// While a shard's queue is full its batch grows to this, and then its datagrams are dropped.
const MAX_BATCH_BYTES: usize = 512 << 10;
const RETRY: Duration = Duration::from_micros(200);

/// Where datagrams come from.
pub trait Source: Send {
    /// Reads one batch without waiting, and returns whether more may be there.
    fn read(&mut self, each: &mut dyn FnMut(Received<'_>)) -> bool;
}

impl Source for (Arc<Socket>, Reader) {
    fn read(&mut self, each: &mut dyn FnMut(Received<'_>)) -> bool {
        self.1.read(&self.0, each)
    }
}

pub struct Receive {
    hub: Arc<Hub>,
    source: Box<dyn Source>,
    /// By shard.
    batches: Vec<(Datagrams, Bell)>,
    /// Whether a batch met a full queue last time.
    congested: bool,
    gather: Gather,
    counters: Counters,
    page: Arc<Page>,
}

/// A wake-up costs as much as a datagram. So an idle stage wakes for each arrival, and a loaded one
/// leaves the socket alone between reads.
#[derive(Debug, Default)]
struct Gather {
    active: bool,
    /// The present interval, and what came in it.
    until: Time,
    datagrams: u64,
    bytes: u64,
    more: bool,
}

impl Receive {
    pub fn new(
        hub: Arc<Hub>,
        source: Box<dyn Source>,
        bells: Vec<Bell>,
        page: Arc<Page>,
    ) -> Receive {
        let batches = bells.into_iter().map(|bell| (Datagrams::default(), bell)).collect();
        Receive {
            hub,
            source,
            batches,
            congested: false,
            gather: Gather::default(),
            counters: Counters::default(),
            page,
        }
    }

    fn read(&mut self) {
        let Receive { hub, batches, counters, gather, .. } = self;
        let (before, congested) = (gather.datagrams, self.congested);
        gather.more = self.source.read(&mut |Received { data, route, arrived }| {
            (gather.datagrams, gather.bytes) =
                (gather.datagrams + 1, gather.bytes + data.len() as u64);
            counters[Counter::DatagramsReceived] += 1;
            counters[Counter::BytesReceived] += data.len() as u64;
            match destination(data, hub).map(|shard| &mut batches[shard].0) {
                Ok(batch) if batch.bytes.len() < MAX_BATCH_BYTES || !congested => {
                    batch.push(data, route, hub.clock.time(arrived))
                }
                Ok(_) => counters[Counter::DroppedShardQueue] += 1,
                Err(cause) => counters[cause] += 1,
            }
        });
        counters[Counter::ReceiveCalls] += u64::from(gather.datagrams > before);
    }

    /// Returns whether every batch found room.
    fn hand_over(&mut self) -> bool {
        let mut all = true;
        for ((batch, bell), shard) in self.batches.iter_mut().zip(&self.hub.shards) {
            if !batch.list().is_empty() {
                all &= shard.datagrams.offer(batch);
                bell.ring();
            }
        }
        all
    }
}

/// By connection id, never by address, so that a player who moves still reaches their shard.
#[inline]
fn destination(datagram: &[u8], hub: &Hub) -> Result<usize, Counter> {
    if datagram.len() > hub.settings.max_datagram {
        Err(Counter::DroppedOversized)
    } else if let Some(header) = Header::read(datagram) {
        Ok(shard_of(header.connection, hub.shards.len()))
    } else {
        let handshake = Handshake::read(datagram).ok_or(Counter::DroppedMalformed)?;
        Ok(Listener::affinity(&handshake) % hub.shards.len())
    }
}

impl Stage for Receive {
    fn step(&mut self) -> Next {
        let now = self.hub.clock.now();
        let gather = &mut self.gather;
        if gather.active && !gather.more && now < gather.until {
            return Next::at(gather.until);
        }
        if now >= gather.until {
            (gather.until, gather.datagrams, gather.bytes) = (now + self.hub.settings.gather, 0, 0);
        }
        self.read();
        self.congested = !self.hand_over();
        self.page.publish(&self.counters);

        let gather = &mut self.gather;
        let load = if gather.active { LOAD / 2 } else { LOAD };
        gather.active =
            gather.datagrams >= load && gather.bytes < gather.datagrams * TRANSFER_BYTES;
        match (gather.more, gather.active) {
            (true, _) => Next::NOW,
            (false, true) => Next::at(gather.until),
            (false, false) => Next {
                at: if self.congested { now + RETRY } else { Time::NEVER },
                on_datagram: true,
            },
        }
    }
}
