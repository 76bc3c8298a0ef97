//! The controller, `df-control`: runs every connection's rate law, once a SYN, off the packet path.
//!
//! Each shard has one [`Reports`] that goes back and forth. While it is away, feedback adds up in
//! the connections, so a stalled controller loses nothing and fills no queue.

use std::sync::Arc;

use super::hub::Hub;
use super::{Next, Stage};
use crate::protocol::congestion::{Feedback, Law, Verdict, next_update};
use crate::protocol::counters::Counters;
use crate::protocol::player::PlayerId;
use crate::protocol::time::Time;
use crate::stats::ledger::Page;

#[derive(Debug, Default)]
pub struct Reports {
    pub shard: usize,
    pub feedback: Vec<(PlayerId, Feedback)>,
    pub verdicts: Vec<(PlayerId, Verdict)>,
    /// When the controller next runs.
    pub next_update: Time,
}

/// A law stays until the seat's next player needs one.
type Laws = Vec<Option<Box<(PlayerId, Law)>>>;

pub struct Controller {
    hub: Arc<Hub>,
    /// By shard, then by seat.
    laws: Vec<Laws>,
    due: Time,
    counters: Counters,
    page: Arc<Page>,
}

impl Controller {
    pub fn new(hub: Arc<Hub>, page: Arc<Page>) -> Controller {
        let laws = hub.shards.iter().map(|_| Vec::new()).collect();
        Controller { hub, laws, due: Time::ZERO, counters: Counters::default(), page }
    }

    fn judge(&mut self, reports: &mut Reports, now: Time) {
        let (laws, algorithm) = (&mut self.laws[reports.shard], self.hub.rules.terms.algorithm);
        for (player, feedback) in reports.feedback.drain(..) {
            laws.resize_with(laws.len().max(player.seat() + 1), || None);
            let slot = &mut laws[player.seat()];
            slot.take_if(|known| known.0 != player);
            let new = || {
                Box::new((player, Law::new(algorithm, now, &feedback, player.to_bits() ^ now.0)))
            };
            let verdict = slot.get_or_insert_with(new).1.update(now, &feedback, &mut self.counters);
            reports.verdicts.push((player, verdict));
        }
    }
}

impl Stage for Controller {
    fn step(&mut self) -> Next {
        let (now, waiting) = (self.hub.clock.now(), self.hub.reports.1.len());
        if waiting == 0 {
            return Next::IDLE;
        }
        if now < self.due {
            return Next::at(self.due);
        }
        self.due = next_update(self.due, now);
        for _ in 0..waiting {
            let Ok(mut reports) = self.hub.reports.1.try_recv() else { break };
            self.judge(&mut reports, now);
            reports.next_update = self.due;
            let shard = &self.hub.shards[reports.shard];
            let returned = shard.verdicts.0.try_send(reports);
            debug_assert!(returned.is_ok(), "a shard has only one set of reports");
            shard.bell.ring();
        }
        self.page.publish(&self.counters);
        Next::IDLE
    }
}
