//! A multi-core UDP game server engine under a plain tick loop.
//!
//! ```no_run
//! use drumfire::{Channel, Config, Event, Server, Ticker};
//!
//! let mut server = Server::bind("[::]:7777", Config::default())?;
//! let mut ticker = Ticker::hz(30);
//! loop {
//!     for event in &server.poll()? {
//!         if let Event::Message { data, .. } = event {
//!             server.broadcast(Channel::ORDERED, data)?;
//!         }
//!     }
//!     server.flush();
//!     ticker.wait();
//! }
//! # Ok::<(), drumfire::Error>(())
//! ```
//!
//! Start with [`Server`] and [`Client`]. Both hand over a [`Frame`] of [`Event`]s, send on
//! [`Channel`]s, and take a [`Config`].

mod address;
mod client;
mod config;
mod environment;
mod error;
#[doc(hidden)]
pub mod gateway;
mod memory_account;
mod metric;
mod monitor;
pub mod operator;
pub mod plan;
pub mod rooms;
mod runtime;
mod server;
mod ticker;
mod traces;
mod virtual_network;

#[cfg(feature = "admin")]
pub mod admin;
#[cfg(feature = "beacon")]
pub mod beacon;
#[cfg(feature = "files")]
#[doc(hidden)]
pub mod files;
#[cfg(feature = "fleet")]
pub mod fleet;
#[cfg(all(fuzzing, feature = "beacon", feature = "fleet", feature = "metrics"))]
pub mod fuzzing;
#[cfg(feature = "hosting")]
pub mod hosting;
#[cfg(feature = "metrics")]
pub mod metrics;
#[doc(hidden)]
pub mod secrecy;
#[cfg(feature = "settings")]
pub mod settings;
#[cfg(feature = "simulator")]
#[doc(hidden)]
pub mod simulator;
#[cfg(feature = "testing")]
pub mod testing;

pub use bytes::Bytes;
#[doc(inline)]
pub use drumfire_proto::{
    Channel, ChannelSpec, ConfigError, Delivery, Event, Events, Frame, Join, KeptPlace, Limit,
    LinkStats, Message, MintError, ParseKeyError, Pass, PlayerId, PublicKey, Reason, Recipient,
    Refusal, SendError, ServerKey, Ticket, TicketKey,
};

pub use crate::client::{Client, ThreadlessClient};
pub use crate::config::Config;
pub use crate::environment::{Environment, Thread};
pub use crate::error::{Error, SettingsError};
pub use crate::memory_account::MemoryAccount;
pub use crate::metric::{Buckets, Metric, MetricValue, Samples};
pub use crate::monitor::{Limits, Monitor, Stats};
pub use crate::server::{Inbox, InboxId, PlayerData, Sender, Server};
pub use crate::ticker::Ticker;
