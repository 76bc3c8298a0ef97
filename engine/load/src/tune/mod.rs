//! `tune`: tries thread plans under load, ranks them, and writes the winner's settings.
//! The main thread runs the [`sweep`]; what to try and how to judge it is `drumfire_tuning`'s.

mod file;
mod sweep;
mod table;

use std::path::Path;
use std::time::Duration;

use drumfire::plan::Machine;
use drumfire::settings::{Settings, printable};
use drumfire_tuning::{Choice, Host, Ranking, candidates};

use self::sweep::Sweep;
use crate::error::Error;
use crate::interruption;
use crate::outcome::CUT_SHORT;
use crate::output::{self, print};
use crate::scenario::Scenario;

pub fn run(
    scenario: &Scenario,
    settings: &Settings,
    time: Duration,
    players: Option<usize>,
    out: Option<&Path>,
) -> Result<(), Error> {
    let Some(tick_rate) = scenario.tick_rate else {
        return Err(Error::Usage("tune needs a scenario with a tick".into()));
    };
    let machine = Machine::detect();
    let mut candidates =
        candidates(&settings.engine, &machine).map_err(|error| settings.blame(error))?;
    candidates.truncate(sweep::plans_within(time));
    out.map_or(Ok(()), output::check)?;
    let host = Host::read(Path::new("/"), &machine);
    let about = table::machine(&machine, &host);
    print(&about)?;

    let _signals = interruption::watch()?;
    let sweep = Sweep::run(scenario, settings, &candidates, &machine, time, players)?;
    let tick = Duration::from_secs(1) / tick_rate;
    let ranking = Ranking::new(&candidates, &sweep.trials, &machine, tick);
    if sweep.is_cut_short() {
        print(table::results(&sweep, &candidates, &ranking))?;
        return Err(Error::Run(format!("{CUT_SHORT}, so there is no winner and no file")));
    }
    let program = program_name();
    let winner = &candidates[ranking.winner];
    let results = table::results(&sweep, &candidates, &ranking);
    let text =
        file::text(&program, settings, winner, &[about.as_str(), results.as_str()].join("\n"));

    print(&results)?;
    print(table::advice(&host.advice(&settings.engine, &machine, &winner.plan)))?;
    if ranking.choice == Choice::NoneHeld {
        tracing::warn!("no plan carried the load: try fewer --players, or a quieter machine");
    }
    let show = || print(format_args!("\n{}", text.trim_end()));
    let Some(path) = out else { return show() };
    let name = |path: &Path| printable(&path.display().to_string());
    if let Some(backup) = file::write(path, &text).inspect_err(|_| _ = show())? {
        print(format_args!("\nThe earlier {} is now {}.", name(path), name(&backup)))?;
    }
    print(format_args!("\nWrote {0}. Use it with: {program} serve --config {0}", name(path)))
}

fn program_name() -> String {
    let path = std::env::args_os().next().unwrap_or_default();
    printable(&Path::new(&path).file_name().unwrap_or_default().to_string_lossy())
}
