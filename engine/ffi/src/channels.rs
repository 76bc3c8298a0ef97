//! Calls on one channel of a connection: its room in a tick, cancelling, and a large message's progress.

use std::mem::MaybeUninit;
use std::time::Duration;

use drumfire::{PlayerId, Progress, SendError};

use crate::arguments::{self, put, required};
use crate::client::{self, DrumfireClient};
use crate::server::{self, DrumfireServer};
use crate::status::{DrumfireStatus, Failure};

/// How many more bytes this channel can send to a player in a tick of `tick_us`, and have arrive
/// promptly. What waits on channels of lower priority does not count.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_sendable(
    server: Option<&DrumfireServer>,
    player: u64,
    channel: u32,
    tick_us: u32,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    server::with(server, |state| {
        let (player, tick) = (PlayerId::from_bits(player), Duration::from_micros(tick_us.into()));
        let sendable = state.server.sender().sendable(player, arguments::channel(channel)?, tick);
        put("bytes", bytes, sendable.ok_or(SendError::NotConnected)? as u64)
    })
}

/// Drops what this channel has queued for a player and not sent, from the flush on. That includes
/// the rest of a large message, of which the player's game then gets nothing.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_cancel(
    server: Option<&DrumfireServer>,
    player: u64,
    channel: u32,
) -> DrumfireStatus {
    server::with(server, |state| {
        state.server.sender().cancel(PlayerId::from_bits(player), arguments::channel(channel)?);
        Ok(())
    })
}

/// How many bytes have arrived of the reliable message that a player is in the middle of on this
/// channel, and its size. Both are 0 between messages.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_progress(
    server: Option<&DrumfireServer>,
    player: u64,
    channel: u32,
    received: Option<&mut MaybeUninit<u64>>,
    total: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    server::with(server, |state| {
        let (player, channel) = (PlayerId::from_bits(player), arguments::channel(channel)?);
        report(state.server.sender().progress(player, channel), received, total)
    })
}

/// As drumfire_server_sendable, while connected.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_sendable(
    client: Option<&DrumfireClient>,
    channel: u32,
    tick_us: u32,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    client::with(client, |client| {
        let tick = Duration::from_micros(tick_us.into());
        let sendable = client.sendable(arguments::channel(channel)?, tick);
        put("bytes", bytes, sendable.ok_or(SendError::NotConnected)? as u64)
    })
}

/// As drumfire_server_cancel.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_cancel(
    client: Option<&DrumfireClient>,
    channel: u32,
) -> DrumfireStatus {
    client::with(client, |client| {
        client.cancel(arguments::channel(channel)?);
        Ok(())
    })
}

/// As drumfire_server_progress, for a message from the server.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_client_progress(
    client: Option<&DrumfireClient>,
    channel: u32,
    received: Option<&mut MaybeUninit<u64>>,
    total: Option<&mut MaybeUninit<u64>>,
) -> DrumfireStatus {
    client::with(client, |client| {
        report(client.progress(arguments::channel(channel)?), received, total)
    })
}

fn report(
    progress: Option<Progress>,
    received: Option<&mut MaybeUninit<u64>>,
    total: Option<&mut MaybeUninit<u64>>,
) -> Result<(), Failure> {
    let (received, total) = (required("received", received)?, required("total", total)?);
    received.write(progress.map_or(0, |progress| progress.received as u64));
    total.write(progress.map_or(0, |progress| progress.total as u64));
    Ok(())
}
