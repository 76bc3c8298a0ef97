//! Finding the nearest region, by PlayFab's QoS protocol as Thundernetes serves it.
//!
//! A request is 2 to 32 bytes that begin `FF FF`; the reply is the same bytes beginning `00 00`.
//! Each region runs a [`Beacon`], and a player's game calls [`ping`].

mod ping;
mod region;
pub(crate) mod responder;

pub use ping::{Measurement, Unreachable, ping};
pub use region::{Region, RegionError};
pub use responder::Beacon;
#[cfg(feature = "metrics")]
pub(crate) use responder::Tally;

/// The port on which PlayFab's clients look for a beacon.
pub const DEFAULT_PORT: u16 = 3075;

const REQUEST_PREFIX: [u8; 2] = [0xFF, 0xFF];
const REPLY_PREFIX: [u8; 2] = [0x00, 0x00];
const MAX_REQUEST_BYTES: usize = 32;
