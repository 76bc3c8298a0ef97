//! `load --ramp`: how many players a server holds. It doubles the players until a run fails, then
//! bisects, and names what gave out.

use std::time::Duration;

use drumfire::plan::Machine;
use drumfire::settings::printable;
use serde::Serialize;

use crate::error::Error;
use crate::outcome::{CUT_SHORT, Outcome, SATURATED};
use crate::run::run;
use crate::spec::{MAX_PLAYERS, Target};
use crate::summary::{self, counted, exact_percent, percent};
use crate::workload::Workload;

/// The search ends once the most that held and the fewest that did not are this close.
const PRECISION: f64 = 0.1;
const MIN_DELIVERED: f64 = 0.999;

#[derive(Debug, Serialize)]
pub struct Ramp {
    /// The most players that held.
    pub players: usize,
    pub p99_limit_ms: f64,
    /// What went wrong with the fewest players that did not hold; none if all did.
    pub gave_out: Option<String>,
    pub steps: Vec<Step>,
    /// Whether a signal ended the search. Its last step then says nothing.
    pub cut_short: bool,
    /// Whether a step could not be run to its end, as when the server dies.
    #[serde(skip)]
    broke: bool,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub held: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Ramp {
    /// Begins with the workload's players, and tries no more than `limits.max_players`.
    pub fn run(mut workload: Workload, target: Target, p99: Duration) -> Result<Ramp, Error> {
        if workload.spec.tick_rate.is_none() {
            let problem = "--ramp needs a scenario with a tick";
            return Err(Error::Usage(problem.into()));
        }
        let most = workload.settings.engine.get("limits.max_players");
        let most: usize = most.and_then(|text| text.parse().ok()).expect("a setting reads back");
        let most = most.min(MAX_PLAYERS);
        let p99_limit_ms = p99.as_secs_f64() * 1000.0;
        let mut ramp = Ramp {
            players: 0,
            p99_limit_ms,
            gave_out: None,
            steps: Vec::new(),
            cut_short: false,
            broke: false,
        };
        let (mut next, mut failed) = (Some(workload.spec.players.min(most)), None);
        while let Some(players) = next {
            workload.spec.players = players;
            match ramp.step(&workload, target) {
                Ok(_) if ramp.cut_short => break,
                Ok(None) => ramp.players = players,
                Ok(Some(why)) => {
                    failed = Some(players);
                    ramp.gave_out = Some(why);
                }
                Err(Error::Run(why)) if ramp.players > 0 => {
                    ramp.gave_out = Some(why);
                    ramp.broke = true;
                    break;
                }
                Err(failure) => return Err(failure),
            }
            next = next_count(ramp.players, failed, most);
        }
        Ok(ramp)
    }

    /// Returns why the players were not held, if they were not.
    fn step(&mut self, workload: &Workload, target: Target) -> Result<Option<String>, Error> {
        let outcome = Outcome::new(run(workload, target)?);
        outcome.check_reached()?;
        if outcome.cut_short {
            self.cut_short = true;
            self.steps.push(Step { held: false, outcome });
            return Ok(None);
        }
        let why = shortfall(&outcome, self.p99_limit_ms).map(|symptom| {
            let cause = bottleneck(&outcome, target).map(|cause| format!(", because {cause}"));
            let players = counted(outcome.players as usize, "player");
            format!("at {players} {symptom}{}", cause.unwrap_or_default())
        });
        match &why {
            Some(why) => tracing::info!("{}", printable(why)),
            None => tracing::info!("{} players held", outcome.players),
        }
        self.steps.push(Step { held: why.is_none(), outcome });
        Ok(why)
    }

    /// The run with the most players that held, or else the last.
    pub fn best(&self) -> Option<&Outcome> {
        let best = self.steps.iter().rfind(|step| step.held).or(self.steps.last());
        best.map(|step| &step.outcome)
    }

    pub fn conclusion(&self) -> String {
        let Ramp { players, p99_limit_ms, .. } = self;
        let cut = self.cut_short.then(|| format!("the ramp was {CUT_SHORT}"));
        let ends = self.gave_out.iter().cloned().chain(cut).reduce(|a, b| format!("{a}; {b}"));
        let end = ends.as_deref().unwrap_or("nothing gave out before limits.max_players");
        let players = counted(*players, "player");
        format!("The server held {players} with p99 within {p99_limit_ms} ms; {end}.")
    }

    /// A heading and a row for each step, fewest players first.
    pub fn table(&self) -> Vec<[String; 6]> {
        let mut steps: Vec<_> = self.steps.iter().collect();
        steps.sort_by_key(|step| step.outcome.players);
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
        let rows = steps.into_iter().map(|Step { held, outcome }| {
            let verdict = match (held, outcome.cut_short) {
                (true, _) => "yes",
                (false, true) => "cut",
                (false, false) => "no",
            };
            [
                outcome.players.to_string(),
                or_dash(outcome.reliable_ms.map(|times| format!("{:.1}", times.p99))),
                or_dash(outcome.least_delivered().map(exact_percent)),
                or_dash(outcome.server.as_ref().and_then(|it| it.cores).map(percent)),
                percent(outcome.generator.busy),
                verdict.into(),
            ]
        });
        let heading = ["players", "p99 ms", "delivered", "server CPU", "generator", "held"];
        std::iter::once(heading.map(String::from)).chain(rows).collect()
    }

    pub fn summary(&self) -> String {
        let line = |row: [String; 6]| row.map(|cell| format!("{cell:>11}")).concat() + "\n";
        self.table().into_iter().map(line).collect::<String>() + &printable(&self.conclusion())
    }

    /// Giving out is what a ramp is for, but no load excuses a damaged payload.
    pub fn verdict(&self) -> Result<(), Error> {
        let mut outcomes = self.steps.iter().map(|step| &step.outcome);
        outcomes.find(|outcome| outcome.is_damaged()).map_or(Ok(()), Outcome::verdict)?;
        let why = self.gave_out.clone().filter(|_| self.players == 0 || self.broke);
        let why = self.cut_short.then(|| CUT_SHORT.into()).or(why);
        why.map_or(Ok(()), |why| Err(Error::Run(why)))
    }
}

fn next_count(held: usize, failed: Option<usize>, most: usize) -> Option<usize> {
    match failed {
        None => (held < most).then(|| most.min(held * 2)),
        Some(failed) => {
            let close = ((held as f64 * PRECISION) as usize).max(1);
            (failed - held > close).then(|| held.midpoint(failed))
        }
    }
}

fn shortfall(outcome: &Outcome, p99_limit_ms: f64) -> Option<String> {
    // A simulated link's loss is not the server's. The factor covers two legs, with room for chance.
    let links = outcome.record.spec.links.iter();
    let excused = 2.5 * links.map(|link| link.share * link.loss).sum::<f64>();
    let starved = outcome.least_delivered().filter(|share| *share < MIN_DELIVERED - excused);
    let slow = outcome.reliable_ms.map(|it| it.p99).filter(|p99| *p99 > p99_limit_ms);
    let faults = (!outcome.faults.is_empty()).then(|| outcome.faults.join("; "));
    faults
        .or(starved.map(|share| format!("only {} was delivered", exact_percent(share))))
        .or(slow.map(|p99| format!("the p99 round trip was {p99:.1} ms")))
        .or(outcome.reliable_ms.is_none().then(|| "no round trip was measured".into()))
}

/// The first of the things that could have been the limit, from the widest to the narrowest.
fn bottleneck(outcome: &Outcome, target: Target) -> Option<String> {
    let (generator, server) = (&outcome.generator, outcome.server.as_ref());
    let cores = Machine::detect().budget() as f64;
    let used =
        server.and_then(|it| it.cores).unwrap_or(0.0) + generator.busy * generator.threads as f64;
    if matches!(target, Target::Own) && used >= cores * SATURATED {
        return Some(format!("the server and the generator together used all {cores} cores"));
    }
    if !generator.kept_up {
        return Some(format!("the generator {}", summary::generator(generator)));
    }
    let server = server?;
    let tick_ms = 1000.0 / f64::from(outcome.tick_rate?);
    let stage = server.busy.iter().max_by(|a, b| a.1.total_cmp(b.1));
    let stage = stage.filter(|(_, busy)| **busy >= SATURATED);
    let drops = server.drops.iter().max_by_key(|(_, count)| **count);
    let game = server.tick_p99_ms.filter(|p99| *p99 > tick_ms);
    stage
        .map(|(name, busy)| format!("stage {name} was {} busy", percent(*busy)))
        .or(game.map(|p99| format!("the game's loop took {p99:.1} ms of a {tick_ms:.1} ms tick")))
        .or(drops.map(|(cause, count)| format!("the server dropped {count} datagrams ({cause})")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_just_under_any_capacity() {
        for capacity in (0..3000).chain([99_999]) {
            let (mut held, mut failed, mut next, mut runs) = (0, None, Some(100), 0);
            while let Some(players) = next {
                match players <= capacity {
                    true => held = players,
                    false => failed = Some(players),
                }
                next = next_count(held, failed, 16_384);
                runs += 1;
            }
            let best = capacity.min(16_384);
            assert!(held <= best && best * 10 <= held * 11 && runs <= 12, "{capacity}: {held}");
        }
    }
}
