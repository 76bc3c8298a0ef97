//! What one trial runs: a contender, a workload and a number of players.

use serde::{Deserialize, Serialize};

use crate::contender::Contender;

/// What both processes of a trial are to run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub contender: Contender,
    pub workload: Workload,
    pub players: usize,
    /// Whether the path delays, loses or reorders. Only peers are tuned to it.
    pub impaired: bool,
    /// Whether drumfire's players serve their sockets and timers between ticks, as the thread of
    /// its `Client` does, and not only once a tick like ENet's and renet's.
    pub prompt: bool,
    /// Whether server and load are at the two ends of a veth pair, and not on loopback.
    pub over_veth: bool,
    /// Whether the server may also use the load's core.
    pub two_cores: bool,
    /// Whether one player loses 5%, one downloads, and a newcomer joins each second.
    pub troubled: bool,
    /// The share of the datagrams that the links lose, in percent.
    pub loss: f64,
}

impl Job {
    /// On clean loopback.
    pub fn new(contender: Contender, workload: Workload, players: usize) -> Job {
        let (impaired, prompt, over_veth, two_cores, troubled, loss) = Default::default();
        Job { contender, workload, players, impaired, prompt, over_veth, two_cores, troubled, loss }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Workload {
    /// An input and a snapshot per player per tick and, if `reliable`, an echo a second. If
    /// `keyed`, the snapshot is a small message for each of many entities.
    Arena { hz: u32, reliable: bool, keyed: bool },
    /// Four sequenced datagrams per player per tick.
    Sequenced,
    /// Everyone asks to join at once, then stays silent.
    Joins,
    /// A reliable message at 60 Hz, timed one way.
    Latency,
    /// A reliable message at 100 Hz, so that each finds the server asleep, timed there and back.
    Echo,
    /// A window of small reliable messages, echoed.
    Messages,
    /// Large reliable messages, `in_flight` at a time, each confirmed briefly.
    Bulk { in_flight: u32 },
    /// An endless reliable transfer in 8 KiB messages, beside 400 B snapshots at 60 Hz, all one way.
    Mixed,
}

impl Workload {
    /// How often a player acts, or `None` when players send as fast as they are answered.
    pub fn hz(self) -> Option<u32> {
        match self {
            Self::Arena { hz, .. } => Some(hz),
            Self::Sequenced => Some(30),
            // Those who are in only keep alive, which leaves the load's core to the handshakes.
            Self::Joins => Some(2),
            Self::Latency | Self::Mixed => Some(60),
            Self::Echo => Some(100),
            Self::Messages | Self::Bulk { .. } => None,
        }
    }

    /// The tick rate, if both sides look at the network only once a tick. Otherwise they react to
    /// each arrival.
    pub fn polling_hz(self) -> Option<u32> {
        self.hz().filter(|_| !matches!(self, Self::Latency | Self::Echo | Self::Mixed))
    }
}
