//! The controller, `df-control`: runs every connection's congestion controller, once a SYN, off the
//! packet path.
//!
//! Each shard has one [`Reports`] that goes back and forth. While it is away, feedback adds up in
//! the connections, so a stalled controller loses nothing and fills no queue.

use std::sync::Arc;

use drumfire_proto::congestion::{CongestionController, next_update};
use drumfire_proto::counters::Counters;
use drumfire_proto::player::PlayerId;
use drumfire_proto::time::Time;

use super::feedback::Reports;
use super::placement::Placement;
use super::shared::ServerShared;
use super::stage_metrics::StageMetrics;
use super::{Next, Stage};

/// A slot's controller is kept, and reused by the slot's next player.
type Controllers = Vec<Option<Box<(PlayerId, CongestionController)>>>;

pub struct Controller {
    shared: Arc<ServerShared>,
    /// By shard, then by slot.
    controllers: Vec<Controllers>,
    due: Time,
    counters: Counters,
    metrics: Arc<StageMetrics>,
}

impl Controller {
    pub fn new(shared: Arc<ServerShared>, metrics: Arc<StageMetrics>) -> Controller {
        let controllers = shared.shards.iter().map(|_| Vec::new()).collect();
        Controller { shared, controllers, due: Time::ZERO, counters: Counters::default(), metrics }
    }

    fn update_rates(&mut self, reports: &mut Reports, now: Time) {
        let (controllers, law) = (&mut self.controllers[reports.shard], &*self.shared.protocol.law);
        for (player, feedback) in reports.feedback.drain(..) {
            controllers.resize_with(controllers.len().max(player.slot() + 1), || None);
            let slot = &mut controllers[player.slot()];
            slot.take_if(|known| known.0 != player);
            let seed = player.to_bits() ^ now.0;
            let new = || Box::new((player, CongestionController::new(law, &feedback, seed)));
            let rate_update =
                slot.get_or_insert_with(new).1.update(now, &feedback, &mut self.counters);
            reports.rate_updates.push((player, rate_update));
        }
    }
}

impl Stage for Controller {
    fn step(&mut self) {
        let (now, waiting) = (self.shared.clock.now(), self.shared.reports.1.len());
        if waiting == 0 || now < self.due {
            return;
        }
        self.due = next_update(self.due, now);
        for _ in 0..waiting {
            let Ok(mut reports) = self.shared.reports.1.try_recv() else { break };
            self.update_rates(&mut reports, now);
            reports.next_update = self.due;
            let (shard, awaited) = (&self.shared.shards[reports.shard], reports.awaited);
            let returned = shard.rate_updates.0.try_send(reports);
            debug_assert!(returned.is_ok(), "a shard has only one set of reports");
            if awaited {
                shard.waker.wake();
            }
        }
        self.metrics.publish(&self.counters);
    }

    fn next(&self, _: Time) -> Next {
        if self.shared.reports.1.is_empty() { Next::IDLE } else { Next::at(self.due) }
    }
}
