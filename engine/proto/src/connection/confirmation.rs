//! Acknowledging messages only once the game has had them.
//!
//! A datagram is normally acknowledged as it arrives, which is true because the game will poll
//! again. A draining server's game may not. So there, acknowledgements stop short of the first
//! datagram whose messages the game has not finished with.

use std::collections::VecDeque;
use std::time::Duration;

use super::Connection;
use crate::ack_tracker::Taken;
use crate::context::Context;
use crate::time::Time;
use crate::wire::ack::Status;

/// After a poll, how long an acknowledgement waits for the game's reply to ride with.
const REPLY_WAIT: Duration = Duration::from_millis(5);
/// In keepalive intervals. A game that takes longer to poll is trusted with the reliable messages,
/// as outside a drain, or the peer would end the connection as stalled. If the game never polls, the
/// close says that data was left.
const PATIENCE_KEEPALIVES: u32 = 4;
/// So many datagrams may await the game.
const MAX_UNCONFIRMED: usize = 4096;

#[derive(Debug, Default)]
pub struct Unconfirmed {
    /// By rising number.
    datagrams: VecDeque<Datagram>,
    /// For the numbers below this, an event batch carries a request to confirm them.
    requested: u64,
}

#[derive(Debug)]
struct Datagram {
    number: u64,
    arrived: Time,
    /// The ceiling that keeps this datagram out of the acknowledgements.
    ceiling: (u64, Time),
    /// The status to report if the game never polls its messages.
    unseen: Status,
}

/// The most that a datagram carried for the game.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Payload {
    #[default]
    Nothing,
    Unreliable,
    Reliable,
}

impl Connection {
    /// From now on, messages are acknowledged only once the game has polled them.
    pub fn confirm_after_poll(&mut self) {
        self.unconfirmed.get_or_insert_default();
    }

    /// Notes a datagram before it is recorded, and returns what to record of it.
    pub(super) fn await_poll(&mut self, number: u64, payload: Payload, arrived: Time) -> Taken {
        let Some(unconfirmed) = &mut self.unconfirmed else { return Taken::All };
        let (taken, unseen) = match payload {
            Payload::Nothing => return Taken::All,
            Payload::Unreliable => (Taken::Partly, Status::Partly),
            Payload::Reliable => (Taken::Refused, Status::Lost),
        };
        // A late datagram may lie under the ceiling. Its reliable data is confirmed when resent.
        if number < self.ack_tracker.expected() || unconfirmed.datagrams.len() >= MAX_UNCONFIRMED {
            return taken;
        }
        let ceiling = self.ack_tracker.present_ceiling();
        unconfirmed.datagrams.push_back(Datagram { number, arrived, ceiling, unseen });
        self.ack_tracker.ceiling.get_or_insert(ceiling);
        Taken::All
    }

    /// Asks to hear when the game has polled all that has come.
    pub(super) fn advance_confirmation(&mut self, cx: &mut Context<'_>) {
        let Some(unconfirmed) = &mut self.unconfirmed else { return };
        let (Some(oldest), Some(newest)) =
            (unconfirmed.datagrams.front(), unconfirmed.datagrams.back())
        else {
            return;
        };
        if cx.now - oldest.arrived > self.timers.keepalive * PATIENCE_KEEPALIVES {
            unconfirmed.datagrams.iter_mut().for_each(|it| it.unseen = Status::Partly);
            self.give_up_confirming(cx.now);
        } else if newest.number >= unconfirmed.requested && self.incoming.has_handed_all() {
            unconfirmed.requested = newest.number + 1;
            cx.events.confirmation(self.player, newest.number);
        }
    }

    /// The game has had the messages of every datagram up to this one.
    pub fn confirm(&mut self, number: u64, now: Time) {
        let Some(unconfirmed) = &mut self.unconfirmed else { return };
        unconfirmed
            .datagrams
            .drain(..unconfirmed.datagrams.partition_point(|it| it.number <= number));
        let ceiling = unconfirmed.datagrams.front().map(|it| it.ceiling);
        self.ack_tracker.raise_ceiling(ceiling, now + REPLY_WAIT);
    }

    /// Reports each waiting datagram as if the game will never poll it.
    pub(super) fn give_up_confirming(&mut self, now: Time) {
        for datagram in self.unconfirmed.iter_mut().flat_map(|it| it.datagrams.drain(..)) {
            self.ack_tracker.downgrade(datagram.number, datagram.unseen, now);
            self.ack_tracker.raise_ceiling(None, now);
        }
    }
}
