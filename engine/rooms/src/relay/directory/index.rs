//! Finds listed rooms by their properties, at a cost that does not grow with their number.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};

use drumfire_proto::rooms::format::Properties;

use super::super::admission::RoomId;
use super::entry::Entry;

/// The rooms under the hash of each [`Term`]: once among all listed rooms, once among the open ones.
/// Hashes can collide, so a candidate must still be checked.
#[derive(Debug, Default)]
pub struct Index {
    rooms: HashMap<u64, BTreeSet<RoomId>>,
    hasher: RandomState,
}

#[derive(Hash)]
enum Term<'a> {
    Any,
    Capacity(u16),
    Property(&'a (String, Vec<u8>)),
}

fn terms(properties: &Properties, capacity: Option<u16>) -> impl Iterator<Item = Term<'_>> {
    properties.iter().map(Term::Property).chain(capacity.map(Term::Capacity)).chain([Term::Any])
}

impl Index {
    /// Puts a room among the listed or the open ones, or takes it out.
    pub fn set(&mut self, id: RoomId, entry: &Entry, open: bool, present: bool) {
        let options = &entry.blueprint.options;
        for term in terms(&options.properties, Some(options.capacity)).filter(|_| options.listed) {
            let hash = self.hasher.hash_one((open, term));
            let rooms = self.rooms.entry(hash).or_default();
            if present {
                rooms.insert(id);
            } else {
                rooms.remove(&id);
            }
            if rooms.is_empty() {
                self.rooms.remove(&hash);
            }
        }
    }

    /// The smallest set that holds every match.
    pub fn candidates(
        &self,
        properties: &Properties,
        capacity: Option<u16>,
        open: bool,
    ) -> &BTreeSet<RoomId> {
        static NONE: BTreeSet<RoomId> = BTreeSet::new();
        let rooms = |term| self.rooms.get(&self.hasher.hash_one((open, term))).unwrap_or(&NONE);
        terms(properties, capacity).map(rooms).min_by_key(|rooms| rooms.len()).unwrap_or(&NONE)
    }
}
