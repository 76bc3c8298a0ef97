//! Prints figures for the docs, and draws their plots.
//!
//! `cargo run --release -p drumfire-tests --example figures -- congestion | sorting | plots DIR | swarm FIRST COUNT`
//!
//! `queues-swarm FIRST COUNT` runs random matches on thin and shared links.
//! `rooms-swarm FIRST COUNT` runs random scenarios on the relay, and prints how much they checked.
//!
//! `real-links` prints the targets on links that stall or vary. `mixed LINK...` runs a download beside
//! snapshots on each link, and `seeded-links FIRST COUNT` on so many random ones. `thin-links` prints the targets for
//! games that overfill a link or follow its budget, and `lead` those for `arrival_tick`. `sensitivity COUNT` moves
//! each parameter of the default law, over so many random links and every target.
//!
//! `overload GENERATOR SERVER PLAYERS PLOT.svg` runs on real sockets, on Linux, for about three minutes.
//! `GENERATOR` and `SERVER` are paths of `drumfire`; the server may be of any release. The status is 1 if it
//! misses a criterion, and 2 if there could be no measurement.
//!
//! `joiners SERVER PLAYERS ENTRY_BYTES` has players on 500 kbit/s enter rooms with 1 MB of state, likewise.

#[cfg(target_os = "linux")]
mod joiners;
mod links;
#[cfg(target_os = "linux")]
mod overload;
mod plots;
#[cfg(target_os = "linux")]
mod process;
#[cfg(target_os = "linux")]
mod ration;
mod sensitivity;

use std::process::ExitCode;

use drumfire_tests::scenarios::streams::{REORDERING, SORTING, sequenced_share};
use drumfire_tests::scenarios::targets::{self, Figure, Measure};
use drumfire_tests::scenarios::{
    config, law, lead, pressure, queues, real_links, rooms_swarm, swarm, thin_links,
};
use rayon::prelude::*;

const SEEDS: u64 = 20;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |text: &str| text.parse::<u64>().ok();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["congestion"] => table(&targets::ALL, &["udt", "udt-classic"], SEEDS),
        ["real-links"] => table(&real_links::ALL, &["udt"], 5),
        ["mixed", ref links @ ..] if !links.is_empty() => links::mixed(links),
        ["seeded-links", first, count] if number(first).and(number(count)) > Some(0) => {
            links::seeded(number(first).unwrap(), number(count).unwrap())
        }
        ["thin-links"] => table(&thin_links::ALL, &["udt"], 5),
        ["lead"] => table(&lead::ALL, &["udt"], 5),
        ["sensitivity", count] if number(count) > Some(0) => {
            sensitivity::run(number(count).unwrap())
        }
        ["sorting"] => sorting(),
        ["plots", folder] => plots::draw(folder.as_ref()).expect("the folder can be written to"),
        ["swarm", first, count] if number(first).and(number(count)).is_some() => {
            let seeds = (number(first).unwrap(), number(count).unwrap());
            return run_seeds(seeds, |seed| (swarm::run(seed), pressure::run(seed))).1;
        }
        ["queues-swarm", first, count] if number(first).and(number(count)).is_some() => {
            return run_seeds((number(first).unwrap(), number(count).unwrap()), queues::run).1;
        }
        ["rooms-swarm", first, count] if number(first).and(number(count)).is_some() => {
            let seeds = (number(first).unwrap(), number(count).unwrap());
            let (passed, status) = run_seeds(seeds, rooms_swarm::run);
            println!("{:#?}", passed.into_iter().sum::<rooms_swarm::Coverage>());
            return status;
        }
        #[cfg(target_os = "linux")]
        ["overload", generator, server, players, plot] if number(players) > Some(1) => {
            let players = number(players).unwrap();
            return verdict(
                (overload::Benchmark { generator, server, players }).run(plot.as_ref()),
            );
        }
        #[cfg(target_os = "linux")]
        ["joiners", server, players, size] if number(players).min(number(size)) > Some(0) => {
            let [players, size] = [players, size].map(|text| number(text).unwrap() as usize);
            return verdict(joiners::run(server, players, size));
        }
        _ => {
            eprintln!("usage: figures congestion | sorting | plots DIR | swarm FIRST COUNT");
            eprintln!(
                "       figures rooms-swarm FIRST COUNT | joiners SERVER PLAYERS ENTRY_BYTES"
            );
            eprintln!("       figures real-links | mixed LINK... | seeded-links FIRST COUNT");
            eprintln!(
                "       figures thin-links | lead | sensitivity COUNT | queues-swarm FIRST COUNT"
            );
            eprintln!("       figures overload GENERATOR SERVER PLAYERS PLOT.svg");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

#[cfg(target_os = "linux")]
fn verdict(outcome: process::Result<bool>) -> ExitCode {
    let status = outcome.inspect_err(|error| eprintln!("error: {error}"));
    ExitCode::from(status.map_or(2, |held| u8::from(!held)))
}

/// Prints the seeds on which a scenario panics, and returns the outcomes of the others.
fn run_seeds<T: Send>((first, count): (u64, u64), scenario: fn(u64) -> T) -> (Vec<T>, ExitCode) {
    let run = |seed| std::panic::catch_unwind(|| scenario(seed)).map_err(|_| seed);
    let outcomes: Vec<_> = (first..first + count).into_par_iter().map(run).collect();
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).collect();
    println!("{count} scenarios; failed: {failed:?}");
    let status = ExitCode::from(u8::from(!failed.is_empty()));
    (outcomes.into_iter().flatten().collect(), status)
}

fn table(measures: &[Measure], algorithms: &[&str], seeds: u64) {
    println!("| Measure | Target | `{}` |", algorithms.join("` | `"));
    println!("|---|--:|{}", "--:|".repeat(algorithms.len()));
    for measure in measures {
        let runs =
            |algorithm| (0..seeds).into_par_iter().map(|it| measure(it, &law(algorithm))).collect();
        let columns: Vec<Vec<_>> = algorithms.iter().copied().map(runs).collect();
        for (row, Figure { what, least, most, .. }) in columns[0][0].iter().enumerate() {
            let target =
                if least.is_finite() { format!("≥ {least}") } else { format!("≤ {most}") };
            let cells: Vec<_> = columns.iter().map(|runs| summary(runs, row)).collect();
            println!("| {what} | {target} | {} |", cells.join(" | "));
        }
    }
}

/// The median, and the worst in brackets.
fn summary(runs: &[Vec<Figure>], row: usize) -> String {
    let mut values: Vec<_> = runs.iter().map(|run| run[row].value).collect();
    values.sort_by(f64::total_cmp);
    let worst = if runs[0][row].least.is_finite() { values[0] } else { values[values.len() - 1] };
    let show = |value: f64| {
        if value.is_finite() {
            format!("{value:.*}", if value < 2.0 { 2 } else { 1 })
        } else {
            "never".into()
        }
    };
    format!("{} ({})", show(values[values.len() / 2]), show(worst))
}

fn sorting() {
    println!("| On `{REORDERING}` | Delivered |\n|---|--:|");
    for (name, settings) in SORTING {
        println!("| {name} | {:.2}% |", 100.0 * sequenced_share(&config(settings), 100));
    }
}
