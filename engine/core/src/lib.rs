//! drumfire's runtime: [`Server`], [`Client`], and the threads and stages under them.
//!
//! Games name the crate `drumfire`, which re-exports all of this.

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
mod runtime;
#[doc(hidden)]
pub mod secrecy;
mod server;
#[cfg(feature = "simulator")]
#[doc(hidden)]
pub mod simulator;
#[cfg(feature = "testing")]
pub mod testing;
mod ticker;
mod traces;
mod virtual_network;

pub use bytes::Bytes;
#[doc(inline)]
pub use drumfire_proto::{
    Channel, ChannelSpec, ConfigError, Delivery, Event, Events, Frame, Join, KeptSlot, Limit,
    LinkStats, Message, MintError, ParseKeyError, Pass, PlayerId, Progress, PublicKey, Reason,
    Recipient, Refusal, SendError, ServerKey, Ticket, TicketKey,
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
