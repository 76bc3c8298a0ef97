//! `load`: plays a scenario with many players, and checks all that comes back.

use std::path::PathBuf;
use std::time::Duration;

use drumfire::hosting::METRICS_PORT;
use drumfire::plan::{Machine, Plan};
use drumfire::settings::{Settings, printable};
use drumfire_proto::config::syntax::{Count, Span};

use super::layers;
use super::values::{self, read, resolve};
use crate::error::Error;
use crate::outcome::Outcome;
use crate::output::{self, print};
use crate::ramp::Ramp;
use crate::run::{run, wall_clock};
use crate::scenario::Scenario;
use crate::spec::{MAX_DURATION, Target};
use crate::workload::Workload;
use crate::{interruption, parts, report, summary};

const GAME_PORT: u16 = 7777;

/// The arguments of `load`.
#[derive(Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Load {
    /// The server, as HOST[:PORT]; without one, load starts its own on loopback
    #[arg(value_name = "ADDR")]
    address: Option<String>,
    /// How many players; by default the scenario's own number, usually 100
    #[arg(long, value_name = "N", value_parser = values::players)]
    players: Option<usize>,
    /// How long to play once all have joined
    #[arg(long, value_name = "S", default_value = "10", value_parser = values::seconds)]
    seconds: Duration,
    /// The players' ticks a second; by default the scenario's own rate
    #[arg(long, value_name = "HZ")]
    pub tick_rate: Option<String>,
    /// Impair each player's path, as in wifi, lte, satellite or
    /// rtt=40ms,jitter=5ms,loss=2%,stall=30ms/1s,up.rate=1mbit,down.trace=FILE [setting: link.simulate]
    #[arg(long, value_name = "SPEC")]
    link: Option<String>,
    /// Give a share of the players another link than --link, as in 20%:rtt=150ms,loss=3%; may be
    /// repeated
    #[arg(long, value_name = "SHARE:SPEC", value_parser = values::mix)]
    mix: Vec<(f64, String)>,
    /// Players leave after about this long, and new ones join in their places
    #[arg(long, value_name = "S", value_parser = values::seconds)]
    session: Option<Duration>,
    /// Mint each player a ticket with this key file [setting: tickets.key_files]
    #[arg(long, value_name = "FILE")]
    ticket_key: Option<String>,
    /// Join only a server with this public key [setting: load.pinned_key]
    #[arg(long, value_name = "KEY", value_parser = values::not_blank)]
    pin: Option<String>,
    #[command(flatten)]
    show: Show,
    /// Find the most players that the server holds, from --players up to limits.max_players
    #[arg(long)]
    ramp: bool,
    /// The p99 round trip that a step of the ramp must stay within
    #[arg(long, value_name = "TIME", default_value = "100ms", requires = "ramp", value_parser = |text: &str| read(Span(1, 60_000), text))]
    p99: Duration,
    /// Where the server at ADDR has its metrics, to show its stages and drops too
    #[arg(long, value_name = "HOST[:PORT]", requires = "address")]
    metrics: Option<String>,
    /// Threads that drive the players; by default half of the cores
    #[arg(long, value_name = "N", value_parser = |text: &str| read(Count::<usize>(1, 256), text))]
    threads: Option<usize>,
    /// Sockets that the players share; by default one each, as far as the system allows
    #[arg(long, value_name = "N", value_parser = values::players)]
    sockets: Option<usize>,
    /// Join now, but start to play at this time: Unix seconds, or UTC as in 2030-01-31T14:00:00Z
    #[arg(long, value_name = "TIME", value_parser = values::moment, conflicts_with = "ramp")]
    start_at: Option<Duration>,
    /// Play only this part of the players, counted from 0, and print a result for `merge`
    #[arg(long, value_name = "I/N", value_parser = values::part, requires_all = ["address", "start_at"], conflicts_with_all = ["json", "report", "ramp"])]
    part: Option<(usize, usize)>,
}

// How to show a result.
#[derive(Debug, clap::Args)]
pub struct Show {
    /// Print one JSON object instead of the summary
    #[arg(long)]
    json: bool,
    /// Also write the result as one self-contained page, with charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl Load {
    /// Whether the user named a server.
    pub fn has_address(&self) -> bool {
        self.address.is_some()
    }

    /// Plays, and prints the result. Fails if the run did.
    pub fn run(self, scenario: &Scenario, mut settings: Settings) -> Result<(), Error> {
        let flags = [
            ("--link", "link.simulate", &self.link),
            ("--ticket-key", "tickets.key_files", &self.ticket_key),
            ("--pin", "load.pinned_key", &self.pin),
        ];
        layers::apply(&mut settings, &flags)?;
        let target = self.target(&settings)?;
        let workload = self.workload(scenario, settings)?;
        self.show.check()?;
        let _signals = interruption::watch()?;
        match self.part {
            // The verdict is left to `merge`, since a Job ends all its pods when one fails.
            Some((part, _)) => print(parts::line(part, run(&workload, target)?)),
            None if self.ramp => self.show.ramp(&Ramp::run(workload, target, self.p99)?),
            None => self.show.outcome(&Outcome::new(run(&workload, target)?)),
        }
    }

    fn target(&self, settings: &Settings) -> Result<Target, Error> {
        let Some(address) = &self.address else {
            // The server would blame the variables through which it gets the settings.
            Plan::new(&settings.engine, &Machine::detect())
                .map_err(|error| settings.blame(error))?;
            settings.server_config()?;
            return Ok(Target::Own);
        };
        let metrics = self.metrics.as_ref().map(|text| resolve(text, METRICS_PORT)).transpose()?;
        Ok(Target::Given { address: resolve(address, GAME_PORT)?, metrics })
    }

    fn workload(&self, scenario: &Scenario, settings: Settings) -> Result<Workload, Error> {
        let mut workload = Workload::new(scenario, settings, self.seconds, &self.mix)?;
        let spec = &mut workload.spec;
        let rate =
            self.tick_rate.as_ref().map(|text| read(Count::<u32>(1, 1000), text)).transpose();
        let rate = rate.map_err(|problem| Error::Usage(format!("--tick-rate {problem}")))?;
        spec.tick_rate = spec.tick_rate.map(|own| rate.unwrap_or(own));
        spec.players = self.players.unwrap_or(spec.players);
        spec.session = self.session;
        spec.start_at = self.start_at;
        let (part, parts) = self.part.unwrap_or((0, 1));
        workload.part = part;
        spec.parts = parts;
        workload.threads = self.threads.unwrap_or(workload.threads);
        workload.sockets = self.sockets;

        let next_day = wall_clock()..wall_clock() + MAX_DURATION;
        let problems = [
            (spec.parts > spec.players, "--part names more parts than there are --players"),
            (
                spec.relayed && spec.session.is_some(),
                "--session does not suit this scenario, whose players count on each other",
            ),
            (
                spec.start_at.is_some_and(|at| !next_day.contains(&at)),
                "--start-at must be within the next 24 hours",
            ),
        ];
        match problems.into_iter().find(|(found, _)| *found) {
            Some((_, problem)) => Err(Error::Usage(problem.into())),
            None => Ok(workload),
        }
    }
}

impl Show {
    /// Finds out before the work whether the report can be written.
    pub fn check(&self) -> Result<(), Error> {
        self.report.as_deref().map_or(Ok(()), output::check)
    }

    pub fn outcome(&self, outcome: &Outcome) -> Result<(), Error> {
        if self.json {
            print_json(outcome)?;
            if !outcome.generator.kept_up {
                tracing::warn!(
                    "the generator {}",
                    printable(&summary::generator(&outcome.generator))
                );
            }
        } else if outcome.connected > 0 {
            print(summary::of(outcome))?;
        }
        if let Some(path) = &self.report {
            output::write(path, &report::page(outcome, None))?;
        }
        outcome.verdict()
    }

    fn ramp(&self, ramp: &Ramp) -> Result<(), Error> {
        if self.json { print_json(ramp) } else { print(ramp.summary()) }?;
        if let Some((path, best)) = self.report.as_ref().zip(ramp.best()) {
            output::write(path, &report::page(best, Some(ramp)))?;
        }
        ramp.verdict()
    }
}

fn print_json(result: &impl serde::Serialize) -> Result<(), Error> {
    print(serde_json::to_string(result).map_err(std::io::Error::from)?)
}
