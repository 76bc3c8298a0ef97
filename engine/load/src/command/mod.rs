//! The commands one by one, for a program that has others of its own, as `drumfire` does. Each is a
//! set of [`clap`] arguments with a method that runs it. Most games need only [`Game`](crate::Game).
//!
//! To start its own server, `load` runs this program as `serve --watch-parent`, with the settings in
//! variables. That command must call [`watch_parent`] and then print `listening on ADDR`.

mod config;
mod layers;
mod load;
mod merge;
mod tune;
mod values;

use std::io::Write;
use std::iter::successors;
use std::process::ExitCode;

use clap::{Args, FromArgMatches, Parser};
use drumfire::hosting::log;
use drumfire::settings::{Settings, holds_secret, redact};

pub use self::config::print_config;
use self::layers::LayerArgs;
pub use self::layers::Layers;
pub use self::load::Load;
pub use self::merge::Merge;
pub use self::tune::Tune;
use crate::error::Error;
pub use crate::server::parent_watchdog::watch_parent;
#[doc(hidden)]
pub use crate::settings::LoadSettings;
use crate::system::survive_size_limit;

/// What every command's help can end with.
pub const AFTER_HELP: &str = "\
Settings come from the defaults, then --config, then DRUMFIRE_SECTION__KEY variables, then --set
and flags. The command `config` lists them all.
Exit status: 0 on success, 1 on failure, 2 on wrong usage or settings.";

/// Parses the process's arguments, with `--config` and `--set` added to every command, and runs
/// them. A failure becomes one line on stderr and an exit status.
pub fn main<C: Parser>(
    defaults: impl Into<Settings>,
    run: impl FnOnce(C, &Layers) -> Result<(), Error>,
) -> ExitCode {
    let (command, layers) = match parse(defaults.into().with_section::<LoadSettings>()) {
        Ok(parsed) => parsed,
        Err(error) if holds_secret(&error.to_string()) => {
            let _ = write!(std::io::stderr(), "{}", redact(&error.to_string()));
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    let outcome = survive_size_limit().map_err(Error::from).and_then(|()| run(command, &layers));
    let outcome = outcome.inspect_err(|error| log::line(&format!("error: {error}")));
    log::flush();
    outcome.map_or_else(|error| error.exit_code(), |()| ExitCode::SUCCESS)
}

/// `--config` and `--set` may stand on either side of the command. As global arguments, those
/// before it would be forgotten whenever there were some after it.
fn parse<C: Parser>(defaults: Settings) -> Result<(C, Layers), clap::Error> {
    let matches = with_layers(C::command()).try_get_matches()?;
    let levels = successors(Some(&matches), |level| level.subcommand().map(|(_, after)| after));
    let args = levels.map(LayerArgs::from_arg_matches).collect::<Result<_, _>>()?;
    Ok((C::from_arg_matches(&matches)?, Layers::new(defaults, args)))
}

fn with_layers(command: clap::Command) -> clap::Command {
    LayerArgs::augment_args(command).mut_subcommands(with_layers)
}
