//! A game server's metrics, named after the engine's own tables. Runs on `df-metrics`.

use std::fmt;
use std::time::Duration;

use drumfire_proto::counters::Counter;

use super::Subject;
use super::exposition::Exposition;
use crate::Monitor;
use crate::runtime::stage_metrics::{Gauge, Timing};

impl Subject for Monitor {
    fn expose(&self, out: &mut Exposition<'_>) -> fmt::Result {
        let stats = self.stats();
        for ((_, name, help), value) in Gauge::ALL.iter().zip(stats.gauges) {
            out.gauge(&format!("drumfire_{name}"), help)?.is(value)?;
        }
        out.gauge("drumfire_max_players", "The setting limits.max_players.")?
            .is(self.0.settings.max_players)?;
        out.gauge("drumfire_draining", "1 once the server refuses joins in order to end.")?
            .is(u64::from(self.is_draining()))?;

        let mut drops = Vec::new();
        for &counter in Counter::ALL {
            let (name, value) = (counter.name(), stats.counters[counter]);
            match name.strip_prefix("dropped_") {
                Some(cause) => drops.push((cause, value)),
                None => {
                    out.counter(&format!("drumfire_{name}_total"), counter.help())?.is(value)?
                }
            }
        }
        out.counter("drumfire_datagrams_dropped_total", "Datagrams dropped, by cause.")?
            .by("cause", drops)?;

        out.counter(
            "drumfire_stage_busy_seconds_total",
            "Time at work; its rate is the busy share.",
        )?
        .by("stage", stats.stages().map(|(name, busy, _)| (name, busy.as_secs_f64())))?;
        out.gauge("drumfire_stage_queue_depth", "Batches waiting for a stage.")?
            .by("stage", stats.stages().map(|(name, _, depth)| (name, depth)))?;

        for ((_, name, help), micros) in Timing::ALL.iter().zip(&stats.timings) {
            out.histogram(&format!("drumfire_{name}_seconds"), help, micros)?;
        }
        let gateway = self.0.tunnels.gateway.get();
        for it in gateway.iter().flat_map(|gateway| gateway.figures()) {
            let samples = match it.name.ends_with("_total") {
                true => out.counter(it.name, it.help)?,
                false => out.gauge(it.name, it.help)?,
            };
            samples.by(it.label, it.values)?;
        }
        Ok(())
    }

    fn stalled(&self, patience: Duration) -> Option<String> {
        Monitor::stalled(self, patience)
    }

    fn unready(&self) -> Option<&'static str> {
        self.is_draining().then_some("draining").or(self.is_overloaded().then_some("overloaded"))
    }
}
