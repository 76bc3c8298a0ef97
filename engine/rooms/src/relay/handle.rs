//! What other threads can see of a relay.

use std::sync::Arc;

use drumfire_core::PlayerId;

use super::directory::Summary;
use super::shared::Shared;
use crate::{Member, MemberId};

/// A view of a [`Relay`](super::Relay) for any thread. No call waits for the relay's workers.
#[derive(Clone, Debug)]
pub struct RelayHandle(pub(crate) Arc<Shared>);

/// One room, as [`RelayHandle::rooms`] found it. Its name, properties and profiles are players' own text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RoomStatus {
    /// Its name.
    pub name: String,
    /// The most members that it takes.
    pub capacity: u16,
    /// Those who are connected, by rising member id.
    pub members: Vec<(PlayerId, Member)>,
    /// Those whose slots are held, by rising member id.
    pub absent: Vec<Member>,
    /// Who has the host's powers. While all members are absent, it is whoever had them last.
    pub host: Option<MemberId>,
    /// What a private room is joined with.
    pub code: Option<String>,
    /// Whether the host has closed it to newcomers.
    pub locked: bool,
    /// Whether it is on the public list.
    pub listed: bool,
    /// Its listed properties, by name.
    pub properties: Vec<(String, Vec<u8>)>,
}

impl RelayHandle {
    /// Every room, by name.
    pub fn rooms(&self) -> Vec<RoomStatus> {
        // Profiles are copied after the lock is released.
        let mut rooms = self.0.directory.lock().summaries();
        rooms.sort_by(|a, b| a.blueprint.name.cmp(&b.blueprint.name));
        let status = |Summary { blueprint, host, locked, members }| {
            let (mut present, mut absent) = (Vec::new(), Vec::new());
            for (player, member) in members {
                match player {
                    Some(player) => present.push((player, Member::clone(&member))),
                    None => absent.push(Member::clone(&member)),
                }
            }
            RoomStatus {
                name: blueprint.name.to_string(),
                capacity: blueprint.options.capacity,
                members: present,
                absent,
                host,
                code: Some(blueprint.code).filter(|code| !code.is_empty()),
                locked,
                listed: blueprint.options.listed,
                properties: blueprint.options.properties,
            }
        };
        rooms.into_iter().map(status).collect()
    }

    /// The name of the room that a player is in. The lobby is no room.
    pub fn room_of(&self, player: PlayerId) -> Option<String> {
        self.0.directory.lock().room_of(player).map(|name| name.to_string())
    }
}
