//! How a shard serves its players: each in turn sends what it has, and sets its timers.
//!
//! Game traffic goes first. A transfer adds one datagram to its player's turn, so that it never stops.
//! The rest of it waits in a second queue, which is served only while no game traffic waits, in the
//! shard or in the send stage.

use std::time::Duration;

use drumfire_proto::congestion::SYN;
use drumfire_proto::connection::Connection;
use drumfire_proto::prefetch::prefetch;
use drumfire_proto::time::Time;

use super::scheduler::turn_length;
use super::slots::{Player, Slots};
use super::{RTT_SAMPLING, Shard, ShardContext};
use crate::runtime::placement::Placement;
use crate::runtime::shared::ServerShared;

/// How far transfers may run ahead of `limits.bulk_rate`.
const BULK_BURST: Duration = Duration::from_millis(5);

impl Shard {
    /// Serves players until a batch is full, which gives the other stages of a compact thread their turn.
    pub(super) fn serve(&mut self) {
        self.context.now = self.context.shared.clock.now();
        self.scheduler.begin_serving(self.context.ready.len(), self.context.now);
        let mut first_turn = true;
        while let Some(&slot) = self.context.ready.front() {
            if self.tx.batch(slot).is_none() {
                return;
            }
            self.context.look_ahead(&self.slots, std::mem::take(&mut first_turn));
            let turn = self.scheduler.begin_turn(self.context.ready.len(), self.context.now);
            self.context.ready.pop_front();
            let is_alone = self.context.ready.is_empty() && self.bulk.is_empty();
            let Some(player) = self.slots.at(slot) else { continue };
            player.ready = false;
            let bulk = if is_alone && self.has_time_for_bulk(slot) { turn } else { 1 };
            self.take_turn(slot, turn, bulk);
        }
        while let Some(&slot) = self.bulk.front()
            && self.has_time_for_bulk(slot)
            && self.context.shared.bulk_opens_at() <= self.context.now
        {
            let turn = turn_length(self.bulk.len());
            self.bulk.pop_front();
            let Some(player) = self.slots.at(slot).filter(|player| player.in_bulk) else {
                continue;
            };
            player.in_bulk = false;
            self.take_turn(slot, turn, turn);
        }
    }

    fn has_time_for_bulk(&mut self, slot: usize) -> bool {
        self.unfinished_commands.is_none()
            && self.tx.batch(slot).is_some()
            && self.tx.is_shallow(slot, &self.context.shared)
    }

    /// When the second queue can next be served, unless that takes a wake-up from the send stage.
    pub(super) fn bulk_deadline(&self) -> Time {
        match self.bulk.front() {
            Some(slot) if self.tx.is_shallow_or_wakes(*slot, &self.context.shared) => {
                self.context.shared.bulk_opens_at()
            }
            _ => Time::NEVER,
        }
    }

    /// Sends at most `turn` datagrams, of which the first `bulk` may carry a transfer.
    #[inline]
    fn take_turn(&mut self, slot: usize, turn: usize, bulk: usize) {
        let (Some(player), Some(batch)) = (self.slots.at(slot), self.tx.batch(slot)) else {
            return;
        };
        let context = &mut self.context;
        player.deferred = false;
        // A close gives up if it makes no progress, so its data does not wait behind the others'.
        let is_closing = player.connection.is_closing();
        if is_closing && context.reliable_bytes(player) > 0 {
            player.connection.note_unflushed();
        }
        let yields = player.connection.has_transfer() && !is_closing;
        let bulk = if yields { bulk.min(context.shared.bulk_allowance(context.now)) } else { turn };
        let (timers_at, mut bulk_bytes) = (context.tick_wait.timers_at, 0);
        let drained = context.call(player, |connection, cx| {
            connection.advance(cx);
            connection.hasten_ack(timers_at);
            (0..turn).any(|sent| {
                cx.thread.withholds_transfers = sent >= bulk;
                let start = batch.bytes.len();
                let Some(to) = connection.transmit(&mut batch.bytes, cx) else { return true };
                bulk_bytes += if sent < bulk { batch.bytes.len() - start } else { 0 };
                batch.commit_with(to, cx.now, connection.handling());
                false
            })
        });
        if yields {
            context.shared.spend_bulk(bulk_bytes, context.now);
        }
        if drained && player.connection.is_finished() {
            return self.release_slot(slot);
        }
        let opens_at = player.connection.opens_at();
        if opens_at <= context.now && player.connection.has_transfer() && !is_closing {
            if !std::mem::replace(&mut player.in_bulk, true) {
                self.bulk.push_back(slot);
            }
        } else {
            self.pacing.fire_by(slot, opens_at);
        }
        if !drained && (bulk < turn || !yields) {
            context.mark_ready(player);
        }
        self.finish_turn(slot);
    }

    #[inline]
    fn finish_turn(&mut self, slot: usize) {
        let (Some(player), context) = (self.slots.at(slot), &mut self.context) else { return };
        let path_stats = player.connection.path_stats();
        context.port().player_table.entry(slot).publish(&path_stats);
        if context.now >= player.next_rtt_sample {
            player.next_rtt_sample = context.now + RTT_SAMPLING;
            self.rtts.push(path_stats.rtt);
        }
        if !player.watches.is_empty() && context.announce_writable(player) {
            self.timers.fire_by(slot, context.now + SYN);
        }
        player.is_backlogged = path_stats.backlog > 0;
        if player.is_backlogged {
            context.tick_wait.note_transfer(path_stats.rtt, context.now);
        }
        self.feedback.note(player);
        self.timers.fire_by(slot, player.connection.timers_deadline(&context.shared.protocol));
    }
}

impl ShardContext {
    #[inline]
    pub(super) fn mark_ready(&mut self, player: &mut Player) {
        if !player.ready {
            player.ready = true;
            self.ready.push_back(player.connection.player().slot());
        }
    }

    /// For news that the player's next flush can answer as well as a datagram of its own.
    #[inline]
    pub(super) fn mark_ready_by_flush(&mut self, player: &mut Player) {
        if player.is_backlogged || !self.tick_wait.awaits_flush(self.now) {
            self.mark_ready(player);
        } else if !player.deferred {
            player.deferred = true;
            self.deferred.push(player.connection.player().slot());
        }
    }

    pub(super) fn release_deferred(&mut self, slots: &mut Slots) {
        while let Some(slot) = self.deferred.pop() {
            if let Some(player) = slots.at(slot).filter(|player| player.deferred) {
                self.mark_ready(player);
            }
        }
    }

    /// Prefetches what serving the next ready slots will touch.
    #[inline]
    fn look_ahead(&self, slots: &Slots, first_turn: bool) {
        let ahead = |turns: usize| self.ready.get(turns).copied();
        slots.look_ahead(first_turn, ahead, Connection::prefetch_for_sending);
        if let Some((slot, next)) = ahead(1).and_then(|slot| Some((slot, slots.peek(slot)?))) {
            prefetch(self.port().player_table.entry(slot));
            next.connection.prefetch_messages();
        }
    }
}

/// `limits.bulk_rate`, which all the shards share.
impl ServerShared {
    fn bulk_opens_at(&self) -> Time {
        self.settings.bulk_rate.map_or(Time::ZERO, |_| self.bulk_bucket.lock().ready_at(BULK_BURST))
    }

    /// How many datagrams one turn's transfer may send.
    fn bulk_allowance(&self, now: Time) -> usize {
        match self.settings.bulk_rate {
            None => usize::MAX,
            Some(_) if now < self.bulk_opens_at() => 0,
            Some(rate) => {
                let burst = rate as f64 * BULK_BURST.as_secs_f64();
                1 + burst as usize / self.settings.largest_datagram()
            }
        }
    }

    fn spend_bulk(&self, bytes: usize, now: Time) {
        if let Some(rate) = self.settings.bulk_rate {
            self.bulk_bucket.lock().spend(Duration::from_secs_f64(bytes as f64 / rate as f64), now);
        }
    }
}
