//! Congestion control, in two halves. The `Pacer` sits in the connection and
//! enforces a rate and a window. The [`CongestionController`] sits off the packet path, receives
//! [`Feedback`] at most once a [`SYN`], and answers with a [`RateUpdate`].
//!
//! The controller hears only of connections that are backlogged, have lost something or have a long
//! queue. If it stalls and the path dies, one window is sent, and then only probes.

pub(crate) mod classic;
mod delay;
mod game_allowance;
pub(crate) mod pacer;
pub(crate) mod rate_estimator;
pub(crate) mod rtt;
pub(crate) mod udt;

use std::time::Duration;

use super::counters::{Counter, Counters};
use super::time::Time;
pub use super::wire::handshake::Algorithm;

/// How often a congestion controller runs; the name is UDT's.
pub const SYN: Duration = Duration::from_millis(10);

/// What a connection saw since its last report.
#[derive(Clone, Copy, Debug, Default)]
pub struct Feedback {
    /// Changes whenever the pacer sets its own rate and window, which the controller must then
    /// adopt.
    pub epoch: u32,
    pub current: Allowance,
    pub mtu: u32,
    pub max_window: u32,
    pub smoothed_rtt: Duration,
    pub least_rtt: Duration,
    /// The link's capacity (B) and the arrival rate (AS) in bytes a second; zero if unknown.
    pub capacity: u32,
    pub arrival: u32,
    pub in_flight: u32,
    pub newest_sent: u64,
    pub tally: Tally,
}

/// The part of [`Feedback`] that adds up acknowledgement by acknowledgement.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Whether the pacer, and not the game, set the pace of these datagrams.
    pub backlogged: bool,
    /// Whether a long queue stood, whoever set the pace.
    pub bloated: bool,
    pub received_bytes: u32,
    pub lost_bytes: u32,
    pub lost: u32,
    /// Datagrams that arrived after their NAK.
    pub recovered: u32,
    /// Reports of loss, however many datagrams each named.
    pub naks: u32,
    pub newest_acked: u64,
    pub newest_lost: u64,
    /// When the last of these acknowledgements arrived.
    pub last_ack: Time,
    /// The least and greatest RTT sample.
    pub rtt_range: Option<(Duration, Duration)>,
}

/// How fast a connection may send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// Bytes a second; zero for no pacing.
    pub rate: u64,
    /// Bytes in flight.
    pub window: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateUpdate {
    pub epoch: u32,
    pub allowance: Allowance,
}

/// One connection's congestion controller.
#[derive(Debug)]
pub struct CongestionController {
    epoch: u32,
    kind: Kind,
}

#[derive(Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "the large one is the default, so a box saves nothing"
)]
enum Kind {
    Udt(udt::Udt),
    Classic(classic::Classic),
}

impl CongestionController {
    pub fn new(
        algorithm: Algorithm,
        now: Time,
        first: &Feedback,
        seed: u64,
    ) -> CongestionController {
        let kind = match algorithm {
            Algorithm::Udt => Kind::Udt(udt::Udt::new(now, first)),
            Algorithm::UdtClassic => Kind::Classic(classic::Classic::new(first.current.rate, seed)),
        };
        CongestionController { epoch: first.epoch, kind }
    }

    pub fn update(
        &mut self,
        now: Time,
        feedback: &Feedback,
        counters: &mut Counters,
    ) -> RateUpdate {
        let adopt = std::mem::replace(&mut self.epoch, feedback.epoch) != feedback.epoch;
        let cuts = &mut counters[Counter::CongestionCuts];
        let allowance = match &mut self.kind {
            Kind::Udt(controller) => {
                if adopt {
                    *controller = udt::Udt::new(now, feedback);
                }
                controller.update(now, feedback, cuts)
            }
            Kind::Classic(controller) => {
                if adopt {
                    controller.adopt(feedback.current.rate);
                }
                controller.update(feedback, cuts)
            }
        };
        counters[Counter::CongestionUpdates] += 1;
        RateUpdate { epoch: feedback.epoch, allowance }
    }
}

/// When the update after the one due at `due` is due: a SYN later, or a SYN from now if that is past.
pub fn next_update(due: Time, now: Time) -> Time {
    if due + SYN > now { due + SYN } else { now + SYN }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn updates_keep_their_cadence_unless_a_whole_syn_late() {
        let at = |millis| Time::ZERO + Duration::from_millis(millis);
        assert_eq!(next_update(at(100), at(103)), at(110));
        assert_eq!(next_update(at(100), at(125)), at(135));
    }
}
