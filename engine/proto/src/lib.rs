//! drumfire's protocol, free of sockets, clocks and threads: bytes, time and randomness are
//! arguments. The server, the clients and the simulator all run this one implementation.
//!
//! Games name the crate `drumfire`, which re-exports the types at this crate's root. The modules
//! are for drumfire's own crates, and may change in any release.
#![allow(missing_docs, reason = "the modules' plain fields and accessors need none")]

#[macro_use]
pub mod config;
#[macro_use]
mod redact;

pub mod channel;
pub mod command_batch;
pub mod congestion;
pub mod connection;
pub mod context;
pub mod counters;
pub mod entropy;
pub mod event_batch;
pub mod fairness;
pub mod frame;
pub mod handshake;
pub mod internals;
pub mod keys;
pub mod link_model;
pub mod message;
pub mod outgoing;
pub mod player;
pub mod prefetch;
pub mod reason;
pub mod rooms;
pub mod session;
pub mod slots;
pub mod sorting;
pub mod time;
pub mod wire;

mod ack_tracker;
mod buffer_pool;
mod credentials;
mod digest;
mod error;
mod incoming;
mod link_stats;
mod loss_estimate;
mod memory;
mod pauses;
mod progress;
mod recipient;
mod sendable;
mod sent_packets;
mod slab;
mod spares;

pub use crate::channel::{Channel, ChannelSpec, Delivery};
pub use crate::config::{Config, ConfigError};
pub use crate::credentials::secrets::{ParseKeyError, PublicKey, ServerKey};
pub use crate::credentials::ticket::{MintError, Pass, Ticket, TicketKey};
pub use crate::error::{Limit, SendError};
pub use crate::frame::{Event, Events, Frame};
pub use crate::link_stats::LinkStats;
pub use crate::message::Message;
pub use crate::player::{Join, PlayerId};
pub use crate::progress::Progress;
pub use crate::reason::{Reason, Refusal};
pub use crate::recipient::Recipient;
pub use crate::slots::KeptSlot;
