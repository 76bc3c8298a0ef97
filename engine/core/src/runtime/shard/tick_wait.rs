//! A shard's part in [following the tick](crate::runtime::tick). Once it has sent a flush, it puts
//! off reading and timers until the next poll, unless somebody needs prompt service.
//!
//! It also reads at once while an inbox with players is in `wait` or polls irregularly, during a
//! close or a change of address, when a tick's datagrams would fill a third of the socket's buffer,
//! and if the back end has no timestamps.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::counters::Counter;
use drumfire_proto::time::Time;

use super::{Shard, ShardContext};
use crate::runtime::tick::{LONGEST_WAIT, PerWait};

/// Reading begins this long before the poll, and this much sooner for each datagram.
const LEAD: Duration = Duration::from_millis(1);
const LEAD_PER_DATAGRAM: Duration = Duration::from_micros(6);
/// Timers wait this long past the poll for its flush, whose datagrams carry what they have to send.
const FLUSH_WAIT: Duration = Duration::from_micros(1500);
/// Service stays prompt this long after a transfer was last seen, a handshake, and a loss.
pub const AFTER_TRANSFER: Duration = Duration::from_millis(100);
pub const AFTER_HANDSHAKE: Duration = Duration::from_millis(500);
const AFTER_LOSS: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct TickWait {
    pub datagrams: PerWait,
    /// Whether a flush has come whose players have not all been served.
    pub flushed: bool,
    prompt_until: Time,
    read_at: Time,
    pub timers_wait_until: Time,
    losses: u64,
}

impl TickWait {
    /// A timeout must not fire while its acknowledgement may be in the socket.
    pub fn runs_timers(&self, now: Time) -> bool {
        now >= self.timers_wait_until || (self.flushed && now >= self.read_at)
    }
}

impl ShardContext {
    /// Has every datagram read and every timer run at once, for so long.
    #[inline]
    pub(super) fn serve_promptly(&mut self, duration: Duration) {
        let wait = &mut self.tick_wait;
        wait.prompt_until = wait.prompt_until.max(self.now + duration);
        if wait.timers_wait_until > self.now || wait.read_at > self.now {
            wait.timers_wait_until = Time::ZERO;
            self.read_at(Time::ZERO);
            self.shared.wake_all();
        }
    }
}

impl Shard {
    /// Follows the serving of players.
    pub(super) fn wait_for_tick(&mut self) {
        let (now, context) = (self.context.now, &mut self.context);
        let losses =
            context.thread.counters[Counter::Lost] + context.thread.counters[Counter::Probes];
        if std::mem::replace(&mut context.tick_wait.losses, losses) != losses {
            context.serve_promptly(AFTER_LOSS);
        }
        let may_wait = now >= context.tick_wait.prompt_until && context.shared.runtime.follow_tick;
        if self.slots.taken() == 0 {
            // With no players, the shard has no say in when the others' datagrams are read.
            return context.read_at(if may_wait { Time::NEVER } else { Time::ZERO });
        }
        if !context.ready.is_empty() || !std::mem::take(&mut context.tick_wait.flushed) {
            return;
        }
        let lead = LEAD + LEAD_PER_DATAGRAM * context.tick_wait.datagrams.estimate(now) as u32;
        let poll = context.writers.next_poll().min(now + LONGEST_WAIT);
        if !may_wait || poll < now + LEAD + lead {
            return context.read_at(Time::ZERO);
        }
        context.read_at(poll - lead);
        context.tick_wait.timers_wait_until = poll + FLUSH_WAIT;
        for slot in self.timers.due_by(poll + FLUSH_WAIT) {
            let Some(player) = self.slots.at(slot) else { continue };
            if player.connection.hasten_ack(poll + FLUSH_WAIT) {
                context.mark_ready(player);
            }
        }
    }
}

impl ShardContext {
    fn read_at(&mut self, time: Time) {
        if std::mem::replace(&mut self.tick_wait.read_at, time) != time {
            self.port().read_at.store(time.0, Relaxed);
        }
    }
}
