//! The overload benchmark: `arena` and `rooms`, from half to five times what the server can carry.
//!
//! A load generator on the same machine would give out before the server. So the players stay the
//! same, and the server's CPU time is rationed: at load 3 it gets a third of what it used in a run
//! without a ration. Each run has a server of its own, on loopback.

use std::io::BufReader;
use std::path::Path;
use std::time::{Duration, SystemTime};

use plotters::prelude::*;
use serde::Deserialize;

use crate::plots::{BLUE, Line, ORANGE, panel};
use crate::process::{self, Result};
use crate::ration::ration;

const SCENARIOS: [(&str, RGBColor); 2] = [("arena", BLUE), ("rooms", ORANGE)];
const LOADS: [f64; 5] = [0.5, 1.0, 2.0, 3.0, 5.0];
/// The ration begins so long after the first player dials, and lasts so long. Play lasts from the
/// last join until at least `PLAY - RATIONED - JOINING` after it.
const JOINING: Duration = Duration::from_secs(3);
const RATIONED: Duration = Duration::from_secs(7);
const PLAY: Duration = Duration::from_secs(14);
/// The first second of a ration only fills the queues, and is left out of the rate.
const SETTLING_SECONDS: f64 = 1.0;
const MAX_RELIABLE_P99_MS: f64 = 2000.0;
const MAX_RECOVERY_SECONDS: f64 = 2.0;
/// A quarter of a second holds seven ticks or eight, so even a sound server's rate wavers.
const RECOVERED_SHARE: f64 = 0.8;

#[derive(Debug)]
pub struct Benchmark<'a> {
    /// The `drumfire` whose `load` plays, and the one that serves.
    pub generator: &'a str,
    pub server: &'a str,
    pub players: u64,
}

/// What `drumfire load --json` prints.
#[derive(Debug, Deserialize)]
struct Report {
    connected: u64,
    dropped: u64,
    snapshots_delivered: Option<f64>,
    reliable_ms: Option<Delays>,
    generator: Generator,
    timeline: Vec<Sample>,
    faults: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct Delays {
    p99: f64,
    max: f64,
}

#[derive(Debug, Deserialize)]
struct Generator {
    kept_up: bool,
}

#[derive(Debug, Deserialize)]
struct Sample {
    unix_seconds: f64,
    delivered: f64,
    late: u64,
}

#[derive(Debug)]
struct Run {
    report: Report,
    /// What the server used while it was rationed, and when that was.
    cores: f64,
    began: f64,
    ended: f64,
}

#[derive(Debug)]
struct Point {
    load: f64,
    run: Run,
    /// The messages delivered, times the load, over those offered: what a server with a fixed CPU
    /// would deliver of a load that grows, where 1 is what it can carry.
    throughput: f64,
    recovery: Option<f64>,
}

impl Benchmark<'_> {
    /// Prints the table and draws the plot. Returns whether the server met every criterion.
    pub fn run(&self, plot: &Path) -> Result<bool> {
        println!(
            "| Scenario | Load | Server's cores | Messages a second | Throughput | Reliable p99, ms \
             | Longest, ms | Dropped | Recovery, s |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|"
        );
        let (mut curves, mut failures) = (Vec::new(), Vec::new());
        for (scenario, _) in SCENARIOS {
            let points = self.measure(scenario)?;
            let peak = points.iter().map(|point| point.throughput).fold(0.0, f64::max);
            for point in &points {
                let named = |failure| format!("{scenario} at load {}: {failure}", point.load);
                failures.extend(point.failures(peak).into_iter().map(named));
            }
            curves.push(points);
        }
        self.draw(plot, &curves)?;
        failures.iter().for_each(|failure| eprintln!("failed: {failure}"));
        Ok(failures.is_empty())
    }

    fn measure(&self, scenario: &str) -> Result<Vec<Point>> {
        let free = self.play(scenario, None)?;
        if !free.report.faults.is_empty() || free.report.snapshots_delivered < Some(0.99) {
            let Report { faults, snapshots_delivered, .. } = free.report;
            let seen = format!("{snapshots_delivered:?} of snapshots came, faults: {faults:?}");
            return Err(
                format!("{scenario} fails without a ration; try fewer players: {seen}").into()
            );
        }
        let offered = free.rate();
        println!(
            "| {scenario} | no ration | {:.3} | {offered:.0} | | {} | |",
            free.cores,
            free.cells()
        );
        let point = |load| {
            let run = self.play(scenario, Some(free.cores / load))?;
            let (throughput, recovery) = (run.rate() / offered * load, run.recovery(offered));
            println!(
                "| {scenario} | {load} | {:.3} | {:.0} | {throughput:.2} | {} | {} |",
                run.cores,
                run.rate(),
                run.cells(),
                recovery.map_or("never".into(), |seconds| format!("{seconds:.2}")),
            );
            Ok(Point { load, run, throughput, recovery })
        };
        LOADS.into_iter().map(point).collect()
    }

    fn play(&self, scenario: &str, cores: Option<f64>) -> Result<Run> {
        let (server, address) = process::serve(self.server, &format!("--game {scenario}"))?;
        let (players, seconds) = (self.players, PLAY.as_secs());
        let load = format!(
            "load {address} --scenario {scenario} --players {players} --seconds {seconds} --json"
        );
        let mut generator = process::start(self.generator, &load)?;

        std::thread::sleep(JOINING);
        let began = unix_seconds()?;
        let cores = ration(&server.0, cores, RATIONED)?;
        let ended = unix_seconds()?;

        let output = BufReader::new(generator.0.stdout.take().expect("it is piped"));
        let report: Report = serde_json::from_reader(output).map_err(|error| {
            format!("cannot read the result of {} load: {error}", self.generator)
        })?;
        let started = report.timeline.first().is_some_and(|first| first.unix_seconds <= began);
        if report.connected < players || !started {
            return Err(format!("not all joined within {JOINING:?}: {:?}", report.faults).into());
        }
        if !report.generator.kept_up {
            eprintln!("warning: the generator did not keep up, so the next row is a lower bound");
        }
        Ok(Run { report, cores, began, ended })
    }

    fn draw(&self, file: &Path, curves: &[Vec<Point>]) -> Result<()> {
        type Value = fn(&Point) -> Option<f64>;
        let panels: [(&str, Value); 4] = [
            ("delivered, % of capacity", |point| Some(100.0 * point.throughput)),
            ("reliable delay p99, ms", |point| Some(point.run.report.reliable_ms?.p99)),
            ("players dropped", |point| Some(point.run.report.dropped as f64)),
            ("time to recover, s", |point| point.recovery),
        ];
        let page = SVGBackend::new(file, (760, 520)).into_drawing_area();
        page.fill(&WHITE)?;
        let title = format!("{} players on a server that is short of CPU", self.players);
        let areas = page.titled(&title, ("sans-serif", 20))?.split_evenly((2, 2));
        for (index, (label, value)) in panels.into_iter().enumerate() {
            let line = |(points, (name, colour)): (&Vec<Point>, _)| {
                let points = points.iter().filter_map(|it| Some((it.load, value(it)?))).collect();
                Line { name, colour, points }
            };
            let lines: Vec<_> = curves.iter().zip(SCENARIOS).map(line).collect();
            panel(&areas[index], ["load over capacity", label], &lines, index == 2)?;
        }
        Ok(page.present()?)
    }
}

impl Run {
    /// Messages delivered a second, while the server was rationed.
    fn rate(&self) -> f64 {
        let from = self.began + SETTLING_SECONDS;
        (self.delivered_by(self.ended) - self.delivered_by(from)) / (self.ended - from)
    }

    /// Goes by the samples before `time`: the next one may hold a burst from after the ration's end.
    fn delivered_by(&self, time: f64) -> f64 {
        let timeline = &self.report.timeline;
        match &timeline[..timeline.partition_point(|sample| sample.unix_seconds <= time)] {
            [.., earlier, last] => {
                last.delivered + last.rate_since(earlier) * (time - last.unix_seconds)
            }
            first => first.last().map_or(0.0, |sample| sample.delivered),
        }
    }

    /// The seconds from the end of the ration until messages come at the full rate and none is
    /// late, for good. `None` if the run ended first.
    fn recovery(&self, offered: f64) -> Option<f64> {
        let timeline = &self.report.timeline;
        let is_sound = |pair: &[Sample]| {
            pair[1].late == pair[0].late
                && pair[1].rate_since(&pair[0]) >= RECOVERED_SHARE * offered
        };
        let sound = timeline.windows(2).rev().take_while(|pair| is_sound(pair)).count();
        let (since, last) = (&timeline[timeline.len() - 1 - sound], timeline.last()?);
        (sound > 0 && last.unix_seconds > self.ended + MAX_RECOVERY_SECONDS)
            .then(|| (since.unix_seconds - self.ended).max(0.0))
    }

    fn cells(&self) -> String {
        let delays = self.report.reliable_ms.map(|it| format!("{:.0} | {:.0}", it.p99, it.max));
        format!("{} | {}", delays.as_deref().unwrap_or("never | never"), self.report.dropped)
    }
}

impl Sample {
    fn rate_since(&self, earlier: &Sample) -> f64 {
        (self.delivered - earlier.delivered) / (self.unix_seconds - earlier.unix_seconds)
    }
}

impl Point {
    /// The generator's own faults cover dropped players, and lost or damaged messages.
    fn failures(&self, peak: f64) -> Vec<String> {
        let (report, throughput) = (&self.run.report, self.throughput);
        let criteria = [
            // A load below the peak cannot deliver more than it offers.
            (
                throughput >= peak.min(self.load) / 2.0,
                format!("throughput {throughput:.2} is under half of the peak, {peak:.2}"),
            ),
            (
                report.reliable_ms.is_some_and(|it| it.p99 <= MAX_RELIABLE_P99_MS),
                format!("the reliable p99 is over {MAX_RELIABLE_P99_MS} ms"),
            ),
            (
                self.recovery.is_some_and(|seconds| seconds <= MAX_RECOVERY_SECONDS),
                format!("it did not recover within {MAX_RECOVERY_SECONDS} s"),
            ),
        ];
        let failed = criteria.into_iter().filter(|(held, _)| !held).map(|(_, failure)| failure);
        failed.chain(report.faults.iter().cloned()).collect()
    }
}

fn unix_seconds() -> Result<f64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64())
}
