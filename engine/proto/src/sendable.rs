//! How many bytes a game can send in a tick and have arrive promptly.

use std::time::Duration;

use crate::channel::{Channel, Channels};
use crate::connection::PathStats;
use crate::outgoing::{STALLED, Usage};
use crate::time::Time;
use crate::wire::header::OVERHEAD;

/// A datagram's header and tag, an acknowledgement, and a message's header.
const DATAGRAM_HEADERS: usize = OVERHEAD + 12;

/// The room shrinks as the link's queue grows, and is gone at this much.
const PROMPT: Duration = Duration::from_millis(100);

impl PathStats {
    /// The bytes of messages that the link carries in a tick, behind what is already in its queue.
    ///
    /// Up to a datagram is saved from the ticks that were skipped in `idle`. Otherwise a game with a
    /// least size might never send, and never show that the link carries more.
    pub(crate) fn room(&self, tick: Duration, idle: Duration) -> usize {
        let carried_in = |time: Duration| (f64::from(self.rate) * time.as_secs_f64()) as usize;
        let datagram = usize::from(self.datagram_size.max(1));
        let skipped = if tick.is_zero() { tick } else { idle.saturating_sub(tick) };
        // These figures date from the last flush, and a tick's worth has drained since.
        let queue = self.excess.saturating_sub(carried_in(tick)) as f64;
        let room =
            carried_in(tick).saturating_sub((queue * tick.div_duration_f64(PROMPT)) as usize);
        let saved = carried_in(skipped).min(datagram).saturating_sub(self.excess);
        let room = if queue > 0.0 { room } else { room.saturating_add(saved) };
        room.saturating_sub(DATAGRAM_HEADERS * room.div_ceil(datagram))
    }

    /// One channel's part of that room. `queued` gives the bytes in each channel.
    pub fn sendable(
        &self,
        (channel, channels): (Channel, &Channels),
        tick: Duration,
        now: Time,
        queued: impl Fn(Channel) -> (usize, Usage),
    ) -> usize {
        let Some((_, own)) = channels.iter().find(|(id, _)| *id == channel) else { return 0 };
        let unsent = |channel| match queued(channel) {
            (_, Usage { unacknowledged: STALLED, .. }) => None,
            (bytes, usage) => Some(bytes.saturating_sub(usage.unacknowledged as usize)),
        };
        let (mut ahead, mut beside, mut weights) = (0, 0, usize::from(own.weight));
        for (other, spec) in channels.iter().filter(|(other, _)| *other != channel) {
            let bytes = if spec.priority < own.priority { 0 } else { unsent(other).unwrap_or(0) };
            if spec.priority > own.priority {
                ahead += bytes;
            } else if bytes > 0 {
                beside += bytes;
                weights += usize::from(spec.weight);
            }
        }
        let room = self.room(tick, queued(channel).1.used_at.age(now)).saturating_sub(ahead);
        let share = (room / weights * usize::from(own.weight)).max(room.saturating_sub(beside));
        unsent(channel).map_or(0, |own| share.saturating_sub(own))
    }
}
