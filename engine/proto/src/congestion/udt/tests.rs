//! The controller on scripted reports. The simulator's tests close the loop.

use super::*;
use crate::congestion::{SYN, Tally};

const MTU: u32 = 1200;
/// What 20 Mbit/s delivers in one report, and what a link that has all but stopped does.
const FULL: u32 = 25_000;
const TRICKLE: u32 = MTU;

fn ms(millis: u32) -> Duration {
    Duration::from_millis(millis.into())
}

/// A backlogged connection whose base round trip is 40 ms, and whose pairs show 20 Mbit/s.
struct Flow {
    udt: Udt,
    feedback: Feedback,
}

impl Flow {
    fn new() -> Flow {
        let feedback = Feedback {
            current: Allowance { rate: 0, window: 4 * FULL },
            mtu: MTU,
            max_window: 5 * FULL,
            smoothed_rtt: ms(40),
            least_rtt: ms(40),
            capacity: 100 * FULL,
            tally: Tally { backlogged: true, ..Tally::default() },
            ..Feedback::default()
        };
        Flow { udt: Udt::new(Time::ZERO, &feedback), feedback }
    }

    /// After a second in which each report has round trips of 40 to 60 ms.
    fn unsteady(bytes: u32) -> Flow {
        let mut flow = Flow::new();
        (0..100).for_each(|_| flow.report(40, 60, bytes));
        flow
    }

    fn report(&mut self, low: u32, high: u32, bytes: u32) {
        self.feedback.newest_sent += 1;
        let tally = &mut self.feedback.tally;
        tally.last_ack += SYN;
        tally.newest_acked = self.feedback.newest_sent;
        (tally.rtt_range, tally.received_bytes) = (Some((ms(low), ms(high))), bytes);
        self.udt.update(self.feedback.tally.last_ack, &self.feedback, &mut 0);
    }

    /// Repeats a report until the controller acts on it, and returns the share of the window left.
    fn until_it_acts(&mut self, rtt: u32, bytes: u32) -> f64 {
        let before = self.udt.window;
        for _ in 0..50 {
            self.report(rtt, rtt, bytes);
            if self.udt.window != before || self.udt.delay.base() > 0.06 {
                break;
            }
        }
        self.udt.window / before
    }
}

#[test]
fn one_watch_takes_no_more_than_half_of_the_window() {
    assert_eq!(Flow::new().until_it_acts(200, TRICKLE), 0.5);
}

#[test]
fn a_cut_that_went_too_far_is_taken_back_once_the_queue_has_gone() {
    let mut flow = Flow::new();
    assert!(flow.until_it_acts(200, TRICKLE) <= 0.5);
    flow.report(40, 40, FULL);
    assert!(flow.udt.window > 0.75 * f64::from(4 * FULL), "{:?}", flow.udt);
}

#[test]
fn the_trickle_between_an_unsteady_links_bursts_is_not_taken_for_its_rate() {
    let mut flow = Flow::unsteady(FULL);
    let before = flow.udt.window;
    (0..7).for_each(|_| flow.report(120, 130, TRICKLE));
    assert_eq!(flow.udt.window, before);
    (0..7).for_each(|_| flow.report(120, 130, TRICKLE));
    assert!(flow.udt.window < before);
}

#[test]
fn a_slow_link_keeps_less_slack_than_a_fast_one() {
    let [slow, fast] = [MTU / 2, FULL].map(|bytes| Flow::unsteady(bytes).udt.delay.slack());
    assert!(slow < 0.015 && fast > 0.02, "{slow} and {fast}");
}

#[test]
fn the_window_falls_to_two_datagrams_and_no_further() {
    let mut flow = Flow::new();
    flow.feedback.capacity = 0;
    (0..200).for_each(|report| flow.report(100 + 10 * report, 100 + 10 * report, MTU / 8));
    assert_eq!(flow.udt.window, f64::from(2 * MTU), "{:?}", flow.udt);
}

#[test]
fn a_deep_fade_is_given_time_to_pass_before_it_is_taken_for_a_competitor() {
    let mut flow = Flow::new();
    (flow.feedback.max_window, flow.udt.window) = (u32::MAX, 1e7);
    let competes = [100, 150, 220, 330, 500, 750, 1100, 1600].map(|rtt| {
        flow.until_it_acts(rtt, TRICKLE);
        flow.udt.competing.is_some()
    });
    assert_eq!(competes.iter().position(|it| *it), Some(7));
}

#[test]
fn a_delay_is_taken_for_a_longer_route_only_after_a_deep_cut_has_left_it() {
    let mut flow = Flow::new();
    let left = [(); 3].map(|()| flow.until_it_acts(70, (flow.udt.window / 5.0) as u32));
    assert!(left[0] > 0.7 && left[1] > 0.7 && left[2] <= 0.5, "{left:?}");
    assert!(flow.udt.delay.base() < 0.041);
    flow.until_it_acts(70, (flow.udt.window / 7.0) as u32);
    assert!(flow.udt.delay.base() > 0.069, "{:?}", flow.udt);
}

#[test]
fn a_longer_route_is_recognised_though_the_first_cuts_saw_only_part_of_it() {
    let mut flow = Flow::new();
    (flow.feedback.max_window, flow.udt.window) = (u32::MAX, 1e6);
    for rtt in [52, 80, 120, 120, 120] {
        flow.until_it_acts(rtt, TRICKLE);
    }
    assert!(flow.udt.competing.is_none() && flow.udt.delay.base() > 0.119, "{:?}", flow.udt);
}
