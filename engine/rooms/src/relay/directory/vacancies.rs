//! The rooms to which nobody is connected, in the order in which they give way at a limit: first
//! those that nobody is waiting for, and last those that hold a slot.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::super::admission::RoomId;

#[derive(Debug, Default)]
pub struct Vacancies {
    rooms: HashMap<RoomId, Vacancy>,
    by_age: BTreeSet<(bool, Reverse<RoomId>)>,
    /// Only those with any state.
    by_state: BTreeSet<(bool, Reverse<usize>, Reverse<RoomId>)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Vacancy {
    pub holds_slots: bool,
    pub state: usize,
}

impl Vacancies {
    pub fn len(&self) -> usize {
        self.rooms.len()
    }

    pub fn set(&mut self, id: RoomId, vacancy: Option<Vacancy>) {
        if let Some(Vacancy { holds_slots, state }) = self.rooms.remove(&id) {
            self.by_age.remove(&(holds_slots, Reverse(id)));
            self.by_state.remove(&(holds_slots, Reverse(state), Reverse(id)));
        }
        let Some(vacancy @ Vacancy { holds_slots, state }) = vacancy else { return };
        self.rooms.insert(id, vacancy);
        self.by_age.insert((holds_slots, Reverse(id)));
        self.by_state.extend((state > 0).then_some((holds_slots, Reverse(state), Reverse(id))));
    }

    /// The newest, so that a flood of rooms pushes out its own.
    pub fn first_for_a_room(&self) -> Option<RoomId> {
        self.by_age.first().map(|(_, Reverse(id))| *id)
    }

    /// The largest, so that the fewest go.
    pub fn first_for_state(&self, fair_share: usize) -> Option<RoomId> {
        let (holds_slots, Reverse(state), Reverse(id)) = *self.by_state.first()?;
        (!holds_slots || state > fair_share).then_some(id)
    }
}
