//! A server's backpressure, and its ways to end a connection or all of them.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use drumfire::{Limit, PlayerId, Sender};

use crate::arguments::put;
use crate::server::{DrumfireServer, end_player, with};
use crate::status::DrumfireStatus;

/// What made a send return FULL.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrumfireLimit {
    /// No send has.
    None = 0,
    /// The player's channel holds its budget.
    ChannelBudget = 1,
    /// The server is short of "limits.memory", and the player's channel holds its share of it.
    ServerMemory = 2,
}

/// Which limit refused the last send that met one.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_limit_met(
    server: Option<&DrumfireServer>,
    limit: Option<&mut MaybeUninit<DrumfireLimit>>,
) -> DrumfireStatus {
    with(server, |state| {
        let met = match state.server.sender().limit_met() {
            None => DrumfireLimit::None,
            Some(Limit::ServerMemory) => DrumfireLimit::ServerMemory,
            Some(_) => DrumfireLimit::ChannelBudget,
        };
        put("limit", limit, met)
    })
}

/// Stops taking a player's reliable messages, from the flush on. Their own sends are FULL once their
/// queue has filled. Their unreliable messages still arrive.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_pause(
    server: Option<&DrumfireServer>,
    player: u64,
) -> DrumfireStatus {
    with(server, |state| state.server.sender().pause(PlayerId::from_bits(player)))
}

/// Undoes drumfire_server_pause, from the flush on.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_resume(
    server: Option<&DrumfireServer>,
    player: u64,
) -> DrumfireStatus {
    with(server, |state| state.server.sender().resume(PlayerId::from_bits(player)))
}

/// Like drumfire_server_close, but what is queued for the player is dropped. It also cuts short a
/// close that has begun.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn drumfire_server_abort(
    server: Option<&DrumfireServer>,
    player: u64,
    code: u32,
    text: *const c_char,
) -> DrumfireStatus {
    // SAFETY: the header's rule for text.
    unsafe { end_player(server, player, code, text, Sender::abort) }
}

/// Drains, and takes no more messages from any player. When it returns, the next poll has their last
/// ones, and the game can still answer them.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_stop_receiving(
    server: Option<&DrumfireServer>,
) -> DrumfireStatus {
    with(server, |state| state.server.stop_receiving())
}

/// Flushes, stops receiving and begins to close every player, without waiting. Polls then lend the
/// last messages, receipts and disconnections, and after those return STOPPED.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_shutdown(server: Option<&DrumfireServer>) -> DrumfireStatus {
    with(server, |state| state.server.shutdown())
}
