//! Minting tickets, for a backend that is not written in Rust.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::time::{Duration, SystemTime};

use drumfire::{Ticket, TicketKey};

use crate::arguments::{array, parse, put, string};
use crate::status::{DrumfireStatus, Failure, call};
use crate::text::c_text;

/// What a backend hands to a player, over a secure channel, for drumfire_config_set_pass.
#[repr(C)]
pub struct DrumfirePass {
    pub text: [c_char; 768],
}

/// Seals a ticket with a "drumfire-ticket-key-1-...", which must never be shipped to players. It is
/// good for `lifetime_seconds` on servers whose "tickets.audience" is `audience`. `room` names the
/// one room that the player may join, or is empty. Each name has at most 63 bytes, and `data` is up
/// to 127 bytes for the game.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_ticket_mint(
    key: *const c_char,
    account: u64,
    audience: *const c_char,
    lifetime_seconds: u32,
    room: *const c_char,
    data: *const u8,
    size: usize,
    pass: Option<&mut MaybeUninit<DrumfirePass>>,
) -> DrumfireStatus {
    call(|| {
        // SAFETY: the header's rules for text and data.
        let (key, audience, room, data) = unsafe {
            let (key, audience) = (string("key", key)?, string("audience", audience)?);
            (key, audience, string("room", room)?, array("data", data, size)?)
        };
        let expires = SystemTime::now() + Duration::from_secs(lifetime_seconds.into());
        let ticket = Ticket::new(account, audience, expires).with_room(room).with_data(data);
        let minted = parse::<TicketKey>(key)?.mint(&ticket).map_err(Failure::argument)?;
        put("pass", pass, DrumfirePass { text: c_text(minted.reveal()) })
    })
}
