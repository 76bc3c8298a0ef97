//! Game `rooms`: the [`Relay`] that `drumfire serve` runs by default, and its client.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use drumfire::rooms::{Request, RoomClient, RoomEvent, To};
//! use drumfire::{Channel, Config};
//!
//! let request = Request::new("harbour").with_profile(b"Ada");
//! let mut client = RoomClient::join("127.0.0.1:7777", Config::default(), &request)?;
//! client.send(To::Others, Channel::ORDERED, b"hello")?;
//! client.flush();
//! for event in client.wait(Duration::from_secs(1))? {
//!     if let RoomEvent::Message { from, data, .. } = event {
//!         println!("{from} sent {} bytes", data.len());
//!     }
//! }
//! # Ok::<(), drumfire::Error>(())
//! ```
//!
//! [`RoomClient`] has a connection of its own. With a [`ThreadlessClient`](drumfire_core::ThreadlessClient),
//! use [`Request::apply`] and a [`Room`]. A connection is in one room from its start to its end.

mod client;
mod relay;

pub use drumfire_proto::rooms::{
    Command, Denial, Departure, Dismissal, Entry, Key, Listing, Member, MemberId, Owner, Page,
    Query, Request, Room, RoomEvent, RoomLimit, Scope, Secret, To,
};

pub use self::client::RoomClient;
pub use self::relay::{Origin, Relay, RelayConfig, RelayHandle, RelayHooks, RoomStatus};
