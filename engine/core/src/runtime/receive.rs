//! The receive stage, `df-recv-N`: reads one socket when its [policy](super::read_policy) says so, and
//! routes each datagram to its shard. The first stage also reads a gateway's
//! [tunnels](super::tunnels), whose datagrams so wait for the tick, and are shed, as the others are.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::handshake::listener::Listener;
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;
use drumfire_proto::wire::handshake::Handshake;
use drumfire_proto::wire::header::{HEADER, Header};
use drumfire_udp::{Received, Thinning};

use super::backend::Source;
use super::datagrams::Inbound;
use super::placement::shard_of;
use super::read_policy::{Demand, ReadPolicy};
use super::shared::ServerShared;
use super::stage_metrics::StageMetrics;
use super::tunnels::Arrivals;
use super::waker::Waker;
use super::{Next, Stage};

/// While a shard's queue is full its batch grows to this, and then its datagrams are dropped.
const MAX_BATCH_BYTES: usize = 512 << 10;
/// On a thread that it shares, the stage must keep its socket from overflowing, where reliable data
/// would be lost with the rest.
const READS_PER_STEP: usize = 8;
/// A shard has players on this socket if one of them was heard within so long.
const HEARD_WITHIN: Duration = Duration::from_secs(2);

pub struct Receive {
    index: usize,
    source: Box<dyn Source>,
    router: Router,
    /// Whether the last step left datagrams in the socket.
    is_behind: bool,
    /// Whether it reads as soon as a datagram arrives.
    is_watching: bool,
    /// When the stage last meant to read, after a wait.
    due: Time,
    kernel_thinning: Option<Thinning>,
    /// On the stage that reads the tunnels.
    arrivals: Option<Box<Arrivals>>,
    metrics: Arc<StageMetrics>,
}

struct Router {
    shared: Arc<ServerShared>,
    /// By shard.
    outlets: Vec<Outlet>,
    policy: ReadPolicy,
    counters: Counters,
}

/// The way to one shard.
#[derive(Default)]
struct Outlet {
    batch: Inbound,
    /// Whether the batch has met a full queue.
    is_blocked: bool,
    thinning: Option<Thinning>,
    last_heard: Time,
    waker: Waker,
}

impl Receive {
    pub fn new(
        shared: Arc<ServerShared>,
        index: usize,
        source: Box<dyn Source>,
        wakers: Vec<Waker>,
        metrics: Arc<StageMetrics>,
    ) -> Receive {
        let outlets =
            wakers.into_iter().map(|waker| Outlet { waker, ..Outlet::default() }).collect();
        let policy = ReadPolicy::new(shared.runtime.gather, source.timestamped_capacity());
        Receive {
            index,
            source,
            router: Router { shared, outlets, policy, counters: Counters::default() },
            is_behind: false,
            is_watching: true,
            due: Time::ZERO,
            kernel_thinning: None,
            arrivals: (index == 0).then(Box::default),
            metrics,
        }
    }

    /// `None` for as soon as a datagram arrives.
    fn next_read(&self) -> Option<Time> {
        let shards = self.router.shared.shards.iter();
        let mut demand = shards.fold(Demand::NONE, |all, shard| all.and(shard.demand.get()));
        if demand.next_poll == Time::NEVER {
            // Nobody is playing, so whatever comes is a newcomer.
            demand.next_poll = Time::ZERO;
        }
        self.router.policy.next_read(demand).filter(|_| !self.is_behind)
    }

    /// Each overloaded shard has its own players' unreliable datagrams thinned out. The kernel does
    /// that more cheaply, but cannot tell the shards apart, so it drops only what all of them would.
    fn follow_overload(&mut self, now: Time) {
        let Router { shared, outlets, .. } = &mut self.router;
        let ((mask, kind), counter_offset) = (Header::LAZY, HEADER as u8 - 1);
        let rule =
            |shed| (shed > 0).then_some(Thinning { mask, kind, counter_offset, eighths: 8 - shed });
        let mut least = None;
        for (outlet, shard) in outlets.iter_mut().zip(&shared.shards) {
            let shed = shard.load.load().shed_eighths;
            outlet.thinning = rule(shed);
            if now - outlet.last_heard < HEARD_WITHIN {
                least = Some(shed.min(least.unwrap_or(shed)));
            }
        }
        let common = least.and_then(rule);
        if self.kernel_thinning != common {
            self.kernel_thinning = common;
            self.source.thin(common);
        }
    }

    /// Returns whether more may be there.
    fn read_socket(&mut self) -> bool {
        let router = &mut self.router;
        let before = router.counters[Counter::DatagramsReceived];
        let more = self.source.read(&mut |Received { data, remote, local, arrived }| {
            router.route(
                data,
                Route { local, ..Route::to(remote) },
                router.shared.clock.time(arrived),
            );
        });
        if router.counters[Counter::DatagramsReceived] > before {
            router.counters[Counter::ReceiveCalls] += 1;
        }
        more
    }

    /// While a shard's queue is full they stay where they are, within each tunnel's share.
    fn read_tunnels(&mut self, now: Time) {
        let router = &mut self.router;
        let is_time = router.shared.tunnels.is_attached() && !router.is_blocked();
        let Some(arrivals) = self.arrivals.as_mut().filter(|_| is_time) else { return };
        router.shared.tunnels.take_arrivals(arrivals);
        for (datagram, data) in arrivals.datagrams.iter() {
            router.route(data, datagram.route, datagram.at);
        }
        arrivals.datagrams.clear();
        // The news goes the way of the datagrams, so that it overtakes none of them.
        for (route, closed) in arrivals.closed.drain(..) {
            let shard = shard_of(closed.connection, router.outlets.len());
            router.outlets[shard].batch.datagrams.push(&closed.to_bytes(), route, now);
        }
    }

    /// Whether a tunnel has something to read. If not, its next arrival wakes the stage.
    fn has_tunnelled(&self) -> bool {
        let tunnels = &self.router.shared.tunnels;
        self.arrivals.is_some() && tunnels.is_attached() && !tunnels.await_arrival()
    }
}

impl Router {
    /// By connection id, never by address, so that a player who moves still reaches their shard.
    #[inline]
    fn route(&mut self, data: &[u8], route: Route, arrived: Time) {
        self.policy.count(data.len(), route.remote);
        self.counters[Counter::DatagramsReceived] += 1;
        self.counters[Counter::BytesReceived] += data.len() as u64;
        let shards = self.outlets.len();
        let outlet = if data.len() > self.shared.settings.largest_datagram() {
            return self.counters[Counter::DroppedOversized] += 1;
        } else if let Some(header) = Header::read(data) {
            let outlet = &mut self.outlets[shard_of(header.connection, shards)];
            outlet.last_heard = arrived;
            outlet
        } else if let Some(handshake) = Handshake::read(data) {
            &mut self.outlets[Listener::affinity(&handshake) % shards]
        } else {
            return self.counters[Counter::DroppedMalformed] += 1;
        };
        if outlet.thinning.is_some_and(|rule| rule.drops(data)) {
            self.counters[Counter::DroppedOverload] += 1;
        } else if outlet.is_blocked && outlet.batch.datagrams.bytes.len() >= MAX_BATCH_BYTES {
            self.counters[Counter::DroppedShardQueue] += 1;
        } else {
            outlet.batch.datagrams.push(data, route, arrived);
        }
    }

    fn hand_over(&mut self, due: Time) {
        for (outlet, shard) in self.outlets.iter_mut().zip(&self.shared.shards) {
            if !outlet.batch.datagrams.list().is_empty() {
                outlet.batch.due = due;
                outlet.is_blocked = !shard.datagrams.offer(&mut outlet.batch);
                outlet.waker.wake();
            }
        }
    }

    fn is_blocked(&self) -> bool {
        self.outlets.iter().any(|outlet| outlet.is_blocked)
    }

    /// Whether a batch that met a full queue could go now. If not, room wakes the stage.
    fn has_room_again(&self) -> bool {
        let mut outlets = self.outlets.iter().zip(&self.shared.shards);
        outlets.any(|(outlet, shard)| {
            outlet.is_blocked && shard.datagrams.has_room_or_wakes(usize::MAX)
        })
    }
}

impl Stage for Receive {
    fn step(&mut self) {
        let now = self.router.shared.clock.now();
        if !self.is_watching {
            match self.next_read() {
                Some(at) if now < at => return self.router.hand_over(self.due),
                // A wait that a shard has cut short ends now.
                at => self.due = at.unwrap_or(now),
            }
        }
        self.follow_overload(now);
        self.read_tunnels(now);
        self.is_behind = (0..READS_PER_STEP).all(|_| {
            let more = self.read_socket();
            self.router.hand_over(self.due);
            more
        });
        let Router { shared, policy, counters, .. } = &mut self.router;
        self.metrics.publish(counters);
        if !self.is_behind {
            policy.emptied(now, shared.players.load(Relaxed).div_ceil(shared.receivers.len()));
        }
    }

    fn prepare_to_sleep(&mut self) {
        let next_read = self.next_read();
        self.is_watching = next_read.is_none();
        let Router { shared, policy, .. } = &self.router;
        let unread_since = if self.is_watching { Time::NEVER } else { policy.last_read() };
        shared.receivers[self.index].next_read.store(next_read.unwrap_or_default());
        shared.receivers[self.index].unread_since.store(unread_since);
    }

    fn next(&self, _: Time) -> Next {
        let router = &self.router;
        match self.next_read().filter(|_| !self.is_watching) {
            _ if self.is_behind || router.has_room_again() => Next::NOW,
            Some(at) => Next::at(at),
            None if !router.is_blocked() && self.has_tunnelled() => Next::NOW,
            None => Next { at: Time::NEVER, on_datagram: true },
        }
    }
}

#[cfg(all(test, feature = "simulator"))]
mod tests {
    use drumfire_proto::wire::header::{OVERHEAD, Urgency};

    use super::*;
    use crate::Config;
    use crate::runtime::placement::connection_id;
    use crate::runtime::ports::Load;
    use crate::simulator::{SERVER, Simulation};

    #[test]
    fn only_the_players_of_an_overloaded_shard_are_thinned_out() {
        let dropped = [0, 1].map(|shard| {
            let mut sim = Simulation::new(1, &Config::default().with_shards(2).unwrap());
            sim.run(Duration::from_millis(10));
            sim.server.monitor().0.shards[0]
                .load
                .store(Load { is_overloaded: true, shed_eighths: 6 });
            for number in 0..80 {
                let mut datagram = Vec::new();
                Header::begin(&mut datagram, connection_id(shard, 0, 2, 0), number);
                datagram.resize(OVERHEAD, 0);
                datagram[0] = Header::flags(Urgency::Lazy, false, false);
                sim.inject(SERVER, &datagram);
            }
            sim.run(Duration::ZERO);
            sim.stat("dropped_overload")
        });
        assert_eq!(dropped, [60, 0]);
    }
}
