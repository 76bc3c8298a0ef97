//! Load tests and thread tuning for a game on drumfire, played by the game's own bots.
//!
//! Write a [`Bot`], name it in a [`Scenario`], and hand that to [`Game::main`]. The program then has
//! the commands `load`, `tune`, `merge` and `serve`, with the flags and the output of the `drumfire`
//! program's.
//!
//! ```no_run
//! use drumfire::{Channel, Event};
//! use drumfire_load::{Bot, Game, Scenario, Turn};
//!
//! struct Listener;
//!
//! impl Bot for Listener {
//!     fn tick(&mut self, turn: &mut Turn<'_>) {
//!         let sent = turn.send(Channel::UNRELIABLE, b"still here");
//!         turn.check("inputs are taken", sent.is_ok());
//!     }
//!
//!     fn event(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {
//!         if let Event::Message { data, .. } = event {
//!             turn.count("bytes heard", data.len() as u64);
//!         }
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Game::new(Scenario::new("listen", |_| Listener)).main()
//! }
//! ```

mod bot;
pub mod command;
mod driver;
mod error;
mod file_limit;
mod game;
mod interruption;
mod outcome;
pub mod output;
mod parts;
mod player;
mod ramp;
mod record;
mod report;
mod run;
mod scenario;
mod server;
mod settings;
mod spec;
mod summary;
mod system;
mod tally;
mod times;
mod tune;
mod watch;
mod worker;
mod workload;

pub use crate::bot::{Bot, Damage, Role, Traffic, Turn};
pub use crate::driver::Driver;
pub use crate::error::Error;
pub use crate::game::Game;
pub use crate::scenario::Scenario;
