//! A shard's side of congestion control: reports to the controller, and applies its rate updates.
//! Runs on the shard's thread.

use std::time::Duration;

use drumfire_proto::time::Time;

use super::ShardContext;
use super::slots::{Player, Slots};
use crate::runtime::feedback::Reports;
use crate::runtime::placement::Placement;
use crate::runtime::waker::Waker;

/// How long before the controller's deadline the reports leave, so that they are fresh and in time.
const LEAD: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub struct CongestionFeedback {
    /// `None` while the controller has them.
    reports: Option<Reports>,
    /// The slots that have feedback.
    reporting: Vec<usize>,
    controller: Waker,
}

impl CongestionFeedback {
    pub fn new(shard: usize, controller: Waker) -> CongestionFeedback {
        CongestionFeedback {
            reports: Some(Reports { shard, ..Reports::default() }),
            reporting: Vec::new(),
            controller,
        }
    }

    #[inline]
    pub fn note(&mut self, player: &mut Player) {
        if player.connection.has_feedback() && !player.reporting {
            player.reporting = true;
            self.reporting.push(player.connection.player().slot());
        }
    }

    pub fn deadline(&self) -> Time {
        let reports = self.reports.as_ref().filter(|_| !self.reporting.is_empty());
        reports.map_or(Time::NEVER, |reports| reports.next_update - LEAD)
    }

    pub(super) fn report(&mut self, slots: &mut Slots, context: &mut ShardContext) {
        let due = context.now >= self.deadline();
        let Some(mut reports) = self.reports.take_if(|_| due) else { return };
        for slot in self.reporting.drain(..) {
            let Some(player) = slots.at(slot) else { continue };
            player.reporting = false;
            let id = player.connection.player();
            reports
                .feedback
                .extend(player.connection.take_feedback().map(|feedback| (id, feedback)));
        }
        let sent = context.shared.reports.0.try_send(reports);
        debug_assert!(sent.is_ok(), "the controller's queue holds every shard's reports");
        self.controller.wake();
    }

    pub(super) fn apply_rate_update(&mut self, slots: &mut Slots, context: &mut ShardContext) {
        if self.reports.is_some() {
            return;
        }
        self.reports = context.port().rate_updates.1.try_recv().ok();
        for (id, rate_update) in
            self.reports.iter_mut().flat_map(|reports| reports.rate_updates.drain(..))
        {
            if let Some(player) = slots.find(id) {
                player.connection.apply_rate_update(rate_update);
                context.mark_ready(player);
            }
        }
    }
}
