//! The scenarios: what each needs of the server, and the script that it gives each player.

mod arena;
mod echoes;
mod messages;
mod rooms;
mod transfer;

pub use self::rooms::Seating;
use super::script::Script;
use super::trial::Workload;
use crate::serve::GameName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scenario {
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

impl Scenario {
    pub fn game(self) -> GameName {
        match self {
            Scenario::Arena => GameName::Arena,
            Scenario::Rooms => GameName::Rooms,
            Scenario::Messages | Scenario::Bulk | Scenario::Latency => GameName::Echo,
        }
    }

    /// How many play unless the user says.
    pub fn players(self) -> usize {
        match self {
            Scenario::Messages => 16,
            Scenario::Bulk | Scenario::Latency => 1,
            _ => 100,
        }
    }

    /// Whether players send on a tick, and not as fast as they can.
    pub fn is_paced(self) -> bool {
        !matches!(self, Scenario::Messages | Scenario::Bulk)
    }

    pub(super) fn script(self, workload: &Workload, player: usize) -> Box<dyn Script> {
        match self {
            Scenario::Arena => Box::new(arena::Arena::new(workload, player)),
            Scenario::Rooms => Box::new(rooms::Rooms::new(workload, player)),
            Scenario::Messages => Box::new(messages::Messages::new()),
            Scenario::Bulk => Box::new(transfer::Bulk::new()),
            Scenario::Latency => Box::new(transfer::Latency::new(workload, player)),
        }
    }
}
