//! The settings of the program's own games, beside those of the libraries.

#[cfg(test)]
mod manual;

use drumfire::settings::section;
use drumfire::settings::syntax::{Choice, Count};
pub use drumfire::settings::{Program, Settings};
pub use drumfire_load::command::Layers;
use drumfire_web::WebSettings;

/// A game that `drumfire serve` hosts: the setting `serve.game`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GameName {
    /// The relay.
    Rooms,
    /// An authoritative game, for load tests.
    Arena,
    /// Returns each message.
    Echo,
}

impl GameName {
    /// How the setting spells each.
    pub const SYNTAX: Choice<GameName> =
        Choice(&[("rooms", GameName::Rooms), ("arena", GameName::Arena), ("echo", GameName::Echo)]);
}

section! {
    pub struct Games {
        "serve.game" game: GameName = "rooms", GameName::SYNTAX,
            "The game that `serve` hosts.";
        "arena.tick_rate" tick_rate: u16 = "30", Count(1, 1000),
            "The arena's ticks a second.";
    }
}

pub fn defaults() -> Settings {
    Settings::default().with_section::<Games>().with_section::<WebSettings>()
}
