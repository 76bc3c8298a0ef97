//! Every way into a room, as plain data.

use std::ffi::c_char;
use std::time::Duration;

use drumfire::rooms::Request;

use crate::arguments::{array, narrow, parse, string};
use crate::status::Failure;

/// Asks for a slot in a room. Zero every field that you do not need. `capacity`, `listed`,
/// `properties`, `hold_ms` and `linger_ms` describe the room if this request creates it.
#[repr(C)]
pub struct DrumfireRoomRequest {
    /// A DrumfireRoomMode.
    pub mode: u32,
    /// 0 for the server's limit.
    pub capacity: u32,
    /// How long the room holds the slot of a member who lost their connection.
    pub hold_ms: u32,
    /// How long the room outlives its last member.
    pub linger_ms: u32,
    /// The room's name, the join code or the secret, as the mode says. Null is empty.
    pub name: *const c_char,
    /// Up to 255 bytes that every member is shown.
    pub profile: *const u8,
    pub profile_size: usize,
    /// Up to eight, which the list shows and filters by, and which only the host may change.
    pub properties: *const DrumfireProperty,
    pub property_count: usize,
    /// Whether the room is on the public list.
    pub listed: bool,
}

/// Which room a request leads to.
#[repr(u32)]
#[derive(Clone, Copy)]
pub enum DrumfireRoomMode {
    /// The one of that name, which is created if need be.
    JoinOrCreate = 0,
    /// A new one of that name.
    Create = 1,
    /// The one of that name, which must exist.
    Existing = 2,
    /// A listed one with a free slot, the properties, and the capacity if given; or else a new one.
    Quick = 3,
    /// A new one that others enter with the code from drumfire_room_standing.
    Private = 4,
    /// The private one with that code.
    ByCode = 5,
    /// One of the player's own, to list the others from.
    Lobby = 6,
    /// The one that holds a slot for that secret, from drumfire_room_standing.
    Returning = 7,
}

/// A listed property: a name of at most 63 bytes, and a value of at most 64.
#[repr(C)]
pub struct DrumfireProperty {
    pub name: *const c_char,
    pub value: *const u8,
    pub size: usize,
}

/// # Safety
/// The header's rules for text and data, for the array and for all that it points to.
pub unsafe fn properties<'a>(
    start: *const DrumfireProperty,
    count: usize,
) -> Result<Vec<(&'a str, &'a [u8])>, Failure> {
    // SAFETY: the caller vouches for all of these.
    unsafe {
        let read = |property: &DrumfireProperty| {
            let name = string("a property's name", property.name)?;
            Ok((name, array("its value", property.value, property.size)?))
        };
        array("properties", start, count)?.iter().map(read).collect()
    }
}

impl DrumfireRoomRequest {
    /// # Safety
    /// The header's rules for text and data, for all that it points to.
    pub unsafe fn read(&self) -> Result<Request, Failure> {
        use DrumfireRoomMode::*;
        // SAFETY: the caller vouches for all of these.
        let (name, profile, properties) = unsafe {
            let name = if self.name.is_null() { "" } else { string("name", self.name)? };
            let profile = array("profile", self.profile, self.profile_size)?;
            (name, profile, properties(self.properties, self.property_count)?)
        };
        let modes = [JoinOrCreate, Create, Existing, Quick, Private, ByCode, Lobby, Returning];
        let mut request = match modes.into_iter().find(|mode| *mode as u32 == self.mode) {
            Some(JoinOrCreate) => Request::new(name),
            Some(Create) => Request::create(name),
            Some(Existing) => Request::existing(name),
            Some(Quick) => Request::quick(),
            Some(Private) => Request::private(),
            Some(ByCode) => Request::by_code(name),
            Some(Lobby) => Request::lobby(),
            Some(Returning) => Request::returning(parse(name)?),
            None => return Err(Failure::argument(format_args!("there is no mode {}", self.mode))),
        };
        if self.listed {
            request = request.listed();
        }
        for (name, value) in properties {
            request = request.with_property(name, value);
        }
        Ok(request
            .with_capacity(narrow("capacity", self.capacity)?)
            .with_profile(profile)
            .with_hold(Duration::from_millis(self.hold_ms.into()))
            .with_linger(Duration::from_millis(self.linger_ms.into())))
    }
}
