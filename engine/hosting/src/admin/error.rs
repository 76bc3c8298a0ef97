//! Why an operator's request failed.

use std::io;
use std::path::PathBuf;

use drumfire_core::PlayerId;

use crate::admin::ban_list::{BanTarget, Network};

/// Why an operator's request failed. The server goes on as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AdminError {
    /// The player has left, or never was there.
    #[error("there is no player {0}")]
    NoSuchPlayer(PlayerId),
    /// No ban has exactly this target.
    #[error("there is no ban on {0}")]
    NoSuchBan(BanTarget),
    /// The player has no account, and a ban on their address would close others too.
    #[error(
        "player {player} has no account, and {others} more play from their address: kick them, or \
         ban them all with --address {network}"
    )]
    SharedAddress {
        /// Who was to be banned.
        player: PlayerId,
        /// Their address.
        network: Network,
        /// How many others are there.
        others: usize,
    },
    /// A text, a time or a count is out of its range.
    #[error("{0}")]
    OutOfRange(String),
    /// A shard has stopped, or is stuck.
    #[error("the server's threads do not answer")]
    NoAnswer,
    /// The ban file could not be read or replaced, or is not one.
    #[error("cannot use the ban file {}: {cause}", path.display())]
    BanFile {
        /// Which.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
    /// The socket could not be made, or reached.
    #[error("cannot use the admin socket {}: {cause}", path.display())]
    Socket {
        /// Which.
        path: PathBuf,
        /// Why.
        cause: io::Error,
    },
    /// The server at the other end of the socket failed, in these words.
    #[error("{0}")]
    Remote(String),
}
