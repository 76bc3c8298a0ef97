//! How a shard serves its players: each in turn sends what it has, and sets its timers.
//!
//! Game traffic goes first. A transfer adds one datagram to its player's turn, so that a busy shard
//! does not stop it. The rest waits among the [transfers](super::transfers), which are served only
//! while no game traffic waits, in the shard or in the send stage.

use drumfire_proto::congestion::SYN;
use drumfire_proto::connection::Connection;
use drumfire_proto::prefetch::prefetch;
use drumfire_proto::time::Time;

use super::scheduler::turn_length;
use super::slots::{Player, Slots};
use super::{RTT_SAMPLING, Shard, ShardContext};
use crate::runtime::placement::Placement;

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
            let is_alone = self.context.ready.is_empty() && self.transfers.len() == 0;
            let Some(player) = self.slots.at(slot) else { continue };
            player.ready = false;
            let for_transfer = if is_alone && self.has_time_for_transfer(slot) { turn } else { 1 };
            self.take_turn(slot, turn, for_transfer);
        }
        while let Some(slot) = self.transfers.front()
            && self.has_time_for_transfer(slot)
            && self.transfers.opens_at <= self.context.now
        {
            let turn = turn_length(self.transfers.len());
            self.transfers.pop();
            let waiting = self.slots.at(slot).filter(|player| player.among_transfers);
            let Some(player) = waiting else { continue };
            player.among_transfers = false;
            self.take_turn(slot, turn, turn);
        }
    }

    fn has_time_for_transfer(&mut self, slot: usize) -> bool {
        self.unfinished_commands.is_none()
            && self.tx.batch(slot).is_some()
            && self.tx.is_shallow(slot, &self.context.shared)
    }

    /// When a transfer can next be served, unless that takes a wake-up from the send stage.
    pub(super) fn transfers_deadline(&self) -> Time {
        let has_room = |slot| self.tx.is_shallow_or_wakes(slot, &self.context.shared);
        if self.transfers.front().is_some_and(has_room) {
            self.transfers.opens_at
        } else {
            Time::NEVER
        }
    }

    /// Sends at most `turn` datagrams, of which the first `for_transfer` may carry a transfer.
    #[inline]
    fn take_turn(&mut self, slot: usize, turn: usize, for_transfer: usize) {
        let (Some(player), Some(batch)) = (self.slots.at(slot), self.tx.batch(slot)) else {
            return;
        };
        let context = &mut self.context;
        player.deferred = false;
        if player.connection.is_closing() && context.reliable_bytes(player) > 0 {
            player.connection.note_unflushed();
        }
        // The last flush of a server has a time limit, and no game to yield to.
        let may_yield = !self.shutdown.is_closing();
        let yields = may_yield && player.connection.has_transfer();
        let allowed = match yields {
            true => for_transfer.min(self.transfers.allowance(&context.shared, context.now)),
            false => turn,
        };
        let (timers_at, mut allowed_bytes) = (context.tick_wait.timers_at, 0);
        let was_withheld = player.among_transfers;
        let drained = context.call(player, |connection, cx| {
            if was_withheld {
                connection.excuse_peer(cx);
            }
            connection.advance(cx);
            connection.hasten_ack(timers_at);
            (0..turn).any(|sent| {
                cx.thread.withholds_transfers = sent >= allowed;
                let start = batch.bytes.len();
                let Some(to) = connection.transmit(&mut batch.bytes, cx) else { return true };
                allowed_bytes += if sent < allowed { batch.bytes.len() - start } else { 0 };
                batch.commit_with(to, cx.now, connection.handling());
                false
            })
        });
        if yields {
            self.transfers.spend(allowed_bytes, &context.shared, context.now);
        }
        if drained && player.connection.is_finished() {
            return self.release_slot(slot);
        }
        let opens_at = player.connection.opens_at();
        let has_more = may_yield && opens_at <= context.now && player.connection.has_transfer();
        if !has_more {
            self.pacing.fire_by(slot, opens_at);
        } else if !player.among_transfers {
            player.among_transfers = true;
            self.transfers.push(slot, player.connection.backlog());
        }
        // A turn that was all the transfer's goes on in the transfers' queue.
        let continues_there = has_more && allowed == turn;
        if !drained && !continues_there {
            context.mark_ready(player);
        }
        self.finish_turn(slot);
    }

    #[inline]
    fn finish_turn(&mut self, slot: usize) {
        let (Some(player), context) = (self.slots.at(slot), &mut self.context) else { return };
        let path_stats = player.connection.path_stats();
        let entry = context.port().player_table.entry(slot);
        entry.publish(&path_stats);
        entry.publish_channels(&mut player.connection);
        if context.now >= player.next_rtt_sample {
            player.next_rtt_sample = context.now + RTT_SAMPLING;
            self.rtts.push(path_stats.rtt);
        }
        if !player.watches.is_empty() && context.announce_writable(player) {
            self.timers.fire_by(slot, context.now + SYN);
        }
        player.is_backlogged = player.connection.backlog() > 0;
        if player.is_backlogged {
            context.tick_wait.note_transfer(path_stats.rtt, context.now);
        }
        self.feedback.note(player);
        self.timers.fire_by(
            slot,
            player.connection.timers_deadline(&context.shared.protocol, &context.thread.unread),
        );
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
