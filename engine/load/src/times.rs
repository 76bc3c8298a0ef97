//! A histogram of durations. A result file holds all of it, so that percentiles can be merged.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

const MAX_MICROS: u64 = 3_600_000_000;
/// No run records this many, and sums of such counts cannot overflow.
const MAX_COUNT: u64 = 1 << 46;

/// Durations from a microsecond to an hour, to three digits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Buckets", try_from = "Buckets")]
pub struct Times(Histogram<u64>);

/// The microseconds and the count of each bucket that is not empty.
type Buckets = Vec<(u64, u64)>;

impl Default for Times {
    fn default() -> Times {
        Times(Histogram::new_with_max(MAX_MICROS, 3).expect("the bounds are valid"))
    }
}

impl Times {
    pub fn record(&mut self, time: Duration) {
        self.0.saturating_record(time.as_micros().min(MAX_MICROS.into()) as u64);
    }

    pub fn count(&self) -> u64 {
        self.0.len()
    }

    pub fn millis_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1000.0
    }

    pub fn merge(&mut self, other: &Times) {
        self.0.add(&other.0).expect("both have the same bounds");
    }
}

impl From<Times> for Buckets {
    fn from(Times(histogram): Times) -> Buckets {
        let buckets = histogram.iter_recorded();
        buckets
            .map(|bucket| (bucket.value_iterated_to().min(MAX_MICROS), bucket.count_at_value()))
            .collect()
    }
}

impl TryFrom<Buckets> for Times {
    type Error = &'static str;

    fn try_from(buckets: Buckets) -> Result<Times, &'static str> {
        let mut times = Times::default();
        for (micros, count) in buckets {
            if micros > MAX_MICROS || count > MAX_COUNT - times.count() {
                return Err("a histogram is out of range");
            }
            times.0.saturating_record_n(micros, count);
        }
        Ok(times)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn histograms_that_went_through_files_merge_into_the_one_of_all_their_times() {
        let (mut rng, mut whole) = (fastrand::Rng::with_seed(1), Times::default());
        let mut merged = Times::default();
        // The parts differ so much that no average of their percentiles would pass.
        for (count, most) in [(9000, 1000), (900, 100_000), (100, 2 * MAX_MICROS)] {
            let mut part = Times::default();
            for _ in 0..count {
                let time = Duration::from_micros(rng.u64(..most));
                [&mut part, &mut whole].into_iter().for_each(|it| it.record(time));
            }
            merged.merge(&serde_json::from_str(&serde_json::to_string(&part).unwrap()).unwrap());
        }
        assert_eq!(merged.0, whole.0);
    }
}
