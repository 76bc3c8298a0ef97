//! Turning what the game names into addresses.

use std::net::{SocketAddr, ToSocketAddrs};

use crate::Error;

/// At least one address.
pub fn resolve(address: impl ToSocketAddrs) -> Result<Vec<SocketAddr>, Error> {
    drumfire_udp::resolve(address).map_err(Error::Resolve)
}
