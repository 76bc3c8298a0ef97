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
    /// Whether the controller will wake the shard when it is done with them.
    awaited: bool,
    controller: Waker,
}

impl CongestionFeedback {
    pub fn new(shard: usize, controller: Waker) -> CongestionFeedback {
        CongestionFeedback {
            reports: Some(Reports { shard, ..Reports::default() }),
            reporting: Vec::new(),
            awaited: false,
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

    fn due(&self) -> Time {
        let reports = self.reports.as_ref().filter(|_| !self.reporting.is_empty());
        reports.map_or(Time::NEVER, |reports| reports.next_update - LEAD)
    }

    /// Only a transfer needs its rate before the next flush.
    pub(super) fn deadline(&self, context: &ShardContext) -> Time {
        let wait = &context.tick_wait;
        if wait.has_transfer(context.now) { self.due() } else { self.due().max(wait.timers_at) }
    }

    pub(super) fn has_awaited_updates(&self, context: &ShardContext) -> bool {
        self.awaited && !context.port().rate_updates.1.is_empty()
    }

    pub(super) fn report(&mut self, slots: &mut Slots, context: &mut ShardContext) {
        let (now, wait, due) = (context.now, &context.tick_wait, self.due());
        let Some(mut reports) = self.reports.take_if(|_| now >= due) else { return };
        self.awaited = wait.has_transfer(now) || !wait.awaits_flush(now);
        reports.awaited = self.awaited;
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
                player.connection.apply_rate_update(rate_update, context.now);
                context.mark_ready_by_flush(player);
            }
        }
    }
}
