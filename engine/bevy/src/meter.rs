//! A connection's statistics, in replicon's form: loss in percent, and rates in bytes of replicon's
//! messages a second.

use std::time::Duration;

use bevy_replicon::prelude::ClientStats;
use drumfire::LinkStats;

const WINDOW: Duration = Duration::from_secs(1);

/// Counts the bytes of one connection's messages, a second at a time.
#[derive(Debug, Default)]
pub struct Meter {
    pub sent: usize,
    pub received: usize,
    elapsed: Duration,
}

impl Meter {
    /// Call it once a frame, with the frame's length.
    pub fn update(&mut self, stats: &mut ClientStats, link: &LinkStats, delta: Duration) {
        stats.rtt = link.rtt().as_secs_f64();
        stats.packet_loss = f64::from(link.loss()) * 100.0;
        self.elapsed += delta;
        if self.elapsed >= WINDOW {
            let Meter { sent, received, elapsed } = std::mem::take(self);
            stats.sent_bps = sent as f64 / elapsed.as_secs_f64();
            stats.received_bps = received as f64 / elapsed.as_secs_f64();
        }
    }
}
