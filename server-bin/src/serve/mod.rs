//! `drumfire serve`: binds the server and steps one of the built-in games on the main thread.

pub mod arena;
pub mod echo;
mod page;
mod replies;
mod rooms;

use std::num::NonZeroU32;
use std::time::Duration;

use drumfire::admin::Admin;
use drumfire::beacon::Beacon;
use drumfire::hosting::{Host, Services};
use drumfire::metrics::Metrics;
use drumfire::rooms::Relay;
use drumfire::{Error, Server};
use drumfire_web::serve_web;

use crate::failure::Failure;
use crate::log;
use crate::settings::{GameName, Games, Layers};

/// The longest that a game with nothing to do waits before its step returns.
const IDLE_WAIT: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The game to host: rooms (the default), arena or echo [setting: serve.game]
    #[arg(long, value_name = "GAME")]
    game: Option<String>,
    /// Where to take players; [::]:7777 by default [setting: serve.listen]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Answer `drumfire load` on stdin, and end when that closes
    #[arg(long, hide = true)]
    watch_parent: bool,
    /// Where to serve /metrics, /healthz and /readyz, or off; 127.0.0.1:9777, or
    /// METRICS_SERVER_PORT on every address, by default [setting: metrics.listen]
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// Also answer latency pings, on this address [setting: serve.beacon]
    #[arg(long, value_name = "ADDR")]
    beacon: Option<String>,
    /// Also take browsers, on this address's TCP and UDP ports [setting: web.listen]
    #[arg(long, value_name = "ADDR")]
    web: Option<String>,
}

trait Game {
    /// Runs one tick, or handles what comes within [`IDLE_WAIT`].
    fn step(&mut self, server: &mut Server) -> Result<(), Error>;

    /// Tells the operator's handle what the game knows of its players.
    fn describe(&self, admin: Admin) -> Admin {
        admin
    }

    /// Adds the game's own figures.
    fn measure(&self, metrics: Metrics) -> Metrics {
        metrics
    }

    /// Handles the players' last messages, before the server closes them.
    fn end(self: Box<Self>, server: &mut Server) -> Result<(), Error>;
}

pub fn run(args: Args, layers: &Layers) -> Result<(), Failure> {
    let mut settings = layers.load(&[
        ("--game", "serve.game", &args.game),
        ("--listen", "serve.listen", &args.listen),
        ("--metrics", "metrics.listen", &args.metrics),
        ("--beacon", "serve.beacon", &args.beacon),
        ("--web", "web.listen", &args.web),
    ])?;
    let games: Games = settings.section()?;
    if games.game == GameName::Rooms {
        settings.engine = settings.program.rooms.apply(settings.engine);
    }
    let mut host = Host::new(settings, Services::default())?;
    let settings = host.settings().clone();
    let mut server = settings.bind()?;
    let mut game: Box<dyn Game> = match games.game {
        GameName::Rooms => Box::new(Relay::start(&mut server, settings.program.relay_config())?),
        GameName::Arena => Box::new(arena::Arena::new(games.tick_rate)?),
        GameName::Echo => Box::new(echo::Echo::default()),
    };
    let limit = NonZeroU32::new(settings.program.beacon_limit as u32).expect("it is at least 1");
    let beacon =
        settings.program.serve_beacon.map(|at| Beacon::bind_limited(at, limit)).transpose()?;
    let gateway = serve_web(&server, page::web_config(games.game, &settings)?, &settings)?;
    let admin = game.describe(Admin::new(&mut server));
    let metrics = beacon.iter().fold(game.measure(Metrics::new()), Metrics::with_beacon);
    host.start(&server, admin, metrics)?;
    if args.watch_parent {
        drumfire_load::command::watch_parent(server.monitor())?;
    }
    // The first line on stdout, and written once all is ready: scripts wait for it.
    log::announce(format!("listening on {}", server.local_addr()))?;
    if let Some(gateway) = &gateway {
        log::announce(format!("web on {}", gateway.url()))?;
    }
    if settings.program.key_file.is_some() {
        tracing::info!(public_key = %server.public_key(), "clients can pin this server");
    }
    while !host.is_over(&server) {
        game.step(&mut server)?;
    }
    game.end(&mut server)?;
    drop(server);
    host.finish();
    Ok(())
}
