//! How a connection ends: flush what is queued, tell the peer why, then tell the game.

use std::time::Duration;

use super::{Connection, Side};
use crate::context::{Context, Ending};
use crate::event_batch::Notice;
use crate::outgoing::Outgoing;
use crate::reason::Reason;
use crate::time::Time;
use crate::wire::item::{Close, Segment};

/// A peer forgets the connection as soon as it has acknowledged the close, so if that
/// acknowledgement is lost no other comes.
const TRIES: u8 = 8;
/// The tries that go out back to back when the deadline cuts the flush short.
const LAST_TRIES: u8 = 2;

#[derive(Debug)]
pub struct Closing {
    pub reason: Reason,
    pub data_left: bool,
    /// `connection.close_deadline` after the flush last made progress, but no later than `limit`.
    deadline: Time,
    limit: Time,
    /// When the close is next sent; `None` while flushing.
    announce: Option<Time>,
    tries_left: u8,
}

impl Closing {
    pub fn is_due(&self, now: Time) -> bool {
        self.announce.is_some_and(|due| due <= now)
    }

    pub fn deadline(&self) -> Time {
        self.deadline.min(self.announce.unwrap_or(Time::NEVER))
    }

    /// This end was paused for so long, and the peer had no chance to make progress.
    pub fn postpone(&mut self, pause: Duration) {
        self.deadline = self.limit.min(self.deadline + pause);
    }

    /// The peer has acknowledged reliable data.
    pub fn note_progress(&mut self, cx: &Context<'_>) {
        if self.announce.is_none() {
            self.deadline = self.limit.min(cx.now + cx.protocol.close_deadline);
        }
    }
}

impl Connection {
    /// This end has been holding data back, so a close that made no progress is not the peer's fault.
    pub fn excuse_peer(&mut self, cx: &Context<'_>) {
        self.closing.iter_mut().for_each(|closing| closing.note_progress(cx));
    }

    /// Closes once the reliable data has been acknowledged, or has stopped moving.
    pub fn close(&mut self, reason: Reason, cx: &mut Context<'_>) {
        if self.is_closing() {
            return;
        }
        if self.is_being_vetted() {
            cx.events.notice(self.player, Notice::JoinFailed(Box::new(reason.clone())));
        }
        let (deadline, limit, tries_left) =
            (cx.now + cx.protocol.close_deadline, Time::NEVER, TRIES);
        let closing =
            Closing { reason, data_left: false, deadline, limit, announce: None, tries_left };
        self.closing = Some(Box::new(closing));
        if !self.is_welcomed() {
            self.stop_flushing(cx);
        }
    }

    /// Has a closing connection stop flushing by then, however well that goes.
    pub fn close_by(&mut self, limit: Time) {
        if let Some(closing) = &mut self.closing {
            closing.deadline = closing.deadline.min(limit);
            closing.limit = closing.limit.min(limit);
        }
    }

    /// Closes at once, and lets go of all that is held in either direction.
    pub fn abort(&mut self, reason: Reason, cx: &mut Context<'_>) {
        self.close(reason, cx);
        self.stop_flushing(cx);
        self.ignore_peer(cx);
    }

    /// Ends as after a timeout, at once: nothing more can reach the peer.
    pub fn lose_path(&mut self, closed_by_peer: bool, cx: &mut Context<'_>) {
        let has_quit = closed_by_peer && !self.is_closing();
        self.end(Ending { reason: Reason::TimedOut, has_quit }, false, cx);
    }

    /// A real timeout sends no close. So a close that says `TimedOut` is from a browser page that is
    /// being left, and wants its room to hold its slot.
    pub(super) fn take_close(&mut self, close: &Close<'_>, cx: &mut Context<'_>) {
        let reason = Reason::from_wire(close);
        let has_quit = matches!(reason, Reason::Shutdown | Reason::TimedOut) && !self.is_closing();
        self.end(Ending { reason, has_quit }, close.data_left, cx);
    }

    /// Hands the game all that has been acknowledged, and refuses whatever else the peer sends.
    pub fn stop_listening(&mut self, cx: &mut Context<'_>) {
        if std::mem::take(&mut self.listens) && self.incoming.release(true, cx).is_err() {
            self.report_data_left();
        }
    }

    /// Like [`stop_listening`](Self::stop_listening), and lets go of what can no longer be completed.
    pub fn ignore_peer(&mut self, cx: &mut Context<'_>) {
        self.stop_listening(cx);
        self.incoming.discard(cx);
    }

    /// Closes a connection whose game may never poll again.
    pub fn close_unattended(&mut self, cx: &mut Context<'_>) {
        self.close(Reason::Shutdown, cx);
        if self.incoming.has_unseen() {
            self.report_data_left();
        }
        self.listens = false;
        self.incoming.discard(cx);
        self.give_up_confirming(cx.now);
    }

    /// The game has sent reliable data that is not in this connection's queues. If the close is
    /// about to be announced, that data is left behind.
    pub fn note_unflushed(&mut self) {
        if !self.outgoing.holds_reliable() {
            self.report_data_left();
        }
    }

    pub(super) fn refuse(&mut self, segment: &Segment<'_>) {
        if self.is_welcomed() && self.incoming.is_new(segment) {
            self.report_data_left();
        }
    }

    fn report_data_left(&mut self) {
        self.closing.iter_mut().for_each(|closing| closing.data_left = true);
    }

    pub(super) fn takes_messages(&self) -> bool {
        !self.finished && self.closing.as_ref().is_none_or(|closing| closing.announce.is_none())
    }

    fn stop_flushing(&mut self, cx: &mut Context<'_>) {
        if let Some(closing) = self.closing.as_mut().filter(|closing| closing.announce.is_none()) {
            closing.announce = Some(cx.now);
            closing.data_left |= self.outgoing.holds_reliable();
        }
        self.with_outgoing(cx, Outgoing::discard);
    }

    pub(super) fn advance_closing(&mut self, cx: &mut Context<'_>) {
        let Some(closing) = &mut self.closing else { return };
        let overdue = cx.now >= closing.deadline;
        if overdue {
            closing.tries_left = closing.tries_left.min(LAST_TRIES);
            closing.announce = closing.announce.map(|_| cx.now);
        }
        let flushed = !self.outgoing.holds_reliable() && self.outgoing.ready() == 0;
        if closing.announce.is_none() && (overdue || flushed) {
            self.stop_flushing(cx);
        }
    }

    /// Notes that the close has been sent once more.
    pub(super) fn announced(&mut self, cx: &mut Context<'_>) {
        let again = cx.now + self.probe_interval();
        let Some(closing) = &mut self.closing else { return };
        closing.tries_left -= 1;
        closing.announce = Some(if cx.now >= closing.deadline { cx.now } else { again });
        if closing.tries_left == 0 {
            self.finish(Reason::TimedOut, cx);
        }
    }

    /// Tells the game. A reason of our own, if we were already closing, stands before `reason`.
    pub(crate) fn finish(&mut self, reason: Reason, cx: &mut Context<'_>) {
        self.end(Ending { reason, has_quit: false }, false, cx);
    }

    fn end(&mut self, ending: Ending, peer_left_data: bool, cx: &mut Context<'_>) {
        if self.finished {
            return;
        }
        self.abort(ending.reason, cx);
        self.give_up_confirming(cx.now);
        let outgoing = &mut self.outgoing;
        self.sent_packets.abandon(|item, status| outgoing.settle(item, status, cx));
        let closing =
            self.closing.take().expect("abort leaves an ending on an unfinished connection");
        self.finished = true;
        if self.side == Side::Server {
            cx.thread.last_ending = Some(Ending { reason: closing.reason.clone(), ..ending });
        }
        if self.is_welcomed() || self.side == Side::Client {
            let (reason, data_left) =
                (Box::new(closing.reason), closing.data_left || peer_left_data);
            cx.events.notice(self.player, Notice::Disconnected { reason, data_left });
        }
    }
}
