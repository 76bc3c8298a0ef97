//! What the rounds of one row came to: medians, and whether they can be taken at face value.

use serde::Serialize;

use crate::contender::FLOOR;
use crate::figure::{Figure, Figures};
use crate::job::{Job, Workload};

/// A process busier than this has no time left.
const SATURATED_PERCENT: f64 = 95.0;
/// An arena that delivers less, beside what its links lose, is overloaded.
const LEAST_DELIVERED_PERCENT: f64 = 99.0;
/// More of a core than this spent on other work disturbs a measurement.
const NOISY_PERCENT: f64 = 20.0;

/// One line of a table.
#[derive(Serialize)]
pub struct Entry {
    pub label: String,
    pub job: Job,
    pub rounds: Vec<Figures>,
    /// Why it was not run.
    pub skipped: Option<String>,
    /// Why a round gave no figures.
    pub failures: Vec<String>,
}

impl Entry {
    /// The figure's value in each round that has it, least first.
    pub fn sorted(&self, figure: Figure) -> Vec<f64> {
        let mut values: Vec<_> =
            self.rounds.iter().filter_map(|r| r.get(&figure).copied()).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    pub fn median(&self, figure: Figure) -> Option<f64> {
        let values = self.sorted(figure);
        let upper = values.get(values.len() / 2)?;
        Some((values[(values.len() - 1) / 2] + upper) / 2.0)
    }

    fn median_exceeds(&self, figure: Figure, limit: f64) -> bool {
        self.median(figure).is_some_and(|value| value > limit)
    }

    /// What went wrong in any round. A median must not hide these.
    pub fn faults(&self) -> Vec<String> {
        let mut faults = self.failures.clone();
        for figure in [Figure::Dropped, Figure::Corrupt] {
            if let Some(worst) = self.sorted(figure).pop().filter(|&count| count > 0.0) {
                faults.push(format!("{worst} {}", figure.heading()));
            }
        }
        faults
    }

    /// Whether work was shed or put off, so that the cost is no measure of efficiency.
    pub fn is_overloaded(&self) -> bool {
        let least = match self.job {
            // The downloader's echoes queue behind the download.
            Job { troubled: true, .. } => 0.0,
            // It does not resend, so an echo can be lost both ways, and there are few of them.
            Job { contender: FLOOR, loss, .. } => LEAST_DELIVERED_PERCENT - 4.0 * loss,
            Job { loss, .. } => LEAST_DELIVERED_PERCENT - loss,
        };
        matches!(self.job.workload, Workload::Arena { .. })
            && (self.median_exceeds(Figure::ServerCpu, SATURATED_PERCENT)
                || self.median(Figure::Delivered).is_some_and(|share| share < least))
    }

    /// Whether a target may rest on this entry.
    pub fn is_sound(&self) -> bool {
        !self.rounds.is_empty() && self.faults().is_empty() && !self.is_overloaded()
    }

    fn load_was_the_limit(&self) -> bool {
        match self.job.workload.hz() {
            _ if self.job.workload == Workload::Joins => {
                self.median_exceeds(Figure::JoinLoadCpu, 90.0)
            }
            Some(hz) => {
                self.median_exceeds(Figure::LoadCpu, SATURATED_PERCENT)
                    || self.median_exceeds(Figure::LoadLagP99, 1e3 / f64::from(hz))
            }
            // Each side waits for the other at times, so the busier one limits before it is full.
            None => {
                let server = self.median(Figure::ServerCpu).unwrap_or(0.0);
                self.median_exceeds(Figure::LoadCpu, server.max(75.0))
            }
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes: Vec<_> = self.skipped.iter().map(|why| format!("skipped: {why}")).collect();
        notes.extend(self.faults());
        let flags = [
            (self.is_overloaded(), "overloaded"),
            (self.load_was_the_limit(), "the load side was the limit"),
            (self.median_exceeds(Figure::OtherCpu, NOISY_PERCENT), "other work on the machine"),
        ];
        notes.extend(flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1.to_owned()));
        notes
    }
}
