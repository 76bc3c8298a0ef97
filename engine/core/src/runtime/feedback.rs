//! The congestion feedback and rate updates that go back and forth between a shard and the
//! controller.

use drumfire_proto::congestion::{Feedback, RateUpdate};
use drumfire_proto::player::PlayerId;
use drumfire_proto::time::Time;

#[derive(Debug, Default)]
pub struct Reports {
    pub shard: usize,
    pub feedback: Vec<(PlayerId, Feedback)>,
    pub rate_updates: Vec<(PlayerId, RateUpdate)>,
    /// Whether the shard is to be woken for the rate updates. If not, it takes them at its next step.
    pub awaited: bool,
    /// When the controller next runs.
    pub next_update: Time,
}
