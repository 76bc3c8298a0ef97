//! Agones' counter `players`, which the server and the allocator both write. Runs on `df-fleet`.
//!
//! An allocation adds to the count to reserve slots for players who are on their way. So the count
//! is the players plus those slots, and whatever appears in it beyond our own writes is a new
//! reservation. We write differences: the sidecar applies a write some time later, and an absolute
//! count would erase each allocation in between.

use std::collections::{HashSet, VecDeque};
use std::time::Instant;

use serde_json::json;
use ureq::http::Method;

use super::agent::{Agent, AgentError, integer};
use super::reporter::Game;

/// Unlike `/gameserver`, reading this includes the writes that the sidecar still holds.
const PATH: &str = "/v1beta1/counters/players";

#[derive(Default)]
pub(super) struct PlayerCounter {
    /// The part of the count that `players` and `reservations` explain.
    explained: u64,
    players: HashSet<String>,
    /// When each was noticed and its slots still free, oldest first.
    reservations: VecDeque<(Instant, u64)>,
}

impl PlayerCounter {
    pub fn update(&mut self, sidecar: &Agent, game: &Game<'_>) -> Result<(), AgentError> {
        let counter = sidecar.call(Method::GET, PATH, None)?;
        let [shown, capacity] =
            ["count", "capacity"].map(|key| integer(&counter[key]).unwrap_or(0));
        let reserved = self.reserved(shown, game, Instant::now());
        let players = game.players.len() as u64;
        if game.draining {
            // With no capacity to spare, no allocation finds room, and the count stays true.
            let count = players.min(capacity);
            self.explained = shown;
            if (shown, capacity) != (count, count) {
                let full = json!({ "count": count.to_string(), "capacity": count.to_string() });
                sidecar.call(Method::PATCH, PATH, Some(full))?;
            }
            return Ok(());
        }
        let count = players.saturating_add(reserved).min(capacity);
        // A write without an answer may or may not count. Too many slots reserved for a while is
        // the lesser harm.
        self.explained = shown.min(count);
        if count != shown {
            let difference = count as i64 - shown as i64;
            let change = json!({ "countDiff": difference.to_string() });
            sidecar.call(Method::PATCH, PATH, Some(change))?;
            self.explained = count;
        }
        Ok(())
    }

    /// The slots that are still kept, once new reservations, arrivals and time are accounted for.
    fn reserved(&mut self, shown: u64, game: &Game<'_>, now: Instant) -> u64 {
        self.reservations.retain(|(noticed, _)| now - *noticed < game.reservation_time);
        if shown > self.explained {
            self.reservations.push_back((now, shown - self.explained));
        }
        let mut arrivals =
            game.players.iter().filter(|id| !self.players.contains(*id)).count() as u64;
        self.players = game.players.iter().cloned().collect();
        self.reservations.retain_mut(|(_, slots)| {
            let taken = arrivals.min(*slots);
            arrivals -= taken;
            *slots -= taken;
            *slots > 0
        });
        self.reservations.iter().fold(0, |sum, (_, slots)| sum.saturating_add(*slots))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn arrivals_take_the_oldest_slots_and_each_reservation_has_its_own_time() {
        let (mut counter, start) = (PlayerCounter::default(), Instant::now());
        for (second, added, players, reserved) in [
            (0, 3, "", 3),
            (5, 4, "a", 6),
            // One leaves as another comes.
            (6, 0, "b", 5),
            (10, 0, "b", 4),
            (14, 0, "bc", 3),
            (15, 0, "bc", 0),
        ] {
            let players: Vec<_> = players.chars().map(String::from).collect();
            let game = Game {
                ready: true,
                healthy: true,
                draining: false,
                players: &players,
                reservation_time: Duration::from_secs(10),
            };
            let now = start + Duration::from_secs(second);
            assert_eq!(counter.reserved(counter.explained + added, &game, now), reserved);
            counter.explained = players.len() as u64 + reserved;
        }
    }
}
