//! What the scenarios share to check and time what comes back.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use drumfire_load::{Damage, Role, Turn};

use crate::payload::{Arrival, Seen, Stamp, wall_clock};

/// An unreliable message that the generator is this late for is not sent, and so counts as lost.
pub const STALE: Duration = Duration::from_secs(1);

/// One moment by both of this machine's clocks.
static CLOCKS: LazyLock<(Instant, Duration)> = LazyLock::new(|| (Instant::now(), wall_clock()));

/// A moment at the server, by our clock. On loopback the two share the wall clock.
pub fn when(stamp: Stamp, turn: &mut Turn<'_>) -> Option<Instant> {
    let now = turn.now();
    let (here, there, then) = match turn.server().ip().is_loopback() {
        true => (CLOCKS.0, CLOCKS.1, stamp.wall),
        false => (now, turn.client().server_time(now)?, stamp.server),
    };
    match then.checked_sub(there) {
        Some(later) => here.checked_add(later),
        None => here.checked_sub(there - then),
    }
}

/// The tick of each second that carries a player's reliable message.
#[derive(Clone, Copy, Debug)]
pub struct EachSecond {
    tick: u32,
    rate: u32,
}

impl EachSecond {
    pub fn of(role: Role) -> EachSecond {
        EachSecond { tick: role.number as u32 % role.tick_rate, rate: role.tick_rate }
    }

    pub fn is_due(self, turn: &Turn<'_>) -> bool {
        turn.tick() % self.rate == self.tick
    }

    /// How many such ticks the player has in all.
    pub fn count(self, turn: &Turn<'_>) -> u64 {
        turn.ticks().saturating_sub(self.tick).div_ceil(self.rate).into()
    }
}

/// Checks that messages numbered from 0 come once each, and in order.
#[derive(Clone, Copy, Debug, Default)]
pub struct InOrder {
    seen: Seen,
    next: u32,
}

impl InOrder {
    /// Reports any damage, and returns whether the message is a new one.
    pub fn check(&mut self, number: u32, mut report: impl FnMut(Damage)) -> bool {
        match self.seen.note(number) {
            Arrival::Newest => {
                if number != self.next {
                    report(Damage::Misordered);
                }
                self.next = number.wrapping_add(1);
                true
            }
            // The message that overtook it was counted as the fault.
            Arrival::Late => true,
            Arrival::Duplicate | Arrival::Forgotten => {
                report(Damage::Duplicated);
                false
            }
        }
    }
}
