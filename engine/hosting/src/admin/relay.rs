//! The relay's rooms, as an operator sees them.

use drumfire_core::PlayerId;
use drumfire_rooms::{Member, MemberId, RelayHandle, RoomStatus};

use super::listing::{AbsentInfo, MemberInfo, RoomInfo, Rooms};

impl Rooms for RelayHandle {
    fn rooms(&self) -> Vec<RoomInfo> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let present = |(player, member): &(PlayerId, Member)| MemberInfo {
            id: player.to_bits(),
            account: member.account(),
            profile: text(member.profile()),
            member: member.id().to_bits(),
        };
        let absent = |member: &Member| AbsentInfo {
            member: member.id().to_bits(),
            account: member.account(),
            profile: text(member.profile()),
        };
        let property = |(name, value): (String, Vec<u8>)| (name, text(&value));
        let room = |room: RoomStatus| RoomInfo {
            name: room.name,
            capacity: room.capacity.into(),
            members: room.members.iter().map(present).collect(),
            absent: room.absent.iter().map(absent).collect(),
            host: room.host.map(MemberId::to_bits),
            code: room.code,
            locked: room.locked,
            listed: room.listed,
            properties: room.properties.into_iter().map(property).collect(),
        };
        RelayHandle::rooms(self).into_iter().map(room).collect()
    }

    fn room_of(&self, player: PlayerId) -> Option<String> {
        RelayHandle::room_of(self, player)
    }
}
