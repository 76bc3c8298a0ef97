//! What a shard does for the game: carries out its commands, and takes back the event batches that
//! it has read. Runs on the shard's thread.

use drumfire_proto::connection::Connection;
use drumfire_proto::counters::Counter;
use drumfire_proto::event_batch::{EventBatch, Notice};
use drumfire_proto::player::PlayerId;

use super::scheduler::Backlog;
use super::slots::Player;
use super::{Shard, ShardContext};
use crate::runtime::commands::{Command, CommandBatch, Control};
use crate::runtime::placement::Placement;

impl Shard {
    /// As many as the step's budget allows.
    pub(super) fn take_commands(&mut self) {
        while self.scheduler.commands > 0 && self.continue_commands(self.scheduler.players) {}
    }

    /// All that has been flushed so far, which must go before an inbox's end takes effect.
    pub(super) fn take_all_commands(&mut self) {
        for _ in 0..=self.context.port().commands.depth() {
            self.scheduler.commands = isize::MAX;
            self.continue_commands(usize::MAX);
        }
        self.scheduler.commands = 0;
    }

    /// Works on one batch until it or the budget ends. Unless another batch waits, it also stops after
    /// so many `players`. Returns whether there was a batch.
    fn continue_commands(&mut self, mut players: usize) -> bool {
        let is_new = self.unfinished_commands.is_none();
        let next = || self.context.port().commands.take();
        let Some(mut commands) = self.unfinished_commands.take().or_else(next) else {
            return false;
        };
        let Shard { command_order: order, slots, context, scheduler, .. } = self;
        if is_new {
            order.begin(commands.list.iter().map(|(id, _)| id.slot()), slots.len());
        }
        let (now, is_last) = (context.now, context.port().commands.depth() == 0);
        let late = scheduler.note_delay(Backlog::CommandBatch, now - commands.flushed, now);
        // Some of it is kept even so, or a shard that never caught up would send nothing.
        let shed = late && !is_last && !context.thread.entropy.u64().is_multiple_of(8);
        let (budget, mut count) = (scheduler.commands as usize, 0);
        while order.slot_ahead(0).is_some() && count < budget && players > 0 {
            if !shed {
                let ahead = |turns| order.slot_ahead(turns);
                slots.look_ahead(is_new && count == 0, ahead, Connection::prefetch_for_sending);
            }
            for index in order.take(budget - count, &mut context.ready) {
                let (id, command) = &commands.list[*index as usize];
                if shed && context.may_shed(command, &commands) {
                    context.thread.counters[Counter::OverloadDrops] += command.messages();
                    context.discard(*id, command, &commands);
                } else if let Some(player) = slots.find(*id) {
                    context.execute(player, command, &commands);
                } else {
                    context.discard(*id, command, &commands);
                }
                count += 1;
            }
            if is_last {
                players -= 1;
            }
        }
        scheduler.commands -= count as isize / if shed { 4 } else { 1 };
        if order.slot_ahead(0).is_some() {
            if players == 0 {
                order.defer(&mut context.ready);
            }
            self.unfinished_commands = Some(commands);
            scheduler.commands = 0;
        } else {
            commands.clear();
            self.spent_commands.push(commands);
            context.tick_wait.flushed = true;
        }
        true
    }

    pub(super) fn collect_returned(&mut self) {
        let mut returned = std::mem::take(&mut self.returned);
        self.context.port().returns.take(&mut returned);
        for mut events in returned.drain(..) {
            self.context.writers.returned(&events);
            self.follow_moves(&events);
            self.credit(&events);
            events.drain_large().for_each(|message| self.context.thread.buffers.keep(message));
            self.context.writers.recycle(events);
        }
        self.returned = returned;
        let shared = &self.context.shared;
        let held_by_game = shared.game_memory.get() / shared.shards.len();
        self.context.thread.memory.unpolled = self.context.writers.weight() + held_by_game;
    }

    /// Lets the players of a returned event batch send more, and tells them what the game has had.
    fn credit(&mut self, events: &EventBatch) {
        let ShardContext { shared, thread, .. } = &self.context;
        let window = shared.protocol.parameters.window.min(thread.memory.max_credit);
        for credit in &events.credits {
            let Some(player) = self.slots.find(credit.player) else { continue };
            if player.connection.polled(credit, window) {
                self.context.mark_ready(player);
            }
        }
        for (id, epoch) in events.confirmations.iter().filter(|_| !events.unread) {
            let Some(player) = self.slots.find(*id) else { continue };
            player.connection.confirm(*epoch, self.context.now);
            self.context.mark_ready(player);
        }
    }
}

impl ShardContext {
    #[inline]
    fn execute(&mut self, player: &mut Player, command: &Command, commands: &CommandBatch) {
        match command {
            Command::Send(send) => {
                self.call(player, |connection, cx| connection.send(&commands.message(send), cx))
            }
            Command::Control(Control::Watch(channel, send_cost)) => {
                player.watches.retain(|(watched, _)| watched != channel);
                player.watches.push((*channel, *send_cost));
            }
            Command::Control(Control::Accept(kept)) => self.accept(player, kept.as_ref()),
            Command::Control(Control::SetAccount(account)) => {
                player.identity.set_account(*account);
                self.close_if_banned(player);
            }
            Command::Control(Control::StopReceiving) => {
                let connection = &player.connection;
                if connection.is_welcomed() && !connection.is_finished() {
                    self.call(player, |connection, cx| {
                        connection.ignore_peer(cx);
                        cx.events.notice(connection.player(), Notice::ReceivingStopped);
                    });
                }
            }
            Command::Control(Control::Pause(paused)) => player.connection.set_paused(*paused),
            Command::Control(Control::PauseChannel(channel, paused)) => {
                player.connection.set_channel_paused(*channel, *paused);
            }
            Command::Control(Control::Cancel(channel)) => {
                self.call(player, |connection, cx| connection.cancel(*channel, cx))
            }
            Command::Control(Control::Close(reason)) => self.call(player, |connection, cx| {
                connection.close((**reason).clone(), cx);
                connection.ignore_peer(cx);
            }),
            Command::Control(Control::Abort(reason)) => {
                self.call(player, |connection, cx| connection.abort((**reason).clone(), cx))
            }
            Command::Control(Control::Move(inbox)) => self.begin_move(player, inbox),
        }
        self.mark_ready(player);
    }

    fn may_shed(&self, command: &Command, commands: &CommandBatch) -> bool {
        let Command::Send(send) = command else { return false };
        let message = commands.message(send);
        message.receipt.is_none() && !self.shared.protocol.channels.is_reliable(message.channel)
    }

    /// The command was dropped in overload, or the player left while it was on its way.
    fn discard(&mut self, id: PlayerId, command: &Command, commands: &CommandBatch) {
        match command {
            Command::Send(send) => {
                self.thread.refunds.push(commands.message(send).refund(&self.shared.protocol));
                self.settle_refunds(id.slot());
            }
            Command::Control(Control::Watch(channel, _)) => {
                self.port().player_table.entry(id.slot()).unwatch(*channel)
            }
            Command::Control(Control::Move(inbox)) => self.redirect(id, inbox),
            Command::Control(_) => {}
        }
    }

    /// Tells the game of the watched channels that have room again. Returns whether any waits only
    /// for the server's memory, whose freeing will not mark this player ready.
    pub(super) fn announce_writable(&mut self, player: &mut Player) -> bool {
        let (id, mut starved) = (player.connection.player(), false);
        let entry = self.shared.shards[self.index].player_table.entry(id.slot());
        let pending_move = player.pending_move.as_mut().map(|pending_move| &mut pending_move.later);
        let events = pending_move.unwrap_or(&mut self.writers.get(player.writer).events);
        player.watches.retain(|(channel, send_cost)| {
            let queued = entry.queued(*channel);
            let own_room = send_cost.has_room(queued) && player.connection.is_welcomed();
            let room = own_room
                && self.shared.send_memory.has_room(send_cost.reliable, 0, queued, send_cost.cost);
            starved |= own_room && !room;
            if room {
                entry.unwatch(*channel);
                events.notice(id, Notice::Writable(*channel));
            }
            !room
        });
        starved
    }
}
