//! A connection's timers: retransmission, probes, keepalives and the periodic check.

use std::ops::Range;
use std::time::Duration;

use super::{Connection, Side};
use crate::congestion::rtt::BASE_PERIOD;
use crate::congestion::{SYN, Timeouts};
use crate::context::{Context, ProtocolConfig};
use crate::counters::Counter;
use crate::outgoing::Outgoing;
use crate::pauses::Pauses;
use crate::time::{Time, nanos};
use crate::wire::header::Urgency;

#[derive(Debug)]
pub struct Timers {
    pub last_heard: Time,
    /// When a datagram that asks for an acknowledgement last left.
    pub last_asked: Time,
    /// When the peer last acknowledged something new.
    pub last_progress: Time,
    /// What the retransmission timeout counts from.
    pub awaiting_since: Time,
    /// Whether that timeout has been put off once, because this end is overloaded.
    pub lag_allowed: bool,
    pub timeouts: Timeouts,
    pub keepalive: Duration,
    /// How soon a client whose timeout is shorter than the server's has its keepalives answered.
    pub answer_within: Option<Duration>,
    pub next_check: Time,
    pub pauses: Pauses,
}

impl Timers {
    /// A server's keepalives follow its own timeout alone, or a client could have it send fifty a
    /// second for nothing. A client that needs more gets them by sending as many.
    pub fn new(now: Time, side: Side, our_timeout: Duration, their_timeout: Duration) -> Timers {
        let [ours, theirs] = [our_timeout, their_timeout]
            .map(|timeout| (timeout / 10).clamp(2 * SYN, Duration::from_secs(1)));
        let keepalive = if side == Side::Server { ours } else { ours.min(theirs) };
        Timers {
            last_heard: now,
            last_asked: now,
            last_progress: now,
            awaiting_since: now,
            lag_allowed: false,
            timeouts: Timeouts { exp_count: 1, hasty: 0 },
            answer_within: (theirs < keepalive).then_some(theirs),
            pauses: Pauses::default(),
            next_check: now + keepalive,
            keepalive,
        }
    }
}

impl Connection {
    /// Runs the timers that are due. Gaps are looked for here, after a whole batch has been taken in.
    pub fn advance(&mut self, cx: &mut Context<'_>) {
        if self.finished {
            return;
        }
        self.ack_tracker.detect_losses(cx.now, &self.rtt);
        self.incoming.advance(&self.ack_tracker, cx);
        if self.incoming.is_release_due() && self.incoming.release(false, cx).is_err() {
            self.abort_for_violation(cx);
        }
        self.advance_confirmation(cx);
        self.with_outgoing(cx, Outgoing::expire);
        if cx.now.min(cx.thread.unread.start) >= self.retransmission_deadline(cx.protocol) {
            self.timers.lag_allowed = !self.timers.lag_allowed && !cx.thread.lag.is_zero();
            match self.timers.lag_allowed {
                true => self.timers.awaiting_since = cx.now + cx.thread.lag,
                false => self.retransmit(cx),
            }
        }
        if cx.now >= self.timers.next_check {
            self.check(cx);
        }
        self.advance_closing(cx);
    }

    /// When [`advance`](Self::advance) or [`transmit`](Self::transmit) next has something to do.
    pub fn deadline(&self, protocol: &ProtocolConfig) -> Time {
        self.timers_deadline(protocol, &(Time::NEVER..Time::NEVER)).min(self.opens_at())
    }

    /// When the pacer next lets waiting data go; never, if that takes an acknowledgement.
    #[inline]
    pub fn opens_at(&self) -> Time {
        if self.outgoing.ready() == 0 || !self.may_send_data() || self.finished {
            return Time::NEVER;
        }
        self.pacer.opens_at(self.sent_packets.bytes(), self.outgoing.has_game_traffic())
    }

    /// The deadline but for the pacer, for an owner that leaves its socket `unread` for a time.
    pub fn timers_deadline(&self, protocol: &ProtocolConfig, unread: &Range<Time>) -> Time {
        if self.finished {
            return Time::NEVER;
        }
        if self.incoming.owes_credit() || self.incoming.is_release_due() {
            return Time::ZERO;
        }
        let timeout = self.retransmission_deadline(protocol);
        let timeout = if timeout > unread.start { timeout.max(unread.end) } else { timeout };
        let mut deadline = self.timers.next_check.min(timeout);
        deadline =
            deadline.min(self.ack_tracker.deadline()).min(self.incoming.deadline(protocol.hold));
        deadline = deadline.min(self.path_size.deadline()).min(self.tail_deadline());
        if self.outgoing.ready() > 0 {
            deadline = deadline.min(self.outgoing.deadline());
        }
        self.closing.as_ref().map_or(deadline, |closing| deadline.min(closing.deadline()))
    }

    /// Whether all that may be due is an acknowledgement, a repair or feedback, which can leave with
    /// whatever the game sends next.
    #[inline]
    pub fn can_wait_for_flush(&self) -> bool {
        self.is_welcomed()
            && !self.is_closing()
            && self.unconfirmed.is_none()
            && self.ping == Urgency::None
            && !self.sample_due
            && self.path.is_settled()
            && !self.outgoing.announcements.is_waiting()
            && self.incoming.is_at_rest()
    }

    /// Whether there is nothing to send or report, and no timer but that of the periodic check. A
    /// datagram that leaves a connection so, as most of a game's do, needs no
    /// [`advance`](Self::advance) after it.
    #[inline]
    pub fn is_at_rest(&self) -> bool {
        self.can_wait_for_flush()
            && self.path_size.deadline() == Time::NEVER
            && self.ack_tracker.deadline() == Time::NEVER
            && !self.sent_packets.awaits_ack()
            && !self.pacer.has_feedback()
            && self.outgoing.ready() == 0
    }

    /// For an owner that will run no timer before `wake`. Returns whether there is an
    /// acknowledgement to send now.
    #[inline]
    pub fn hasten_ack(&mut self, wake: Time) -> bool {
        self.ack_tracker.hasten(wake)
    }

    /// By when a datagram that asked for a prompt acknowledgement should have had it.
    pub(super) fn probe_interval(&self) -> Duration {
        self.rtt.patience() + SYN
    }

    fn retransmission_deadline(&self, protocol: &ProtocolConfig) -> Time {
        if !self.sent_packets.awaits_ack() {
            return Time::NEVER;
        }
        self.timers.awaiting_since + protocol.law.timeout(&self.rtt, self.timers.timeouts)
    }

    fn retransmit(&mut self, cx: &mut Context<'_>) {
        cx.count(Counter::Probes);
        if self.pacer.timed_out(&*cx.protocol.law) {
            let (outgoing, incoming) = (&mut self.outgoing, &mut self.incoming);
            let settled = self.sent_packets.abandon(|item, status| {
                super::receive::settle(item, status, outgoing, incoming, cx)
            });
            self.path_size.settled(&settled, cx.now, self.rtt.smoothed());
        }
        let timeouts = &mut self.timers.timeouts;
        if timeouts.exp_count == 1 {
            timeouts.hasty = timeouts.hasty.saturating_add(1);
        }
        timeouts.exp_count += 1;
        self.timers.awaiting_since = cx.now;
        self.ping = Urgency::Prompt;
        self.probe = true;
    }

    /// The periodic check: timeouts, the keepalive, and returning memory.
    fn check(&mut self, cx: &mut Context<'_>) {
        let (now, keepalive) = (cx.now, self.timers.keepalive);
        let mut due = self.check_liveness(cx);
        if self.finished {
            return;
        }
        if now - self.timers.last_asked >= keepalive * 3 / 4 {
            self.ping = self.ping.max(Urgency::Lazy);
        } else if self.side == Side::Client {
            // A restarted server can say so only in answer to a datagram.
            due = due.min(self.timers.last_asked + keepalive);
        }
        if self.withholds_datagrams() || !self.listens {
            // The answer carries no message, so acknowledging it shows the peer that we make progress.
            self.ping = Urgency::Prompt;
        }
        if self.side == Side::Server {
            self.clock_due = now;
        }
        self.ack_tracker.forget(now);
        self.sent_packets.shrink();
        self.outgoing.shrink();
        self.sealer.review();
        self.opener.review();
        self.check_path_size(cx);
        // Rounding lets the checks of many idle players share a wake-up.
        let next = (now + keepalive * 31 / 32).round_up(keepalive / 32);
        self.timers.next_check = next.min(due);
        if self.timers.next_check.0 / nanos(BASE_PERIOD) > now.0 / nanos(BASE_PERIOD) {
            self.rtt.age();
        }
    }
}
