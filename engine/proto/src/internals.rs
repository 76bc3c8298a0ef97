//! Private parts that the micro-benchmarks and the fuzz targets drive directly.

pub use crate::congestion::pacer::Permit;
pub use crate::digest::short_hash;
pub use crate::incoming::Origin;
pub use crate::incoming::reassembly::{Progress, Reassembly};
pub use crate::outgoing::packet::Packet;
pub use crate::sent_packets::SentPackets;
