//! drumfire's client for Rust games built for `wasm32-unknown-unknown`. It joins a server through
//! the server's gateway, over WebTransport or else WebSocket.
//!
//! [`Client`] and [`rooms::RoomClient`] have the calls of their native namesakes, except those that
//! would block, and every other type is the one that the crate `drumfire` exports. The npm package
//! is a layer over this crate.

mod client;
mod config;
mod driver;
mod link;
pub mod rooms;

pub use drumfire_proto::{
    Channel, ChannelSpec, ConfigError, Delivery, Event, Events, Frame, LinkStats, Message,
    ParseKeyError, Pass, Progress, PublicKey, Reason, Refusal, SendError,
};

pub use crate::client::Client;
pub use crate::config::Config;
pub use crate::link::{Gateway, Transport};
