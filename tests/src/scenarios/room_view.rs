//! What a game knows of its room if it goes by events alone.

use std::collections::{BTreeMap, BTreeSet};

use drumfire::rooms::{Key, MemberId, Owner, RoomEvent};

#[derive(Debug, Default, PartialEq)]
pub struct View {
    pub members: BTreeSet<MemberId>,
    pub away: BTreeSet<MemberId>,
    pub host: Option<MemberId>,
    pub state: BTreeMap<(Owner, Key), (u64, Vec<u8>)>,
}

impl View {
    /// No event may repeat or contradict another. `last_version` is that of the last change.
    pub fn apply(&mut self, event: &RoomEvent, last_version: &mut u64) {
        match event.clone() {
            RoomEvent::Welcomed { me, host, .. } => {
                self.members = [me].into();
                self.host = Some(host);
            }
            RoomEvent::Joined { member, .. } => assert!(self.members.insert(member.id())),
            RoomEvent::Left { member, .. } => {
                assert!(self.members.remove(&member.id()));
                self.away.remove(&member.id());
                self.state.retain(|(owner, _), _| *owner != Owner::Member(member.id()));
            }
            RoomEvent::Away { member, .. } => assert!(self.away.insert(member)),
            RoomEvent::Back { member, .. } => assert!(self.away.remove(&member)),
            RoomEvent::HostChanged { host, .. } => self.host = Some(host),
            RoomEvent::Changed { owner, key, value, version, .. } => {
                assert!(*last_version < version);
                *last_version = version;
                match value {
                    Some(value) => _ = self.state.insert((owner, key), (version, value.to_vec())),
                    None => assert!(self.state.remove(&(owner, key)).is_some()),
                }
            }
            _ => {}
        }
    }
}
