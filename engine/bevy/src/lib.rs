//! A [drumfire] back end for [bevy_replicon]. `docs/guide/bevy.md` is the guide.
//!
//! Add [`DrumfirePlugins`] after replicon's. Then a [`DrumfireServer`] resource is a running server,
//! and a [`DrumfireClient`] resource is a connection.
#![cfg_attr(
    not(all(feature = "client", feature = "server")),
    allow(dead_code, reason = "each side uses its own half of what the two share")
)]

mod channels;
#[cfg(feature = "client")]
mod client;
pub mod code;
mod error;
mod limits;
mod meter;
mod outbox;
#[cfg(feature = "server")]
mod server;

use bevy::app::{PluginGroup, PluginGroupBuilder};
pub use drumfire;

#[cfg(feature = "client")]
pub use crate::client::{
    Announcement, Disconnected, Draining, DrumfireClient, DrumfireClientPlugin,
};
pub use crate::error::Error;
pub use crate::limits::Limits;
#[cfg(feature = "server")]
pub use crate::server::{
    ClientLeft, DrumfireServer, DrumfireServerPlugin, JoinFailed, JoinRequest, Player,
};

/// The server's plugin and the client's, as far as the crate's features have them.
#[derive(Debug)]
pub struct DrumfirePlugins;

impl PluginGroup for DrumfirePlugins {
    fn build(self) -> PluginGroupBuilder {
        let group = PluginGroupBuilder::start::<Self>();
        #[cfg(feature = "server")]
        let group = group.add(DrumfireServerPlugin);
        #[cfg(feature = "client")]
        let group = group.add(DrumfireClientPlugin);
        group
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide/bevy.md")]
struct Manual;
