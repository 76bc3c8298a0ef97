//! The bytes on the wire, as `docs/reference/protocol.md` gives them. Decoders return `None` for anything
//! malformed and allocate nothing.

pub mod ack;
pub mod announcement;
pub mod bytes;
pub mod capabilities;
mod close;
pub mod handshake;
pub mod header;
pub mod item;
pub mod parity;
pub mod reset;

#[cfg(test)]
mod tests;
#[cfg(test)]
mod vectors;

/// The smallest datagram limit: what every IPv4 host must accept, less the largest headers.
pub(crate) const MIN_DATAGRAM: usize = 508;
/// Where a connection begins by default: what nearly every path and tunnel carries.
pub const BASE_DATAGRAM: usize = 1200;
/// The largest datagram limit: an Ethernet frame less the IPv6 and UDP headers.
pub(crate) const MAX_DATAGRAM: usize = 1452;
