//! [`Metric`]: one named figure as Prometheus knows it, free of any format or server.

/// A counter, a gauge or a histogram, at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metric {
    /// The whole name, such as `drumfire_joins_total`.
    pub name: String,
    /// What it means.
    pub help: &'static str,
    /// Its kind and its values.
    pub value: MetricValue,
}

/// The values of a [`Metric`].
#[derive(Clone, Debug, PartialEq)]
pub enum MetricValue {
    /// Counts that only grow.
    Counter(Samples),
    /// Levels that rise and fall.
    Gauge(Samples),
    /// A distribution.
    Histogram(Buckets),
}

/// One number, or one for each value of a label.
#[derive(Clone, Debug, PartialEq)]
pub enum Samples {
    /// Without a label.
    One(f64),
    /// The label's name, and each of its values with its number.
    By(&'static str, Vec<(String, f64)>),
}

/// How many observations fell at or under each bound, and over the one before.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Buckets {
    /// Rising, and the last is infinite.
    pub counts: Vec<(f64, u64)>,
    /// Of all observations.
    pub sum: f64,
}

impl Metric {
    /// A count that only grows.
    pub fn counter(
        name: impl Into<String>,
        help: &'static str,
        samples: impl Into<Samples>,
    ) -> Metric {
        Metric { name: name.into(), help, value: MetricValue::Counter(samples.into()) }
    }

    /// A level that rises and falls.
    pub fn gauge(
        name: impl Into<String>,
        help: &'static str,
        samples: impl Into<Samples>,
    ) -> Metric {
        Metric { name: name.into(), help, value: MetricValue::Gauge(samples.into()) }
    }

    /// A distribution.
    pub fn histogram(name: impl Into<String>, help: &'static str, buckets: Buckets) -> Metric {
        Metric { name: name.into(), help, value: MetricValue::Histogram(buckets) }
    }
}

impl Samples {
    /// A count for each value of a label.
    pub fn by<'a>(
        label: &'static str,
        counts: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> Samples {
        Samples::By(
            label,
            counts.into_iter().map(|(value, count)| (value.into(), count as f64)).collect(),
        )
    }
}

impl From<f64> for Samples {
    fn from(number: f64) -> Samples {
        Samples::One(number)
    }
}

impl From<u64> for Samples {
    fn from(count: u64) -> Samples {
        Samples::One(count as f64)
    }
}

impl Buckets {
    /// Empty ones with these upper bounds, in any order, and one for all that is larger.
    pub fn new(bounds: impl IntoIterator<Item = f64>) -> Buckets {
        let finite = bounds.into_iter().filter(|bound| bound.is_finite());
        let mut counts: Vec<_> = finite.chain([f64::INFINITY]).map(|bound| (bound, 0)).collect();
        counts.sort_by(|a, b| a.0.total_cmp(&b.0));
        counts.dedup();
        Buckets { counts, sum: 0.0 }
    }

    /// Counts a value so many times, unless it is no finite number.
    pub fn record(&mut self, value: f64, times: u64) {
        if value.is_finite() {
            let bucket = self.counts.partition_point(|(bound, _)| *bound < value);
            self.counts[bucket].1 += times;
            self.sum += value * times as f64;
        }
    }
}
