//! What the directory shows: pages of the list to players, and every room to the operator.

use std::sync::Arc;

use drumfire_core::PlayerId;
use drumfire_proto::rooms::format::Filter;

use super::entry::{Blueprint, Entry};
use super::{Directory, MAX_SCAN};
use crate::{Listing, Member, MemberId, Page};

/// A page ends at so many rooms, or once it has so many bytes.
const PAGE_ROOMS: u8 = 50;
pub const PAGE_BYTES: usize = 14 << 10;

/// One room, as it is copied under the lock.
#[derive(Debug)]
pub struct Summary {
    pub blueprint: Blueprint,
    pub host: Option<MemberId>,
    pub locked: bool,
    /// A member who is away has no player.
    pub members: Vec<(Option<PlayerId>, Arc<Member>)>,
}

#[derive(Debug)]
pub struct Totals {
    pub rooms: usize,
    pub vacant_rooms: usize,
    pub members: usize,
    pub holds: usize,
    pub evictions: u64,
}

impl Directory {
    pub fn page(&self, filter: Filter<'_>) -> Page {
        let limit = if (1..PAGE_ROOMS).contains(&filter.limit) { filter.limit } else { PAGE_ROOMS };
        let candidates = self.index.candidates(filter.properties, None, filter.open);
        let (mut page, mut bytes, mut last) = (Page::default(), 0, filter.after);
        for (scanned, id) in candidates.range(filter.after.saturating_add(1)..).enumerate() {
            if scanned == MAX_SCAN || page.rooms.len() == usize::from(limit) || bytes >= PAGE_BYTES
            {
                page.next = Some(last);
                break;
            }
            let entry = &self.rooms[id];
            if entry.has(filter.properties) && (entry.is_open() || !filter.open) {
                let listing = listing(entry);
                let properties = listing.properties.iter();
                bytes += 9 + listing.name.len();
                bytes +=
                    properties.map(|(name, value)| 2 + name.len() + value.len()).sum::<usize>();
                page.rooms.push(listing);
            }
            last = *id;
        }
        page
    }

    pub fn room_of(&self, player: PlayerId) -> Option<Arc<str>> {
        let reserved = || self.admissions.get(&player).map(|admission| &admission.room);
        let entry = self.rooms.get(self.players.get(&player).or_else(reserved)?)?;
        Some(entry.blueprint.name.clone())
    }

    pub fn summaries(&self) -> Vec<Summary> {
        let summary = |entry: &Entry| Summary {
            blueprint: entry.blueprint.clone(),
            host: entry.host,
            locked: entry.locked,
            members: entry.slots.values().map(|slot| (slot.player, slot.member.clone())).collect(),
        };
        self.rooms.values().map(summary).collect()
    }

    pub fn totals(&self) -> Totals {
        Totals {
            rooms: self.rooms.len(),
            vacant_rooms: self.vacancies.len(),
            members: self.players.len(),
            holds: self.secrets.len() - self.players.len(),
            evictions: self.evictions,
        }
    }
}

fn listing(entry: &Entry) -> Listing {
    let (Blueprint { name, options, .. }, mut listing) = (&entry.blueprint, Listing::default());
    listing.name = name.to_string();
    listing.properties.clone_from(&options.properties);
    listing.capacity = options.capacity;
    listing.free = entry.free();
    listing.locked = entry.locked;
    listing
}
