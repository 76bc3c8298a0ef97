//! Congestion control, in two halves. The `Pacer` sits in the connection and enforces an
//! [`Allowance`]. The [`CongestionController`] sits off the packet path, receives [`Feedback`] at
//! most once a [`SYN`], and answers with a [`RateUpdate`]. A [`Law`] defines what both do.
//!
//! The controller hears only of connections that fill their window, have lost something or have met
//! a long queue. If it stalls and the path dies, the pacer stops by itself, and sends only probes.

pub(crate) mod classic;
pub(crate) mod pacer;
pub(crate) mod rate_estimator;
mod reverse_path;
pub(crate) mod rtt;
pub(crate) mod udt;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use self::rtt::Rtt;
pub use self::udt::Parameters;
use super::counters::{Counter, Counters};
use super::time::Time;
use super::wire::MIN_DATAGRAM;
pub use super::wire::handshake::Algorithm;

/// How often a congestion controller runs; the name is UDT's.
pub const SYN: Duration = Duration::from_millis(10);
/// At either end, the share lost is a moving average over about this many datagrams.
pub(crate) const LOSS_WINDOW: u64 = 128;
/// A shorter datagram would be mostly headers.
pub(crate) const MIN_FILL: u16 = MIN_DATAGRAM as u16 / 2;

/// An algorithm of congestion control. All but its [`Controller`] runs on the shard.
pub trait Law: Debug + Send + Sync {
    fn rules(&self) -> Rules;

    /// For a path of which nothing is known.
    fn first_allowance(&self, limits: Limits) -> Allowance;

    /// Follows each acknowledgement for as long as the allowance has no rate.
    fn slow_start(&self, _allowance: &mut Allowance, _progress: SlowStart, _limits: Limits) {}

    /// How long to wait for an acknowledgement.
    fn timeout(&self, rtt: &Rtt, timeouts: Timeouts) -> Duration;

    /// The allowance after a timeout, if the law then gives up all that is in flight.
    fn after_timeout(&self, _allowance: Allowance, _limits: Limits) -> Option<Allowance> {
        None
    }

    fn controller(&self, first: &Feedback, seed: u64) -> Box<dyn Controller>;
}

/// A law's state for one connection, on the controller's thread.
pub trait Controller: Debug + Send {
    /// Takes over from the pacer, which has set an allowance of its own.
    fn adopt(&mut self, feedback: &Feedback);

    fn update(&mut self, now: Time, feedback: &Feedback, cuts: &mut u64) -> Allowance;
}

impl Algorithm {
    pub fn law(self, parameters: Parameters) -> Arc<dyn Law> {
        match self {
            Algorithm::Udt => Arc::new(udt::UdtLaw(Arc::new(parameters))),
            Algorithm::UdtClassic => Arc::new(classic::ClassicLaw),
        }
    }
}

/// What the pacer needs of its law for every datagram.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// Whether every datagram is measured and acknowledged at once, even if the link has room.
    pub measures_all: bool,
    /// A round trip this far over the least shows a long queue. Until it does, spare room may be
    /// spent on redundancy. A law with none ignores delay, and knows no redundancy.
    pub long_queue: Option<Duration>,
    /// Game traffic loses its headroom while an acknowledgement is this late.
    pub longest_stall: Duration,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub mtu: u32,
    pub max_window: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct SlowStart {
    pub sent_bytes: u32,
    pub has_loss: bool,
    /// The peer's AS.
    pub arrival: u32,
}

/// The retransmission timeouts that have fired in a row.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// UDT's ExpCount: 1, plus the timeouts since anything arrived.
    pub exp_count: u32,
    /// Those since the last RTT sample that fired although the peer had been heard: a sign that the
    /// timeout is too short.
    pub hasty: u8,
}

/// What a connection saw since its last report.
#[derive(Clone, Copy, Debug, Default)]
pub struct Feedback {
    /// Changes whenever the pacer sets its own allowance, which the controller must then adopt.
    pub epoch: u32,
    pub current: Allowance,
    pub limits: Limits,
    pub smoothed_rtt: Duration,
    pub least_rtt: Duration,
    /// The share of recent datagrams that were lost.
    pub loss: f32,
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
    /// Whether these datagrams used half of the window, and whether half of the estimate is in use.
    pub fills_window: bool,
    pub uses_estimate: bool,
    /// Whether a transfer waited for the pacer, and whether game traffic did.
    pub has_transfer: bool,
    pub game_waited: bool,
    /// Whether they were sent into a silence, and most were lost.
    pub after_outage: bool,
    pub received: u32,
    pub received_bytes: u32,
    pub lost: u32,
    pub lost_bytes: u32,
    /// Datagrams that arrived after their NAK.
    pub recovered: u32,
    /// Reports of loss, however many datagrams each named.
    pub naks: u32,
    pub newest_acked: u64,
    pub newest_lost: u64,
    /// The time between the acknowledgement before these and the last of them, less what the peer
    /// held each for.
    pub elapsed: Duration,
    /// The least and greatest RTT sample.
    pub rtt_range: Option<(Duration, Duration)>,
    /// The least sample less its queue on the reverse path, of those that came with the peer's clock.
    pub forward_rtt: Option<Duration>,
}

/// How much a connection may send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allowance {
    /// For all that is sent while a transfer waits.
    pub transfer: Limit,
    /// Game traffic goes on up to this, if it is more.
    pub game: Limit,
    /// What the path is taken to carry, in bytes a second; zero to go by the window.
    pub estimate: u32,
    /// The bytes between prompt acknowledgements, once the window is in use.
    pub ack_interval: u32,
    /// How much to put in a datagram, unless one unreliable message is larger.
    pub max_fill: u16,
    /// Whether the controller wants feedback, whatever the connection does.
    pub is_watched: bool,
    /// Whether to follow the next acknowledgement with a small datagram, for the sake of its RTT sample.
    pub pings: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limit {
    /// Bytes a second; zero for no pacing.
    pub rate: u32,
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
    controller: Box<dyn Controller>,
}

impl CongestionController {
    pub fn new(law: &dyn Law, first: &Feedback, seed: u64) -> CongestionController {
        CongestionController { epoch: first.epoch, controller: law.controller(first, seed) }
    }

    pub fn update(
        &mut self,
        now: Time,
        feedback: &Feedback,
        counters: &mut Counters,
    ) -> RateUpdate {
        if self.epoch != feedback.epoch {
            self.epoch = feedback.epoch;
            self.controller.adopt(feedback);
        }
        counters[Counter::CongestionUpdates] += 1;
        let allowance =
            self.controller.update(now, feedback, &mut counters[Counter::CongestionCuts]);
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
