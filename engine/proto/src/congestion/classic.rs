//! `udt-classic`: UDT's congestion controller, as RakNet adopted it.

use std::time::Duration;

use super::rtt::Rtt;
use super::{Allowance, Controller, Feedback, Law, Limit, Limits, Rules, SYN, SlowStart, Timeouts};
use crate::time::Time;

const FIRST_PACKETS: u32 = 2;
/// Timeouts leave so many datagrams a second, to find the path again.
const LEAST_PACKETS: u32 = 4;
const CUT: f64 = 1.125;
const MAX_CUTS: u32 = 5;

#[derive(Debug)]
pub struct ClassicLaw;

impl Law for ClassicLaw {
    fn rules(&self) -> Rules {
        // Its timeout leaves no time for a delayed acknowledgement.
        Rules { measures_all: true, long_queue: None, longest_stall: Duration::MAX }
    }

    fn first_allowance(&self, limits: Limits) -> Allowance {
        allowance(0, FIRST_PACKETS * limits.mtu, limits)
    }

    fn slow_start(&self, current: &mut Allowance, progress: SlowStart, limits: Limits) {
        let has_ended = progress.has_loss || progress.sent_bytes >= limits.max_window;
        let window = progress.sent_bytes.max(FIRST_PACKETS * limits.mtu);
        *current = allowance(if has_ended { progress.arrival.max(1) } else { 0 }, window, limits);
    }

    /// What a timeout gives up yields no RTT sample, so a short one must grow by itself.
    fn timeout(&self, rtt: &Rtt, timeouts: Timeouts) -> Duration {
        rtt.rto(timeouts.exp_count) * (1 << timeouts.hasty.saturating_sub(1).min(5))
    }

    fn after_timeout(&self, current: Allowance, limits: Limits) -> Option<Allowance> {
        let Limit { rate, window } = current.transfer;
        Some(allowance(rate.min(LEAST_PACKETS * limits.mtu).max(rate / 2), window, limits))
    }

    fn controller(&self, first: &Feedback, seed: u64) -> Box<dyn Controller> {
        Box::new(Classic::new(first.current.transfer.rate, seed))
    }
}

/// Game traffic gets no more than any other.
fn allowance(rate: u32, window: u32, limits: Limits) -> Allowance {
    let transfer = Limit { rate, window: window.min(limits.max_window) };
    Allowance { transfer, max_fill: u16::MAX, ..Allowance::default() }
}

#[derive(Debug)]
struct Classic {
    /// R, in bytes a second: the inverse of SND.
    rate: f64,
    /// LastDecSeq: a NAK above it opens a congestion period.
    last_decrease: Option<u64>,
    average_naks: u32,
    naks: u32,
    cuts: u32,
    interval: u32,
    /// The rate before this period, and how many of its losses may yet prove false.
    undo: Option<(f64, u32)>,
    rng: fastrand::Rng,
}

impl Controller for Classic {
    fn adopt(&mut self, feedback: &Feedback) {
        self.rate = feedback.current.transfer.rate.into();
        self.undo = None;
    }

    fn update(&mut self, _: Time, feedback: &Feedback, cuts: &mut u64) -> Allowance {
        let tally = &feedback.tally;
        for _ in 0..tally.naks {
            *cuts += u64::from(self.nak(tally.newest_lost, feedback.newest_sent));
        }
        if let Some((before, doubted)) = &mut self.undo {
            *doubted = (*doubted + tally.lost).saturating_sub(tally.recovered);
            if *doubted == 0 {
                (self.rate, self.undo) = (self.rate.max(*before), None);
            }
        }
        if tally.received_bytes > 0 {
            self.rate = increase(feedback.capacity.into(), self.rate);
        }
        let mtu = f64::from(feedback.limits.mtu);
        let packets = window(f64::from(feedback.arrival) / mtu, feedback.smoothed_rtt);
        let (rate, window) = (self.rate.max(1.0) as u32, (packets * mtu) as u32);
        allowance(rate, window, feedback.limits)
    }
}

impl Classic {
    fn new(rate: u32, seed: u64) -> Classic {
        Classic {
            rate: rate.into(),
            last_decrease: None,
            average_naks: 1,
            naks: 1,
            cuts: 0,
            interval: 1,
            undo: None,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Returns whether the NAK cut the rate.
    fn nak(&mut self, number: u64, newest_sent: u64) -> bool {
        if self.last_decrease.is_none_or(|last| number > last) {
            self.undo = Some((self.rate, 0));
            self.average_naks = (self.average_naks + self.naks).div_ceil(2);
            (self.naks, self.cuts) = (1, 1);
            self.interval = self.rng.u32(1..=self.average_naks);
            self.last_decrease = Some(newest_sent);
        } else {
            self.naks += 1;
            if !self.naks.is_multiple_of(self.interval) || self.cuts >= MAX_CUTS {
                return false;
            }
            self.cuts += 1;
        }
        self.rate /= CUT;
        true
    }
}

/// The rate after one SYN's increase, which grows with the spare capacity's order of magnitude.
fn increase(capacity: f64, rate: f64) -> f64 {
    if capacity <= rate {
        return rate + 100.0;
    }
    let magnitude = 10f64.powf((8.0 * (capacity - rate)).log10().ceil());
    rate + 100.0 * (1.5e-6 * magnitude).max(1.0)
}

/// CWND in packets, from the arrival rate in packets a second.
fn window(arrival: f64, rtt: Duration) -> f64 {
    arrival * (rtt + SYN).as_secs_f64() + 16.0
}

#[cfg(test)]
mod tests {
    use super::super::Tally;
    use super::*;

    fn assert_near(actual: f64, expected: f64) {
        assert!((actual - expected).abs() < 1e-6, "{actual} is not {expected}");
    }

    #[test]
    fn increases_as_worked() {
        assert_near(increase(1_200_000.0, 600_000.0), 601_500.0);
        assert_near(increase(15e6, 1.5e6), 1_650_000.0);
        assert_near(increase(100_000.0, 200_000.0), 200_100.0);
    }

    #[test]
    fn five_cuts_lengthen_the_time_per_byte_as_worked() {
        let mut controller = Classic::new(1000, 0);
        for snd in [1125.0, 1265.625, 1423.828125, 1601.806641, 1802.032471] {
            assert!(controller.nak(1, 10));
            assert_near(1e6 / controller.rate, snd);
        }
        assert!(!controller.nak(1, 10));
    }

    #[test]
    fn the_interval_picks_which_naks_of_a_period_cut() {
        for (interval, expected) in
            [(1, [1, 2, 3, 4, 5]), (2, [1, 2, 4, 6, 8]), (3, [1, 3, 6, 9, 12])]
        {
            let mut controller = Classic::new(1000, 0);
            let cutting = (1..=30).filter(|_| {
                let cut = controller.nak(1, 10);
                controller.interval = interval;
                cut
            });
            assert_eq!(cutting.collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_nak_past_the_last_decrease_opens_a_period_that_averages_in_the_last() {
        let mut controller = Classic::new(1000, 0);
        (0..9).for_each(|_| _ = controller.nak(1, 10));
        assert!(controller.nak(11, 20));
        assert_eq!(
            (controller.average_naks, controller.naks, controller.cuts, controller.last_decrease),
            (5, 1, 1, Some(20))
        );
        assert!((1..=5).contains(&controller.interval));
    }

    #[test]
    fn sizes_the_window_as_worked() {
        assert_near(window(937.5, Duration::from_millis(100)), 119.125);
    }

    #[test]
    fn a_nak_that_proves_false_undoes_its_cut() {
        let mut controller = Classic::new(9000, 0);
        let mut rate_after = |tally| {
            let feedback = Feedback { tally, ..Feedback::default() };
            controller.update(Time::ZERO, &feedback, &mut 0).transfer.rate
        };
        assert_eq!(rate_after(Tally { naks: 1, lost: 2, ..Tally::default() }), 8000);
        assert_eq!(rate_after(Tally { recovered: 1, ..Tally::default() }), 8000);
        assert_eq!(rate_after(Tally { recovered: 1, ..Tally::default() }), 9000);
    }
}
