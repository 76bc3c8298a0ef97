//! The slots that a server keeps for players who may come back.

use drumfire::PlayerId;

use crate::server::{DrumfireServer, with};
use crate::status::{DrumfireStatus, Failure};

/// Keeps the slot of a player who is JOINING or CONNECTED in the last poll, under that player's id.
/// Until it is released it counts toward "limits.max_players" even if they have gone, and a drain
/// waits for it. It returns NOT_CONNECTED if they have no slot.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_keep_slot(
    server: Option<&DrumfireServer>,
    player: u64,
) -> DrumfireStatus {
    with(server, |state| {
        let join = state.events.joins.get(&PlayerId::from_bits(player));
        let join =
            join.ok_or_else(|| Failure::argument("the player did not join in the last poll"))?;
        state.slots.insert(player, join.keep_slot().ok_or(drumfire::SendError::NotConnected)?);
        Ok(())
    })
}

/// Lets a player who is JOINING into a kept slot, even if the server is full or draining. The slot
/// stays kept. Close any earlier connection that has it.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_accept_into(
    server: Option<&DrumfireServer>,
    player: u64,
    slot: u64,
) -> DrumfireStatus {
    with(server, |state| {
        let slot =
            state.slots.get(&slot).ok_or_else(|| Failure::argument("no such slot is kept"))?;
        state.server.sender().accept_into(PlayerId::from_bits(player), slot);
        Ok(())
    })
}

/// Stops keeping a slot. It does nothing for one that is not kept.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_release_slot(
    server: Option<&DrumfireServer>,
    slot: u64,
) -> DrumfireStatus {
    with(server, |state| drop(state.slots.remove(&slot)))
}
