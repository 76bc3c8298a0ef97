//! What drumfire aims for on a bad link, and how each figure is measured.

use std::time::Duration;

use drumfire::{Channel, Config};
use rayon::prelude::*;

use super::downloads::{Downloads, mbit};
use super::streams::Stream;
use super::{ms, p99, secs};

pub const BOTTLENECK: &str = "rtt=40ms,rate=20mbit";
const LOSSY: &str = "rtt=40ms,rate=20mbit,loss=1%";
const MESSAGE: usize = 64 << 10;

/// One measured figure and its bounds.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    pub what: &'static str,
    pub value: f64,
    pub least: f64,
    pub most: f64,
}

impl Figure {
    pub fn is_met(&self) -> bool {
        (self.least..=self.most).contains(&self.value)
    }
}

pub(super) fn at_least(what: &'static str, least: f64, value: f64) -> Figure {
    Figure { what, value, least, most: f64::INFINITY }
}

pub(super) fn at_most(what: &'static str, most: f64, value: f64) -> Figure {
    Figure { what, value, least: f64::NEG_INFINITY, most }
}

/// Takes a seed and the settings.
pub type Measure = fn(u64, &Config) -> Vec<Figure>;

/// With the default settings, on so many seeds.
pub fn assert_met(measures: &[Measure], seeds: u64) {
    let on_each_seed = |measure: &Measure| -> Vec<_> {
        (0..seeds).into_par_iter().flat_map(|seed| measure(seed, &Config::default())).collect()
    };
    let missed = measures.par_iter().flat_map(on_each_seed).filter(|figure| !figure.is_met());
    let missed: Vec<_> = missed.map(|figure| (figure.what, figure.value)).collect();
    assert!(missed.is_empty(), "{missed:#?}");
}

pub const ALL: [Measure; 10] = [
    goodput,
    lossy_goodput,
    snapshots,
    fairness,
    beside_tcp,
    changing_rate,
    lossy_arena,
    jitter,
    latency,
    map,
];

fn goodput(seed: u64, config: &Config) -> Vec<Figure> {
    let goodput = Downloads::endless(seed, config, BOTTLENECK, MESSAGE).run(secs(20)).goodput[0];
    vec![at_least("20 Mbit/s, 40 ms: goodput, Mbit/s", 18.0, goodput)]
}

fn lossy_goodput(seed: u64, config: &Config) -> Vec<Figure> {
    let mut it = Downloads::endless(seed, config, LOSSY, MESSAGE);
    let goodput = it.run(secs(20)).goodput[0];
    vec![
        at_least("the same at 1% loss: goodput, Mbit/s", 17.0, goodput),
        at_most("and lost to the queue, %", 2.0, it.overflow()),
    ]
}

/// The p99 delay over `base` of the snapshots that arrived, unless more than `loss` did not.
fn snapshot_excess(it: &mut Downloads, base: f64, loss: f64) -> f64 {
    it.snapshots = false;
    it.run(secs(1));
    let (arrived, sent) = (it.snapshot_delays.len(), it.snapshots_sent.len());
    p99(&it.snapshot_delays, arrived.max((sent as f64 * (1.0 - loss)) as usize)) - base
}

fn snapshots(seed: u64, config: &Config) -> Vec<Figure> {
    let mut it = Downloads::endless(seed, config, BOTTLENECK, MESSAGE);
    it.snapshots = true;
    it.run(secs(20));
    let excess = snapshot_excess(&mut it, 20.0, 0.0);
    vec![at_most("60 Hz snapshots beside a download: p99 over the base, ms", 15.0, excess)]
}

fn fairness(seed: u64, config: &Config) -> Vec<Figure> {
    let mut it = Downloads::endless(seed, config, BOTTLENECK, MESSAGE);
    for flow in 1..4 {
        it.run(ms(2000 + (seed * 137 * flow) % 1000));
        it.start(usize::MAX);
    }
    let shares = it.run(secs(20)).goodput;
    let jain = shares.iter().sum::<f64>().powi(2)
        / (4.0 * shares.iter().map(|share| share * share).sum::<f64>());
    vec![at_least("four downloads started apart: Jain's index", 0.9, jain)]
}

/// On even seeds TCP is there first.
fn beside_tcp(seed: u64, config: &Config) -> Vec<Figure> {
    let mut it = Downloads::new(seed, config, BOTTLENECK, MESSAGE);
    let early = seed.is_multiple_of(2).then(|| it.sim.network.add_tcp(it.path));
    it.run(ms(3000 + seed * 311 % 3000));
    it.start(usize::MAX);
    it.run(secs(2));
    let tcp = early.unwrap_or_else(|| it.sim.network.add_tcp(it.path));
    let before = it.sim.network.tcp(tcp).delivered;
    let ours = it.run(secs(30)).goodput[0];
    let theirs = mbit(it.sim.network.tcp(tcp).delivered - before, secs(30));
    vec![
        Figure {
            what: "beside TCP: drumfire's share, %",
            value: ours * 5.0,
            least: 35.0,
            most: 60.0,
        },
        at_least("and TCP's share, %", 20.0, theirs * 5.0),
    ]
}

/// How long until `settled` holds of every quarter second, out of `span`.
fn settling_time(
    it: &mut Downloads,
    span: Duration,
    settled: impl Fn(f64, Duration) -> bool,
) -> f64 {
    let steps: Vec<_> = (0..span.as_millis() / 250).map(|_| it.run(ms(250))).collect();
    let unsettled = steps
        .iter()
        .rposition(|step| !settled(step.goodput[0], step.queue))
        .map_or(0, |last| last + 1);
    if unsettled == steps.len() { f64::INFINITY } else { unsettled as f64 / 4.0 }
}

/// It has adapted once it uses most of the slow link with under a tenth of a second of queue, of
/// the 400 ms that fit.
fn changing_rate(seed: u64, config: &Config) -> Vec<Figure> {
    let mut it = Downloads::endless(seed, config, BOTTLENECK, 2048);
    it.run(ms(5000 + seed * 173 % 1000));
    it.sim.network.change_path(it.path, "rtt=40ms,rate=2mbit,queue=100000");
    let fall = settling_time(&mut it, secs(10), |goodput, queue| goodput >= 1.4 && queue < ms(100));
    it.sim.network.change_path(it.path, BOTTLENECK);
    let rise = settling_time(&mut it, secs(15), |goodput, _| goodput >= 16.0);
    vec![
        at_most("20 falls to 2 Mbit/s: adapts in, s", 1.0, fall),
        at_most("and returns: back to 80% in, s", 5.0, rise),
    ]
}

fn throttled(seed: u64, config: &Config, stream: Stream, link: &str) -> f64 {
    let outcome = stream.run(seed, config, link, true);
    100.0 * outcome.throttled as f64 / outcome.sent as f64
}

const SNAPSHOTS: Stream =
    Stream { channel: Channel::UNRELIABLE, len: 400, hz: 30, to_server: false, ..Stream::LATENCY };

fn lossy_arena(seed: u64, config: &Config) -> Vec<Figure> {
    let share = throttled(seed, config, SNAPSHOTS, "rtt=150ms,loss=5%");
    vec![at_most("arena at 5% loss, 150 ms: ticks throttled, %", 0.0, share)]
}

/// Small packets from the first tick, with jitter and no bottleneck.
fn jitter(seed: u64, config: &Config) -> Vec<Figure> {
    let stream = Stream { len: 100, hz: 60, ..SNAPSHOTS };
    let share = throttled(seed, config, stream, "rtt=40ms,jitter=30ms");
    vec![at_most("60 Hz with 0 to 30 ms of jitter: ticks throttled, %", 0.0, share)]
}

fn latency(seed: u64, config: &Config) -> Vec<Figure> {
    let outcome = Stream::LATENCY.run(seed, config, "rtt=40ms,loss=2%", false);
    let delay = p99(&outcome.delays, outcome.sent);
    vec![at_most("reliable at 60 Hz, 40 ms, 2% loss: one-way p99, ms", 45.0, delay)]
}

/// A map beside snapshots, on a slow and lossy link. It needs 14.3 s at the least.
fn map(seed: u64, config: &Config) -> Vec<Figure> {
    const MAP: usize = 16 << 20;
    let mut it = Downloads::new(seed, config, "rtt=80ms,rate=10mbit,loss=1%", MAP);
    it.start(MAP);
    it.snapshots = true;
    let tenths = (1..=1200).find(|_| it.run(ms(100)).goodput[0] > 0.0);
    let took = tenths.map_or(f64::INFINITY, |tenths| f64::from(tenths) / 10.0);
    let excess = snapshot_excess(&mut it, 40.0, 0.025);
    vec![
        at_most("a 16 MiB map at 10 Mbit/s, 80 ms, 1% loss: takes, s", 20.0, took),
        at_most("and snapshots' p99 over the base, ms", 30.0, excess),
    ]
}
