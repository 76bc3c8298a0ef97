//! Where a game's thread receives its players' events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crossbeam_utils::sync::Parker;
use drumfire_proto::counters::Counter;
use drumfire_proto::event_batch::Membership;
use drumfire_proto::time::Time;

use super::{InboxId, Sender};
use crate::runtime::inbox::InboxShared;
use crate::runtime::shared::ServerShared;
use crate::runtime::shutdown::Phase;
use crate::runtime::threads::HEARTBEAT;
use crate::runtime::tick::{PollPredictor, stated_tick};
use crate::{Error, Frame, PlayerId};

/// Receives the events of the players who were [moved](Sender::move_to) to it. A game with many
/// rooms gives one to each of its threads. Dropping it closes those players. Any who were moved
/// on by an earlier flush take their unread events with them, even if they have disconnected.
#[derive(Debug)]
pub struct Inbox {
    shared: Arc<ServerShared>,
    inbox: Arc<InboxShared>,
    parker: Parker,
    players: BTreeSet<PlayerId>,
    predictor: PollPredictor,
}

impl Inbox {
    pub(super) fn new(shared: Arc<ServerShared>, inbox: Arc<InboxShared>, parker: Parker) -> Inbox {
        Inbox {
            shared,
            inbox,
            parker,
            players: BTreeSet::new(),
            predictor: PollPredictor::default(),
        }
    }

    /// All that has happened since the last poll, sorted. Never waits.
    pub fn poll(&mut self) -> Result<Frame, Error> {
        let now = self.shared.clock.now();
        let next = self.predictor.polled(now, stated_tick(&self.shared.clock));
        self.expect_poll(next, now);
        self.take_frame()
    }

    /// Says when the shards must next have this inbox's events ready.
    fn expect_poll(&self, next: Time, now: Time) {
        let before = Time(self.inbox.next_poll.swap(next.0, Relaxed));
        if before > next.max(now) {
            self.shared.shards.iter().for_each(|shard| shard.waker.wake());
        }
    }

    fn take_frame(&mut self) -> Result<Frame, Error> {
        if let Some((thread, message)) = self.shared.flags.failure.get().cloned() {
            return Err(Error::Thread { thread, message });
        }
        let (stopped, waiting) =
            (has_had_all(&self.shared, &self.inbox), self.inbox.events.1.len());
        if stopped && waiting == 0 {
            return Err(Error::Stopped);
        }
        let now = self.shared.clock.now().0;
        self.inbox.heartbeat.store(now, Relaxed);
        self.inbox.tick_began.store(now, Relaxed);

        let mut buffers = std::mem::take(&mut *self.inbox.spare.lock());
        buffers.batches.extend(self.inbox.events.1.try_iter().take(waiting));
        for (player, change) in buffers.batches.iter().flat_map(|events| &events.membership) {
            match change {
                Membership::Came => self.players.insert(*player),
                Membership::MovedOn | Membership::Gone => self.players.remove(player),
            };
        }
        let outcome = buffers.sorter.sort(&buffers.batches);
        self.shared.metrics.game.add(Counter::Saved, outcome.saved);
        self.shared.metrics.game.add(Counter::Stale, outcome.stale);
        Ok(buffers.into_frame(self.shared.clock.origin, self.inbox.clone()))
    }

    /// Like [`poll`](Self::poll), but first waits up to `timeout` for something to happen.
    pub fn wait(&mut self, timeout: Duration) -> Result<Frame, Error> {
        if timeout.is_zero() {
            return self.poll();
        }
        self.expect_poll(Time::ZERO, self.shared.clock.now());
        let deadline = self.shared.clock.now() + timeout;
        while self.inbox.events.1.is_empty()
            && !has_had_all(&self.shared, &self.inbox)
            && !self.inbox.woken.swap(false, Relaxed)
        {
            let now = self.shared.clock.now();
            if now >= deadline || !self.shared.clock.environment.can_wait() {
                break;
            }
            self.inbox.heartbeat.store(now.0, Relaxed);
            self.park((deadline - now).min(HEARTBEAT));
        }
        self.take_frame()
    }

    fn park(&self, timeout: Duration) {
        let environment = &self.shared.clock.environment;
        if !environment.is_virtual() {
            return self.parker.park_timeout(timeout);
        }
        let (shared, inbox) = (self.shared.clone(), self.inbox.clone());
        let has_news = move || {
            !inbox.events.1.is_empty() || inbox.woken.load(Relaxed) || has_had_all(&shared, &inbox)
        };
        environment.wait_until(timeout, has_news);
    }

    /// The players who are in this inbox as of the last poll.
    pub fn players(&self) -> impl ExactSizeIterator<Item = PlayerId> + Clone {
        self.players.iter().copied()
    }

    /// The name by which players are moved here.
    pub fn id(&self) -> InboxId {
        InboxId(self.inbox.clone())
    }

    /// A send handle for this inbox's thread. The time from a poll to its flush is the tick time
    /// in the server's metrics.
    pub fn sender(&self) -> Sender {
        Sender::new(self.shared.clone(), Some(self.inbox.clone()))
    }
}

/// Whether no more event batches will come.
fn has_had_all(shared: &ServerShared, inbox: &InboxShared) -> bool {
    let closed = shared.has_reached(Phase::Closed) && inbox.backlogged.load(Acquire) == 0;
    closed || shared.is_stopped()
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.inbox.retire();
        self.shared.flags.retirements.fetch_add(1, Release);
        self.shared.wake_all();
    }
}
