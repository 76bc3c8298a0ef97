//! A shard's part in ending a server: the drain, and then each [`Phase`] that the game asks for.
//! Runs on the shard's thread.

use std::sync::atomic::Ordering::Acquire;

use drumfire_proto::connection::Connection;
use drumfire_proto::reason::Reason;
use drumfire_proto::time::Time;

use super::Shard;
use crate::runtime::shared::Flags;
use crate::runtime::shutdown::{Phase, longest_flush};

/// What the shard has already done to all of its players.
#[derive(Debug, Default)]
pub struct Shutdown {
    draining: bool,
    phase: Phase,
    dropped: bool,
    /// When the flush of the last players ends at the latest.
    limit: Time,
}

impl Shutdown {
    pub fn is_closing(&self) -> bool {
        self.phase >= Phase::Closing
    }

    pub fn is_behind(&self, flags: &Flags) -> bool {
        flags.draining.load(Acquire) != self.draining
            || flags.phase.get() > self.phase
            || flags.dropped.load(Acquire) != self.dropped
    }
}

impl Shard {
    /// From the drain on, any poll may be the game's last.
    pub(super) fn follow_drain(&mut self) {
        self.follow_operator();
        if !self.shutdown.draining && self.context.shared.flags.draining.load(Acquire) {
            self.shutdown.draining = true;
            self.slots.players().for_each(|player| player.connection.confirm_after_poll());
        }
    }

    /// Does for a player who comes during the drain what its start did for the others.
    pub(super) fn join_drain(&self, connection: &mut Connection) {
        if self.shutdown.draining {
            connection.confirm_after_poll();
        }
        if let Some(warning) = &self.context.operator.drain_warning {
            connection.announce(warning.clone());
        }
    }

    pub(super) fn follow_shutdown(&mut self) {
        let flags = &self.context.shared.flags;
        let (phase, dropped) = (flags.phase.get(), flags.dropped.load(Acquire));
        if phase <= self.shutdown.phase && dropped == self.shutdown.dropped {
            return;
        }
        // The game's last frames and commands go before the close that follows them.
        self.follow_operator();
        self.collect_returned();
        self.take_all_commands();
        if self.shutdown.phase < Phase::Closing {
            self.shutdown.limit = self.context.now + longest_flush(&self.context.shared.settings);
        }
        self.shutdown.phase = phase;
        self.shutdown.dropped = dropped;
        for player in self.slots.players() {
            self.context.call(player, |connection, cx| {
                connection.stop_listening(cx);
                if dropped {
                    connection.close_unattended(cx);
                } else if phase == Phase::Closing {
                    connection.close(Reason::Shutdown, cx);
                }
                if phase == Phase::Closing {
                    connection.close_by(self.shutdown.limit);
                }
            });
            self.context.mark_ready(player);
        }
    }

    /// Follows a delivery, so that the game finds the events of a phase in its inboxes.
    pub(super) fn report_phase(&mut self) {
        let (Shutdown { phase, limit, .. }, port) = (&mut self.shutdown, self.context.port());
        if *phase == Phase::Serving || port.phase.get() == Phase::Closed {
            return;
        }
        port.phase.advance(*phase);
        // A player who is moving keeps their slot until their old inbox has been polled.
        let overdue = self.context.now > *limit;
        let present = self.slots.taken() > 0
            && (!overdue || self.slots.players().any(|player| !player.connection.is_finished()));
        if *phase == Phase::Closing && !present {
            port.phase.advance(Phase::Closed);
            self.context.shared.live_inboxes().iter().for_each(|inbox| inbox.waker.wake());
        }
    }
}
