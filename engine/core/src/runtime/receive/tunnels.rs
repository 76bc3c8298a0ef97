//! The first receive stage also reads a gateway's [tunnels](crate::runtime::tunnels), whenever it
//! reads its socket. So their datagrams wait for the tick, and are shed, as the others are.

use drumfire_proto::counters::Counter;
use drumfire_udp::SendBuffer;

use super::{Receive, destination};
use crate::runtime::placement::shard_of;

impl Receive {
    pub fn reading_tunnels(mut self, reads: bool) -> Receive {
        self.arrivals = reads.then(Box::default);
        self
    }

    /// While a shard's queue is full they stay where they are, within each tunnel's share.
    pub(super) fn read_tunnels(&mut self) {
        let Receive { shared, batches, counters, gather, thinning, arriving, .. } = self;
        let is_time = shared.tunnels.is_attached() && !self.congested;
        let Some(arrivals) = self.arrivals.as_mut().filter(|_| is_time) else { return };
        shared.tunnels.take_arrivals(arrivals);
        for (datagram, data) in arrivals.datagrams.iter() {
            gather.count(data.len(), datagram.route.remote);
            arriving.count += SendBuffer::cost(data.len()) as u64;
            counters[Counter::DatagramsReceived] += 1;
            counters[Counter::BytesReceived] += data.len() as u64;
            match destination(data, shared) {
                _ if thinning.is_some_and(|rule| rule.drops(data)) => {
                    counters[Counter::DroppedOverload] += 1
                }
                Ok(shard) => batches[shard].0.push(data, datagram.route, datagram.at),
                Err(cause) => counters[cause] += 1,
            }
        }
        arrivals.datagrams.clear();
        // The news goes the way of the datagrams, so that it overtakes none of them.
        for (route, closed) in arrivals.closed.drain(..) {
            let (batch, _) = &mut batches[shard_of(closed.connection, shared.shards.len())];
            batch.push(&closed.to_bytes(), route, shared.clock.now());
        }
    }

    /// Whether the stage may sleep until a datagram wakes it.
    pub(super) fn await_tunnels(&self) -> bool {
        let tunnels = &self.shared.tunnels;
        self.arrivals.is_none() || !tunnels.is_attached() || tunnels.await_arrival()
    }
}
