//! A shard's rare duties, which may scan its seats: shutting down, dropped inboxes, and running out
//! of memory or returning it. Also what it tells the monitor.

use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use super::Shard;
use crate::protocol::counters::Counter;
use crate::protocol::reason::Reason;
use crate::protocol::time::Time;
use crate::runtime::queue::Queue;
use crate::stats::ledger::{Gauge, Timing};

const PERIOD: Duration = Duration::from_secs(1);
/// Pools keep what they needed at any moment of this long, so steady traffic allocates nothing.
const SHEDDING: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Upkeep {
    due: Time,
    shed_due: Time,
    closed_all: bool,
    retirements: usize,
    /// Whether memory was already exhausted at the last round.
    exhausted: bool,
}

impl Upkeep {
    pub fn deadline(&self) -> Time {
        self.due
    }
}

impl Shard {
    pub(super) fn keep_up(&mut self) {
        let flags = &self.desk.hub.flags;
        // The game's last orders go before the close that follows them.
        let closing = flags.closing.load(Acquire) && self.desk.port().orders.depth() == 0;
        let retirements = flags.retirements.load(Acquire);
        let strays = std::mem::take(&mut self.desk.strays);
        if strays || (closing, retirements) != (self.upkeep.closed_all, self.upkeep.retirements) {
            (self.upkeep.closed_all, self.upkeep.retirements) = (closing, retirements);
            // One that is dropped after this look may have orders that come after the next.
            let retired = self.desk.rounds.retired();
            self.take_all_orders();
            let deserted = self.seats.players().filter(|it| closing || retired.contains(&it.round));
            deserted.for_each(|player| self.desk.desert(player));
        }
        if self.desk.now >= self.upkeep.due {
            self.upkeep.due = self.desk.now + PERIOD;
            let at = self.conditions();
            self.entrance.listener.forget(at);
            self.relieve_memory();
        }
        if self.desk.now >= self.upkeep.shed_due {
            self.upkeep.shed_due = self.desk.now + SHEDDING;
            self.shed_pools();
        }
    }

    fn shed_pools(&mut self) {
        self.desk.commons.spools = Default::default();
        self.desk.rounds.shed();
        self.desk.port().datagrams.shed();
        self.desk.port().orders.shed();
        if self.desk.index == 0 {
            self.desk.hub.senders.iter().for_each(Queue::shed);
        }
    }

    /// Unfinished messages can fill the memory so that none of them can finish. If that lasts,
    /// those who hold the most must go. Mail that the game has not polled is no player's fault.
    fn relieve_memory(&mut self) {
        let memory = &self.desk.commons.memory;
        let (exhausted, goal) = (memory.is_exhausted(), memory.limit / 2);
        let lasting = std::mem::replace(&mut self.upkeep.exhausted, exhausted) && exhausted;
        if !lasting || memory.streams <= goal {
            return;
        }
        let mut holders: Vec<_> =
            self.seats.players().filter(|it| it.connection.held_bytes() > 0).collect();
        holders.sort_by_key(|player| player.connection.held_bytes());
        while let Some(player) = holders.pop().filter(|_| self.desk.commons.memory.streams > goal) {
            self.desk.count(Counter::MemoryEvictions);
            self.desk.call(player, |connection, cx| connection.abort(Reason::MemoryLimit, cx));
            self.desk.stir(player);
        }
    }

    pub(super) fn publish(&mut self) {
        let memory = &self.desk.commons.memory;
        self.page.publish(&self.desk.commons.counters);
        self.page.set(
            Gauge::PendingHandshakes,
            self.entrance.half_open + self.entrance.listener.waiting(),
        );
        self.page.set(Gauge::StreamBytes, memory.streams);
        self.page.set(Gauge::FragmentBytes, memory.fragments);
        self.page.set(Gauge::InboxBytes, self.desk.rounds.weight());
        self.page.set(Gauge::InboxBatches, self.desk.rounds.mails_out());
        if !self.rtts.is_empty() {
            self.page.record(Timing::Rtt, self.rtts.drain(..));
        }
    }
}
