//! Skirmish: a small top-down shooter with an authoritative server at 60 Hz, its bot, and a test in
//! virtual time. `docs/guide/bots.md` walks from here to a report and a tuned thread plan.
//!
//! ```sh
//! cargo run --release -p drumfire-load --example skirmish -- load --players 128 --seconds 5
//! ```

mod bot;
mod client;
mod map;
mod server;
#[cfg(test)]
mod tests;
mod wire;

use std::process::ExitCode;

use drumfire::Config;
use drumfire::hosting::Drain;
use drumfire_load::{Game, Scenario};

fn main() -> ExitCode {
    let scenario = Scenario::new("skirmish", bot::Fighter::new).with_tick_rate(wire::TICK_RATE);
    Game::new(scenario)
        .with_config(Config::default().with_game("skirmish", 1).expect("the name is valid"))
        .with_server(|server, settings| {
            let mut drain = Drain::on_signal(&server, settings)?;
            server::run(server, |server| drain.is_over(server))
        })
        .main()
}
