//! From a first datagram to keys: a stateless cookie proves the address, then Noise agrees on keys.

pub mod cookie;
pub mod dialer;
pub mod listener;
mod noise;
mod queue;
pub mod reset;

use super::credentials::ticket::Ticket;
use super::keys::Secret;
use super::wire::handshake::TransportParameters;

/// What a handshake yields.
pub struct Established {
    pub connection: u32,
    pub sending: Secret,
    pub receiving: Secret,
    pub peer: TransportParameters,
    /// The lower of the two ends' limits, which the handshake's own datagrams have tried.
    pub max_datagram: u16,
    pub ticket: Option<Ticket>,
}

redacted_debug!(Established, connection);
