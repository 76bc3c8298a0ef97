//! A shard's rare duties, which may scan its slots: dropped inboxes, and running out of memory or
//! returning it. Also what it tells the monitor. Runs on the shard's thread.

use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

use drumfire_proto::counters::Counter;
use drumfire_proto::reason::Reason;
use drumfire_proto::time::Time;

use super::slots::Player;
use super::{Shard, ShardContext};
use crate::runtime::stage_metrics::{Gauge, Timing};

const PERIOD: Duration = Duration::from_secs(1);
/// Pools keep what they needed at any moment of this long, so steady traffic allocates nothing.
const SHRINK_PERIOD: Duration = Duration::from_secs(10);
/// A player whose queue would take more than so many periods to drain is not keeping up.
const PERIODS_TO_DRAIN: usize = 10;

#[derive(Debug, Default)]
pub struct Maintenance {
    due: Time,
    shrink_due: Time,
    retirements: usize,
    /// Whether the memory for receiving, and for sending, was already short at the last check.
    receiving_short: bool,
    sending_short: bool,
}

impl Maintenance {
    pub fn deadline(&self) -> Time {
        self.due
    }
}

impl Shard {
    /// Whether the game or the operator has changed a flag that the shard has yet to act on.
    pub(super) fn has_new_orders(&self) -> bool {
        let flags = &self.context.shared.flags;
        flags.retirements.load(Acquire) != self.maintenance.retirements
            || self.context.operator.is_behind(flags)
            || self.shutdown.is_behind(flags)
    }

    pub(super) fn maintain(&mut self) {
        let retirements = self.context.shared.flags.retirements.load(Acquire);
        let moved_to_dropped_inbox = std::mem::take(&mut self.context.moved_to_dropped_inbox);
        if moved_to_dropped_inbox || retirements != self.maintenance.retirements {
            self.maintenance.retirements = retirements;
            // List the dropped inboxes before taking the commands. Their last flushes, which may move
            // players out, are then sure to be carried out before anybody is closed.
            let retired = self.context.writers.retired();
            self.collect_returned();
            self.take_all_commands();
            let unattended =
                self.slots.players().filter(|player| retired.binary_search(&player.writer).is_ok());
            unattended.for_each(|player| self.context.close_unattended(player));
        }
        if self.context.now >= self.maintenance.due {
            self.maintenance.due = self.context.now + PERIOD;
            let at = self.conditions(None);
            self.admission.listener.forget(at);
            self.relieve_receive_memory();
            self.relieve_send_memory();
        }
        if self.context.now >= self.maintenance.shrink_due {
            self.maintenance.shrink_due = self.context.now + SHRINK_PERIOD;
            self.shrink_pools();
        }
    }

    fn shrink_pools(&mut self) {
        self.context.thread.buffers = Default::default();
        self.context.writers.shrink();
        self.newcomers.shrink();
        self.context.port().datagrams.shrink();
        self.context.port().commands.shrink();
        if self.context.index == 0 {
            self.context.shared.senders.iter().for_each(|sender| sender.queue.shrink());
        }
    }

    /// Unfinished messages can fill the memory so that none of them can finish. If that lasts,
    /// those who hold the most must go. What waits for the game is no player's fault.
    fn relieve_receive_memory(&mut self) {
        let memory = &self.context.thread.memory;
        let (short, goal) = (memory.free() == 0, memory.limit / 2);
        let lasting = short && self.maintenance.receiving_short;
        self.maintenance.receiving_short = short;
        if lasting {
            let holders: Vec<_> = self
                .slots
                .players()
                .map(|player| (player.connection.incomplete_bytes(), player))
                .collect();
            let held: usize = holders.iter().map(|(bytes, _)| bytes).sum();
            self.context.evict(holders, held.saturating_sub(goal));
        }
    }

    /// Players who do not take their data can fill the memory so that others' sends are refused. If
    /// that lasts, those of them who hold the most must go.
    fn relieve_send_memory(&mut self) {
        let shared = &self.context.shared;
        let shortfall = shared.send_memory.shortfall().div_ceil(shared.shards.len());
        let lasting = std::mem::replace(&mut self.maintenance.sending_short, shortfall > 0);
        if shortfall == 0 {
            return;
        }
        let average = shared.send_memory.used(true) / shared.players.load(Acquire).max(1);
        let holders = self.slots.players().filter_map(|player| {
            let queued = self.context.reliable_bytes(player);
            let drained = std::mem::take(&mut player.drained_bytes) as usize;
            (queued >= average && queued > drained * PERIODS_TO_DRAIN).then_some((queued, player))
        });
        let holders = holders.collect();
        if lasting {
            self.context.evict(holders, shortfall);
        }
    }

    pub(super) fn publish(&mut self) {
        let memory = &self.context.thread.memory;
        self.metrics.publish(&self.context.thread.counters);
        let handshakes = self.admission.half_open + self.admission.listener.waiting();
        self.metrics.set(Gauge::PendingHandshakes, handshakes);
        self.metrics.set(Gauge::StreamBytes, memory.streams);
        self.metrics.set(Gauge::FragmentBytes, memory.fragments);
        self.metrics.set(Gauge::InboxBytes, self.context.writers.weight());
        self.metrics.set(Gauge::InboxBatches, self.context.writers.batches_out());
        let now = self.context.now;
        let mut senders = self.context.shared.senders.iter();
        let socket_is_full = || senders.any(|sender| sender.blocked_since.load() != Time::NEVER);
        let load = self.scheduler.load(socket_is_full, now);
        if self.context.port().load.load() != load {
            self.context.port().load.store(load);
        }
        self.metrics.set(Gauge::Overloaded, load.is_overloaded.into());
        self.metrics.set_delay(self.scheduler.delay(now));
        if !self.rtts.is_empty() {
            self.metrics.record(Timing::Rtt, self.rtts.drain(..));
        }
    }
}

impl ShardContext {
    /// Closes those who hold the most, until so many bytes are free.
    fn evict(&mut self, mut holders: Vec<(usize, &mut Player)>, mut bytes: usize) {
        holders.sort_by_key(|(held, _)| *held);
        while let Some((held, player)) = holders.pop().filter(|(held, _)| bytes > 0 && *held > 0) {
            bytes = bytes.saturating_sub(held);
            self.count(Counter::MemoryEvictions);
            self.call(player, |connection, cx| connection.abort(Reason::MemoryLimit, cx));
            self.mark_ready(player);
        }
    }
}
