//! How a shard takes in datagrams, and how much of a frame each player's may fill. Runs on the
//! shard's thread. An unreliable message counts toward that share as its size and 64 bytes.

use std::time::Duration;

use drumfire_proto::connection::Connection;
use drumfire_proto::counters::Counter;
use drumfire_proto::wire::header::{Header, Urgency};

use super::slots::Player;
use super::{Shard, ShardContext};
use crate::runtime::datagrams::Datagram;
use crate::runtime::stage_metrics::Timing;

/// A player is uploading once their datagrams with reliable data exceed 64 KB a second, after a burst
/// of a quarter of that.
const TIME_PER_BYTE: Duration = Duration::from_nanos(1_000_000_000 / 64_000);
const UPLOAD_BURST: Duration = Duration::from_millis(250);
/// A smaller datagram counts as this much, since it takes the shard about as long.
const LEAST_BYTES: usize = 256;

impl Shard {
    pub(super) fn take_datagrams(&mut self) {
        // Asked first: whatever arrived before then is in the queue by now.
        let receivers = self.context.shared.receivers.iter();
        let unread =
            receivers.map(|receiver| receiver.unread_since.load()..receiver.next_read.load());
        self.context.thread.unread = unread.min_by_key(|unread| unread.start).unwrap_or_default();
        while self.scheduler.datagrams > 0
            && let Some(mut inbound) = self.context.port().datagrams.take()
        {
            self.context.now = self.context.shared.clock.now();
            let (batch, now) = (&mut inbound.datagrams, self.context.now);
            let newest = batch.list().last().map_or(now, |newest| newest.at);
            let drops_uploads = self.scheduler.note_datagrams(now - newest.max(inbound.due), now);
            self.scheduler.datagrams -= batch.list().len() as isize;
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
                    Some(header) => self.take_data(header, data, &datagram, drops_uploads),
                    None => self.queue_handshake(data, datagram.route),
                }
            }
            batch.clear();
            self.context.port().datagrams.recycle(inbound);
        }
        if !self.arrivals.is_empty() {
            self.context.writers.deliver();
            let now = self.context.shared.clock.now();
            self.metrics
                .record(Timing::Receive, self.arrivals.drain(..).map(|arrived| now - arrived));
        }
    }

    #[inline]
    fn take_data(
        &mut self,
        header: Header,
        data: &mut [u8],
        datagram: &Datagram,
        drops_uploads: bool,
    ) {
        let Datagram { route, at: arrived, .. } = *datagram;
        let slot = self.context.slot_of(header.connection);
        let Some(player) =
            self.slots.at(slot).filter(|player| player.connection.id() == header.connection)
        else {
            return self.take_first_data(slot, header, data, route, arrived);
        };
        let is_reliable = header.urgency >= Urgency::Soon;
        let is_upload = is_reliable && arrived < player.inflow.reliable.ready_at(UPLOAD_BURST);
        let cost = TIME_PER_BYTE * data.len().max(LEAST_BYTES) as u32;
        if is_upload && drops_uploads {
            // Its sender sees the loss, slows down and sends it again.
            return self.context.count(Counter::DroppedUpload);
        }
        let Some(opened) = player.connection.open(header, data, &mut self.context.thread) else {
            return;
        };
        if is_upload {
            self.context.tick_wait.note_transfer(player.connection.rtt(), self.context.now);
        } else if is_reliable {
            // Only now, so that forgeries cannot make an uploader of a player.
            player.inflow.reliable.spend(cost, arrived);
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
        let needs_answer = header.urgency == Urgency::Prompt || is_upload;
        if needs_answer || !player.connection.can_wait_for_flush() || !player.watches.is_empty() {
            self.context.mark_ready(player);
        } else if !player.connection.is_at_rest() {
            self.context.mark_ready_by_flush(player);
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
