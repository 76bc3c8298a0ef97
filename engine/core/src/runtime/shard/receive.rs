//! How a shard takes in datagrams, and how much of a frame each player's may fill. Runs on the
//! shard's thread. An unreliable message counts toward that share as its size and 64 bytes.

use std::time::Duration;

use drumfire_proto::connection::Connection;
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;
use drumfire_proto::wire::header::{Header, Urgency};

use super::scheduler::Backlog;
use super::slots::Player;
use super::tick_wait::{AFTER_HANDSHAKE, AFTER_TRANSFER};
use super::{Shard, ShardContext};
use crate::runtime::stage_metrics::Timing;

impl Shard {
    pub(super) fn take_datagrams(&mut self) {
        while self.scheduler.datagrams > 0
            && let Some(mut batch) = self.context.port().datagrams.take()
        {
            self.context.now = self.context.shared.clock.now();
            let (list, now) = (batch.list(), self.context.now);
            let waited = list.last().map_or(Duration::ZERO, |newest| now - newest.at);
            self.scheduler.note_delay(Backlog::Datagrams, waited, now);
            self.scheduler.datagrams -= list.len() as isize;
            self.context.tick_wait.datagrams.count += list.len() as u64;
            for index in 0..batch.list().len() {
                let datagram = batch.list()[index];
                let ahead = |turns: usize| {
                    let other = batch.list().get(index + turns);
                    let other =
                        other.filter(|other| other.route.remote != datagram.route.remote)?;
                    let header = Header::read(&batch.bytes[other.range()])?;
                    Some(self.context.slot_of(header.connection))
                };
                self.slots.look_ahead(index == 0, ahead, Connection::prefetch_for_receiving);
                let data = &mut batch.bytes[datagram.range()];
                match Header::read(data) {
                    Some(header) => self.take_data(header, data, datagram.route, datagram.at),
                    None => {
                        self.context.serve_promptly(AFTER_HANDSHAKE);
                        self.take_handshake(data, datagram.route);
                    }
                }
            }
            batch.clear();
            self.context.port().datagrams.recycle(batch);
        }
        if !self.arrivals.is_empty() {
            self.context.writers.deliver();
            let now = self.context.shared.clock.now();
            self.metrics
                .record(Timing::Receive, self.arrivals.drain(..).map(|arrived| now - arrived));
        }
    }

    #[inline]
    fn take_data(&mut self, header: Header, data: &mut [u8], route: Route, arrived: Time) {
        let slot = self.context.slot_of(header.connection);
        let Some(player) =
            self.slots.at(slot).filter(|player| player.connection.id() == header.connection)
        else {
            return self.take_first_data(slot, header, data, route, arrived);
        };
        let Some(opened) = player.connection.open(header, data, &mut self.context.thread) else {
            return;
        };
        if header.urgency == Urgency::Prompt {
            self.context.serve_promptly(AFTER_TRANSFER);
        }
        let before = player.connection.route();
        self.context.within_frame_share(player, |context, player| {
            context.call(player, |connection, cx| connection.take(opened, route, arrived, cx))
        });
        let entry = self.context.port().player_table.entry(slot);
        entry.set_last_heard(player.connection.last_heard());
        if player.connection.route() != before {
            entry.set_address(route.address());
            self.context.close_if_banned(player);
        }
        self.context.record_join(player);
        if !(player.connection.is_at_rest() && player.watches.is_empty()) {
            self.context.mark_ready(player);
        }
        // One sample stands for all the datagrams that the kernel handed over as one.
        if self.arrivals.last() != Some(&arrived) {
            self.arrivals.push(arrived);
        }
    }
}

impl ShardContext {
    /// Has `take` drop the unreliable messages that are over the player's share of the frame.
    #[inline]
    fn within_frame_share(
        &mut self,
        player: &mut Player,
        take: impl FnOnce(&mut ShardContext, &mut Player),
    ) {
        let (writer, inflow) = (self.writers.get(player.writer), &mut player.inflow);
        if inflow.frame != writer.frame {
            inflow.frame = writer.frame;
            inflow.weight = 0;
        }
        let room = self.inbox_limit.saturating_sub(writer.weight + writer.events.weight());
        let share = self.thread.memory.frame_share(room);
        let unused = share.saturating_sub(inflow.weight as usize);
        self.thread.memory.unreliable_quota = unused;
        take(self, player);
        let left = std::mem::replace(&mut self.thread.memory.unreliable_quota, usize::MAX);
        player.inflow.weight += (unused - left) as u32;
    }
}
