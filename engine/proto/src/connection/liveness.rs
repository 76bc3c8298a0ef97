//! When a connection is given up for dead: after silence, after a pause of this end's own, and after
//! a stateless reset.
//!
//! One rule covers all three. Evidence against the peer only sets a time of expiry, and the
//! connection ends when that has passed and this end has been running, and asking, for long enough
//! to have had an answer.

use std::time::Duration;

use super::{Connection, Side};
use crate::context::Context;
use crate::counters::Counter;
use crate::pauses::PAUSE;
use crate::reason::Reason;
use crate::time::Time;
use crate::wire::handshake::TransportParameters;
use crate::wire::header::Urgency;
use crate::wire::reset::{Echo, ResetToken, echo};

/// How long the server has to answer after a reset, unless the path is slower.
const AFTER_RESET: Duration = Duration::from_millis(500);
/// How often the peer is asked while its time to answer runs.
const ASK_EVERY: Duration = Duration::from_millis(100);
/// A reset must answer one of so many latest datagrams. A sender of more than that in a round trip
/// is soon held back by its window.
const ECHOES: usize = 64;

/// What a client keeps in order to tell that the server no longer has its connection.
#[derive(Debug)]
pub struct ServerWatch {
    timeout: Duration,
    token: Option<ResetToken>,
    /// Of the latest datagrams, in no order.
    echoes: Vec<Echo>,
    doubt: Option<Doubt>,
}

/// A sign that the server has forgotten the connection. Only an acknowledgement of a datagram sent
/// since then refutes it: whatever else arrives may have waited in the socket.
#[derive(Debug)]
struct Doubt {
    first_number: u64,
    expiry: Time,
    reason: Reason,
}

impl ServerWatch {
    pub fn new(server: &TransportParameters) -> ServerWatch {
        let token = server.capabilities.reset.flatten();
        let echoes = Vec::with_capacity(token.map_or(0, |_| ECHOES));
        ServerWatch { timeout: server.timeout, token, echoes, doubt: None }
    }

    pub fn sent(&mut self, number: u64, datagram: &[u8]) {
        if self.token.is_some() {
            self.echoes.resize(ECHOES, echo(datagram));
            self.echoes[number as usize % ECHOES] = echo(datagram);
        }
    }

    pub fn acknowledged(&mut self, newest: u64) {
        self.doubt.take_if(|doubt| newest >= doubt.first_number);
    }
}

impl Connection {
    /// Takes a datagram that is not data, in case it is a reset. Even a true one only starts a last
    /// series of probes, since any server with the same key can be made to send it.
    pub fn take_reset(&mut self, datagram: &[u8], now: Time) {
        let Some(watch) = self.server_watch.as_mut().filter(|watch| watch.doubt.is_none()) else {
            return;
        };
        if watch.token.is_some_and(|token| token.verifies(datagram, &watch.echoes)) {
            let expiry = now + AFTER_RESET.max(2 * self.rtt.smoothed());
            let first_number = self.sent_packets.next_number();
            watch.doubt = Some(Doubt { first_number, expiry, reason: Reason::Reset });
            self.timers.next_check = self.timers.next_check.min(now);
        }
    }

    /// Ends the connection if the peer is gone or makes no progress. Returns by when to check again.
    ///
    /// After a pause the peer has a keepalive interval, [`PAUSE`] or three round trips to answer,
    /// whichever is most, and each further pause starts that time again.
    pub(super) fn check_liveness(&mut self, cx: &mut Context<'_>) -> Time {
        let (now, timeout, keepalive) =
            (cx.now, cx.protocol.parameters.timeout, self.timers.keepalive);
        let late = now - self.timers.next_check;
        // With a short timeout, a short delay is already a pause.
        if late > PAUSE.min(keepalive) && self.timers.pauses.excuse(now, self.timers.last_heard) {
            self.resume(now, late);
        }
        // The least round trip, since a pause inflates the samples that span it.
        let wait = keepalive.max(PAUSE).max(3 * self.rtt.least());
        let excused_until = self.timers.pauses.excused_until(wait);

        let silence = (self.timers.last_heard + timeout, &Reason::TimedOut);
        let doubt = self.server_watch.as_ref().and_then(|watch| watch.doubt.as_ref());
        let (expiry, reason) = doubt
            .map(|doubt| (doubt.expiry, &doubt.reason))
            .filter(|(expiry, _)| *expiry < silence.0)
            .unwrap_or(silence);
        let end = expiry.max(excused_until);
        if now >= end {
            if *reason == Reason::TimedOut {
                cx.count(Counter::Timeouts);
            }
            self.finish(reason.clone(), cx);
            return Time::NEVER;
        }
        let asks = doubt.is_some() || now >= expiry;
        if now >= excused_until {
            self.check_progress(cx);
        }
        if !asks {
            return expiry;
        }
        self.ping = Urgency::Prompt;
        end.min(now + ASK_EVERY.min(wait / 8))
    }

    fn check_progress(&mut self, cx: &mut Context<'_>) {
        let stall_timeout = cx.protocol.parameters.timeout + 4 * self.timers.keepalive;
        if cx.now - self.timers.last_progress >= stall_timeout {
            self.abort(Reason::Stalled, cx);
        }
        // The server decides how long vetting may take.
        let greeting = self.greeting.as_ref().filter(|_| self.side == Side::Server);
        if let Some(reason) = greeting.and_then(|greeting| greeting.overdue(cx.now)) {
            self.abort(reason, cx);
        }
    }

    /// This end has not run for at least `late`. The peer may have been paused with it, or may have
    /// given up on it.
    fn resume(&mut self, now: Time, late: Duration) {
        let timers = &mut self.timers;
        timers.last_progress = now.min(timers.last_progress + late);
        self.greeting.iter_mut().for_each(|greeting| greeting.postpone(late));
        self.closing.iter_mut().for_each(|closing| closing.postpone(late));
        self.ping = Urgency::Prompt;

        let Some(watch) = &mut self.server_watch else { return };
        let expiry = timers.last_asked + watch.timeout;
        // Our last datagrams may have been lost, so the server may have given up a little sooner.
        if watch.doubt.is_none() && now + 2 * timers.keepalive >= expiry {
            let first_number = self.sent_packets.next_number();
            watch.doubt = Some(Doubt { first_number, expiry, reason: Reason::TimedOut });
        } else if let Some(doubt) = &mut watch.doubt {
            // An answer from before this pause says nothing of what the server did during it.
            doubt.first_number = self.sent_packets.next_number();
        }
    }
}
