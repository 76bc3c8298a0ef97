//! A whole program for one game's bots.

use std::fmt;
use std::process::ExitCode;

use drumfire::admin::Admin;
use drumfire::hosting::{Host, Services, log};
use drumfire::metrics::Metrics;
use drumfire::settings::{Section, Settings};
use drumfire::{Config, Server};

use crate::command::{self, Layers, Load, Merge, Tune};
use crate::error::Error;
use crate::output::print;
use crate::scenario::Scenario;

type Serve = Box<dyn FnOnce(Server, &mut Host) -> Result<(), drumfire::Error>>;

/// A game's server and its bots, as one program with the commands `serve`, `config`, `load`, `tune` and `merge`.
pub struct Game {
    scenario: Scenario,
    defaults: Settings,
    metrics: Metrics,
    serve: Option<(Serve, Services)>,
}

/// This game's server, its load tests and its thread tuning.
#[derive(Debug, clap::Parser)]
#[command(after_help = command::AFTER_HELP)]
enum Command {
    /// Play the game with many bots, and check and time all that comes back
    Load(Box<Load>),
    /// Try thread plans under the bots' load, and write the best as a settings file
    Tune(Tune),
    /// Add up the results of `load --part` into one summary and report
    Merge(Merge),
    /// Print the effective settings and the thread-to-core plan
    Config,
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
        Game { scenario, defaults: Settings::default(), metrics: Metrics::new(), serve: None }
    }

    /// The game's id, channels and default settings, for its bots and its server alike.
    pub fn with_config(mut self, config: Config) -> Game {
        self.defaults.engine = config;
        self
    }

    /// Adds settings of the game's own: see [`Settings::with_section`].
    pub fn with_section<S: Section>(self) -> Game {
        Game { defaults: self.defaults.with_section::<S>(), ..self }
    }

    /// The game's own counters, gauges and histograms, to be served beside the server's.
    pub fn with_metrics(self, metrics: Metrics) -> Game {
        Game { metrics, ..self }
    }

    /// The game's loop, on a server that is hosted as `drumfire serve` hosts its own. The loop returns once
    /// [`Host::is_over`]. `load` and `tune` run it in a new process of this program for each run.
    pub fn with_host(
        self,
        serve: impl FnOnce(Server, &mut Host) -> Result<(), drumfire::Error> + 'static,
    ) -> Game {
        Game { serve: Some((Box::new(serve), Services::default())), ..self }
    }

    /// Like [`with_host`](Self::with_host), for a loop that sees to signals and its fleet itself.
    /// During a run, the server's stdout is discarded and its stderr is passed on.
    pub fn with_server(
        self,
        serve: impl FnOnce(Server, &Settings) -> Result<(), drumfire::Error> + 'static,
    ) -> Game {
        let mut services = Services::default();
        services.signals = false;
        services.fleet = false;
        services.fit_memory = false;
        let serve: Serve = Box::new(|server, host| serve(server, host.settings()));
        Game { serve: Some((serve, services)), ..self }
    }

    /// Runs the command that the process's arguments name.
    pub fn main(self) -> ExitCode {
        let Game { scenario, defaults, metrics, serve } = self;
        let no_server = |remedy: &str| {
            Error::Usage(format!(
                "this program has no server; {remedy}use `Game::with_host` or `Game::with_server`"
            ))
        };
        command::main(defaults, |command, layers| match (command, serve) {
            (Command::Load(load), None) if !load.has_address() => {
                Err(no_server("name one's address, or "))
            }
            (Command::Load(load), _) => load.run(&scenario, layers.load(&[])?),
            (Command::Merge(merge), _) => layers.load(&[]).and_then(|_| merge.run()),
            (Command::Config, _) => command::print_config(&layers.load(&[])?),
            (_, None) => Err(no_server("")),
            (Command::Tune(tune), _) => tune.run(&scenario, &layers.load(&[])?),
            (Command::Serve { listen, watch_parent }, Some(serve)) => {
                run_server(serve, metrics, layers, &listen, watch_parent)
            }
        })
    }
}

fn run_server(
    (serve, services): (Serve, Services),
    metrics: Metrics,
    layers: &Layers,
    listen: &Option<String>,
    watch_parent: bool,
) -> Result<(), Error> {
    log::start_thread()?;
    let settings = layers.load(&[("--listen", "serve.listen", listen)])?;
    let mut host = Host::new(settings, services)?;
    let mut server = host.settings().bind()?;
    let admin = Admin::new(&mut server);
    host.start(&server, admin, metrics)?;
    if watch_parent {
        command::watch_parent(server.monitor())?;
    }
    print(format_args!("listening on {}", server.local_addr()))?;
    serve(server, &mut host)?;
    host.finish();
    Ok(())
}

impl fmt::Debug for Game {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Game").field("scenario", &self.scenario).finish_non_exhaustive()
    }
}
