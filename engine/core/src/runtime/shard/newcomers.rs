//! Handshakes take the time that a shard's players leave. Their datagrams wait here, so that the
//! answers to a rush or a flood never queue in front of a flush. Runs on the shard's thread.

use std::collections::VecDeque;
use std::time::Duration;

use drumfire_proto::counters::Counter;
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;

use super::Shard;
use crate::runtime::tunnels::Closed;

/// Past this, datagrams are dropped, and their clients ask again.
const MAX_BYTES: usize = 4 << 20;
/// Answers in one step, which take about as long as a key exchange.
const ANSWERS_PER_STEP: usize = 32;
/// If the players leave no time, handshakes get a step's worth this often all the same.
const BUSY_SPACING: Duration = Duration::from_millis(2);

type Waiting = (Route, Box<[u8]>);

#[derive(Debug, Default)]
pub struct Newcomers {
    waiting: VecDeque<Waiting>,
    bytes: usize,
    last_served: Time,
    last_exchange: Time,
}

impl Newcomers {
    pub fn shrink(&mut self) {
        self.waiting.shrink_to_fit();
    }
}

impl Shard {
    pub(super) fn queue_handshake(&mut self, data: &[u8], route: Route) {
        if let Some(closed) = Closed::read(data).filter(|_| route.is_tunnel()) {
            return self.take_closed_tunnel(closed, route);
        }
        if self.newcomers.bytes >= MAX_BYTES {
            return self.context.count(Counter::DroppedShardQueue);
        }
        self.newcomers.bytes += size_of::<Waiting>() + data.len();
        self.newcomers.waiting.push_back((route, data.into()));
    }

    pub(super) fn newcomers_deadline(&self) -> Time {
        let is_waiting = !self.newcomers.waiting.is_empty();
        let due = if is_waiting { Time::ZERO } else { self.admission.deadline() };
        let is_spare = || !self.has_work() && self.tx.are_shallow_or_wake(&self.context.shared);
        if due == Time::NEVER || is_spare() {
            due
        } else {
            due.max(self.newcomers.last_served + BUSY_SPACING)
        }
    }

    /// Answers some handshakes, and runs at most one key exchange.
    pub(super) fn serve_newcomers(&mut self) {
        if self.context.now < self.newcomers_deadline() {
            return;
        }
        for _ in 0..ANSWERS_PER_STEP {
            let Some((route, data)) = self.newcomers.waiting.pop_front() else { break };
            self.newcomers.bytes -= size_of::<Waiting>() + data.len();
            self.take_handshake(&data, route);
        }
        // Answers go first: they are cheap, and tell a client whose turn is far off to wait.
        let spacing = if self.newcomers.waiting.is_empty() { Duration::ZERO } else { BUSY_SPACING };
        if self.context.now >= self.admission.deadline().max(self.newcomers.last_exchange + spacing)
        {
            self.newcomers.last_exchange = self.context.now;
            self.exchange_keys();
        }
        self.newcomers.last_served = self.context.shared.clock.now();
    }
}
