//! One room's properties and retained messages on the relay, with their limits. Owned by the room's
//! worker.
//!
//! Each entry is kept as the notice that tells of it, so newcomers are sent the store's own bytes.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use drumfire_core::MemoryAccount;
use drumfire_proto::rooms::format::{Change, Notice, State};

use super::config::RelayConfig;
use crate::{Key, MemberId, Owner, RoomLimit};

/// A member, or a room, that holds no more than this is served whatever the others hold.
pub const SMALL: usize = 4 << 10;
const MOST_IN_A_ROOM: usize = 16 << 20;

pub type Name = (Owner, Key);

#[derive(Debug)]
pub struct Store {
    records: BTreeMap<Name, Record>,
    version: u64,
    weight: usize,
    /// What each member has added. The host's scope is charged to [`MemberId::HOST`].
    charged: HashMap<MemberId, usize>,
    usage: Arc<MemoryAccount>,
}

#[derive(Debug)]
pub struct Record {
    pub notice: Bytes,
    version: u64,
    created: u64,
    weight: u32,
    /// Who made it this large, and how much of its weight they added.
    payer: MemberId,
    paid: u32,
}

/// The state as of one version, and how far a newcomer has been sent it.
#[derive(Debug)]
pub struct Snapshot {
    version: u64,
    last_read: Option<Name>,
}

/// What a write did.
#[derive(Debug)]
pub struct Written {
    pub notice: Bytes,
    pub version: u64,
    /// The version that created the entry.
    pub created: u64,
    pub replaced: Option<Record>,
}

impl Snapshot {
    pub fn has_unread(&self, name: &Name, record: &Record) -> bool {
        record.version <= self.version && Some(name) > self.last_read.as_ref()
    }
}

fn payer(owner: Owner, writer: MemberId) -> MemberId {
    if owner == Owner::HOST { MemberId::HOST } else { writer }
}

impl Store {
    pub fn new(usage: Arc<MemoryAccount>) -> Store {
        Store { records: BTreeMap::new(), version: 0, weight: 0, charged: HashMap::new(), usage }
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// 0 if there is no such entry.
    pub fn version_of(&self, name: &Name) -> u64 {
        self.records.get(name).map_or(0, |record| record.version)
    }

    /// Checks a write against the limits. `server_has_room` is asked last, with the room's new weight.
    pub fn check(
        &self,
        (name, value): (&Name, &[u8]),
        writer: MemberId,
        (config, capacity): (&RelayConfig, u16),
        server_has_room: impl FnOnce(usize) -> bool,
    ) -> Result<(), RoomLimit> {
        let before = self.records.get(name).map_or(0, |record| record.weight as usize);
        let growth = State::weight_of(&name.1, value).saturating_sub(before);
        let payer = payer(name.0, writer);
        let charged = self.charged.get(&payer).unwrap_or(&0) + growth;
        let (room, room_limit) = (self.weight + growth, config.state.min(MOST_IN_A_ROOM));
        // Each member may store a little even in a full room. Together that at most doubles the limit.
        let assured = SMALL.min(room_limit / usize::from(capacity.max(1)));
        // Guests cannot use up what the host's scope needs.
        let is_host_reserve = payer == MemberId::HOST && charged <= room_limit / 4;
        if growth == 0 {
            Ok(())
        } else if charged > config.member_state && payer != MemberId::HOST {
            Err(RoomLimit::MemberState)
        } else if name.0 != Owner::Room && charged <= assured {
            Ok(())
        } else if room > room_limit && !is_host_reserve {
            Err(RoomLimit::RoomState)
        } else if !server_has_room(room) {
            Err(RoomLimit::ServerState)
        } else {
            Ok(())
        }
    }

    /// Returns `None` if it removes what is not there.
    pub fn write(&mut self, name: &Name, value: Option<Bytes>, by: MemberId) -> Option<Written> {
        let replaced = self.remove(name);
        if replaced.is_none() && value.is_none() {
            return None;
        }
        self.version += 1;
        let ((owner, key), version) = (name.clone(), self.version);
        let created = replaced.as_ref().map_or(version, |old| old.created);
        let weight = value.as_ref().map(|value| State::weight_of(&key, value) as u32);
        let notice = Notice::Changes(vec![Change { owner, key, by, version, value }]).encode();
        // The vector's spare capacity would be memory that nothing counts.
        let notice = Bytes::copy_from_slice(&notice);
        if let Some(weight) = weight {
            // A writer pays only for growth, so anybody can update what somebody else has made.
            let writer = payer(owner, by);
            let (payer, paid) = match &replaced {
                Some(old) if old.payer == writer || weight <= old.weight => {
                    (old.payer, (old.paid + weight).saturating_sub(old.weight))
                }
                Some(old) => (writer, weight - old.weight),
                None => (writer, weight),
            };
            if payer == writer || self.charged.contains_key(&payer) {
                *self.charged.entry(payer).or_default() += paid as usize;
            }
            self.weight += weight as usize;
            let record = Record { notice: notice.clone(), version, created, weight, payer, paid };
            self.records.insert(name.clone(), record);
        }
        self.usage.set(self.weight);
        Some(Written { notice, version, created, replaced })
    }

    fn remove(&mut self, name: &Name) -> Option<Record> {
        let record = self.records.remove(name)?;
        self.weight -= record.weight as usize;
        self.charged.entry(record.payer).and_modify(|charged| *charged -= record.paid as usize);
        Some(record)
    }

    /// Takes out what a member owns. What they wrote for the room is the room's alone from now on.
    pub fn forget(&mut self, member: MemberId) -> Vec<(Name, Record)> {
        let owner = Owner::Member(member);
        let own = (owner, Key::Property(String::new()))..=(owner, Key::Retained(u32::MAX));
        let names: Vec<_> = self.records.range(own).map(|(name, _)| name.clone()).collect();
        let records =
            names.into_iter().filter_map(|name| self.remove(&name).map(|record| (name, record)));
        let records = records.collect();
        self.charged.remove(&member);
        self.usage.set(self.weight);
        records
    }

    /// The present state. Whoever reads it must keep each of its entries that the store gives up.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot { version: self.version, last_read: None }
    }

    /// Offers a snapshot's next notices until `take` declines one. Returns whether that was all.
    pub fn read(&self, snapshot: &mut Snapshot, mut take: impl FnMut(&Bytes) -> bool) -> bool {
        let start = snapshot.last_read.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut records = self.records.range((start, Bound::Unbounded)).peekable();
        let mut last_read = None;
        while let Some((name, _)) =
            records.next_if(|(_, record)| record.version > snapshot.version || take(&record.notice))
        {
            last_read = Some(name);
        }
        let is_done = records.peek().is_none();
        if let Some(name) = last_read {
            snapshot.last_read = Some(name.clone());
        }
        is_done
    }
}
