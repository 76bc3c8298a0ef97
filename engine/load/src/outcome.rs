//! The result of a run. Its fields are the keys of `--json`, and so are promised.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde::Serialize;

use crate::error::Error;
use crate::record::{Effort, Record, Sample};
use crate::spec::{Link, Spec};
use crate::tally::{Check, Counts, Tally, Total};
use crate::times::Times;

pub const CUT_SHORT: &str = "cut short by a signal";
/// A thread that is this busy has no time left for more.
pub const SATURATED: f64 = 0.9;

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub scenario: String,
    pub address: SocketAddr,
    pub seconds: f64,
    /// Whether a signal ended the run, after those seconds.
    pub cut_short: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tick_rate: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<usize>,

    pub players: u64,
    pub connected: u64,
    pub join_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejoined: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejoin_ms: Option<Percentiles>,
    pub dropped: u64,
    pub reasons: BTreeMap<String, u64>,
    pub corrupt: u64,
    pub duplicated: u64,
    pub misordered: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crossed: Option<u64>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_delivered: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshots_delivered: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reliable_delivered: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reliable_ms: Option<Percentiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_way_ms: Option<Percentiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_ms: Option<Percentiles>,
    pub messages_per_second: f64,
    pub goodput_mbit: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub datagrams_per_player_tick: Option<EachWay>,
    /// Of whole datagrams, without UDP's and IP's headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_player_second: Option<EachWay>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<LinkOutcome>,

    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub timings_ms: BTreeMap<String, Percentiles>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: BTreeMap<String, u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: BTreeMap<String, Check>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<ServerCost>,
    pub generator: Generator,
    pub timeline: Vec<Progress>,
    /// Why the exit status is 1, if it is.
    pub faults: Vec<String>,
    #[serde(skip)]
    pub record: Record,
    /// The record's tallies, added up.
    #[serde(skip)]
    pub total: Tally,
}

/// What the players on one link of a mix met.
#[derive(Debug, Serialize)]
pub struct LinkOutcome {
    pub link: String,
    pub name: String,
    pub players: usize,
    pub dropped: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_delivered: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshots_delivered: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reliable_ms: Option<Percentiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_ms: Option<Percentiles>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct EachWay {
    pub to_server: f64,
    pub from_server: f64,
}

/// What the players had received by one moment of the run.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Progress {
    pub unix_seconds: f64,
    pub delivered: u64,
    pub late: u64,
}

/// Within the window.
#[derive(Clone, Debug, Serialize)]
pub struct ServerCost {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cores: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_us_per_player_tick: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tick_p99_ms: Option<f64>,
    /// The share of the time from a poll to its flush.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub game_busy: Option<f64>,
    pub busy: BTreeMap<String, f64>,
    pub drops: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Generator {
    /// False if a thread used 90% of a core, a socket overflowed, a bot broke, or at p99 the generator
    /// was half a tick late and at least 10 ms.
    pub kept_up: bool,
    pub threads: u64,
    pub sockets: u64,
    /// Of the busiest thread.
    pub busy: f64,
    pub late_p99_ms: f64,
    pub socket_drops: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl Outcome {
    pub fn new(record: Record) -> Outcome {
        let (spec, tally) = (&record.spec, record.total());
        let (counts, tick_rate) = (tally.counts, spec.tick_rate);
        let played = record
            .cut_short
            .map_or(spec.duration, |time| Duration::from_millis((time.as_millis() as u64).max(1)));
        let seconds = played.as_secs_f64();
        let is_mixed = spec.links.len() > 1;
        let timings = tally.timings.0.iter();
        let timings =
            timings.filter_map(|(name, times)| Some((name.clone(), Percentiles::of(times)?)));
        let player_ticks_a_second = tick_rate.map(|rate| match tally.rejoin.count() {
            0 => f64::from(rate) * counts.connected as f64,
            // Nobody ticks in a slot while it changes hands, so count the ticks that were played.
            _ => tally.lag.count() as f64 / seconds,
        });
        let player_ticks_a_second = player_ticks_a_second.filter(|ticks| *ticks > 0.0);
        Outcome {
            scenario: spec.scenario.clone(),
            address: record.address,
            seconds,
            cut_short: record.cut_short.is_some(),
            tick_rate,
            link: Some(spec.links[0].text.clone()).filter(|link| link != "off" && !is_mixed),
            session_seconds: spec.session.map(|mean| mean.as_secs_f64()),
            parts: Some(spec.parts).filter(|parts| *parts > 1),
            players: spec.players as u64,
            connected: counts.connected,
            join_seconds: record.join_time.as_secs_f64(),
            rejoined: Some(tally.rejoin.count())
                .filter(|count| *count > 0 || spec.session.is_some()),
            rejoin_ms: Percentiles::of(&tally.rejoin),
            dropped: counts.dropped,
            reasons: tally.reasons.0.clone(),
            corrupt: counts.corrupt,
            duplicated: counts.duplicated,
            misordered: counts.misordered,
            crossed: (spec.relayed || counts.crossed > 0).then_some(counts.crossed),
            inputs_delivered: counts.inputs.fraction(),
            snapshots_delivered: counts.snapshots.fraction(),
            reliable_delivered: counts.reliable.fraction(),
            reliable_ms: Percentiles::of(&tally.round_trip),
            one_way_ms: Percentiles::of(&tally.one_way),
            snapshot_ms: Percentiles::of(&tally.snapshot_age),
            messages_per_second: counts.answered.count as f64 / seconds,
            goodput_mbit: counts.answered.bytes as f64 * 8e-6 / seconds,
            datagrams_per_player_tick: player_ticks_a_second.map(|ticks| EachWay {
                to_server: counts.sent.count as f64 / ticks / seconds,
                from_server: counts.received.count as f64 / ticks / seconds,
            }),
            bytes_per_player_second: (counts.connected > 0).then(|| EachWay {
                to_server: counts.sent.bytes as f64 / counts.connected as f64 / seconds,
                from_server: counts.received.bytes as f64 / counts.connected as f64 / seconds,
            }),
            links: if is_mixed { LinkOutcome::all(spec, &record.tallies) } else { Vec::new() },
            timings_ms: timings.collect(),
            counters: tally.counters.0.clone(),
            checks: tally.checks.0.clone(),
            server: ServerCost::of(&record, player_ticks_a_second),
            generator: Generator::of(&record.effort, &tally.lag),
            timeline: record.timeline.iter().map(Progress::of).collect(),
            faults: faults(&record, &tally),
            record,
            total: tally,
        }
    }

    /// The lower of the shares of inputs and of snapshots that arrived.
    pub fn least_delivered(&self) -> Option<f64> {
        [self.inputs_delivered, self.snapshots_delivered].into_iter().flatten().reduce(f64::min)
    }

    pub fn is_damaged(&self) -> bool {
        [self.corrupt, self.duplicated, self.misordered, self.crossed.unwrap_or(0)] != [0; 4]
    }

    /// Fails if nobody got in or a bot broke, since the run then says nothing of the server's speed.
    pub fn check_reached(&self) -> Result<(), Error> {
        let says_nothing =
            (self.connected == 0 && !self.cut_short) || self.generator.fault.is_some();
        if says_nothing { self.verdict() } else { Ok(()) }
    }

    pub fn verdict(&self) -> Result<(), Error> {
        if self.faults.is_empty() { Ok(()) } else { Err(Error::Run(self.faults.join("; "))) }
    }
}

fn faults(Record { address, effort, hint, cut_short, .. }: &Record, tally: &Tally) -> Vec<String> {
    // Whatever else went wrong may have followed from it.
    if let Some(fault) = &effort.fault {
        return vec![format!("the generator failed, not the server: {fault}")];
    }
    let (counts, reasons) = (&tally.counts, &tally.reasons.0);
    let Counts { connected, failed, dropped, corrupt, duplicated, misordered, .. } = *counts;
    let reasons: Vec<_> = reasons.keys().map(String::as_str).collect();
    if connected == 0 && cut_short.is_none() {
        return vec![format!("cannot connect to {address}: {}", reasons.join("; "))];
    }
    let kinds = [
        (failed, "players failed to join"),
        (dropped, "players dropped"),
        (corrupt, "payloads were corrupt"),
        (duplicated, "payloads were duplicated"),
        (misordered, "payloads were misordered"),
        (counts.crossed, "messages crossed between rooms"),
        (cut_short.map_or(counts.reliable.missing(), |_| 0), "reliable messages were lost"),
    ];
    let found = kinds.iter().filter(|(count, _)| *count > 0);
    let cut = cut_short.map(|played| format!("{CUT_SHORT} after {:.1} s", played.as_secs_f64()));
    let mut faults = Vec::from_iter(cut);
    faults.extend(found.map(|(count, what)| format!("{count} {what}")));
    faults.extend(reasons.into_iter().map(String::from));
    faults.extend(tally.checks.0.iter().filter_map(|(name, check)| {
        match tally.least_shares.0.get(name) {
            None => (check.failed > 0)
                .then(|| format!("the check \"{name}\" failed {} times", check.failed)),
            Some(least) => (check.share() < *least).then(|| {
                let [share, least] =
                    [check.share(), *least].map(|share| (share * 1e4).floor() / 100.0);
                format!("the check \"{name}\" passed {share}% of the time, and needs {least}%")
            }),
        }
    }));
    let unanswered =
        [counts.snapshots, counts.reliable].iter().any(|share| share.fraction() == Some(0.0));
    faults.extend(hint.clone().filter(|_| unanswered || corrupt > 0));
    faults
}

impl LinkOutcome {
    fn all(spec: &Spec, tallies: &[Tally]) -> Vec<LinkOutcome> {
        let outcome = |((link, tally), players): ((&Link, &Tally), usize)| LinkOutcome {
            link: link.text.clone(),
            name: link.label().into(),
            players,
            dropped: tally.counts.dropped,
            inputs_delivered: tally.counts.inputs.fraction(),
            snapshots_delivered: tally.counts.snapshots.fraction(),
            reliable_ms: Percentiles::of(&tally.round_trip),
            snapshot_ms: Percentiles::of(&tally.snapshot_age),
        };
        spec.links.iter().zip(tallies).zip(spec.players_by_link()).map(outcome).collect()
    }
}

impl Percentiles {
    fn of(times: &Times) -> Option<Percentiles> {
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0].map(|at| times.millis_at(at));
        (times.count() > 0).then_some(Percentiles { p50, p90, p99, p999, max })
    }
}

impl Progress {
    fn of(Sample { wall_clock, counts, .. }: &Sample) -> Progress {
        let delivered = counts.snapshots.delivered.plus(counts.reliable.delivered);
        Progress { unix_seconds: wall_clock.as_secs_f64(), delivered, late: counts.late }
    }
}

impl ServerCost {
    fn of(record: &Record, player_ticks_a_second: Option<f64>) -> Option<ServerCost> {
        let mut samples =
            record.timeline.iter().filter_map(|sample| Some((sample.at, sample.server.as_ref()?)));
        let ((began, first), (ended, last)) = (samples.next()?, samples.next_back()?);
        let seconds = ended.saturating_sub(began).as_secs_f64();
        let cores = last.cpu.zip(first.cpu).map(|(last, first)| (last - first) / seconds);
        let drops = last.drops.iter().map(|(cause, count)| {
            (cause.clone(), count.saturating_sub(*first.drops.get(cause).unwrap_or(&0)))
        });
        Some(ServerCost {
            cores,
            cpu_us_per_player_tick: cores.zip(player_ticks_a_second).map(|(a, b)| a * 1e6 / b),
            tick_p99_ms: last.tick_p99_ms,
            game_busy: last.game_since(first, seconds),
            busy: last.busy_since(first, seconds).into_iter().collect(),
            drops: drops.filter(|(_, count)| *count > 0).collect(),
        })
    }
}

impl Generator {
    fn of(effort: &Effort, lag: &Times) -> Generator {
        let Effort { threads, sockets, busy, late, socket_drops, fault } = effort.clone();
        let kept_up = busy < SATURATED && !late && socket_drops == 0 && fault.is_none();
        let late_p99_ms = lag.millis_at(0.99);
        Generator { kept_up, threads, sockets, busy, late_p99_ms, socket_drops, fault }
    }
}
