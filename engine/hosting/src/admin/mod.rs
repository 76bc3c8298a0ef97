//! Running a live server: seeing who is on it, removing and banning players, and a log of who came
//! and went. It works for any game, and is what `drumfire admin` talks to.
//!
//! The packet path only adds each datagram's size to a count. The log keeps the name of each player's room.
//!
//! ```no_run
//! use drumfire::admin::Admin;
//! use drumfire::{Config, Server};
//!
//! let mut server = Server::bind("[::]:7777", Config::default())?;
//! let admin = Admin::new(&mut server).with_ban_file("bans.json")?;
//! let _log = admin.log_players()?;
//! let _socket = admin.listen("admin.sock")?;
//! // The game's loop goes here.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod ban_file;
mod ban_list;
pub(crate) mod bans;
mod error;
mod handle;
mod listing;
#[cfg(not(unix))]
mod no_socket;
mod player_log;
mod protocol;
mod relay;
#[cfg(unix)]
mod socket;

pub use self::ban_list::{Ban, BanTarget, Network, ParseNetworkError};
pub use self::error::AdminError;
pub use self::handle::Admin;
pub use self::listing::{AbsentInfo, MemberInfo, PlayerInfo, PlayerRates, RoomInfo, Rooms, Top};
#[cfg(not(unix))]
pub use self::no_socket::{AdminSocket, call};
pub use self::player_log::PlayerLog;
pub use self::protocol::{Banned, Request};
#[cfg(all(unix, feature = "hosting"))]
pub(crate) use self::socket::check_path;
#[cfg(unix)]
pub use self::socket::{AdminSocket, call};
