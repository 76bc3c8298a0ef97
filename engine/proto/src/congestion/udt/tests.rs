//! The controller on scripted reports. The simulator's tests close the loop.

use super::*;
use crate::congestion::Tally;

const MTU: u32 = 1200;
/// What 20 Mbit/s delivers in one report, and what a link that has all but stopped does.
const FULL: u32 = 25_000;
const TRICKLE: u32 = MTU;

fn ms(millis: u32) -> Duration {
    Duration::from_millis(millis.into())
}

/// A download that has had 20 Mbit/s at 40 ms for a second.
struct Flow {
    udt: Udt,
    feedback: Feedback,
    now: Time,
    allowance: Allowance,
}

impl Flow {
    fn new() -> Flow {
        let feedback = Feedback {
            current: Allowance {
                transfer: Limit { rate: 0, window: 4 * FULL },
                ..Default::default()
            },
            limits: Limits { mtu: MTU, max_window: 4 << 20 },
            smoothed_rtt: ms(40),
            least_rtt: ms(40),
            capacity: 100 * FULL,
            tally: Tally {
                fills_window: true,
                has_transfer: true,
                elapsed: SYN,
                ..Tally::default()
            },
            ..Feedback::default()
        };
        let udt = Udt::new(Arc::default(), &feedback);
        let mut flow = Flow { udt, feedback, now: Time::ZERO, allowance: Allowance::default() };
        flow.repeat(100, 40, FULL);
        flow
    }

    fn repeat(&mut self, reports: u32, rtt: u32, bytes: u32) {
        for _ in 0..reports {
            self.feedback.newest_sent += 1;
            self.feedback.in_flight = self.udt.window as u32;
            let tally = &mut self.feedback.tally;
            self.now += tally.elapsed;
            tally.newest_acked = self.feedback.newest_sent;
            tally.rtt_range = Some((ms(rtt), ms(rtt)));
            tally.forward_rtt = Some(ms(rtt));
            tally.received = bytes.div_ceil(MTU);
            tally.received_bytes = bytes;
            self.allowance = self.udt.update(self.now, &self.feedback, &mut 0);
        }
    }

    /// Repeats a report until the phase is as wanted, and returns when that was.
    fn until(&mut self, rtt: u32, wanted: fn(Phase) -> bool) -> Time {
        for _ in 0..2000 {
            self.repeat(1, rtt, FULL / 4);
            if wanted(self.udt.phase) {
                return self.now;
            }
        }
        panic!("{:?}", self.udt);
    }
}

#[test]
fn a_standing_queue_cuts_the_window_to_what_the_path_holds_and_spares_the_game() {
    let mut flow = Flow::new();
    flow.repeat(40, 70, FULL);
    let Allowance { transfer, game, .. } = flow.allowance;
    assert!(
        (3 * FULL..5 * FULL).contains(&transfer.window) && game.window == 4 << 20,
        "{:?}",
        flow.udt
    );
    assert!(matches!(flow.udt.phase, Phase::Drain { holds_game: false }));
}

#[test]
fn a_long_queue_holds_the_game_back_if_it_grows_on_the_forward_path() {
    for (growth, is_forward, is_held) in
        [(3, Some(true), true), (0, Some(true), false), (3, Some(false), false), (3, None, false)]
    {
        let mut flow = Flow::new();
        for report in 0..40 {
            let rtt = ms(300 + growth * report);
            flow.feedback.tally.rtt_range = Some((rtt, rtt));
            flow.feedback.tally.forward_rtt =
                is_forward.map(|is_forward| if is_forward { rtt } else { ms(40) });
            flow.now += SYN;
            flow.allowance = flow.udt.update(flow.now, &flow.feedback, &mut 0);
        }
        assert_eq!(flow.allowance.game.window < 4 << 20, is_held, "{growth}, {is_forward:?}");
    }
}

#[test]
fn checks_begin_at_the_same_times_on_every_connection() {
    for head_start in [0, 7, 23, 41] {
        let mut flow = Flow::new();
        flow.repeat(head_start, 40, FULL);
        let began = flow.until(70, |phase| matches!(phase, Phase::Check(_)));
        assert_eq!(began, began.round_up(seconds(flow.udt.tuned.check_period)));
    }
}

#[test]
fn a_queue_that_outlasts_a_check_is_a_longer_route_once_and_then_a_competitor() {
    let mut flow = Flow::new();
    flow.until(120, |phase| matches!(phase, Phase::Check(_)));
    flow.until(120, |phase| matches!(phase, Phase::Startup));
    assert!((flow.udt.path.base - 0.12).abs() < 0.001, "{:?}", flow.udt);
    flow.until(200, |phase| matches!(phase, Phase::Compete(_)));
    flow.repeat(1, 40, FULL);
    assert!(flow.udt.phase.grows() && flow.udt.path.base == 0.04, "{:?}", flow.udt);
}

#[test]
fn a_link_that_all_but_stops_never_earns_a_larger_window() {
    for silence in [300, 1000, 3000] {
        let mut flow = Flow::new();
        let before = flow.udt.window;
        flow.feedback.tally.elapsed = ms(silence);
        for _ in 0..12 {
            flow.repeat(1, silence, TRICKLE);
            assert!(flow.udt.window <= before, "{:?}", flow.udt);
        }
    }
}

#[test]
fn whatever_the_peer_reports_the_allowance_stays_within_its_limits() {
    for seed in 0..300 {
        let (mut flow, mut rng) = (Flow::new(), fastrand::Rng::with_seed(seed));
        let mut any = move || rng.u32(..) >> rng.u32(..32);
        for _ in 0..200 {
            let feedback = &mut flow.feedback;
            feedback.least_rtt = Duration::from_micros(any().into());
            feedback.smoothed_rtt = Duration::from_micros(any().into());
            feedback.capacity = any();
            feedback.loss = (any() % 101) as f32 / 100.0;
            feedback.tally.elapsed = Duration::from_micros(any().into());
            feedback.tally.lost_bytes = any();
            feedback.tally.newest_lost = feedback.newest_sent;
            flow.repeat(1, any() / 1000, any());
            let Allowance { transfer, game, .. } = flow.allowance;
            assert!(
                1 <= transfer.window && transfer.window <= game.window && game.window <= 4 << 20
            );
            assert!(flow.udt.window.is_finite() && flow.udt.headroom.is_finite(), "{:?}", flow.udt);
        }
    }
}
