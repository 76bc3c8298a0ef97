//! A room's state, its list, the host's powers, and the further ways of sending.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use drumfire::rooms::{Command, Key, MemberId, Owner, Query, Scope, To};

use crate::arguments::{self, array, narrow, put, required, string};
use crate::events::start;
use crate::room::{DRUMFIRE_HOST, DrumfireRoom, with};
use crate::room_request::{self, DrumfireProperty};
use crate::status::{DrumfireStatus, Failure};
use crate::text::c_text;

/// As the expected version of a write: whichever the entry has.
pub const DRUMFIRE_ANY_VERSION: u64 = 0x7fff_ffff_ffff_ffff;

/// Whose state a member writes.
#[repr(u32)]
pub enum DrumfireScope {
    /// The room's: it stays when the writer leaves, and any member may change it.
    Room = 0,
    /// The writer's own: it leaves with them.
    Me = 1,
    /// The host's: only whoever is host may change it, and it stays. Its owner is DRUMFIRE_HOST.
    Host = 2,
}

/// The commands of drumfire_room_command. All but the first two are for the host.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum DrumfireRoomCommand {
    /// Starts taking what is sent to a group, from 0 to 255.
    Subscribe = 0,
    /// Stops that.
    Unsubscribe = 1,
    /// Removes a member, who may join again.
    Kick = 2,
    /// Removes a member, and refuses their account, or else their address, from now on.
    Ban = 3,
    /// With 1, closes the room to newcomers; with 0, opens it again.
    Lock = 4,
    /// Makes another member the host.
    HandOver = 5,
    /// Changes the most members that the room takes; 0 is the server's limit. Nobody is removed.
    SetCapacity = 6,
    /// With 1, puts the room on the public list; with 0, takes it off.
    SetListed = 7,
}

/// A property or a retained message.
#[repr(C)]
pub struct DrumfireEntry {
    /// 0 if there is none.
    pub version: u64,
    /// Lent until the next poll or the free.
    pub data: *const u8,
    pub size: usize,
    /// Who wrote it.
    pub by: u32,
}

/// What a player needs in order to come back, or to invite others.
#[repr(C)]
pub struct DrumfireRoomStanding {
    /// This player's right to return. Save it where a restarted game finds it.
    pub secret: [c_char; 40],
    /// A private room's join code, or else empty.
    pub code: [c_char; 16],
    pub locked: bool,
}

fn queue(
    room: Option<&DrumfireRoom>,
    number: Option<&mut MaybeUninit<u32>>,
    command: impl FnOnce() -> Result<Command, Failure>,
) -> DrumfireStatus {
    let number = number.map(|number| number.write(0));
    with(room, |room| {
        let given = room.command(&command()?)?;
        if let Some(number) = number {
            *number = given;
        }
        Ok(())
    })
}

/// # Safety
/// The header's rule for text, but `name` may be null.
unsafe fn key(name: *const c_char, retained: u32) -> Result<Key, Failure> {
    // SAFETY: the caller vouches for it.
    Ok(if name.is_null() { retained.into() } else { unsafe { string("name", name) }?.into() })
}

fn write(scope: u32, key: Key, value: Option<&[u8]>, expected: u64) -> Result<Command, Failure> {
    let scope = match scope {
        _ if scope == DrumfireScope::Room as u32 => Scope::Room,
        _ if scope == DrumfireScope::Me as u32 => Scope::Me,
        _ if scope == DrumfireScope::Host as u32 => Scope::Host,
        _ => return Err(Failure::argument(format_args!("there is no scope {scope}"))),
    };
    let expected = (expected != DRUMFIRE_ANY_VERSION).then_some(expected);
    Ok(Command::Write { scope, key, value: value.map(|value| value.to_vec().into()), expected })
}

/// Queues a write of up to 16 KiB, until the flush: of the property `name`, or if that is null, of
/// the retained message `retained`. `scope` is a DrumfireScope. It is denied unless the entry has the
/// version `expected`, where 0 means that there is no entry, or that is DRUMFIRE_ANY_VERSION.
/// `command`, which may be null, gets the number that ANSWERED will carry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_set(
    room: Option<&DrumfireRoom>,
    scope: u32,
    name: *const c_char,
    retained: u32,
    data: *const u8,
    size: usize,
    expected: u64,
    command: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    queue(room, command, || {
        // SAFETY: the header's rules for text and data.
        let (key, value) = unsafe { (key(name, retained)?, array("data", data, size)?) };
        write(scope, key, Some(value), expected)
    })
}

/// Like drumfire_room_set, but removes the entry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_remove(
    room: Option<&DrumfireRoom>,
    scope: u32,
    name: *const c_char,
    retained: u32,
    expected: u64,
    command: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    queue(room, command, || write(scope, unsafe { key(name, retained) }?, None, expected))
}

/// For the host: sets a property of the room, of up to 64 bytes, and makes it one of the eight that
/// the list shows. `command` is as for drumfire_room_set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_set_listed_property(
    room: Option<&DrumfireRoom>,
    name: *const c_char,
    data: *const u8,
    size: usize,
    command: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    queue(room, command, || {
        // SAFETY: the header's rules for text and data.
        let (name, value) = unsafe { (string("name", name)?, array("data", data, size)?) };
        Ok(Command::SetListedProperty { name: name.into(), value: Some(value.to_vec().into()) })
    })
}

/// For the host: removes a listed property, which leaves room for another among the eight.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_remove_listed_property(
    room: Option<&DrumfireRoom>,
    name: *const c_char,
    command: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    queue(room, command, || {
        // SAFETY: the header's rule for text.
        let name = unsafe { string("name", name) }?;
        Ok(Command::SetListedProperty { name: name.into(), value: None })
    })
}

/// Whether the room is on the public list, as of the last poll.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_is_listed(
    room: Option<&DrumfireRoom>,
    listed: Option<&mut MaybeUninit<bool>>,
) -> DrumfireStatus {
    with(room, |client| put("listed", listed, client.room().is_listed()))
}

/// An entry as of the last poll, named as for drumfire_room_set. `owner` is a member, 0 for the
/// room, or DRUMFIRE_HOST.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_get(
    room: Option<&DrumfireRoom>,
    owner: u32,
    name: *const c_char,
    retained: u32,
    entry: Option<&mut MaybeUninit<DrumfireEntry>>,
) -> DrumfireStatus {
    with(room, |client| {
        let owner = match owner {
            0 => Owner::Room,
            DRUMFIRE_HOST => Owner::HOST,
            member => Owner::Member(MemberId::from_bits(member)),
        };
        // SAFETY: the header's rule for text.
        let found = client.room().get(owner, unsafe { key(name, retained) }?);
        let (version, value, by) = found
            .map_or((0, &[][..], 0), |entry| (entry.version, &entry.value, entry.by.to_bits()));
        put("entry", entry, DrumfireEntry { version, data: start(value), size: value.len(), by })
    })
}

/// Queues a request for a page of the public rooms, which comes as LISTED: those with all of up to
/// eight `properties`, and if `only_open`, unlocked and with a free slot. `limit` is up to 50, or 0.
/// `after` is 0, or the last page's `next`. `command` is as for drumfire_room_set.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_list(
    room: Option<&DrumfireRoom>,
    properties: *const DrumfireProperty,
    property_count: usize,
    only_open: bool,
    limit: u32,
    after: u64,
    command: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    queue(room, command, || {
        // SAFETY: the header's rules for text and data.
        let properties = unsafe { room_request::properties(properties, property_count) }?;
        let mut query = Query::new().with_limit(narrow("limit", limit)?).after(after);
        for (name, value) in properties {
            query = query.with_property(name, value);
        }
        Ok(Command::List(if only_open { query.open() } else { query }))
    })
}

/// Queues a DrumfireRoomCommand, with its group, member, number or flag. `command` is as for
/// drumfire_room_set.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_command(
    room: Option<&DrumfireRoom>,
    kind: u32,
    argument: u32,
    command: Option<&mut MaybeUninit<u32>>,
) -> DrumfireStatus {
    use DrumfireRoomCommand::*;
    let kinds = [Subscribe, Unsubscribe, Kick, Ban, Lock, HandOver, SetCapacity, SetListed];
    let member = MemberId::from_bits(argument);
    queue(room, command, || match kinds.into_iter().find(|known| *known as u32 == kind) {
        Some(Subscribe) => Ok(Command::Subscribe(narrow("group", argument)?)),
        Some(Unsubscribe) => Ok(Command::Unsubscribe(narrow("group", argument)?)),
        Some(Kick) => Ok(Command::Kick(member)),
        Some(Ban) => Ok(Command::Ban(member)),
        Some(Lock) => Ok(Command::Lock(argument != 0)),
        Some(HandOver) => Ok(Command::HandOver(member)),
        Some(SetCapacity) => Ok(Command::SetCapacity(narrow("capacity", argument)?)),
        Some(SetListed) => Ok(Command::SetListed(argument != 0)),
        None => Err(Failure::argument(format_args!("there is no command {kind}"))),
    })
}

/// Like drumfire_room_send, for whoever is host when the relay passes the message on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_send_host(
    room: Option<&DrumfireRoom>,
    channel: u32,
    key: u32,
    data: *const u8,
    size: usize,
) -> DrumfireStatus {
    with(room, |room| {
        // SAFETY: the header's rule for data.
        let data = unsafe { array("data", data, size) }?;
        Ok(room.send_keyed(To::Host, arguments::channel(channel)?, narrow("key", key)?, data)?)
    })
}

/// Like drumfire_room_send, for the other members who subscribe to a group, from 0 to 255.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_send_group(
    room: Option<&DrumfireRoom>,
    group: u32,
    channel: u32,
    key: u32,
    data: *const u8,
    size: usize,
) -> DrumfireStatus {
    with(room, |room| {
        let to = To::Group(narrow("group", group)?);
        // SAFETY: the header's rule for data.
        let data = unsafe { array("data", data, size) }?;
        Ok(room.send_keyed(to, arguments::channel(channel)?, narrow("key", key)?, data)?)
    })
}

/// Like drumfire_room_send, for up to 255 members. On a sequenced channel, all lists are one target.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_send_many(
    room: Option<&DrumfireRoom>,
    members: *const u32,
    member_count: usize,
    channel: u32,
    key: u32,
    data: *const u8,
    size: usize,
) -> DrumfireStatus {
    with(room, |room| {
        // SAFETY: the header's rule for data.
        let (members, data) =
            unsafe { (array("members", members, member_count)?, array("data", data, size)?) };
        let members: Vec<_> = members.iter().copied().map(MemberId::from_bits).collect();
        Ok(room.send_many(&members, arguments::channel(channel)?, narrow("key", key)?, data)?)
    })
}

/// This player's secret, and the room's code and lock, as of the last poll.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_standing(
    room: Option<&DrumfireRoom>,
    standing: Option<&mut MaybeUninit<DrumfireRoomStanding>>,
) -> DrumfireStatus {
    with(room, |client| {
        let room = client.room();
        required("standing", standing)?.write(DrumfireRoomStanding {
            secret: room.secret().map_or([0; 40], c_text),
            code: c_text(room.code().unwrap_or("")),
            locked: room.is_locked(),
        });
        Ok(())
    })
}
