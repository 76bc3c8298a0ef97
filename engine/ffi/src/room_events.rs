//! A room's events as plain data.

use std::ptr;
use std::time::Instant;

use drumfire::rooms::{Departure, Key, Member, RoomEvent};

use crate::events::{Details, start};
use crate::link::micros;
use crate::reason::DrumfireReason;
use crate::room_detail::DrumfireRoomLimit;

/// Something that happened in a room. Fields that its kind does not name are zero, but `data` is
/// never null. drumfire_room_detail gives the rest.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DrumfireRoomEvent {
    pub kind: DrumfireRoomEventKind,
    /// Ids rise in the order of joining, from 1, and a room never uses one twice.
    pub member: u32,
    pub channel: u32,
    /// The sender's key.
    pub key: u32,
    /// The account that the member's ticket vouches for, if `has_account`.
    pub account: u64,
    /// How long before the poll the message reached the socket, in microseconds.
    pub age_us: u64,
    pub data: *const u8,
    pub size: usize,
    pub reason: *const DrumfireReason,
    pub departure: DrumfireDeparture,
    pub has_account: bool,
    /// Whether the message was addressed to this member: alone, in a list, or as the host.
    pub direct: bool,
}

/// The kinds of room event. Skip kinds that you do not know.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrumfireRoomEventKind {
    /// The first event: `member` is this player. JOINED follows for each who was there before.
    Welcomed = 1,
    /// Another `member` is in the room: `account`, and their unchecked profile in `data` and `size`.
    Joined = 2,
    /// A `member` is gone: the same as for JOINED, and `departure`.
    Left = 3,
    /// `member` is host from now on.
    HostChanged = 4,
    /// A message from `member`: `channel`, `key`, `direct`, `data`, `size`, `age_us`.
    Message = 5,
    /// A channel that was full has room again: `channel`.
    Writable = 6,
    /// The connection has ended: `reason`.
    Disconnected = 7,
    /// A `member` lost their connection, and the room holds their slot.
    Away = 8,
    /// A `member` who was away has returned.
    Back = 9,
    /// The host has closed the room to newcomers.
    Locked = 10,
    /// The host has opened it again.
    Unlocked = 11,
    /// `member` wrote a property or a retained message: `key`, `data`, `size`, and the detail. A
    /// newcomer gets one for each entry.
    Changed = 12,
    /// The relay has carried out a command, or denied it: see the detail. After a denial as over a
    /// limit, `key` is the DrumfireRoomLimit, and `data` and `size` are a sentence that names it.
    Answered = 13,
    /// A page of the list of rooms: see the detail.
    Listed = 14,
    /// Text from whoever runs the server, in `data` and `size`, with no zero byte at its end.
    Announcement = 15,
    /// The server takes no new players, and will shut down. `age_us` is how long members may go on,
    /// or UINT64_MAX if the server does not say.
    Draining = 16,
    /// The room's capacity or listing has changed: see drumfire_room_info and drumfire_room_is_listed.
    Reconfigured = 17,
}

/// How a member came to be gone.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrumfireDeparture {
    /// They closed their connection.
    Quit = 0,
    /// Their connection timed out or failed.
    Lost = 1,
    /// They could not keep up with the room's reliable messages.
    TooSlow = 2,
    /// The relay closed them for any other cause.
    Removed = 3,
    /// The host removed them.
    Kicked = 4,
    /// The host removed them for good.
    Banned = 5,
}

pub fn convert(
    event: &RoomEvent,
    now: Instant,
    details: &mut Details,
) -> Option<DrumfireRoomEvent> {
    use DrumfireRoomEvent as Converted;
    use DrumfireRoomEventKind as Kind;
    Some(match event {
        RoomEvent::Welcomed { me, .. } => Converted::new(Kind::Welcomed, me.to_bits(), &[]),
        RoomEvent::Joined { member, .. } => Converted::about(Kind::Joined, member),
        RoomEvent::Left { member, departure, .. } => Converted {
            departure: match departure {
                Departure::Quit => DrumfireDeparture::Quit,
                Departure::Lost => DrumfireDeparture::Lost,
                Departure::TooSlow => DrumfireDeparture::TooSlow,
                Departure::Kicked => DrumfireDeparture::Kicked,
                Departure::Banned => DrumfireDeparture::Banned,
                _ => DrumfireDeparture::Removed,
            },
            ..Converted::about(Kind::Left, member)
        },
        RoomEvent::HostChanged { host, .. } => {
            Converted::new(Kind::HostChanged, host.to_bits(), &[])
        }
        RoomEvent::Message { from, direct, channel, key, data, arrived, .. } => Converted {
            channel: channel.id().into(),
            key: (*key).into(),
            direct: *direct,
            age_us: micros(now.saturating_duration_since(*arrived)),
            ..Converted::new(Kind::Message, from.to_bits(), data)
        },
        RoomEvent::Writable { channel, .. } => {
            Converted { channel: channel.id().into(), ..Converted::new(Kind::Writable, 0, &[]) }
        }
        RoomEvent::Disconnected { reason, .. } => Converted {
            reason: details.keep(reason.into()),
            ..Converted::new(Kind::Disconnected, 0, &[])
        },
        RoomEvent::Away { member, .. } => Converted::new(Kind::Away, member.to_bits(), &[]),
        RoomEvent::Back { member, .. } => Converted::new(Kind::Back, member.to_bits(), &[]),
        RoomEvent::Locked { locked: true, .. } => Converted::new(Kind::Locked, 0, &[]),
        RoomEvent::Locked { .. } => Converted::new(Kind::Unlocked, 0, &[]),
        RoomEvent::Changed { key, value, by, .. } => Converted {
            key: if let Key::Retained(key) = key { *key } else { 0 },
            ..Converted::new(Kind::Changed, by.to_bits(), value.as_deref().unwrap_or_default())
        },
        RoomEvent::Reconfigured { .. } => Converted::new(Kind::Reconfigured, 0, &[]),
        RoomEvent::Answered { limit: Some(limit), .. } => {
            let sentence = limit.to_string().into_bytes();
            Converted {
                key: DrumfireRoomLimit::from(*limit) as u32,
                size: sentence.len(),
                data: details.keep_array(sentence),
                ..Converted::new(Kind::Answered, 0, &[])
            }
        }
        RoomEvent::Answered { .. } => Converted::new(Kind::Answered, 0, &[]),
        RoomEvent::Listed { .. } => Converted::new(Kind::Listed, 0, &[]),
        RoomEvent::Announcement { text, .. } => {
            Converted::new(Kind::Announcement, 0, text.as_bytes())
        }
        RoomEvent::Draining { time_left, .. } => Converted {
            age_us: time_left.map_or(u64::MAX, micros),
            ..Converted::new(Kind::Draining, 0, &[])
        },
        _ => return None,
    })
}

impl DrumfireRoomEvent {
    fn new(kind: DrumfireRoomEventKind, member: u32, data: &[u8]) -> DrumfireRoomEvent {
        DrumfireRoomEvent {
            kind,
            member,
            channel: 0,
            key: 0,
            account: 0,
            age_us: 0,
            data: start(data),
            size: data.len(),
            reason: ptr::null(),
            departure: DrumfireDeparture::Quit,
            has_account: false,
            direct: false,
        }
    }

    fn about(kind: DrumfireRoomEventKind, member: &Member) -> DrumfireRoomEvent {
        DrumfireRoomEvent {
            account: member.account().unwrap_or(0),
            has_account: member.account().is_some(),
            ..DrumfireRoomEvent::new(kind, member.id().to_bits(), member.profile())
        }
    }
}
