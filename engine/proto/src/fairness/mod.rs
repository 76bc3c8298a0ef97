//! What keeps one peer from taking what many share: a [`FairQueue`] for work that waits, a
//! [`TokenBucket`] for a rate, and [`HostCounts`] for slots.
//!
//! Limits on shared memory are dynamic thresholds, as in a switch's shared buffer: a peer may hold a
//! multiple of what is still free, so those who hold the most are refused first.

mod hosts;
mod queue;
mod token_bucket;

pub use self::hosts::{HostCounts, host, network};
pub use self::queue::{ByteQueue, FairQueue};
pub use self::token_bucket::TokenBucket;
