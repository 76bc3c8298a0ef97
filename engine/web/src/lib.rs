//! Lets browsers join a [`drumfire::Server`], beside its native players.
//!
//! The [`Gateway`] carries drumfire's own datagrams over WebTransport, and over WebSocket where that
//! is missing or UDP is blocked. The game sees ordinary players. `docs/operate/web.md` has the rest.
//!
//! ```no_run
//! use drumfire::{Config, Server};
//! use drumfire_web::{Gateway, WebConfig};
//!
//! let server = Server::bind("[::]:7777", Config::default())?;
//! let gateway = Gateway::start(&server, "[::]:8080", WebConfig::default().with_root("site"))?;
//! println!("play at {}", gateway.url());
//! # Ok::<(), drumfire::Error>(())
//! ```

mod admission;
mod certificate;
mod config;
mod counters;
mod description;
mod files;
mod gateway;
mod http;
mod origins;
mod outlets;
mod proxies;
mod routes;
mod session;
#[cfg(feature = "settings")]
mod settings;
mod shared;
mod sockets;
mod warning;
mod websocket;
mod webtransport;

pub use self::config::{WebConfig, WebSettings};
pub use self::gateway::Gateway;
#[cfg(feature = "settings")]
pub use self::settings::{check_web, serve_web};
