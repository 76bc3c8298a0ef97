//! Where threads publish what they count. Each stage writes a [`StageMetrics`] of its own, once a
//! step, and readers add them up.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::time::{Time, nanos};
use hdrhistogram::Histogram;
use parking_lot::Mutex;

use crate::metric::Buckets;
use crate::plan::Role;

/// Declares an enum, and `ALL`: each variant with its name and meaning.
macro_rules! figures {
    ($(#[$doc:meta])* $kind:ident { $($variant:ident $name:literal $help:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind { $($variant),* }

        impl $kind {
            pub const ALL: [($kind, &str, &str); [$($name),*].len()] =
                [$(($kind::$variant, $name, $help)),*];
        }
    };
}

figures! {
    /// Something that goes up and down.
    Gauge {
        Players "players" "Players connected or being vetted.",
        PendingHandshakes "pending_handshakes" "Handshakes from proven addresses that have not finished.",
        SendBytes "send_queue_bytes" "Messages that are queued, or sent and not acknowledged.",
        StreamBytes "stream_bytes" "Reliable data that is out of order or part of an unfinished message.",
        FragmentBytes "fragment_bytes" "Incomplete unreliable messages, and sequenced ones on hold.",
        InboxBytes "inbox_bytes" "Events that the game has not finished with.",
        InboxBatches "inbox_batches" "Batches of events that the game has not finished with.",
        Overloaded "overloaded" "Shards that cannot keep up, and shed unreliable data.",
    }
}

figures! {
    /// Something whose distribution is kept, in microseconds.
    Timing {
        Rtt "rtt" "Each player's smoothed round-trip time, sampled once a second.",
        Tick "tick" "From a poll to the flush that follows it.",
        Receive "receive_delay" "From a datagram reaching the socket to its events reaching the inbox.",
        Flush "flush_delay" "From a flush to the last of its datagrams leaving.",
    }
}

pub fn histogram() -> Histogram<u64> {
    Histogram::new_with_bounds(1, 60_000_000, 2).expect("the bounds are in order")
}

/// A histogram of microseconds, in seconds. The bounds include the length of a tick at 120, 60, 30 and 20 Hz.
pub fn in_buckets(micros: &Histogram<u64>) -> Buckets {
    const BOUNDS: [u32; 19] = [
        50, 100, 250, 500, 1_000, 2_000, 4_000, 8_000, 16_000, 25_000, 33_000, 50_000, 75_000,
        100_000, 150_000, 250_000, 500_000, 1_000_000, 5_000_000,
    ];
    let mut buckets = Buckets::new(BOUNDS.map(|bound| f64::from(bound) / 1e6));
    for step in micros.iter_recorded() {
        let value = micros.median_equivalent(step.value_iterated_to());
        buckets.record(value as f64 / 1e6, step.count_at_value());
    }
    buckets
}

#[derive(Debug)]
pub struct MetricsRegistry {
    pub stages: Vec<(Role, Arc<StageMetrics>)>,
    /// Shared by the game's threads, which [`add`](StageMetrics::add) to it.
    pub game: StageMetrics,
}

impl MetricsRegistry {
    pub fn new(roles: impl Iterator<Item = Role>) -> MetricsRegistry {
        MetricsRegistry {
            stages: roles.map(|role| (role, Arc::default())).collect(),
            game: StageMetrics::default(),
        }
    }

    pub fn metrics(&self, role: Role) -> Arc<StageMetrics> {
        self.stages.iter().find(|stage| stage.0 == role).expect("every stage has metrics").1.clone()
    }

    pub fn all(&self) -> impl Iterator<Item = &StageMetrics> {
        self.stages.iter().map(|(_, metrics)| &**metrics).chain([&self.game])
    }
}

#[derive(Debug)]
#[repr(align(128))]
pub struct StageMetrics {
    counters: [AtomicU64; Counter::ALL.len()],
    gauges: [AtomicU64; Gauge::ALL.len()],
    busy_nanos: AtomicU64,
    last_step: AtomicU64,
    /// How long the stage's work waits, in nanoseconds.
    delay: AtomicU64,
    timings: Mutex<[Option<Histogram<u64>>; Timing::ALL.len()]>,
}

impl Default for StageMetrics {
    fn default() -> StageMetrics {
        let (gauges, busy_nanos, last_step, delay, timings) = Default::default();
        StageMetrics {
            counters: std::array::from_fn(|_| AtomicU64::new(0)),
            gauges,
            busy_nanos,
            last_step,
            delay,
            timings,
        }
    }
}

impl StageMetrics {
    pub fn publish(&self, counters: &Counters) {
        self.counters.iter().zip(counters.0).for_each(|(cell, value)| cell.store(value, Relaxed));
    }

    pub fn add(&self, counter: Counter, count: u64) {
        if count > 0 {
            self.counters[counter as usize].fetch_add(count, Relaxed);
        }
    }

    pub fn set(&self, gauge: Gauge, value: usize) {
        self.gauges[gauge as usize].store(value as u64, Relaxed);
    }

    pub fn set_delay(&self, delay: Duration) {
        self.delay.store(nanos(delay), Relaxed);
    }

    pub fn delay(&self) -> Duration {
        Duration::from_nanos(self.delay.load(Relaxed))
    }

    pub fn stepped(&self, began: Time, ended: Time) {
        self.busy_nanos.store(self.busy_nanos.load(Relaxed) + nanos(ended - began), Relaxed);
        self.last_step.store(ended.0, Relaxed);
    }

    /// Samples are dropped rather than wait for a reader.
    pub fn record(&self, timing: Timing, samples: impl IntoIterator<Item = Duration>) {
        if let Some(mut timings) = self.timings.try_lock() {
            let histogram = timings[timing as usize].get_or_insert_with(histogram);
            samples
                .into_iter()
                .for_each(|sample| histogram.saturating_record(nanos(sample) / 1000));
        }
    }

    pub fn counter(&self, counter: Counter) -> u64 {
        self.counters[counter as usize].load(Relaxed)
    }

    pub fn gauge(&self, gauge: Gauge) -> u64 {
        self.gauges[gauge as usize].load(Relaxed)
    }

    pub fn busy(&self) -> Duration {
        Duration::from_nanos(self.busy_nanos.load(Relaxed))
    }

    pub fn last_step(&self) -> Time {
        Time(self.last_step.load(Relaxed))
    }

    pub fn add_timing_to(&self, timing: Timing, total: &mut Histogram<u64>) {
        if let Some(own) = &self.timings.lock()[timing as usize] {
            total.add(own).expect("all the histograms have the same bounds");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_on_a_bound_falls_under_it() {
        let mut micros = histogram();
        [0, 100, 100, 101, 9_000_000].into_iter().for_each(|value| micros += value);
        let Buckets { counts, sum } = in_buckets(&micros);
        assert_eq!(counts[..3], [(0.00005, 1), (0.0001, 2), (0.00025, 1)]);
        assert_eq!(counts.last(), Some(&(f64::INFINITY, 1)));
        assert!((sum - 9.0).abs() < 0.09);
    }
}
