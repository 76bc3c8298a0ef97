//! Watching a server from any thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::player::PlayerId;
use drumfire_proto::time::Time;
use hdrhistogram::Histogram;

use crate::environment::Environment;
use crate::plan::Role;
use crate::runtime::shared::ServerShared;
use crate::runtime::stage_metrics::{Gauge, Timing, histogram};

/// Reads a server's figures. It is cheap to clone, and does not keep the server running.
#[derive(Clone, Debug)]
pub struct Monitor(pub(crate) Arc<ServerShared>);

impl Monitor {
    /// The figures as they are now.
    pub fn stats(&self) -> Stats {
        let (shared, metrics) = (&self.0, &self.0.metrics);
        let mut counters = Counters::default();
        for counter in Counter::ALL {
            counters[*counter] = metrics.all().map(|metrics| metrics.counter(*counter)).sum();
        }
        let sockets = shared.sockets.iter().filter_map(|socket| socket.upgrade());
        counters[Counter::DroppedKernel] = sockets.map(|socket| socket.kernel_drops()).sum();
        let gauges = Gauge::ALL.map(|(gauge, ..)| match gauge {
            Gauge::Players => self.players() as u64,
            Gauge::SendBytes => {
                (shared.send_memory.used(true) + shared.send_memory.used(false)) as u64
            }
            _ => metrics.all().map(|metrics| metrics.gauge(gauge)).sum(),
        });
        let timings = Timing::ALL.map(|(timing, ..)| {
            let mut total = histogram();
            metrics.all().for_each(|metrics| metrics.add_timing_to(timing, &mut total));
            total
        });
        let stages = metrics.stages.iter().map(|(role, metrics)| StageStats {
            name: role.name(),
            busy: metrics.busy(),
            queue_depth: match *role {
                Role::Receive(_) => 0,
                Role::Shard(n) => {
                    shared.shards[n].datagrams.depth() + shared.shards[n].commands.depth()
                }
                Role::Send(n) => shared.senders[n].depth(),
                Role::Control => shared.reports.1.len(),
            },
        });
        Stats { counters, gauges, timings, stages: stages.collect() }
    }

    /// The clock, threads and randomness that the server runs on.
    pub fn environment(&self) -> &Environment {
        &self.0.clock.environment
    }

    /// Players connected or being vetted.
    pub fn players(&self) -> usize {
        self.0.players.load(Relaxed)
    }

    /// Whether no player is connected, and no [place is kept](crate::KeptPlace) for one.
    pub fn is_empty(&self) -> bool {
        self.players() == 0 && !self.0.places.any_is_kept()
    }

    /// Every player who can be sent to, whichever inbox they are in. It looks at each slot, so ask
    /// now and then and not every tick.
    pub fn player_ids(&self) -> Vec<PlayerId> {
        self.0.shards.iter().flat_map(|shard| shard.player_table.players()).collect()
    }

    /// Whether [`Server::drain`](crate::Server::drain) was called.
    pub fn is_draining(&self) -> bool {
        self.0.flags.draining.load(Relaxed)
    }

    /// Whether a shard cannot keep up, and sheds unreliable data. It ends a second after the last
    /// work was late.
    pub fn is_overloaded(&self) -> bool {
        self.0.metrics.all().any(|metrics| metrics.gauge(Gauge::Overloaded) > 0)
    }

    /// Names a stage that has not taken a step, or says `game` if an inbox has been neither polled
    /// nor waited on, for so long. Idle threads step once a second, so allow more than that. A stage
    /// also counts if its players wait so long for service, or half of `connection.timeout`.
    pub fn stalled(&self, patience: Duration) -> Option<String> {
        let late = |last: Time| self.0.clock.now() - last > patience || self.0.is_stopped();
        let longest_wait = patience.min(self.0.settings.timeout / 2);
        let mut stages = self.0.metrics.stages.iter();
        let stage =
            stages.find(|(_, metrics)| late(metrics.last_step()) || metrics.delay() > longest_wait);
        let game =
            || self.0.live_inboxes().iter().any(|inbox| late(Time(inbox.heartbeat.load(Relaxed))));
        // A game that is dropping its server polls no more.
        let playing = !self.0.flags.dropped.load(Relaxed);
        stage.map(|(role, _)| role.name()).or_else(|| (playing && game()).then(|| "game".into()))
    }
}

/// A server's figures at one moment, by the names that `docs/reference/metrics.md` lists.
#[derive(Clone, Debug)]
pub struct Stats {
    pub(crate) counters: Counters,
    pub(crate) gauges: [u64; Gauge::ALL.len()],
    pub(crate) timings: [Histogram<u64>; Timing::ALL.len()],
    pub(crate) stages: Vec<StageStats>,
}

#[derive(Clone, Debug)]
pub(crate) struct StageStats {
    pub name: String,
    pub busy: Duration,
    pub queue_depth: usize,
}

impl Stats {
    /// Every count since the start, such as `resends`. Drops are `dropped_` and their cause.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Counter::ALL.iter().map(|counter| (counter.name(), self.counters[*counter]))
    }

    /// Every present level, such as `players`. All are zero on a server with nothing to do.
    pub fn gauges(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Gauge::ALL.iter().map(|(_, name, _)| *name).zip(self.gauges)
    }

    /// One counter or gauge.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.counters()
            .chain(self.gauges())
            .find(|(known, _)| *known == name)
            .map(|(_, value)| value)
    }

    /// A quantile, from 0 to 1, of `rtt`, `tick`, `receive_delay` or `flush_delay` since the start.
    pub fn quantile(&self, name: &str, quantile: f64) -> Option<Duration> {
        let timing = &self.timings[Timing::ALL.iter().position(|(_, known, _)| *known == name)?];
        (!timing.is_empty()).then(|| Duration::from_micros(timing.value_at_quantile(quantile)))
    }

    /// The time that the game's threads have spent from each poll to its flush, to within 1%.
    pub fn game_busy(&self) -> Duration {
        let ticks = &self.timings[Timing::Tick as usize];
        Duration::from_secs_f64(ticks.mean() * ticks.len() as f64 / 1e6)
    }

    /// The same, with the counts, timings and busy times of only the span since an `earlier` reading.
    pub fn since(mut self, earlier: &Stats) -> Stats {
        for (count, before) in self.counters.0.iter_mut().zip(earlier.counters.0) {
            *count = count.saturating_sub(before);
        }
        for (timing, before) in self.timings.iter_mut().zip(&earlier.timings) {
            timing.subtract(before).unwrap_or_else(|_| timing.reset());
        }
        for (stage, before) in self.stages.iter_mut().zip(&earlier.stages) {
            stage.busy = stage.busy.saturating_sub(before.busy);
        }
        self
    }

    /// Each stage's name, the time that it has spent working, and the batches waiting for it.
    pub fn stages(&self) -> impl Iterator<Item = (&str, Duration, usize)> {
        self.stages.iter().map(|stage| (stage.name.as_str(), stage.busy, stage.queue_depth))
    }
}
