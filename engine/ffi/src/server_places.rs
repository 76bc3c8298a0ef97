//! The places that a server keeps for players who may come back.

use drumfire::PlayerId;

use crate::server::{DrumfireServer, with};
use crate::status::{DrumfireStatus, Failure};

/// Keeps the place of a player who is JOINING or CONNECTED in the last poll, under that player's id.
/// Until it is released it counts toward "limits.max_players" even if they have gone, and a drain
/// waits for it. It returns NOT_CONNECTED if they have no place.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_keep_place(
    server: Option<&DrumfireServer>,
    player: u64,
) -> DrumfireStatus {
    with(server, |state| {
        let join = state.events.joins.get(&PlayerId::from_bits(player));
        let join =
            join.ok_or_else(|| Failure::argument("the player did not join in the last poll"))?;
        state.places.insert(player, join.keep_place().ok_or(drumfire::SendError::NotConnected)?);
        Ok(())
    })
}

/// Lets a player who is JOINING into a kept place, even if the server is full or draining. The place
/// stays kept. Close any earlier connection that has it.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_accept_into(
    server: Option<&DrumfireServer>,
    player: u64,
    place: u64,
) -> DrumfireStatus {
    with(server, |state| {
        let place =
            state.places.get(&place).ok_or_else(|| Failure::argument("no such place is kept"))?;
        state.server.sender().accept_into(PlayerId::from_bits(player), place);
        Ok(())
    })
}

/// Stops keeping a place. It does nothing for one that is not kept.
#[unsafe(no_mangle)]
pub extern "C" fn drumfire_server_release_place(
    server: Option<&DrumfireServer>,
    place: u64,
) -> DrumfireStatus {
    with(server, |state| {
        state.places.remove(&place);
        Ok(())
    })
}
