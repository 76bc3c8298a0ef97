//! What drumfire aims for when a game wants more than its link carries, or asks what it carries.

use drumfire::simulator::Direction;
use drumfire::{Channel, Config};
use drumfire_proto::link_model::PRESETS;

use super::game::{Game, Outcome, Rules, on_the_wire, percentile};
use super::secs;
use super::targets::{Figure, Measure, at_least, at_most};

pub const ALL: [Measure; 5] = [
    too_many_snapshots,
    shared_bottleneck,
    game_beside_tcp,
    budget_on_thin_links,
    budget_on_presets,
];

const ONE_WAY_MILLIS: f64 = 20.0;

fn deep(kbit: f64) -> String {
    format!("rtt=40ms,down.rate={kbit:.0}kbit,queue=2mb")
}

/// Seed 0 has the link as it is named, and the others one up to a fifth faster.
fn varied(kbit: f64, seed: u64) -> f64 {
    kbit * (1.0 + (seed * 7 % 20) as f64 / 100.0)
}

fn worst(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::INFINITY, f64::min)
}

/// The worst p95 age, less the one-way delay and one snapshot's time on the link. Each run comes with
/// its snapshots' size and its link's kbit/s.
fn staleness(runs: &[(Outcome, usize, f64)]) -> f64 {
    worst(runs.iter().map(|(outcome, len, kbit)| {
        percentile(&outcome.ages, 95) - ONE_WAY_MILLIS - on_the_wire(*len) as f64 * 8.0 / kbit
    }))
}

/// How far the mean of some rates is from the truth, in percent.
fn error(rates: &[f64], truth: f64) -> f64 {
    100.0 * (rates.iter().sum::<f64>() / rates.len() as f64 / truth - 1.0).abs()
}

fn too_many_snapshots(seed: u64, config: &Config) -> Vec<Figure> {
    let (mut runs, mut first) = (Vec::new(), 0f64);
    for kbit in [50.0, 80.0, 250.0, 1000.0].map(|kbit| varied(kbit, seed)) {
        for excess in [1.1, 1.7, 3.0] {
            let variant = runs.len() as u64 + seed;
            let channel = [Channel::SEQUENCED, Channel::UNRELIABLE][variant as usize % 2];
            // A link too thin for 30 snapshots of 400 bytes gets fewer, and not smaller ones.
            let hz = (kbit * excess / Rules { hz: 1, ..Rules::ARENA }.kbit()).min(30.0).round();
            let len = ((kbit * excess * 125.0 / hz) * 0.95 - 40.0) as usize;
            let rules =
                Rules { channel, hz: hz as u32, len, inputs: variant % 4 < 2, ..Rules::ARENA };
            let mut game = Game::new(seed, config, &deep(kbit), rules);
            first = first.max(percentile(&game.run(secs(3)).ages, 100));
            let outcome = game.run(secs(30));
            runs.push((outcome, len, kbit));
        }
    }
    vec![
        at_most(
            "1.1 to 3 times a link of 50 to 1,000 kbit/s: p95 age over the least, ms",
            150.0,
            staleness(&runs),
        ),
        at_most("the worst age in the 3 s before, in which the link is found, ms", 2000.0, first),
        at_least("and payload, % of the link", 65.0, least(runs.iter().map(|run| run.0.payload()))),
        at_most(
            "and the error of `rate()`, %",
            25.0,
            worst(runs.iter().map(|(outcome, _, kbit)| error(&outcome.rates, kbit * 125.0))),
        ),
    ]
}

fn shared_bottleneck(seed: u64, config: &Config) -> Vec<Figure> {
    let run = |(players, excess, download): (usize, f64, bool)| {
        let rules = Rules { players, download, ..Rules::ARENA };
        let mut game = Game::new(seed, config, &deep(rules.kbit() / varied(excess, seed)), rules);
        game.run(secs(5));
        game.run(secs(40))
    };
    let runs =
        [(4, 3.0, false), (8, 1.5, true), (12, 0.6, true), (16, 1.2, false), (64, 2.0, false)]
            .map(run);
    let fair_share = |run: &Outcome| run.received.iter().sum::<f64>() / run.received.len() as f64;
    vec![
        at_most(
            "4 to 64 players who overfill one link: p95 age, ms",
            250.0,
            worst(runs.iter().map(|run| percentile(&run.ages, 95))),
        ),
        at_least("and payload, % of the link", 65.0, least(runs.iter().map(Outcome::payload))),
        at_least(
            "and the least that a player gets, % of the mean",
            50.0,
            least(runs.iter().map(|run| 100.0 * run.received[0] / fair_share(run))),
        ),
    ]
}

/// Sending less would not shorten this queue.
fn game_beside_tcp(seed: u64, config: &Config) -> Vec<Figure> {
    let mut game = Game::new(seed, config, "rtt=40ms,down.rate=10mbit,queue=300kb", Rules::ARENA);
    game.run(secs(2 + seed % 5));
    game.sim.network.add_tcp(game.path);
    let arrived = game.run(secs(60)).within(f64::INFINITY);
    vec![at_least("snapshots beside TCP and its queue of 240 ms: arrive, %", 90.0, arrived)]
}

const FOLLOWER: Rules = Rules { len: 8000, follows_budget: true, download: true, ..Rules::ARENA };

fn budget_on_thin_links(seed: u64, config: &Config) -> Vec<Figure> {
    let mut runs = Vec::new();
    for kbit in [50.0, 80.0, 250.0, 1000.0].map(|kbit| varied(kbit, seed)) {
        for download in [false, true] {
            let mut game = Game::new(seed, config, &deep(kbit), Rules { download, ..FOLLOWER });
            game.run(secs(10));
            // What the link leaves for one snapshot in each tick.
            let len = (kbit * 125.0 / 30.0) as usize;
            let len = 2 * len - on_the_wire(len);
            let outcome = game.run(secs(20));
            runs.push((outcome, len, kbit));
        }
    }
    vec![
        at_most(
            "snapshots sized by the budget on those links: p95 age over the least, ms",
            150.0,
            staleness(&runs),
        ),
        at_most(
            "and the budget's error, %",
            25.0,
            worst(runs.iter().map(|(outcome, len, _)| error(&outcome.budgets, *len as f64 * 30.0))),
        ),
        at_most(
            "and ticks with no budget while the link is idle, %",
            5.0,
            worst(runs.iter().map(|run| run.0.starved as f64 / 6.0)),
        ),
    ]
}

/// A snapshot is timely if it takes no more than 80 ms over the link's own delay.
fn budget_on_presets(seed: u64, config: &Config) -> Vec<Figure> {
    let runs = PRESETS.map(|(name, _)| {
        let mut game = Game::new(seed, config, name, Rules { len: 1100, ..FOLLOWER });
        let spec = &game.sim.network.link(game.path, Direction::Down).spec;
        let limit = (spec.rtt / 2 + spec.jitter).as_secs_f64() * 1e3 + 80.0;
        let outcome = game.run(secs(30));
        (outcome.within(limit), outcome.received[0] / (900.0 * 1100.0))
    });
    vec![
        at_least(
            "the same on each preset, up to 1,100 B: timely, %",
            80.0,
            least(runs.map(|run| run.0)),
        ),
        at_least(
            "and the bytes that arrive, % of those wanted",
            85.0,
            100.0 * least(runs.map(|run| run.1)),
        ),
    ]
}
