//! A whole program for one game's bots.

use std::fmt;
use std::process::ExitCode;

use drumfire::admin::Admin;
use drumfire::hosting::{log, serve_admin, serve_metrics};
use drumfire::metrics::Metrics;
use drumfire::settings::Settings;
use drumfire::{Config, Server};

use crate::command::{self, Layers, Load, Merge, Tune};
use crate::error::Error;
use crate::output::print;
use crate::scenario::Scenario;

type Serve = Box<dyn FnOnce(Server, &Settings) -> Result<(), drumfire::Error>>;

/// A game's bots and its server, as a program with the commands `load`, `tune`, `merge` and `serve`.
pub struct Game {
    scenario: Scenario,
    config: Config,
    serve: Option<Serve>,
}

/// Load tests and thread tuning for this game.
#[derive(Debug, clap::Parser)]
#[command(after_help = command::AFTER_HELP)]
enum Command {
    /// Play the game with many bots, and check and time all that comes back
    Load(Box<Load>),
    /// Try thread plans under the bots' load, and write the best as a settings file
    Tune(Tune),
    /// Add up the results of `load --part` into one summary and report
    Merge(Merge),
    /// Run the game's server
    Serve {
        /// Where to take players; [::]:7777 by default [setting: serve.listen]
        #[arg(long, value_name = "ADDR")]
        listen: Option<String>,
        /// Answer `load` on stdin, and end when that closes
        #[arg(long, hide = true)]
        watch_parent: bool,
    },
}

impl Game {
    /// Without a server, so that `load` needs an address.
    pub fn new(scenario: Scenario) -> Game {
        Game { scenario, config: Config::default(), serve: None }
    }

    /// The game's id, channels and default settings, for its bots and its server alike.
    pub fn with_config(self, config: Config) -> Game {
        Game { config, ..self }
    }

    /// The game's loop, on a server that is bound with the settings. `load` and `tune` run it in a
    /// new process of this program for each run, and end that process when they are done.
    pub fn with_server(
        self,
        serve: impl FnOnce(Server, &Settings) -> Result<(), drumfire::Error> + 'static,
    ) -> Game {
        Game { serve: Some(Box::new(serve)), ..self }
    }

    /// Runs the command that the process's arguments name.
    pub fn main(self) -> ExitCode {
        let Game { scenario, config, serve } = self;
        let no_server = |remedy: &str| {
            Error::Usage(format!("this program has no server; {remedy}use `Game::with_server`"))
        };
        command::main(config, |command, layers| match (command, serve) {
            (Command::Load(load), None) if !load.has_address() => {
                Err(no_server("name one's address, or "))
            }
            (Command::Load(load), _) => load.run(&scenario, layers.load(&[])?),
            (Command::Merge(merge), _) => layers.load(&[]).and_then(|_| merge.run()),
            (_, None) => Err(no_server("")),
            (Command::Tune(tune), _) => tune.run(&scenario, &layers.load(&[])?),
            (Command::Serve { listen, watch_parent }, Some(serve)) => {
                run_server(serve, layers, &listen, watch_parent)
            }
        })
    }
}

fn run_server(
    serve: Serve,
    layers: &Layers,
    listen: &Option<String>,
    watch_parent: bool,
) -> Result<(), Error> {
    log::start_thread()?;
    let settings = layers.load(&[("--listen", "serve.listen", listen)])?;
    let mut server = settings.bind()?;
    let _admin = serve_admin(Admin::new(&mut server), &settings)?;
    let _metrics = serve_metrics(Metrics::new().with_server(server.monitor()), &settings)?;
    if watch_parent {
        command::watch_parent(server.monitor())?;
    }
    print(format_args!("listening on {}", server.local_addr()))?;
    Ok(serve(server, &settings)?)
}

impl fmt::Debug for Game {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Game").field("scenario", &self.scenario).finish_non_exhaustive()
    }
}
