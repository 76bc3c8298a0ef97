//! Running the trials, on the main thread. Each plays the scenario against a new server process.

use std::time::{Duration, Instant};

use drumfire::plan::Machine;
use drumfire::settings::Settings;
use drumfire_tuning::{Candidate, GAME_THREAD, Trial};

use crate::error::Error;
use crate::outcome::Outcome;
use crate::run::{progress_bar, run};
use crate::scenario::Scenario;
use crate::spec::Target;
use crate::workload::Workload;

/// The fewest from which a median and a range mean anything.
pub const ROUNDS: usize = 3;
/// What a plan needs for all its rounds, joins included.
const TIME_PER_PLAN: Duration = Duration::from_secs(10);
const LEAST_WINDOW: Duration = Duration::from_millis(250);
/// The load that the real one is scaled from: 200 players at 30 Hz.
const PROBE_TICKS_A_SECOND: usize = 6000;
/// The share of the machine for server and load together, so that a poor plan can still keep up.
const TARGET_USE: f64 = 0.5;

#[derive(Debug)]
pub struct Sweep {
    pub scenario: String,
    pub players: usize,
    pub tick_rate: u32,
    /// The rounds of each candidate.
    pub trials: Vec<Vec<Trial>>,
    /// Trials in which the load generator did not keep up.
    pub lagged: usize,
}

/// At least two, or there would be nothing to compare.
pub fn plans_within(time: Duration) -> usize {
    (time.div_duration_f64(TIME_PER_PLAN) as usize).max(2)
}

impl Sweep {
    /// Goes through all the plans in each round, so that a spell of noise hits them alike.
    pub fn run(
        scenario: &Scenario,
        settings: &Settings,
        candidates: &[Candidate],
        machine: &Machine,
        time: Duration,
        players: Option<usize>,
    ) -> Result<Sweep, Error> {
        let (end, count) = (Instant::now() + time, ROUNDS * candidates.len());
        let bar = progress_bar("tuning", count as u64);
        bar.enable_steady_tick(Duration::from_millis(250));
        bar.set_message("sizing the load");
        let first = workload(scenario, settings, &candidates[0])?;
        let tick_rate = first.spec.tick_rate.unwrap_or(1);
        let players = players.map_or_else(|| size(first, machine, time / count as u32), Ok)?;

        let trials = vec![Vec::new(); candidates.len()];
        let mut sweep =
            Sweep { scenario: scenario.name.clone(), players, tick_rate, trials, lagged: 0 };
        let mut overhead = Duration::ZERO;
        for done in 0..count {
            let (round, n) = (done / candidates.len() + 1, done % candidates.len());
            let step = format!("round {round} of {ROUNDS}: {}", candidates[n].name);
            if bar.is_hidden() {
                tracing::info!("{step}");
            }
            bar.set_message(step);
            let began = Instant::now();
            let share = end.saturating_duration_since(began) / (count - done) as u32;
            let duration = share.saturating_sub(overhead).max(LEAST_WINDOW);
            let outcome = play(workload(scenario, settings, &candidates[n])?, players, duration)?;
            if outcome.cut_short {
                break;
            }
            overhead = began.elapsed().saturating_sub(duration);
            if !outcome.generator.kept_up {
                sweep.lagged += 1;
            }
            sweep.trials[n].push(trial(outcome));
            bar.inc(1);
        }
        Ok(sweep)
    }

    pub fn is_cut_short(&self) -> bool {
        self.trials.iter().any(|rounds| rounds.len() < ROUNDS)
    }
}

fn workload(
    scenario: &Scenario,
    settings: &Settings,
    candidate: &Candidate,
) -> Result<Workload, Error> {
    let mut settings = settings.clone();
    // A spinning stage is always busy, a bad link loses what the plan did not, and each server
    // would repeat the warnings that the advice gives once.
    let fixed = [("threads.idle", "block"), ("link.simulate", "off"), ("log.level", "error")];
    let plan = candidate.settings.iter().map(|(key, value)| (*key, value.as_str()));
    plan.chain(fixed).try_for_each(|(key, value)| settings.set(key, value, "tune"))?;
    // Joins are not what is measured.
    settings.set("tickets.required", "false", "tune")?;
    settings.set("load.pinned_key", "", "tune")?;
    // The server that is being tuned may be running, and have that port.
    settings.set("metrics.listen", "off", "tune")?;
    Workload::new(scenario, settings, LEAST_WINDOW, &[])
}

fn play(mut workload: Workload, players: usize, duration: Duration) -> Result<Outcome, Error> {
    workload.spec.players = players;
    workload.spec.duration = duration;
    workload.quiet = true;
    let outcome = Outcome::new(run(&workload, Target::Own)?);
    outcome.check_reached().map(|()| outcome)
}

/// How fast a load's players join where no limit is set, since their key exchanges share the machine.
const JOINS_A_SECOND: usize = 2000;

/// Scales a small load up. The cost of a player falls as players are added, so this errs low.
fn size(probe: Workload, machine: &Machine, trial: Duration) -> Result<usize, Error> {
    let number = |key| probe.settings.engine.get(key)?.parse::<usize>().ok();
    let limits = [
        number("limits.max_players"),
        // Joining may take a third of a trial.
        number("limits.handshakes_per_second")
            .or(Some(JOINS_A_SECOND))
            .map(|rate| (rate as f64 * trial.as_secs_f64() / 3.0) as usize),
    ];
    let most = limits.into_iter().flatten().min().unwrap_or(1).max(1);
    let players = (PROBE_TICKS_A_SECOND / probe.spec.tick_rate.unwrap_or(1) as usize).min(most);
    let duration = (trial / 3).clamp(LEAST_WINDOW, Duration::from_secs(2));

    let Outcome { server, generator, .. } = play(probe, players, duration)?;
    let server = server.and_then(|it| it.cores).unwrap_or(0.0);
    let cores = machine.quota.unwrap_or(f64::MAX).min(machine.cores.len() as f64);
    let used = ((server + generator.busy * generator.threads as f64) / cores).max(generator.busy);
    Ok(((players as f64 * TARGET_USE / used) as usize).clamp(1, most))
}

fn trial(outcome: Outcome) -> Trial {
    // A bot that expects no unreliable messages loses none.
    let delivered = outcome.least_delivered().unwrap_or(1.0);
    let (cores, busy) = outcome
        .server
        .and_then(|mut server| {
            server.busy.extend(server.game_busy.map(|busy| (GAME_THREAD.into(), busy)));
            Some((server.cores?, server.busy))
        })
        .unzip();
    let unmeasured = cores.is_none().then(|| "the server's cost could not be read".into());
    Trial {
        cores: cores.unwrap_or_default(),
        busy: busy.unwrap_or_default(),
        p99_ms: outcome.snapshot_ms.map_or(0.0, |it| it.p99),
        delivered,
        fault: outcome.faults.into_iter().next().or(unmeasured),
    }
}
