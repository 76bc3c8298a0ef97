//! A region's name and the address of its beacon, as a user writes them.

use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;

use super::DEFAULT_PORT;

/// A beacon to ping, parsed from `[NAME=]HOST[:PORT]` or made with [`Region::new`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    name: String,
    host: String,
    port: u16,
}

/// Text that does not name a [`Region`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not [NAME=]HOST[:PORT]: {cause}")]
pub struct RegionError {
    text: String,
    cause: &'static str,
}

impl Region {
    /// A region whose beacon is at `host`, which is a DNS name or an IP address.
    pub fn new(name: impl Into<String>, host: impl Into<String>, port: u16) -> Self {
        Self { name: name.into(), host: host.into(), port }
    }

    /// The region's name. One parsed without a name goes by its address, as written.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The beacon's DNS name or IP address.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The beacon's port.
    pub fn port(&self) -> u16 {
        self.port
    }
}

impl From<SocketAddr> for Region {
    fn from(address: SocketAddr) -> Self {
        Self::new(address.to_string(), address.ip().to_string(), address.port())
    }
}

impl FromStr for Region {
    type Err = RegionError;

    fn from_str(text: &str) -> Result<Self, RegionError> {
        let refuse = |cause| RegionError { text: text.to_owned(), cause };
        let (name, address) = text.split_once('=').unwrap_or((text, text));
        let (name, address) = (name.trim(), address.trim());
        let (host, port) = split_address(address).map_err(refuse)?;
        if host.is_empty() || host.contains(|c: char| c.is_whitespace() || "/=[]".contains(c)) {
            return Err(refuse("the host is not a name or an IP address"));
        }
        if name.is_empty() {
            return Err(refuse("the name is empty"));
        }
        Ok(Self::new(name, host, port))
    }
}

fn split_address(address: &str) -> Result<(&str, u16), &'static str> {
    if address.parse::<Ipv6Addr>().is_ok() {
        return Ok((address, DEFAULT_PORT));
    }
    let (host, rest) = match address.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').ok_or("the bracket is not closed")?,
        None => address.split_at(address.find(':').unwrap_or(address.len())),
    };
    match rest.strip_prefix(':').map(str::parse) {
        None if rest.is_empty() => Ok((host, DEFAULT_PORT)),
        Some(Ok(port @ 1..)) => Ok((host, port)),
        _ => Err("the port is not a number from 1 to 65535"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_address_is_read() {
        for (text, name, host, port) in [
            ("eu.example", "eu.example", "eu.example", 3075),
            ("eu=eu.example:9", "eu", "eu.example", 9),
            (" west europe = 127.0.0.1 ", "west europe", "127.0.0.1", 3075),
            ("::1", "::1", "::1", 3075),
            ("six=[::1]", "six", "::1", 3075),
            ("[::1]:9", "[::1]:9", "::1", 9),
        ] {
            assert_eq!(text.parse(), Ok(Region::new(name, host, port)));
        }
    }

    #[test]
    fn a_fault_is_named() {
        for (text, cause) in [
            ("", "host"),
            ("eu=", "host"),
            ("a=b=c", "host"),
            ("=host", "name is empty"),
            ("host:", "port"),
            ("host:0", "port"),
            ("host:65536", "port"),
            ("udp://host", "port"),
            ("[::1]9", "port"),
            ("[::1", "bracket"),
        ] {
            assert!(text.parse::<Region>().unwrap_err().cause.contains(cause), "{text:?}");
        }
    }
}
