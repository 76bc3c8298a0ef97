//! Confirming messages only once the game has had them.
//!
//! A datagram is normally acknowledged as it arrives, which is true because the game will poll
//! again. A draining server's game may not. So there, a datagram whose acknowledgement could give
//! the peer a receipt is *withheld*: reported as missing until the game has polled it.
//!
//! A reliable message has its receipt only when all of its stream before it is acknowledged. So one
//! withheld segment stands for all that follow it, and an upload keeps its pace.

use std::collections::VecDeque;
use std::time::Duration;

use super::Connection;
use crate::ack_tracker::Taken;
use crate::channel::Channel;
use crate::context::Context;
use crate::time::Time;
use crate::wire::ack::Status;
use crate::wire::item::Item;

/// After a poll, how long an acknowledgement waits for the game's reply to ride with.
const REPLY_WAIT: Duration = Duration::from_millis(5);
/// So many epochs may await the game. Each keeps a segment of every stream in the peer's window.
const MAX_EPOCHS: u64 = 3;
/// Past so many withheld datagrams, the oldest is reported as if the game will never poll it.
const MAX_WITHHELD: usize = 4096;

/// An epoch is the datagrams between two requests to hear of the game's poll.
#[derive(Debug, Default)]
pub struct Unconfirmed {
    /// In the order of arrival.
    withheld: VecDeque<Withheld>,
    /// The epoch that takes new datagrams, and the first that the game has not polled.
    open_epoch: u64,
    unpolled_epoch: u64,
    /// For each stream, the offset of the first new segment of the open epoch.
    first_segments: Vec<(Channel, u64)>,
    /// What the datagram being read has carried so far that must not be confirmed yet.
    payload: Option<Payload>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Payload {
    Unreliable,
    Reliable,
}

#[derive(Debug)]
struct Withheld {
    number: u64,
    epoch: u64,
    /// The status to report once the game has polled its messages, and if the game never does.
    polled: Status,
    unpolled: Status,
}

impl Connection {
    /// From now on, messages are confirmed only once the game has polled them.
    pub fn confirm_after_poll(&mut self) {
        self.unconfirmed.get_or_insert_default();
    }

    /// Looks at an item before it is taken.
    #[inline]
    pub(super) fn note_payload(&mut self, item: &Item<'_>) {
        let Some(unconfirmed) = self.unconfirmed.as_mut().filter(|_| self.listens) else { return };
        let payload = match item {
            Item::Segment(segment) if segment.channel != Channel::GREETING => {
                let firsts = &mut unconfirmed.first_segments;
                match firsts.iter().find(|(channel, _)| *channel == segment.channel) {
                    Some((_, first)) if *first < segment.offset => return,
                    // A copy may be acknowledged with an earlier epoch, so it stands for nothing.
                    None if self.incoming.is_new(segment) => {
                        firsts.push((segment.channel, segment.offset));
                    }
                    _ => {}
                }
                Payload::Reliable
            }
            Item::Message { .. }
            | Item::Fragment(..)
            | Item::WideFragment(..)
            | Item::Parity(_) => Payload::Unreliable,
            _ => return,
        };
        unconfirmed.payload = unconfirmed.payload.max(Some(payload));
    }

    /// Follows the recording of a datagram, and withholds it if its payload calls for that.
    #[inline]
    pub(super) fn await_poll(&mut self, number: u64, taken: Taken, now: Time) {
        let Some(unconfirmed) = &mut self.unconfirmed else { return };
        let Some(payload) = unconfirmed.payload.take() else { return };
        let polled = match taken {
            Taken::All => Status::Received,
            Taken::Partly => Status::Partly,
            Taken::Refused => Status::Lost,
        };
        let is_lost = payload == Payload::Reliable || polled == Status::Lost;
        let unpolled = if is_lost { Status::Lost } else { Status::Partly };
        let epoch = unconfirmed.open_epoch;
        unconfirmed.withheld.push_back(Withheld { number, epoch, polled, unpolled });
        if polled != Status::Lost {
            self.ack_tracker.withhold(number, now);
        }
        if unconfirmed.withheld.len() > MAX_WITHHELD
            && let Some(oldest) = unconfirmed.withheld.pop_front()
        {
            self.ack_tracker.release(oldest.number, oldest.unpolled, now);
        }
        if self.finished {
            self.give_up_confirming(now);
        }
    }

    pub(super) fn withholds_datagrams(&self) -> bool {
        self.unconfirmed.as_ref().is_some_and(|unconfirmed| !unconfirmed.withheld.is_empty())
    }

    /// Ends the open epoch, and asks to hear when the game has polled it.
    pub(super) fn advance_confirmation(&mut self, cx: &mut Context<'_>) {
        let Some(unconfirmed) = &mut self.unconfirmed else { return };
        let epoch = unconfirmed.open_epoch;
        if unconfirmed.withheld.back().is_some_and(|newest| newest.epoch == epoch)
            && epoch - unconfirmed.unpolled_epoch < MAX_EPOCHS
            && self.incoming.has_handed_all()
        {
            cx.events.confirmation(self.player, epoch);
            unconfirmed.open_epoch += 1;
            unconfirmed.first_segments.clear();
        }
    }

    /// The game has had the messages of every epoch up to this one.
    pub fn confirm(&mut self, epoch: u64, now: Time) {
        let Some(unconfirmed) = &mut self.unconfirmed else { return };
        unconfirmed.unpolled_epoch = unconfirmed.unpolled_epoch.max(epoch + 1);
        let polled = unconfirmed.withheld.partition_point(|datagram| datagram.epoch <= epoch);
        for datagram in unconfirmed.withheld.drain(..polled) {
            self.ack_tracker.release(datagram.number, datagram.polled, now + REPLY_WAIT);
        }
    }

    /// Reports each withheld datagram as if the game will never poll it.
    pub(super) fn give_up_confirming(&mut self, now: Time) {
        let Some(unconfirmed) = &mut self.unconfirmed else { return };
        for datagram in unconfirmed.withheld.drain(..) {
            self.ack_tracker.release(datagram.number, datagram.unpolled, now);
        }
    }
}
