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
use drumfire::metrics::{Histogram, Metrics};
use drumfire_load::{Game, Scenario};

fn main() -> ExitCode {
    let scenario = Scenario::new("skirmish", bot::Fighter::new).with_tick_rate(wire::TICK_RATE);
    let ticks = Histogram::new([0.001, 0.002, 0.004, 0.008, 0.016]);
    Game::new(scenario)
        .with_config(Config::default().with_game("skirmish", 1).expect("the name is valid"))
        .with_section::<server::Rules>()
        .with_metrics(Metrics::new().with_histogram(
            "skirmish_tick_seconds",
            "The work of one tick.",
            &ticks,
        ))
        .with_host(move |server, host| {
            let rules = host.settings().section()?;
            server::run(server, rules, |took| ticks.observe(took), |server| host.is_over(server))
        })
        .main()
}
