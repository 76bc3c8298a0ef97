//! A shard's part in following the game's tick: what it asks of the
//! [read policy](crate::runtime::read_policy), and how long its timers wait.
//!
//! Between two flushes a shard leaves acknowledgements, repairs and timeouts for the next flush, whose
//! datagrams carry them for nothing. Only a transfer or a handshake cannot wait. Either has the socket
//! read more often and that one player served, and changes nothing for the others.

use std::time::Duration;

use drumfire_proto::congestion::SYN;
use drumfire_proto::connection::ACK_DELAY;
use drumfire_proto::time::Time;

use super::Shard;
use crate::runtime::read_policy::Demand;

/// Timers wait this long past the poll for its flush.
const FLUSH_WAIT: Duration = Duration::from_micros(1500);
/// A transfer's window turns with the acknowledgements, so they wait at most this share of its round trip.
const READS_PER_ROUND_TRIP: u32 = 8;
/// A transfer has ended once it has not been seen for two round trips and this long.
const AFTER_TRANSFER: Duration = Duration::from_millis(100);
/// How long a handshake's datagram may wait, and for how long the next one is expected.
const HANDSHAKE_WAIT: Duration = Duration::from_millis(5);
const AFTER_HANDSHAKE: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct TickWait {
    /// Whether a flush has been taken in since the timers last ran.
    pub flushed: bool,
    /// Timers wait until then, unless a flush comes first.
    pub timers_at: Time,
    /// How soon the nearest of the players with a transfer needs an answer, and until when.
    transfer_wait: Duration,
    transfers_until: Time,
    pub handshakes_until: Time,
}

impl TickWait {
    /// Notes a player who is sending or receiving a transfer.
    #[inline]
    pub fn note_transfer(&mut self, rtt: Duration, now: Time) {
        let wait = SYN.min(rtt / READS_PER_ROUND_TRIP);
        // A round trip varies, and a player must be able to renew their own claim.
        if !self.has_transfer(now) || wait <= self.transfer_wait * 5 / 4 {
            self.transfer_wait =
                if self.has_transfer(now) { wait.min(self.transfer_wait) } else { wait };
            self.transfers_until = self.transfers_until.max(now + 2 * rtt + AFTER_TRANSFER);
        }
    }

    pub fn note_handshake(&mut self, now: Time) {
        self.handshakes_until = now + AFTER_HANDSHAKE;
    }

    pub fn has_transfer(&self, now: Time) -> bool {
        now < self.transfers_until
    }

    /// Whether what is not urgent waits for a flush.
    #[inline]
    pub fn awaits_flush(&self, now: Time) -> bool {
        now < self.timers_at
    }

    fn longest_wait(&self, now: Time) -> Duration {
        let waits =
            [(self.transfers_until, self.transfer_wait), (self.handshakes_until, HANDSHAKE_WAIT)];
        let current = waits.into_iter().filter(|(until, _)| now < *until);
        current.map(|(_, wait)| wait).fold(Duration::MAX, Duration::min)
    }
}

impl Shard {
    /// With no players, the shard has no say in when the others' datagrams are read.
    pub(super) fn next_poll(&self) -> Time {
        match self.slots.taken() {
            _ if !self.context.shared.runtime.follow_tick => Time::ZERO,
            0 => Time::NEVER,
            _ => self.context.writers.next_poll(),
        }
    }

    /// Marks the players ready whose timers are due, or who were left for this flush.
    pub(super) fn run_timers(&mut self) {
        let (next_poll, context, slots) = (self.next_poll(), &mut self.context, &mut self.slots);
        let now = context.now;
        while let Some(slot) = self.pacing.pop(now) {
            slots.at(slot).into_iter().for_each(|player| context.mark_ready(player));
        }
        let wait = &mut context.tick_wait;
        let flushed = std::mem::take(&mut wait.flushed);
        // No acknowledgement of what is still in the socket may wait too long.
        let latest = context.thread.unread.start.min(now) + ACK_DELAY;
        let timers_at = next_poll.min(if flushed { latest } else { wait.timers_at - FLUSH_WAIT });
        wait.timers_at = timers_at + FLUSH_WAIT;
        if wait.awaits_flush(now) && !flushed {
            return;
        }
        context.release_deferred(slots);
        let timers_at = context.tick_wait.timers_at;
        for slot in flushed.then(|| self.timers.due_by(timers_at)).into_iter().flatten() {
            let Some(player) = slots.at(slot) else { continue };
            if player.connection.hasten_ack(timers_at) {
                context.mark_ready(player);
            }
        }
        while let Some(slot) = self.timers.pop(now) {
            match self.slots.at(slot) {
                Some(player) => self.context.mark_ready(player),
                None => self.expire_half_open(slot),
            }
        }
    }

    /// Tells the receive stages what the shard wants, and wakes them if that is more than before.
    pub(super) fn publish_demand(&self) {
        let (context, next_poll) = (&self.context, self.next_poll());
        let demand = Demand { next_poll, within: context.tick_wait.longest_wait(context.now) };
        let before = context.port().demand.get();
        context.port().demand.set(demand);
        // Once no shard has players, the stages read at once.
        let has_emptied = next_poll == Time::NEVER && before.next_poll != Time::NEVER;
        if has_emptied || before.and(demand) != before {
            context.shared.receivers.iter().for_each(|receiver| receiver.waker.wake());
        }
    }
}
