//! All rooms, and who has a slot in each: what finding a room needs to know across the workers.
//! It is behind one lock, so a slot is never promised twice. Joins, leaves, listing and the host's
//! commands take that lock, each for a bounded time.

mod entry;
mod index;
mod placing;
mod vacancies;
mod views;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use drumfire_core::{MemoryAccount, Monitor, PlayerId};
use drumfire_proto::rooms::format::Options;

pub use self::entry::{Blueprint, SlotEntry};
use self::entry::{Entry, Namespace};
use self::index::Index;
pub use self::placing::{PROBE_TIME, Placement, Probed};
use self::vacancies::{Vacancies, Vacancy};
pub use self::views::{PAGE_BYTES, Summary};
use super::admission::{Admission, Identity, RoomId};
use super::config::RelayConfig;
use super::counts::Denied;
use super::mailbox::Mailbox;
use crate::{Denial, MemberId, RoomLimit, Secret};

/// A page or a quick join looks at no more rooms than this.
pub const MAX_SCAN: usize = 256;
const MAX_BANS: usize = 256;

#[derive(Debug)]
pub struct Directory {
    config: RelayConfig,
    monitor: Monitor,
    mailboxes: Arc<[Mailbox]>,
    /// The weight of all rooms' state.
    state: Arc<MemoryAccount>,
    last_id: RoomId,
    rooms: HashMap<RoomId, Entry>,
    index: Index,
    names: HashMap<(Namespace, Arc<str>), RoomId>,
    codes: HashMap<String, RoomId>,
    vacancies: Vacancies,
    secrets: HashMap<Secret, (RoomId, MemberId)>,
    accounts: BTreeSet<(u64, RoomId, MemberId)>,
    players: HashMap<PlayerId, RoomId>,
    /// Those whom their workers have yet to see.
    admissions: HashMap<PlayerId, Admission>,
    /// How many vacant rooms have given way.
    evictions: u64,
}

impl Directory {
    pub fn new(
        config: &RelayConfig,
        monitor: Monitor,
        mailboxes: Arc<[Mailbox]>,
        state: Arc<MemoryAccount>,
    ) -> Directory {
        Directory {
            config: config.clone(),
            monitor,
            mailboxes,
            state,
            last_id: 0,
            rooms: HashMap::new(),
            index: Index::default(),
            names: HashMap::new(),
            codes: HashMap::new(),
            vacancies: Vacancies::default(),
            secrets: HashMap::new(),
            accounts: BTreeSet::new(),
            players: HashMap::new(),
            admissions: HashMap::new(),
            evictions: 0,
        }
    }

    /// Gives up every room and slot, as the relay ends.
    pub fn clear(&mut self) {
        let (monitor, mailboxes) = (self.monitor.clone(), self.mailboxes.clone());
        *self = Directory::new(&self.config, monitor, mailboxes, self.state.clone());
    }

    /// Changes a room, and files it anew. A lobby has no entry, so nothing happens for one.
    fn update<T>(&mut self, id: RoomId, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let entry = self.rooms.get_mut(&id)?;
        let was_open = entry.is_open();
        let outcome = change(entry);
        if entry.is_open() != was_open {
            self.index.set(id, entry, true, !was_open);
        }
        if entry.is_vacant() && !entry.opened {
            self.remove(id);
        } else {
            let (holds_slots, state) = (!entry.slots.is_empty(), entry.blueprint.state.get());
            self.vacancies.set(id, entry.is_vacant().then_some(Vacancy { holds_slots, state }));
        }
        Some(outcome)
    }

    /// Changes what the index knows a room by.
    fn reconfigure(&mut self, id: RoomId, change: impl FnOnce(&mut Options)) {
        let Some(entry) = self.rooms.get_mut(&id) else { return };
        [false, true].into_iter().for_each(|open| self.index.set(id, entry, open, false));
        change(&mut entry.blueprint.options);
        self.index.set(id, entry, false, true);
        self.index.set(id, entry, true, entry.is_open());
    }

    fn remove(&mut self, id: RoomId) {
        let Some(entry) = self.rooms.remove(&id) else { return };
        [false, true].into_iter().for_each(|open| self.index.set(id, &entry, open, false));
        entry.slots.values().for_each(|slot| self.forget(id, slot));
        self.names.remove(&(entry.namespace, entry.blueprint.name.clone()));
        self.codes.remove(&entry.blueprint.code);
        self.vacancies.set(id, None);
        tracing::debug!(room = ?entry.blueprint.name, "room closed");
    }

    /// Ends a vacant room. Its state counts as free at once, though its worker has yet to drop it.
    fn evict(&mut self, id: RoomId) {
        let entry = &self.rooms[&id];
        entry.blueprint.state.set(0);
        self.mailboxes[entry.worker].evict(id);
        self.evictions += 1;
        self.remove(id);
    }

    pub fn len(&self) -> usize {
        self.rooms.len()
    }

    /// Ends one vacant room that has state, but none that holds a slot and is within its fair share.
    /// Returns false if there is none.
    pub fn evict_for_state(&mut self, fair_share: usize) -> bool {
        let Some(id) = self.vacancies.first_for_state(fair_share) else { return false };
        self.evict(id);
        true
    }

    fn forget(&mut self, id: RoomId, slot: &SlotEntry) {
        self.secrets.remove(&slot.secret);
        if let Some(player) = slot.player {
            self.players.remove(&player);
        }
        if let Some(account) = slot.member.account() {
            self.accounts.remove(&(account, id, slot.member.id()));
        }
    }

    /// Hands a room to its worker, or makes a lobby.
    pub fn open(&mut self, id: RoomId) -> Blueprint {
        let listed = self.update(id, |entry| {
            entry.opened = true;
            entry.blueprint.clone()
        });
        listed.unwrap_or_else(|| {
            let options = Options { capacity: 1, ..Options::default() };
            Blueprint { options, state: self.state.part(), ..Blueprint::default() }
        })
    }

    /// Ends a room that has no members. Returns false, and does not, if somebody is on their way.
    pub fn close(&mut self, id: RoomId) -> bool {
        let unwanted = self.rooms.get(&id).is_none_or(|entry| entry.reserved == 0);
        if unwanted {
            self.remove(id);
        }
        unwanted
    }

    /// Records who is host of a room now, and who has this member id in it. `None` frees it.
    pub fn assign(
        &mut self,
        id: RoomId,
        host: Option<MemberId>,
        member: MemberId,
        slot: Option<SlotEntry>,
    ) {
        let Some(entry) = self.rooms.get(&id) else { return };
        let old = entry.slots.get(&member).cloned();
        if let Some(old) = &old {
            self.forget(id, old);
        }
        if let Some(slot) = &slot {
            self.secrets.insert(slot.secret, (id, member));
            self.players.extend(slot.player.map(|player| (player, id)));
            self.accounts.extend(slot.member.account().map(|account| (account, id, member)));
        }
        let connected =
            |slot: &Option<SlotEntry>| slot.iter().filter(|slot| slot.player.is_some()).count();
        self.update(id, |entry| {
            entry.connected = entry.connected + connected(&slot) - connected(&old);
            entry.slots.remove(&member);
            entry.slots.extend(slot.map(|slot| (member, slot)));
            entry.host = host;
            // Nobody would be left to unlock it.
            entry.locked &= !entry.slots.is_empty();
        });
    }

    pub fn set_locked(&mut self, id: RoomId, locked: bool) {
        self.update(id, |entry| entry.locked = locked);
    }

    pub fn ban(&mut self, id: RoomId, identity: Identity) -> Result<(), RoomLimit> {
        let banned = self
            .update(id, |entry| (entry.bans.len() < MAX_BANS).then(|| entry.bans.insert(identity)));
        banned.flatten().map(drop).ok_or(RoomLimit::Bans)
    }

    /// Follows a write of a listed property.
    pub fn set_property(&mut self, id: RoomId, name: &str, value: Option<&[u8]>) {
        self.reconfigure(id, |Options { properties, .. }| {
            properties.retain(|(other, _)| other != name);
            properties.extend(value.map(|value| (name.to_owned(), value.to_vec())));
            properties.sort();
        });
    }

    /// Returns the capacity that the room has from now on.
    pub fn set_capacity(&mut self, id: RoomId, asked: u16) -> Result<u16, Denied> {
        self.rooms.get(&id).ok_or(Denial::Forbidden)?;
        if asked > self.config.capacity {
            return Err(RoomLimit::Capacity.into());
        }
        let capacity = self.capacity(asked);
        self.reconfigure(id, |options| options.capacity = capacity);
        Ok(capacity)
    }

    pub fn set_listed(&mut self, id: RoomId, listed: bool) -> Result<(), Denial> {
        let entry = self.rooms.get(&id).ok_or(Denial::Forbidden)?;
        if listed && (entry.is_ticketed || !entry.blueprint.code.is_empty()) {
            return Err(Denial::Forbidden);
        }
        self.reconfigure(id, |options| options.listed = listed);
        Ok(())
    }
}
