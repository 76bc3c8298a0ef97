//! What the relay counts for its metrics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Denial, Dismissal, RoomLimit};

/// Why a command was not carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denied {
    For(Denial),
    Over(RoomLimit),
}

/// Each cause with its label.
pub const DENIALS: [(Denied, &str); 12] = [
    (Denied::For(Denial::Unsupported), "unsupported"),
    (Denied::For(Denial::NotHost), "not_host"),
    (Denied::For(Denial::NoSuchMember), "no_such_member"),
    (Denied::For(Denial::Conflict), "conflict"),
    (Denied::For(Denial::Forbidden), "forbidden"),
    (Denied::Over(RoomLimit::MemberState), "member_state"),
    (Denied::Over(RoomLimit::RoomState), "room_state"),
    (Denied::Over(RoomLimit::ServerState), "server_state"),
    (Denied::Over(RoomLimit::ListedValue), "listed_value"),
    (Denied::Over(RoomLimit::ListedProperties), "listed_properties"),
    (Denied::Over(RoomLimit::Bans), "bans"),
    (Denied::Over(RoomLimit::Capacity), "capacity"),
];

pub const DISMISSALS: [(Dismissal, &str); 18] = [
    (Dismissal::BadRequest, "bad_request"),
    (Dismissal::WrongRoom, "wrong_room"),
    (Dismissal::RoomFull, "room_full"),
    (Dismissal::TooManyRooms, "too_many_rooms"),
    (Dismissal::TooSlow, "too_slow"),
    (Dismissal::BadMessage, "bad_message"),
    (Dismissal::TooLarge, "too_large"),
    (Dismissal::Overloaded, "overloaded"),
    (Dismissal::NoSuchRoom, "no_such_room"),
    (Dismissal::RoomExists, "room_exists"),
    (Dismissal::RoomLocked, "room_locked"),
    (Dismissal::Kicked, "kicked"),
    (Dismissal::Banned, "banned"),
    (Dismissal::PlaceGone, "place_gone"),
    (Dismissal::Replaced, "replaced"),
    (Dismissal::TooManyGuesses, "too_many_guesses"),
    (Dismissal::Refused, "refused"),
    (Dismissal::NotInvited, "not_invited"),
];

#[derive(Debug, Default)]
pub struct Counts {
    pub denials: [Count; DENIALS.len()],
    pub dismissals: [Count; DISMISSALS.len()],
    pub sender_waits: Count,
    pub superseded: Count,
    pub unreliable_skipped: Count,
}

#[derive(Debug, Default)]
pub struct Count(AtomicU64);

impl Counts {
    pub fn deny(&self, denied: Denied) {
        let labelled = DENIALS.iter().zip(&self.denials);
        labelled.filter(|((cause, _), _)| *cause == denied).for_each(|(_, count)| count.add(1));
    }

    pub fn dismiss(&self, dismissal: Dismissal) {
        let labelled = DISMISSALS.iter().zip(&self.dismissals);
        labelled.filter(|((cause, _), _)| *cause == dismissal).for_each(|(_, count)| count.add(1));
    }
}

impl Count {
    pub fn add(&self, amount: u64) {
        if amount > 0 {
            self.0.fetch_add(amount, Relaxed);
        }
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl From<Denial> for Denied {
    fn from(denial: Denial) -> Denied {
        Denied::For(denial)
    }
}

impl From<RoomLimit> for Denied {
    fn from(limit: RoomLimit) -> Denied {
        Denied::Over(limit)
    }
}
