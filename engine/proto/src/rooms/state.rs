//! What a room keeps for late joiners: properties and retained messages.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::member::MemberId;

/// Whose a piece of state is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    /// It stays as long as the room, and any member may write it.
    Room,
    /// It leaves with this member, who alone may write it.
    Member(MemberId),
}

impl Owner {
    /// It stays as long as the room, and only whoever is host may write it.
    pub const HOST: Owner = Owner::Member(MemberId::HOST);
}

/// Names a piece of state, among those of one [`Owner`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    /// A property, by a name of at most 63 bytes.
    Property(String),
    /// A retained message, by a number such as that of the object which it describes.
    Retained(u32),
}

impl From<&str> for Key {
    fn from(name: &str) -> Key {
        Key::Property(name.into())
    }
}

impl From<u32> for Key {
    fn from(number: u32) -> Key {
        Key::Retained(number)
    }
}

/// The present value of a property or a retained message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its bytes.
    pub value: Bytes,
    /// Who wrote it. They may have left. The properties that a room was created with have id 0.
    pub by: MemberId,
    /// Counts the room's writes, from 1. [`compare_and_set`](super::Command::compare_and_set) takes it.
    pub version: u64,
}

/// One write, as the relay has ordered it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub owner: Owner,
    pub key: Key,
    pub by: MemberId,
    pub version: u64,
    /// `None` removes the entry.
    pub value: Option<Bytes>,
}

/// A room's entries, as a member knows them.
#[derive(Debug, Default)]
pub struct State {
    owners: BTreeMap<Owner, BTreeMap<Key, Entry>>,
    weight: usize,
}

impl State {
    /// What an entry counts toward the limits. The constant stands for its bookkeeping.
    pub fn weight_of(key: &Key, value: &[u8]) -> usize {
        let name = if let Key::Property(name) = key { name.len() } else { 0 };
        128 + name + value.len()
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn get(&self, owner: Owner, key: &Key) -> Option<&Entry> {
        self.owners.get(&owner)?.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Owner, &Key, &Entry)> {
        let owners = self.owners.iter();
        owners.flat_map(|(owner, all)| all.iter().map(|(key, entry)| (*owner, key, entry)))
    }

    pub fn apply(&mut self, change: Change) {
        let Change { owner, key, by, version, value } = change;
        let entries = self.owners.entry(owner).or_default();
        self.weight -= entries.remove(&key).map_or(0, |old| State::weight_of(&key, &old.value));
        if let Some(value) = value {
            self.weight += State::weight_of(&key, &value);
            entries.insert(key, Entry { value, by, version });
        } else if entries.is_empty() {
            self.owners.remove(&owner);
        }
    }

    /// Drops what leaves with a member.
    pub fn forget(&mut self, member: MemberId) {
        for (key, entry) in self.owners.remove(&Owner::Member(member)).unwrap_or_default() {
            self.weight -= State::weight_of(&key, &entry.value);
        }
    }
}
