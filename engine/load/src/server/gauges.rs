//! A server's figures at one moment, as `load` reads them from the server that it started.

use std::collections::BTreeMap;

use drumfire::Monitor;
use serde::{Deserialize, Serialize};

use crate::system::process_cpu_time;

/// All are totals since the server's start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Gauges {
    /// User and system time over all threads, in seconds.
    pub cpu: Option<f64>,
    /// Each stage's name and seconds at work.
    pub stages: Vec<(String, f64)>,
    /// The game's seconds at work.
    #[serde(default)]
    pub game: Option<f64>,
    /// Datagrams dropped, by cause.
    pub drops: BTreeMap<String, u64>,
    /// The time from a poll to its flush that 99% of ticks stayed within, in milliseconds.
    pub tick_p99_ms: Option<f64>,
}

impl Gauges {
    /// Of a server in this process.
    pub fn read(monitor: &Monitor) -> Gauges {
        let stats = monitor.stats();
        let drop =
            |(name, count): (&str, u64)| Some((name.strip_prefix("dropped_")?.into(), count));
        Gauges {
            cpu: Some(process_cpu_time().as_secs_f64()),
            stages: stats
                .stages()
                .map(|(name, busy, _)| (name.into(), busy.as_secs_f64()))
                .collect(),
            game: Some(stats.game_busy().as_secs_f64()),
            drops: stats.counters().filter_map(drop).collect(),
            tick_p99_ms: stats.quantile("tick", 0.99).map(|time| time.as_secs_f64() * 1000.0),
        }
    }

    /// The game's share of the `seconds` since an earlier reading.
    pub fn game_since(&self, earlier: &Gauges, seconds: f64) -> Option<f64> {
        Some(share(self.game? - earlier.game?, seconds))
    }

    /// Each stage's share of the `seconds` since an earlier reading.
    pub fn busy_since(&self, earlier: &Gauges, seconds: f64) -> Vec<(String, f64)> {
        let pairs = self.stages.iter().zip(&earlier.stages);
        pairs.map(|((name, now), (_, then))| (name.clone(), share(now - then, seconds))).collect()
    }
}

/// Work counts when it ends, so some of it may have been done before the interval.
fn share(work: f64, seconds: f64) -> f64 {
    (work / seconds).clamp(0.0, 1.0)
}
