//! A member of a room on a relay.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use drumfire::rooms::{MemberId, Request, RoomClient, RoomEvent, To};

use crate::arguments::{self, Loan, array, narrow, new_handle, required, string};
use crate::config::{self, DrumfireConfig};
use crate::events::Details;
use crate::link::{DrumfireLink, DrumfirePath, report_client, report_path, report_silence};
use crate::reason::{DrumfireReason, explain};
use crate::room_detail::DrumfireRoomDetail;
use crate::room_events::{DrumfireRoomEvent, convert};
use crate::room_request::DrumfireRoomRequest;
use crate::status::{DrumfireStatus, Failure, Outcome, call, free, lock};
use crate::text::c_text;

/// As the target of a send: every member but the sender.
pub const DRUMFIRE_OTHERS: u32 = 0;
/// As the owner of an entry: whoever is host, for DRUMFIRE_SCOPE_HOST.
pub const DRUMFIRE_HOST: u32 = 0xffff_ffff;

/// A member of a room on a server that runs `drumfire serve --game rooms`, with a connection and a
/// network thread of its own.
pub struct DrumfireRoom(Mutex<State>);

/// A room as of the last poll.
#[repr(C)]
pub struct DrumfireRoomInfo {
    /// This player.
    pub me: u32,
    /// The host.
    pub host: u32,
    /// How many are there, this player included.
    pub members: u32,
    /// The most that it takes.
    pub capacity: u32,
    pub name: [c_char; 64],
}

struct State {
    client: RoomClient,
    /// The last poll's events, and all that they point into.
    list: Vec<DrumfireRoomEvent>,
    details: Details,
    events: Vec<RoomEvent>,
}

impl State {
    fn poll(&mut self, timeout: Duration) -> Result<&[DrumfireRoomEvent], Failure> {
        self.list.clear();
        self.details.clear();
        self.events = self.client.wait(timeout)?;
        let now = Instant::now();
        // An event's bytes stay where they are when it moves, and the two lists keep in step.
        self.events.retain(|event| {
            let converted = convert(event, now, &mut self.details);
            self.list.extend(converted);
            converted.is_some()
        });
        Ok(&self.list)
    }
}

pub fn with<T: Outcome>(
    room: Option<&DrumfireRoom>,
    act: impl FnOnce(&mut RoomClient) -> T,
) -> DrumfireStatus {
    call(|| act(&mut lock(&required("room", room)?.0)?.client).into_result())
}

/// Connects as drumfire_client_connect does, and blocks until the player is in the room, which is
/// created if it does not exist. `name` has at most 63 bytes; an empty one stands for the room that
/// the ticket names. `capacity` limits a room that this call creates, or is 0 for the server's
/// limit. `profile` is up to 255 bytes that every member is shown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_join(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    name: *const c_char,
    capacity: u32,
    profile: *const u8,
    profile_size: usize,
    room: Option<&mut MaybeUninit<*mut DrumfireRoom>>,
    why_not: Option<&mut MaybeUninit<DrumfireReason>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("room", room)?;
        // SAFETY: the header's rules for text and data.
        let (address, name, profile) = unsafe {
            let profile = array("profile", profile, profile_size)?;
            (string("address", address)?, string("name", name)?, profile)
        };
        let request =
            Request::new(name).with_capacity(narrow("capacity", capacity)?).with_profile(profile);
        let client = RoomClient::join(address, config::copy(config)?, &request)
            .map_err(|error| explain(error, why_not))?;
        *out = handle(client);
        Ok(())
    })
}

fn handle(client: RoomClient) -> *mut DrumfireRoom {
    let state = State { client, list: Vec::new(), details: Details::default(), events: Vec::new() };
    Box::into_raw(Box::new(DrumfireRoom(Mutex::new(state))))
}

/// Like drumfire_room_join, for any request.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_enter(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    request: Option<&DrumfireRoomRequest>,
    room: Option<&mut MaybeUninit<*mut DrumfireRoom>>,
    why_not: Option<&mut MaybeUninit<DrumfireReason>>,
) -> DrumfireStatus {
    call(|| {
        let (out, request) = (new_handle("room", room)?, required("request", request)?);
        // SAFETY: the header's rules for text and data.
        let (address, request) = unsafe { (string("address", address)?, request.read()?) };
        let client = RoomClient::join(address, config::copy(config)?, &request);
        *out = handle(client.map_err(|error| explain(error, why_not))?);
        Ok(())
    })
}

/// Like drumfire_room_enter, but returns at once. The first event is WELCOMED, or DISCONNECTED with
/// the reason why not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_begin_enter(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    request: Option<&DrumfireRoomRequest>,
    room: Option<&mut MaybeUninit<*mut DrumfireRoom>>,
) -> DrumfireStatus {
    call(|| {
        let (out, request) = (new_handle("room", room)?, required("request", request)?);
        // SAFETY: the header's rules for text and data.
        let (address, request) = unsafe { (string("address", address)?, request.read()?) };
        *out = handle(RoomClient::begin_join(address, config::copy(config)?, &request)?);
        Ok(())
    })
}

/// Frees a room, which may be null. If the player is still in it, they leave, and this blocks while
/// their reliable data keeps arriving: see "connection.close_deadline".
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_free(room: Option<Box<DrumfireRoom>>) {
    free(room);
}

/// Like drumfire_room_join, but returns at once, even before a name has been looked up. The first
/// event is WELCOMED, or DISCONNECTED with the reason why not. To cancel, leave or free it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_begin_join(
    address: *const c_char,
    config: Option<&DrumfireConfig>,
    name: *const c_char,
    capacity: u32,
    profile: *const u8,
    profile_size: usize,
    room: Option<&mut MaybeUninit<*mut DrumfireRoom>>,
) -> DrumfireStatus {
    call(|| {
        let out = new_handle("room", room)?;
        // SAFETY: the header's rules for text and data.
        let (address, name, profile) = unsafe {
            let profile = array("profile", profile, profile_size)?;
            (string("address", address)?, string("name", name)?, profile)
        };
        let request =
            Request::new(name).with_capacity(narrow("capacity", capacity)?).with_profile(profile);
        *out = handle(RoomClient::begin_join(address, config::copy(config)?, &request)?);
        Ok(())
    })
}

/// Lends all that has happened since the last poll, until the next poll or the free. If nothing
/// has, it first waits for up to `timeout_ms`; a game loop passes 0.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_poll(
    room: Option<&DrumfireRoom>,
    timeout_ms: u32,
    events: Option<&mut MaybeUninit<*const DrumfireRoomEvent>>,
    count: Option<&mut MaybeUninit<usize>>,
) -> DrumfireStatus {
    call(|| {
        let loan = Loan::new("events", events, count)?;
        let mut state = lock(&required("room", room)?.0)?;
        loan.lend(state.poll(Duration::from_millis(timeout_ms.into()))?);
        Ok(())
    })
}

/// The rest of an event. `event` must point into the array that the last poll lent, not to a copy.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_detail(
    room: Option<&DrumfireRoom>,
    event: *const DrumfireRoomEvent,
    detail: Option<&mut MaybeUninit<DrumfireRoomDetail>>,
) -> DrumfireStatus {
    call(|| {
        let State { list, details, events, .. } = &mut *lock(&required("room", room)?.0)?;
        let index =
            event.addr().wrapping_sub(list.as_ptr().addr()) / size_of::<DrumfireRoomEvent>();
        if !list.get(index).is_some_and(|lent| ptr::eq(lent, event)) {
            return Err(Failure::argument("event is not one that the last poll lent"));
        }
        required("detail", detail)?.write(DrumfireRoomDetail::of(&events[index], details));
        Ok(())
    })
}

/// Copies and queues a message for one member, or for DRUMFIRE_OTHERS, until the flush. On a
/// sequenced or reliable-latest channel it supersedes only this player's messages with the same
/// target and `key` (to 65535).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_room_send(
    room: Option<&DrumfireRoom>,
    to: u32,
    channel: u32,
    key: u32,
    data: *const u8,
    size: usize,
) -> DrumfireStatus {
    with(room, |room| {
        let to =
            if to == DRUMFIRE_OTHERS { To::Others } else { To::Member(MemberId::from_bits(to)) };
        // SAFETY: the header's rule for data.
        let data = unsafe { array("data", data, size) }?;
        Ok(room.send_keyed(to, arguments::channel(channel)?, narrow("key", key)?, data)?)
    })
}

/// Sends what has been queued. Call it once a tick.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_flush(room: Option<&DrumfireRoom>) -> DrumfireStatus {
    with(room, RoomClient::flush)
}

/// Flushes and leaves, without waiting. DISCONNECTED follows.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_leave(room: Option<&DrumfireRoom>) -> DrumfireStatus {
    with(room, RoomClient::leave)
}

/// The room's name, size and host.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_info(
    room: Option<&DrumfireRoom>,
    info: Option<&mut MaybeUninit<DrumfireRoomInfo>>,
) -> DrumfireStatus {
    with(room, |client| {
        let room = client.room();
        required("info", info)?.write(DrumfireRoomInfo {
            me: room.me().map_or(0, MemberId::to_bits),
            host: room.host().map_or(0, MemberId::to_bits),
            members: room.members().len() as u32,
            capacity: room.capacity().into(),
            name: c_text(room.name()),
        });
        Ok(())
    })
}

/// The state of the link to the relay, as drumfire_client_link gives it.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_link(
    room: Option<&DrumfireRoom>,
    tick_us: u32,
    link: Option<&mut MaybeUninit<DrumfireLink>>,
) -> DrumfireStatus {
    with(room, |room| report_client(room.connection(), tick_us, link))
}

/// The microseconds since the relay was last heard, as drumfire_client_silence gives them.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_silence(
    room: Option<&DrumfireRoom>,
    silence_us: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    with(room, |room| report_silence(room.connection().link(), silence_us))
}

/// The datagram size and the parity on the path to the relay.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_room_path(
    room: Option<&DrumfireRoom>,
    path: Option<&mut MaybeUninit<DrumfirePath>>,
) -> DrumfireStatus {
    with(room, |room| report_path(room.connection().link(), path))
}
