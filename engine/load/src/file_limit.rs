//! How many sockets the players get. Each has one of their own while the limit on open files and
//! the range of ports allow it, and otherwise they share.

use crate::error::Error;
use crate::system::{MAX_SOCKETS, raise_file_limit};

/// For the standard streams, the pipes to the server, and files.
const SPARE: usize = 32;

/// Raises the limit as far as needed. Only a number that the user `asked` for can be too many.
pub fn sockets(players: usize, threads: usize, asked: Option<usize>) -> Result<usize, Error> {
    // Each thread has a poller, and opens a new socket before it closes the old one.
    let (wanted, others) = (asked.unwrap_or(MAX_SOCKETS).min(players), SPARE + 2 * threads);
    let needed = wanted + others;
    let limit = raise_file_limit(needed as u64) as usize;
    let sockets = wanted.min(limit.saturating_sub(others));
    if sockets == wanted || (asked.is_none() && sockets >= threads) {
        return Ok(sockets);
    }
    Err(Error::Run(format!(
        "{wanted} sockets need {needed} open files, and the limit is {limit}; raise it with \
         `ulimit -Hn {needed}` as root, or systemd's LimitNOFILE, or Docker's --ulimit nofile={needed}"
    )))
}
