//! The command line, and the order in which trials run.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::figure::Figure;
use crate::machine::{self, Cores};
use crate::report::Report;
use crate::rows::{Row, RowResults};
use crate::transport::installed;
use crate::trial::Trial;
use crate::{child, rows};

/// Runs drumfire, a bare socket loop, ENet, renet and quinn on the same workloads.
#[derive(Parser)]
#[command(bin_name = "cargo bench --manifest-path benches/Cargo.toml --bench compare --")]
struct Arguments {
    /// The rows to run [default: all]
    #[arg(value_name = "ROW")]
    #[arg(value_parser = PossibleValuesParser::new(row_names()))]
    rows: Vec<String>,
    /// A directory of Mahimahi traces named *.down, which the row `traces` needs
    #[arg(long, value_name = "DIR")]
    traces: Option<PathBuf>,
    /// How many times each contender runs each row; the tables give medians
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Whole seconds measured in each trial [default: 1 to 30, by row]
    #[arg(long, value_name = "S", value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: Option<u64>,
    /// Run only the contenders with this word in their name; may be repeated
    #[arg(long, value_name = "NAME")]
    only: Vec<String>,
    /// Where to write results.md, results.json and the plots; a relative path starts at benches/
    #[arg(long, value_name = "DIR", default_value = "target/compare")]
    out: PathBuf,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    child: Option<String>,
}

/// Stands for one row for each 30 s of each trace.
const TRACES: &str = "traces";

fn row_names() -> impl Iterator<Item = String> {
    rows::all().into_iter().map(|row| row.name).chain([TRACES.into()])
}

impl Arguments {
    fn chosen_rows(&self) -> Result<Vec<Row>> {
        let wanted = |name: &str| self.rows.is_empty() || self.rows.iter().any(|row| row == name);
        let mut chosen = rows::all();
        chosen.retain(|row| wanted(&row.name));
        match &self.traces {
            Some(directory) if wanted(TRACES) => chosen.extend(
                rows::traces(directory, &self.out.join("traces"))
                    .with_context(|| format!("cannot use {}", directory.display()))?,
            ),
            _ => ensure!(
                !self.rows.iter().any(|row| row == TRACES),
                "the row traces needs --traces DIR"
            ),
        }
        Ok(chosen)
    }
}

/// The whole program. It fails if a trial broke, and not merely because a target was missed.
pub fn compare() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    if let Some(child) = &arguments.child {
        return child::run(child).map(|()| ExitCode::SUCCESS);
    }
    let out = std::path::absolute(&arguments.out)?;
    std::fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    machine::raise_file_limit()?;
    let cores = Cores::choose()?;
    let given: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let mut report = Report {
        arguments: given.join(" "),
        machine: machine::describe(),
        versions: installed::versions(),
        rounds: arguments.rounds,
        rows: Vec::new(),
    };
    // Keeps this process off the server's core.
    machine::confine(&[cores.relay])?;

    let began = Instant::now();
    for mut row in arguments.chosen_rows()? {
        row.seconds = arguments.seconds.unwrap_or(row.seconds);
        report.rows.push(run_row(RowResults::new(row), &arguments, cores));
        // An interrupted run keeps the rows it finished.
        report.write(&out).with_context(|| format!("cannot write to {}", out.display()))?;
    }
    // The same is in results.md, so a closed pipe loses nothing.
    let _ = std::io::stdout().write_all(report.markdown().as_bytes());
    progress(format_args!(
        "Took {} s. Tables and plots are in {}\n",
        began.elapsed().as_secs(),
        out.display()
    ));
    let mut entries = report.rows.iter().flat_map(|row| &row.entries);
    let broke = entries.any(|entry| {
        !entry.failures.is_empty()
            || entry.job.contender.is_drumfire() && !entry.faults().is_empty()
    });
    Ok(if broke { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn run_row(mut results: RowResults, arguments: &Arguments, cores: Cores) -> RowResults {
    let RowResults { row, entries } = &mut results;
    for entry in entries.iter_mut() {
        let named = |name: &String| {
            // From the start of a word, or "enet" would name renet too.
            format!(" {}", entry.label).to_lowercase().contains(&format!(" {name}").to_lowercase())
        };
        if !arguments.only.is_empty() && !arguments.only.iter().any(named) {
            entry.skipped = Some("left out by --only".into());
        } else if let Some(why) = &entry.skipped {
            progress(format_args!("{}: {} is skipped: {why}\n", row.name, entry.label));
        }
    }
    let (length, headline) = (Duration::from_secs(row.seconds), row.tables[0][0]);
    // A different contender starts each round, so that none always has the same place.
    let count = entries.len();
    let trials: Vec<_> = (0..usize::from(arguments.rounds))
        .flat_map(|round| (0..count).map(move |turn| (round + 1, (turn + round) % count)))
        .filter(|&(_, index)| entries[index].skipped.is_none())
        .collect();
    let (link, warm_up) = (row.link.as_ref(), row.warm_up);
    for batch in trials.chunks(row.at_once) {
        let outcomes = std::thread::scope(|scope| {
            let threads = batch.iter().map(|&(_, index)| {
                let trial = Trial { job: entries[index].job, link, warm_up, length, cores };
                scope.spawn(move || trial.run())
            });
            let threads: Vec<_> = threads.collect();
            let ended = threads.into_iter().map(|thread| thread.join().expect("no trial panics"));
            ended.collect::<Vec<_>>()
        });
        for (&(round, index), outcome) in batch.iter().zip(outcomes) {
            let entry = &mut entries[index];
            progress(format_args!("{} {round}/{}: {}: ", row.name, arguments.rounds, entry.label));
            match outcome {
                Ok(mut figures) => {
                    let value = figures.get(&headline).map(|&value| headline.format(value));
                    let value = value.as_deref().unwrap_or("none");
                    progress(format_args!("{value} ({})\n", headline.heading()));
                    if batch.len() > 1 {
                        // The other work is the other trials.
                        figures.remove(&Figure::OtherCpu);
                    }
                    entry.rounds.push(figures);
                }
                Err(error) => {
                    progress(format_args!("{error:#}\n"));
                    entry.failures.push(format!("round {round}: {error:#}"));
                }
            }
        }
    }
    results
}

/// Unlike `eprint!`, this lets a run finish when nobody is reading.
fn progress(text: std::fmt::Arguments) {
    let _ = std::io::stderr().write_fmt(text);
}
