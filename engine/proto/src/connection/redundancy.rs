//! What a connection sends before any loss is reported, on a path that has lost datagrams: parity for
//! fragments, and copies of the newest reliable segments.

use std::time::Duration;

use super::Connection;
use crate::congestion::pacer::Permit;
use crate::context::Context;
use crate::loss_estimate::LossEstimate;
use crate::sent_packets::Settled;
use crate::time::Time;

/// With less loss than this, a copy is worth spare room but no datagram of its own.
const TAIL_LOSS: f32 = 0.005;
/// Losses with a longer mean run than this come in runs.
const BURSTY: f32 = 1.5;
/// How long a loss marks a path as lossy.
const LOSS_MEMORY: Duration = Duration::from_secs(60);
const MIN_TAIL_GAP: Duration = Duration::from_millis(5);

/// Exists from a loss until that has faded.
#[derive(Debug)]
pub struct Redundancy {
    pub loss: LossEstimate,
    /// When the last loss stops counting.
    until: Time,
    /// On a lossy path the newest segments are sent again early, so that their loss costs less than
    /// a round trip: when next, and how many more times.
    tail_due: Time,
    tails: u8,
    /// Whether reliable data has been lost too. An overloaded server drops only unreliable
    /// datagrams, and copies would add to its load.
    loses_reliable: bool,
    /// The parity of the latest fragmented message, over its size.
    pub parity_share: f32,
}

impl Redundancy {
    /// Notes a datagram that carried segments, `fresh` if any was not a mere copy.
    pub fn sent_segments(&mut self, fresh: bool, now: Time, rtt: Duration) {
        let copies = if self.loss.run() > BURSTY { 2 } else { 1 };
        self.tails = match fresh {
            true if self.loses_reliable && self.loss.share() >= TAIL_LOSS => copies,
            _ => self.tails.saturating_sub(1),
        };
        // The last copy leaves half a round trip after the original, well before any report could come.
        let gap = (rtt / (2 * u32::from(copies))).max(MIN_TAIL_GAP);
        self.tail_due = if self.tails > 0 { now + gap } else { Time::NEVER };
    }
}

impl Connection {
    #[inline]
    pub(super) fn weigh_losses(&mut self, settled: &Settled, cx: &Context<'_>) {
        // What a full link drops says nothing of what it would lose with room to spare.
        if settled.lost > 0
            && !self.pacer.favours_repeats(&self.sent_packets, &self.rtt, &cx.protocol.rules)
        {
            return;
        }
        if settled.lost > 0 && self.redundancy.is_none() {
            self.redundancy = Some(Box::new(Redundancy {
                loss: LossEstimate::after(settled.newest.saturating_sub(cx.protocol.first_number)),
                until: Time::ZERO,
                tail_due: Time::NEVER,
                tails: 0,
                loses_reliable: false,
                parity_share: 0.0,
            }));
        }
        self.redundancy.take_if(|redundancy| {
            redundancy.loss.settled(settled);
            if settled.lost > 0 {
                redundancy.until = cx.now + LOSS_MEMORY;
            }
            redundancy.loses_reliable |= settled.urgent_lost;
            redundancy.loss.is_clean()
        });
    }

    /// The path's loss, unless redundancy would add to its cause: a full link, or a busy thread.
    #[inline]
    pub(super) fn loss_to_repair(&self, cx: &Context<'_>) -> Option<LossEstimate> {
        let loss = self.redundancy.as_ref().filter(|redundancy| cx.now < redundancy.until)?.loss;
        let spare = self.pacer.favours_repeats(&self.sent_packets, &self.rtt, &cx.protocol.rules);
        (spare && cx.thread.lag.is_zero()).then_some(loss)
    }

    pub(super) fn tail_deadline(&self) -> Time {
        self.redundancy.as_ref().map_or(Time::NEVER, |redundancy| redundancy.tail_due)
    }

    /// Whether to send a datagram now for the sake of the newest segments.
    #[inline]
    pub(super) fn take_tail(&mut self, permit: Permit, cx: &Context<'_>) -> bool {
        let is_due = self.tail_deadline() <= cx.now;
        let Some(redundancy) = self.redundancy.as_mut().filter(|_| is_due) else { return false };
        redundancy.tail_due = Time::NEVER;
        permit == Permit::Open && self.loss_to_repair(cx).is_some() && self.outgoing.has_tail()
    }
}
