//! What the server shows the game of its clients.

use bevy::prelude::*;
use drumfire::{Join, PlayerId, Reason};

/// Who a client is. It is on the client's entity from the start, beside replicon's
/// `ConnectedClient`.
#[derive(Component, Clone, Debug)]
#[component(immutable)]
#[non_exhaustive]
pub struct Player {
    /// The engine's name for the connection, which is also its `NetworkId`.
    pub id: PlayerId,
    /// The address, the join data and the ticket.
    pub join: Join,
}

/// Triggered for each join to a server [that vets them](drumfire::Config::with_vetting). Answer with
/// [`accept`](crate::DrumfireServer::accept) or [`reject`](crate::DrumfireServer::reject), in that
/// frame or a later one. There is no entity yet.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct JoinRequest {
    /// Who.
    pub player: PlayerId,
    /// The address, the join data and the ticket.
    pub join: Join,
}

/// Triggered when the player of a [`JoinRequest`] gives up, is lost or is turned down.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct JoinFailed {
    /// Who.
    pub player: PlayerId,
    /// Why.
    pub reason: Reason,
}

/// Triggered just before a client's entity is despawned, unless the game despawned it. The last
/// messages of a client who leaves reach the game before it.
#[derive(EntityEvent, Clone, Debug)]
#[non_exhaustive]
pub struct ClientLeft {
    /// The client.
    pub entity: Entity,
    /// Why.
    pub reason: Reason,
}

/// Tells the game that a client has left, and despawns it.
pub(super) fn remove_client(commands: &mut Commands, entity: Entity, reason: Reason) {
    commands.queue(move |world: &mut World| {
        if world.get_entity(entity).is_ok() {
            world.trigger(ClientLeft { entity, reason });
            // An observer may have despawned it.
            _ = world.try_despawn(entity);
        }
    });
}
