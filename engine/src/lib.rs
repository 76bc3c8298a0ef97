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

#[doc(inline)]
pub use drumfire_core::*;
#[cfg(feature = "admin")]
#[doc(inline)]
pub use drumfire_hosting::admin;
#[cfg(feature = "beacon")]
#[doc(inline)]
pub use drumfire_hosting::beacon;
#[cfg(feature = "files")]
#[doc(hidden)]
pub use drumfire_hosting::files;
#[cfg(feature = "fleet")]
#[doc(inline)]
pub use drumfire_hosting::fleet;
#[cfg(all(fuzzing, feature = "beacon", feature = "hosting"))]
pub use drumfire_hosting::fuzzing;
#[cfg(feature = "hosting")]
#[doc(inline)]
pub use drumfire_hosting::hosting;
#[cfg(feature = "metrics")]
#[doc(inline)]
pub use drumfire_hosting::metrics;
#[cfg(feature = "settings")]
#[doc(inline)]
pub use drumfire_hosting::settings;
#[doc(inline)]
pub use drumfire_rooms as rooms;
