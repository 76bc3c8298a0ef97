//! The server's resource. `plugin.rs` has the systems that run it.

mod events;
mod plugin;
mod session;

use std::collections::BTreeMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use bevy::ecs::entity::EntityHashMap;
use bevy::platform::cell::SyncCell;
use bevy::prelude::*;
use bevy_replicon::prelude::RepliconChannels;
use drumfire::{Config, PlayerId, Server};

pub use self::events::{ClientLeft, JoinFailed, JoinRequest, Player};
pub use self::plugin::DrumfireServerPlugin;
use self::session::Session;
use crate::channels::ChannelMap;
use crate::code::Close;
use crate::error::Error;

/// A server. Insert it to start; it removes itself once it has [stopped](Self::stop).
///
/// Removing or replacing it stops the server too. But that frame waits for the clients' answers.
#[derive(Resource)]
pub struct DrumfireServer {
    engine: SyncCell<Server>,
    address: SocketAddr,
    channels: ChannelMap,
    sessions: BTreeMap<PlayerId, Session>,
    players: EntityHashMap<PlayerId>,
    /// Whether replicon has been told of it.
    started: bool,
    phase: Phase,
    dropped: u64,
}

/// Each `Duration` is the time spent in the phase.
#[derive(Clone, Copy, Debug)]
enum Phase {
    Running,
    /// The game has asked for a stop, and replicon's next tick is awaited.
    Stopping(Duration),
    /// The backlogs are going to the engine.
    Flushing(Duration),
    /// The engine is telling the clients.
    Closing,
    /// The engine has had its last event.
    Closed,
}

impl DrumfireServer {
    /// Binds the address and starts the engine's threads. Call it after the game has registered its
    /// messages and events.
    pub fn bind(
        address: impl ToSocketAddrs,
        config: Config,
        channels: &RepliconChannels,
    ) -> Result<DrumfireServer, Error> {
        let channels = ChannelMap::new(channels)?;
        let engine = Server::bind(address, channels.define(config))?;
        Ok(DrumfireServer {
            address: engine.local_addr(),
            engine: SyncCell::new(engine),
            channels,
            sessions: BTreeMap::new(),
            players: EntityHashMap::default(),
            started: false,
            phase: Phase::Running,
            dropped: 0,
        })
    }

    /// The address that was bound, with its port if that was left to the system.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Lets in the player of a [`JoinRequest`].
    pub fn accept(&mut self, player: PlayerId) {
        self.engine.get().sender().accept(player);
    }

    /// Lets the player of a [`JoinRequest`] into a [kept slot](drumfire::Join::keep_slot), even if
    /// the server is full or draining.
    pub fn accept_into(&mut self, player: PlayerId, slot: &drumfire::KeptSlot) {
        self.engine.get().sender().accept_into(player, slot);
    }

    /// Turns down the player of a [`JoinRequest`]. They are told the code and the first 255 bytes of
    /// the text.
    pub fn reject(&mut self, player: PlayerId, code: u32, text: &str) {
        self.engine.get().sender().reject(player, code, text);
    }

    /// A `DisconnectRequest` with a reason: closes after all that has been sent to the client up to
    /// replicon's next tick, for which it waits a second at most. They are told the code and the first
    /// 255 bytes of the text, and their further messages are ignored.
    pub fn disconnect(&mut self, client: Entity, code: u32, text: &str) {
        if let Some(session) =
            self.players.get(&client).and_then(|player| self.sessions.get_mut(player))
        {
            session.dismiss(Close::new(code, text));
        }
    }

    /// Stops over the next frames, and blocks none. The clients get all that has been sent up to
    /// replicon's next tick, and then [`Reason::Shutdown`](drumfire::Reason::Shutdown). When the state
    /// becomes `ServerState::Stopped`, this resource is gone and the port is free.
    pub fn stop(&mut self) {
        if let Phase::Running = self.phase {
            self.phase = Phase::Stopping(Duration::ZERO);
        }
    }

    /// The bytes of reliable messages that wait outside the engine, for all clients and in both
    /// directions. [`Limits`](crate::Limits) bounds it.
    pub fn backlog(&self) -> usize {
        self.sessions.values().map(Session::backlog).sum()
    }

    /// How many unreliable messages were over [`messages_per_frame`](crate::Limits::messages_per_frame).
    pub fn dropped_messages(&self) -> u64 {
        self.dropped
    }

    /// The engine's server, for its key, monitor, links, announcements and drain. Leave polling,
    /// sending and closing to the plugin.
    pub fn engine(&mut self) -> &mut Server {
        self.engine.get()
    }

    fn abort_unsent(&mut self) {
        for session in self.sessions.values_mut().filter(|session| session.has_unsent()) {
            session.abort(self.engine.get().sender(), &Close::backlog());
        }
    }
}

/// A shutdown would tell those with a backlog that nothing was left behind.
impl Drop for DrumfireServer {
    fn drop(&mut self) {
        self.abort_unsent();
    }
}
