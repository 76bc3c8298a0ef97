//! What a room's events say beyond the fields of `DrumfireRoomEvent`, which never changes.

use std::ffi::c_char;
use std::ptr;

use drumfire::rooms::{Denial, Key, Listing, Owner, RoomEvent, RoomLimit};

use crate::events::{Details, start};
use crate::room_request::DrumfireProperty;
use crate::text::c_text;

/// The rest of a room event. Fields that its kind does not name are zero.
#[repr(C)]
pub struct DrumfireRoomDetail {
    /// CHANGED: the entry's version from now on.
    pub version: u64,
    /// LISTED: the `after` of the next page, or 0 on the last.
    pub next: u64,
    /// LISTED: the page, which lasts as long as the event.
    pub rooms: *const DrumfireListing,
    pub room_count: usize,
    /// ANSWERED and LISTED: the number that the command was given.
    pub command: u32,
    /// ANSWERED: how it went.
    pub denial: DrumfireDenial,
    /// CHANGED: the member who owns the entry, 0 for the room, or DRUMFIRE_HOST.
    pub owner: u32,
    /// MESSAGE: the group that it was sent to, if `has_group`.
    pub group: u32,
    /// CHANGED: the property's name, if `is_property`. Otherwise it is the retained message with the
    /// event's `key`.
    pub name: [c_char; 64],
    pub is_property: bool,
    /// CHANGED: whether the entry is gone.
    pub removed: bool,
    pub has_group: bool,
    /// DISCONNECTED: whether reliable data to or from the relay was left behind.
    pub data_left: bool,
}

/// Why the relay did not carry out a command.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrumfireDenial {
    /// It did.
    None = 0,
    /// The relay does not know the command, or this library does not know its answer.
    Unsupported = 1,
    /// The command, the scope or the listed property is the host's alone.
    NotHost = 2,
    /// The target is no other member, or is away or idle and so cannot be host.
    NoSuchMember = 3,
    /// The entry has another version than the expected one.
    Conflict = 4,
    /// It would pass a limit, which the event names.
    OverLimit = 5,
    /// The target's ticket names the room, or they are the host whom the sender stands in for; the
    /// room cannot be listed; or the game's hook refused.
    Forbidden = 6,
}

/// The limit behind DRUMFIRE_DENIAL_OVER_LIMIT.
#[repr(u32)]
pub enum DrumfireRoomLimit {
    /// There was none, or the relay does not say.
    None = 0,
    /// "rooms.member_state".
    MemberState = 1,
    /// "rooms.state".
    RoomState = 2,
    /// The state of all rooms: a quarter of "limits.memory".
    ServerState = 3,
    /// 64 bytes for a listed property.
    ListedValue = 4,
    /// Eight listed properties.
    ListedProperties = 5,
    /// 256 bans.
    Bans = 6,
    /// "rooms.capacity".
    Capacity = 7,
}

impl From<RoomLimit> for DrumfireRoomLimit {
    fn from(limit: RoomLimit) -> DrumfireRoomLimit {
        match limit {
            RoomLimit::MemberState => DrumfireRoomLimit::MemberState,
            RoomLimit::RoomState => DrumfireRoomLimit::RoomState,
            RoomLimit::ServerState => DrumfireRoomLimit::ServerState,
            RoomLimit::ListedValue => DrumfireRoomLimit::ListedValue,
            RoomLimit::ListedProperties => DrumfireRoomLimit::ListedProperties,
            RoomLimit::Bans => DrumfireRoomLimit::Bans,
            RoomLimit::Capacity => DrumfireRoomLimit::Capacity,
            _ => DrumfireRoomLimit::None,
        }
    }
}

/// A room on the public list. Its name and properties are other players' unchecked bytes.
#[repr(C)]
pub struct DrumfireListing {
    pub properties: *const DrumfireProperty,
    pub property_count: usize,
    pub capacity: u32,
    pub free_places: u32,
    pub name: [c_char; 64],
    pub locked: bool,
}

impl DrumfireRoomDetail {
    /// It points into `event` and `details`.
    pub fn of(event: &RoomEvent, details: &mut Details) -> DrumfireRoomDetail {
        let mut detail = DrumfireRoomDetail {
            version: 0,
            next: 0,
            rooms: ptr::null(),
            room_count: 0,
            command: 0,
            denial: DrumfireDenial::None,
            owner: 0,
            group: 0,
            name: [0; 64],
            is_property: false,
            removed: false,
            has_group: false,
            data_left: false,
        };
        match event {
            RoomEvent::Message { group: Some(group), .. } => {
                detail.group = (*group).into();
                detail.has_group = true;
            }
            RoomEvent::Changed { owner, key, value, version, .. } => {
                detail.version = *version;
                detail.removed = value.is_none();
                if let Owner::Member(member) = owner {
                    detail.owner = member.to_bits();
                }
                if let Key::Property(name) = key {
                    detail.name = c_text(name);
                    detail.is_property = true;
                }
            }
            RoomEvent::Answered { command, outcome, .. } => {
                detail.command = *command;
                detail.denial = outcome.err().map_or(DrumfireDenial::None, denial);
            }
            RoomEvent::Listed { command, page, .. } => {
                let rooms: Vec<_> = page.rooms.iter().map(|room| listing(room, details)).collect();
                detail.command = *command;
                detail.next = page.next.unwrap_or(0);
                detail.room_count = rooms.len();
                detail.rooms = details.keep_array(rooms);
            }
            RoomEvent::Disconnected { data_left, .. } => detail.data_left = *data_left,
            _ => {}
        }
        detail
    }
}

fn denial(denial: Denial) -> DrumfireDenial {
    match denial {
        Denial::NotHost => DrumfireDenial::NotHost,
        Denial::NoSuchMember => DrumfireDenial::NoSuchMember,
        Denial::Conflict => DrumfireDenial::Conflict,
        Denial::OverLimit => DrumfireDenial::OverLimit,
        Denial::Forbidden => DrumfireDenial::Forbidden,
        _ => DrumfireDenial::Unsupported,
    }
}

fn listing(room: &Listing, details: &mut Details) -> DrumfireListing {
    let property = |(name, value): &(String, Vec<u8>)| DrumfireProperty {
        name: details.keep(c_text::<64>(name)).cast(),
        value: start(value),
        size: value.len(),
    };
    let properties: Vec<_> = room.properties.iter().map(property).collect();
    DrumfireListing {
        property_count: properties.len(),
        properties: details.keep_array(properties),
        capacity: room.capacity.into(),
        free_places: room.free.into(),
        name: c_text(&room.name),
        locked: room.locked,
    }
}
