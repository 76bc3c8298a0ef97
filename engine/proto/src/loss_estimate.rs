//! How a path loses datagrams, how many and in what runs, and how much redundancy that is worth.

use std::ops::Range;

use crate::sent_packets::Settled;

/// The estimate spans about so many datagrams.
const WINDOW: f32 = 1024.0;
/// A first loss is never taken for more than one in so many.
const LEAST_SAMPLE: f32 = 64.0;
/// A longer run is an outage, which no redundancy would bridge.
const MAX_RUN: u32 = 16;
/// A message that is lost less often than this gets no parity.
const NEGLIGIBLE: f32 = 0.01;
/// Any other gets the least parity that brings its loss down to this.
const TOLERABLE: f32 = 0.03;
/// A small reliable segment is repeated until all its copies are lost this rarely.
const RESIDUE: f32 = 0.001;
/// The share of inputs that may miss their tick through loss.
const LATE_INPUTS: f32 = 0.005;
const MIN_REPEATS: u8 = 2;
const MAX_REPEATS: u8 = 6;

/// Decaying counts.
#[derive(Clone, Copy, Debug)]
pub struct LossEstimate {
    datagrams: f32,
    lost: f32,
    runs: f32,
}

impl LossEstimate {
    /// For a path that has carried so many datagrams without a loss.
    pub fn after(datagrams: u64) -> LossEstimate {
        let datagrams = (datagrams as f32).clamp(LEAST_SAMPLE, WINDOW / 4.0);
        LossEstimate { datagrams, lost: 0.0, runs: 0.0 }
    }

    pub fn settled(&mut self, settled: &Settled) {
        self.datagrams += settled.received as f32;
        if settled.lost <= settled.loss_runs * MAX_RUN {
            self.datagrams += settled.lost as f32;
            self.lost += settled.lost as f32;
            self.runs += settled.loss_runs as f32;
        }
        self.scale((WINDOW / self.datagrams).min(1.0));
        self.datagrams = self.datagrams.min(WINDOW);
    }

    /// Takes back so many reports of loss.
    pub fn recovered(&mut self, count: u32) {
        self.scale((1.0 - count as f32 / self.lost.max(1.0)).max(0.0));
    }

    fn scale(&mut self, factor: f32) {
        self.lost *= factor;
        self.runs *= factor;
    }

    pub fn share(&self) -> f32 {
        self.lost / self.datagrams
    }

    /// Whether the last loss has all but faded.
    pub fn is_clean(&self) -> bool {
        self.lost < 0.1
    }

    /// The mean number of datagrams lost in a row, leaning to one while there are few runs.
    pub fn run(&self) -> f32 {
        (self.lost + 1.0) / (self.runs + 1.0)
    }

    /// How often a small reliable segment may be repeated.
    pub fn repeats(&self) -> u8 {
        self.repeats_for(RESIDUE, MIN_REPEATS..MAX_REPEATS)
    }

    /// How many repeats an input should have time for.
    pub fn repeats_in_time(&self) -> u8 {
        self.repeats_for(LATE_INPUTS, 0..MAX_REPEATS / 2)
    }

    /// The least of `choices` that leaves no more than this share lost, or else their end.
    fn repeats_for(&self, residue: f32, mut choices: Range<u8>) -> u8 {
        let (again, most) = (self.share().max(1.0 - 1.0 / self.run()), choices.end);
        let enough = |repeats: &u8| self.share() * again.powi((*repeats).into()) <= residue;
        choices.find(enough).unwrap_or(most)
    }

    /// How many parity items to send with so many fragments: at most one for every two, rounded up.
    pub fn parities(&self, fragments: usize) -> usize {
        let bare = 1.0 - self.chances(fragments, 1).0;
        if bare < NEGLIGIBLE {
            return 0;
        }
        let most = fragments.div_ceil(2);
        let enough = (1..most).find(|parities| self.failure(fragments, *parities) <= TOLERABLE);
        // Where even the most would save few messages, it would only add to the loss.
        enough.unwrap_or_else(|| if self.failure(fragments, most) < 0.8 * bare { most } else { 0 })
    }

    /// The chance that a message is lost in spite of its parity. Each item covers every so-manieth
    /// fragment, and that group survives one loss.
    fn failure(&self, fragments: usize, parities: usize) -> f32 {
        let survives = |members: usize, groups: usize| {
            let (none, one) = self.chances(members + 1, parities);
            (none + one).powi(groups as i32)
        };
        let (members, larger) = (fragments / parities, fragments % parities);
        1.0 - survives(members + 1, larger) * survives(members, parities - larger)
    }

    /// The chances that none and that just one is lost of two or more datagrams, `stride` apart, on a
    /// link that switches between losing all and losing none.
    fn chances(&self, datagrams: usize, stride: usize) -> (f32, f32) {
        let (lost, count) = (self.share().min(0.9), datagrams as i32);
        let memory = (1.0 - 1.0 / (self.run() * (1.0 - lost))).max(0.0).powi(stride as i32);
        let (begins, ends) = (lost * (1.0 - memory), (1.0 - lost) * (1.0 - memory));
        let quiet = |steps: i32| (1.0 - begins).powi(steps);
        let at_an_end = 2.0 * lost * ends * quiet(count - 2);
        let within = (count - 2) as f32 * (1.0 - lost) * begins * ends * quiet(count - 3);
        ((1.0 - lost) * quiet(count - 1), at_an_end + within)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path that loses `run` datagrams in a row out of every `period`.
    fn path(run: u32, period: u32) -> LossEstimate {
        let mut estimate = LossEstimate::after(0);
        let settled =
            Settled { received: period - run, lost: run, loss_runs: 1, ..Settled::default() };
        (0..500).for_each(|_| estimate.settled(&settled));
        estimate
    }

    #[test]
    fn parity_grows_with_the_loss_and_the_message() {
        assert_eq!([1000, 20, 7].map(|period| path(1, period).parities(4)), [0, 1, 2]);
        assert_eq!([2, 4, 8].map(|fragments| path(1, 20).parities(fragments)), [1, 1, 4]);
    }

    #[test]
    fn runs_of_loss_earn_more_repeats_than_as_much_scattered_loss() {
        assert_eq!([path(1, 50).repeats(), path(3, 150).repeats()], [2, 6]);
    }

    #[test]
    fn outages_and_losses_that_were_only_late_earn_nothing() {
        assert!(path(100, 200).is_clean());
        let mut reordering = path(1, 20);
        reordering.recovered(u32::MAX);
        assert!(reordering.is_clean() && reordering.parities(64) == 0);
    }
}
