//! What a [`Sender`] can tell of a player, without asking their shard.

use std::net::SocketAddr;
use std::time::Duration;

use super::Sender;
use crate::runtime::player_table::PlayerShared;
use crate::{Channel, LinkStats, PlayerId, Progress};

impl Sender {
    /// The state of the link to a player.
    pub fn link(&self, player: PlayerId) -> Option<LinkStats> {
        let entry = self.shared.entry(player)?;
        Some(entry.path_stats().with_silence(self.shared.clock.now() - entry.last_heard()))
    }

    /// How much of a channel's budget is in use for a player: messages not yet sent or, if reliable,
    /// not yet acknowledged, with a little for the bookkeeping of each.
    pub fn queued(&self, player: PlayerId, channel: Channel) -> Option<usize> {
        let entry = self.shared.protocol.channels.get(channel).and(self.shared.entry(player))?;
        Some(self.queued_in(entry, player, channel))
    }

    fn queued_in(&self, entry: &PlayerShared, player: PlayerId, channel: Channel) -> usize {
        let reservation =
            self.reservation.filter(|reservation| reservation.to == (player, channel));
        entry.queued(channel) - reservation.map_or(0, |reservation| reservation.prepaid)
    }

    /// How many more bytes a channel can send to a player in a tick of this length, and have arrive
    /// promptly.
    ///
    /// What is queued on channels of higher priority counts against it, flushed or not. Those of its
    /// own priority count up to their share by weight, and lower ones not at all. A channel that
    /// skips ticks saves their room, up to one datagram.
    pub fn sendable(&self, player: PlayerId, channel: Channel, tick: Duration) -> Option<usize> {
        let entry = self.shared.entry(player)?;
        let queued = |other| (self.queued_in(entry, player, other), entry.usage(other));
        let (channels, now) = (&self.shared.protocol.channels, self.shared.clock.now());
        Some(entry.path_stats().sendable((channel, channels), tick, now, queued))
    }

    /// How far the reliable message has come that a player is in the middle of on this channel.
    pub fn progress(&self, player: PlayerId, channel: Channel) -> Option<Progress> {
        self.shared.entry(player)?.progress(channel)
    }

    /// Where a player is now.
    pub fn address(&self, player: PlayerId) -> Option<SocketAddr> {
        self.shared.entry(player)?.address()
    }
}
