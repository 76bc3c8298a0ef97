//! What the directory knows of one room.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use drumfire_core::{KeptSlot, MemoryAccount, PlayerId};
use drumfire_proto::rooms::format::{Mode, Options, Properties};

use super::super::admission::Identity;
use crate::{Member, MemberId, Secret};

/// What a worker makes a room from.
#[derive(Clone, Debug, Default)]
pub struct Blueprint {
    pub name: Arc<str>,
    /// Empty unless the room is private.
    pub code: String,
    pub options: Options,
    /// The weight of its state.
    pub state: Arc<MemoryAccount>,
}

/// Rooms that tickets name have names of their own, so nobody else can take or enter one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Namespace {
    #[default]
    Public,
    Tickets,
}

#[derive(Debug, Default)]
pub struct Entry {
    /// Its capacity, listing and listed properties follow the room's.
    pub blueprint: Blueprint,
    pub namespace: Namespace,
    /// How it came to be.
    pub mode: Mode,
    /// Whether a ticket named it then.
    pub is_ticketed: bool,
    pub host: Option<MemberId>,
    pub worker: usize,
    /// Whether the worker has made the room. From then on, the worker ends it.
    pub opened: bool,
    pub locked: bool,
    pub bans: HashSet<Identity>,
    pub slots: BTreeMap<MemberId, SlotEntry>,
    /// How many of those have a player.
    pub connected: usize,
    /// The slots promised to players who are on their way to the worker.
    pub reserved: usize,
}

#[derive(Clone, Debug)]
pub struct SlotEntry {
    /// `None` while the member is away.
    pub player: Option<PlayerId>,
    /// Whether they are connected, and their game polls.
    pub is_polling: bool,
    pub member: Arc<Member>,
    pub secret: Secret,
    pub kept: KeptSlot,
}

impl Entry {
    pub fn free(&self) -> u16 {
        let capacity = usize::from(self.blueprint.options.capacity);
        capacity.saturating_sub(self.slots.len() + self.reserved) as u16
    }

    pub fn is_open(&self) -> bool {
        !self.locked && self.free() > 0
    }

    /// Whether it exists only for those who may come back.
    pub fn is_vacant(&self) -> bool {
        self.connected + self.reserved == 0
    }

    pub fn has(&self, properties: &Properties) -> bool {
        properties.iter().all(|property| self.blueprint.options.properties.contains(property))
    }
}
