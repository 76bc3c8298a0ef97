//! `drumfire serve`: binds the server and steps one of the built-in games on the main thread.

pub mod arena;
pub mod echo;
mod replies;

use std::time::Duration;

use drumfire::internals::settings::Choice;
use drumfire::{Error, Server};

use crate::failure::{Failure, print};
use crate::settings::{Layers, Settings};

/// The longest that a game with nothing to do waits before its step returns.
const IDLE_WAIT: Duration = Duration::from_millis(250);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The game to host: arena or echo [setting: serve.game]
    #[arg(long, value_name = "GAME")]
    game: Option<String>,
    /// Where to take players; [::]:7777 by default [setting: serve.listen]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GameName {
    Arena,
    Echo,
}

impl GameName {
    pub const SYNTAX: Choice<GameName> =
        Choice(&[("arena", GameName::Arena), ("echo", GameName::Echo)]);
}

trait Game {
    /// Runs one tick, or handles what comes within [`IDLE_WAIT`].
    fn step(&mut self, server: &mut Server) -> Result<(), Error>;
}

pub fn run(args: Args, layers: &Layers) -> Result<(), Failure> {
    let settings = layers.load(&[
        ("--game", "serve.game", &args.game),
        ("--listen", "serve.listen", &args.listen),
    ])?;
    let mut server = bind(&settings)?;
    let mut game: Box<dyn Game> = match settings.program.game {
        GameName::Arena => Box::new(arena::Arena::new(settings.program.tick_rate as u16)?),
        GameName::Echo => Box::new(echo::Echo::default()),
    };
    // The first line on stdout, and written once all is ready: scripts wait for it.
    print(format_args!("listening on {}", server.local_addr()))?;
    loop {
        game.step(&mut server)?;
    }
}

fn bind(settings: &Settings) -> Result<Server, Failure> {
    Server::bind(settings.program.listen, settings.engine.clone()).map_err(|error| match error {
        Error::Config(error) => settings.blame(error),
        error => error.into(),
    })
}
