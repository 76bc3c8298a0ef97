//! Watching a server from any thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::connection::Side;
use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::player::PlayerId;
use drumfire_proto::time::Time;
use hdrhistogram::Histogram;

use crate::environment::Environment;
use crate::memory_account::MemoryAccount;
use crate::metric::{Metric, Samples};
use crate::plan::Role;
use crate::runtime::shared::ServerShared;
use crate::runtime::stage_metrics::{Gauge, Timing, histogram, in_buckets};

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
                Role::Send(n) => shared.senders[n].queue.depth(),
                Role::Control => shared.reports.1.len(),
            },
        });
        Stats { counters, gauges, timings, stages: stages.collect() }
    }

    /// The same under the names that `/metrics` has, with those of the server's gateway.
    pub fn metrics(&self) -> Vec<Metric> {
        let (stats, mut metrics, mut drops) = (self.stats(), Vec::new(), Vec::new());
        for ((_, name, help), value) in Gauge::ALL.iter().zip(stats.gauges) {
            metrics.push(Metric::gauge(format!("drumfire_{name}"), help, value));
        }
        for &counter in Counter::ALL {
            let (name, value) = (counter.name(), stats.counters[counter]);
            match name.strip_prefix("dropped_") {
                Some(cause) => drops.push((cause, value)),
                None => {
                    let name = format!("drumfire_{name}_total");
                    metrics.push(Metric::counter(name, counter.help(), value));
                }
            }
        }
        let busy = stats.stages().map(|(name, busy, _)| (name.into(), busy.as_secs_f64()));
        let depths = stats.stages().map(|(name, _, depth)| (name, depth as u64));
        metrics.extend([
            Metric::gauge(
                "drumfire_max_players",
                "The setting limits.max_players.",
                self.limits().max_players as u64,
            ),
            Metric::gauge(
                "drumfire_draining",
                "1 once the server refuses joins in order to end.",
                u64::from(self.is_draining()),
            ),
            Metric::counter(
                "drumfire_datagrams_dropped_total",
                "Datagrams dropped, by cause.",
                Samples::by("cause", drops),
            ),
            Metric::counter(
                "drumfire_stage_busy_seconds_total",
                "Time at work; its rate is the busy share.",
                Samples::By("stage", busy.collect()),
            ),
            Metric::gauge(
                "drumfire_stage_queue_depth",
                "Batches waiting for a stage.",
                Samples::by("stage", depths),
            ),
        ]);
        for ((_, name, help), micros) in Timing::ALL.iter().zip(&stats.timings) {
            let name = format!("drumfire_{name}_seconds");
            metrics.push(Metric::histogram(name, help, in_buckets(micros)));
        }
        metrics
            .extend(self.0.tunnels.gateway.get().into_iter().flat_map(|gateway| gateway.metrics()));
        metrics
    }

    /// The limits that the server was started with.
    pub fn limits(&self) -> Limits {
        let (settings, sizes) = (&self.0.settings, self.0.settings.size_limits(Side::Server));
        Limits {
            max_players: settings.max_players,
            memory: settings.memory,
            close_deadline: settings.close_deadline,
            max_reliable: sizes.reliable as usize,
            max_unreliable: sizes.unreliable as usize,
        }
    }

    /// Opens an account for bytes that the game holds on its players' behalf. They count toward
    /// `limits.memory` as received data, so the engine takes in less as they grow.
    pub fn memory_account(&self) -> Arc<MemoryAccount> {
        self.0.game_memory.part()
    }

    /// Adds unreliable messages that the game has shed under load to the counter `overload_drops`.
    pub fn count_shed(&self, messages: u64) {
        self.0.metrics.game.add(Counter::OverloadDrops, messages);
    }

    /// As [`Server::time`](crate::Server::time).
    pub fn time(&self) -> Duration {
        self.0.clock.now() - Time::ZERO
    }

    /// The time since a player was last heard, while they can be sent to.
    pub fn silence(&self, player: PlayerId) -> Option<Duration> {
        Some(self.0.clock.now() - self.0.entry(player)?.last_heard())
    }

    /// Whether the server has been dropped, or one of its threads has failed.
    pub fn is_stopped(&self) -> bool {
        self.0.is_stopped()
    }

    /// The clock, threads and randomness that the server runs on.
    pub fn environment(&self) -> &Environment {
        &self.0.clock.environment
    }

    /// Players connected or being vetted.
    pub fn players(&self) -> usize {
        self.0.players.load(Relaxed)
    }

    /// Whether no player is connected, and no [slot is kept](crate::KeptSlot) for one.
    pub fn is_empty(&self) -> bool {
        self.players() == 0 && !self.0.player_slots.any_is_kept()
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
        self.0.shards.iter().any(|shard| shard.load.load().is_overloaded)
    }

    /// Names a stage that has not taken a step, or says `game` if an inbox has been neither polled
    /// nor waited on, for so long. Idle threads step once a second, so allow more than that. A stage
    /// also counts if its players wait so long for service, or half of `connection.timeout`.
    pub fn stalled(&self, timeout: Duration) -> Option<String> {
        let late = |last: Time| self.0.clock.now() - last > timeout || self.0.is_stopped();
        let longest_wait = timeout.min(self.0.settings.timeout / 2);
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

/// The settings of a server that a game may have to plan by.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// `limits.max_players`.
    pub max_players: usize,
    /// `limits.memory`, in bytes.
    pub memory: usize,
    /// `connection.close_deadline`.
    pub close_deadline: Duration,
    /// The bytes of the largest reliable message that it sends.
    pub max_reliable: usize,
    /// The same for an unreliable one.
    pub max_unreliable: usize,
}

/// A server's figures at one moment, by the names that `docs/reference/metrics.md` lists.
#[derive(Clone, Debug)]
pub struct Stats {
    counters: Counters,
    gauges: [u64; Gauge::ALL.len()],
    timings: [Histogram<u64>; Timing::ALL.len()],
    stages: Vec<StageStats>,
}

#[derive(Clone, Debug)]
struct StageStats {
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
