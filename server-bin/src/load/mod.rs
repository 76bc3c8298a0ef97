//! `drumfire load` and `drumfire tune`: the library's commands, with bots for the built-in games.

mod arena;
mod checks;
mod echoes;
mod messages;
mod rooms;
mod transfer;

use drumfire_load::Scenario;
use drumfire_load::command::{Load, Tune};

use crate::failure::Failure;
use crate::settings::{Games, Layers, Settings};

const TICK_RATE: &str = "arena.tick_rate";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What the players do
    #[arg(long, value_enum, default_value_t = ScenarioName::Arena, ignore_case = true)]
    scenario: ScenarioName,
    #[command(flatten)]
    load: Load,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ScenarioName {
    /// An input and a snapshot each tick, and a reliable message each second; needs game arena
    Arena,
    /// Rooms of eight, where each sends the others a message each tick; needs game rooms
    Rooms,
    /// Each player keeps 256 small reliable messages in flight; needs game echo
    Messages,
    /// 64 KiB reliable messages, as fast as they go; needs game echo
    Bulk,
    /// A 100-byte reliable message each tick; needs game echo
    Latency,
}

pub fn run(args: Args, layers: &Layers) -> Result<(), Failure> {
    let settings = layers.load(&[("--tick-rate", TICK_RATE, &args.load.tick_rate)])?;
    args.load.run(&scenario(args.scenario, &settings), settings)
}

pub fn tune(args: Tune, layers: &Layers) -> Result<(), Failure> {
    let settings = layers.load(&[])?;
    args.run(&scenario(ScenarioName::Arena, &settings), &settings)
}

fn scenario(name: ScenarioName, settings: &Settings) -> Scenario {
    let rate = settings.section::<Games>().unwrap_or_default().tick_rate.into();
    let (game, scenario) = match name {
        ScenarioName::Arena => {
            ("arena", Scenario::new("arena", arena::Arena::new).with_tick_rate(rate))
        }
        ScenarioName::Rooms => {
            ("rooms", Scenario::new("rooms", rooms::Rooms::new).with_tick_rate(rate).relayed())
        }
        ScenarioName::Messages => {
            let scenario = Scenario::new("messages", |_| messages::Messages::new());
            ("echo", scenario.with_players(16).without_ticks())
        }
        ScenarioName::Bulk => (
            "echo",
            Scenario::new("bulk", |_| transfer::Bulk::new()).with_players(1).without_ticks(),
        ),
        ScenarioName::Latency => {
            let scenario = Scenario::new("latency", |_| transfer::Latency::new()).with_players(1);
            ("echo", scenario.with_tick_rate(settings.origin(TICK_RATE).map_or(60, |_| rate)))
        }
    };
    let hint = format!("this scenario needs a server that runs `--game {game}`");
    scenario.with_server_setting("serve.game", game).with_hint(&hint)
}
