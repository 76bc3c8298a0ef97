//! The workloads, each written once for every transport: what is sent here, the server's loop in
//! `server` and the load's in `players`.

mod orders;
pub mod players;
pub mod server;
mod stamp;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::orders::{Order, Orders};
use crate::clock::Time;
use crate::job::Workload;
use crate::transport::Mode;

const INPUT_BYTES: usize = 64;
const SNAPSHOT_BYTES: usize = 400;
/// A keyed snapshot has a message for each entity: the nanosecond at which the tick was due.
const ENTITIES: u32 = 100;
const ENTITY_BYTES: usize = size_of::<u64>();
/// What the downloader is offered each tick, which is more than their link carries.
const DOWNLOAD_BYTES: usize = 100_000;
const SMALL_RELIABLE_BYTES: usize = 32;
const LATENCY_BYTES: usize = 100;
const MESSAGES_IN_FLIGHT: u32 = 256;
/// Two of these fit no contender's datagram and one fits all, so each is exactly one datagram.
const SEQUENCED_BYTES: usize = 1000;
const SEQUENCED_PER_TICK: usize = 4;
const BULK_BYTES: usize = 64 * 1024;
const MIXED_BYTES: usize = 8 * 1024;
/// A mebibyte, which is more than any of the links and its queue hold.
const MIXED_IN_FLIGHT: u32 = 128;
/// Only one message in so many is confirmed, which leaves the reverse path to the transport.
const MIXED_CONFIRMED: u32 = 16;

/// A side that falls further behind than this skips what it missed, which then counts as not
/// delivered. Without a limit, an overloaded trial would never reach its end.
const CATCH_UP_LIMIT: Duration = Duration::from_millis(250);

impl Workload {
    /// How many messages the server sends to a player each tick.
    pub fn snapshot_messages(self) -> u32 {
        match self {
            Self::Arena { keyed: true, .. } => ENTITIES,
            Self::Arena { .. } => 1,
            _ => 0,
        }
    }

    /// The size of what a player sends in this mode.
    fn bytes_to_server(self, mode: Mode) -> usize {
        match (mode, self) {
            (Mode::Unreliable, Self::Mixed) => SNAPSHOT_BYTES,
            (Mode::Reliable, Self::Mixed) => MIXED_BYTES,
            (Mode::Unreliable, _) => INPUT_BYTES,
            (Mode::Sequenced, _) => SEQUENCED_BYTES,
            (Mode::Reliable, Self::Latency | Self::Echo) => LATENCY_BYTES,
            (Mode::Reliable, Self::Bulk { .. }) => BULK_BYTES,
            (Mode::Reliable, _) => SMALL_RELIABLE_BYTES,
        }
    }

    /// How much of a reliable message the server sends back.
    fn echo_bytes(self) -> usize {
        match self {
            Self::Latency => 0,
            Self::Bulk { .. } | Self::Mixed => stamp::STAMP_BYTES,
            _ => self.bytes_to_server(Mode::Reliable),
        }
    }
}

/// The measured part of a trial. Traffic starts as soon as a side learns of the window, so the time
/// until `start` is the warm-up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Window {
    pub start: Time,
    pub end: Time,
}

impl Window {
    pub fn contains(self, time: Time) -> bool {
        (self.start..self.end).contains(&time)
    }
}

/// Moments spread evenly, `per_second` of them, with no drift from rounding.
struct Schedule {
    origin: Time,
    per_second: u64,
    index: u64,
}

impl Schedule {
    fn new(origin: Time, per_second: u64) -> Self {
        Self { origin, per_second, index: 0 }
    }

    fn due(&self) -> Time {
        let nanos = u128::from(self.index) * 1_000_000_000 / u128::from(self.per_second);
        self.origin + Duration::from_nanos(nanos as u64)
    }

    fn advance(&mut self) {
        self.index += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_whole_second_holds_the_same_number_of_moments() {
        let start = Duration::from_micros(1_234_567);
        let window = Window { start, end: start + Duration::from_secs(2) };
        let mut schedule = Schedule::new(Duration::from_millis(7), 30);
        let mut inside = 0;
        while schedule.due() < window.end {
            if window.contains(schedule.due()) {
                inside += 1;
            }
            schedule.advance();
        }
        assert_eq!(inside, 60);
    }
}
