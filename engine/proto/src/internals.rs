//! Private parts that the micro-benchmarks and the fuzz targets drive directly, and a stand-in
//! for the shard or client that would own them.

pub use crate::congestion::pacer::Permit;
pub use crate::digest::short_hash;
pub use crate::incoming::Origin;
pub use crate::incoming::reassembly::{Progress, Reassembly};
pub use crate::outgoing::packet::Packet;
pub use crate::sent_packets::SentPackets;

use crate::Config;
use crate::connection::Side;
use crate::context::{Context, ProtocolConfig, ThreadState};
use crate::entropy::Entropy;
use crate::event_batch::EventBatch;
use crate::time::Time;

/// All that a server's connection borrows from its shard.
pub struct Surroundings {
    pub protocol: ProtocolConfig,
    pub thread: ThreadState,
    pub events: EventBatch,
}

impl Surroundings {
    const MEMORY_BYTES: usize = 64 << 20;

    pub fn new(config: &Config) -> Surroundings {
        Surroundings {
            protocol: config.protocol(Side::Server).expect("the settings are valid"),
            thread: ThreadState::new(Self::MEMORY_BYTES, Self::MEMORY_BYTES, Entropy::System),
            events: EventBatch::default(),
        }
    }

    /// The context of one call, cleared of the refunds that the last one left.
    #[inline]
    pub fn context(&mut self) -> Context<'_> {
        self.thread.refunds.clear();
        let Surroundings { protocol, thread, events } = self;
        Context { now: Time::ZERO, protocol, thread, events, events_limit: Self::MEMORY_BYTES }
    }
}
