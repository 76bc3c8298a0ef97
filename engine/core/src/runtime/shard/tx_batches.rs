//! The batches of sealed datagrams that a shard is filling, one for each of its send stages.

use drumfire_proto::counters::Counter;
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;

use super::ShardContext;
use crate::runtime::datagrams::{Datagrams, Outbound};
use crate::runtime::shared::ServerShared;
use crate::runtime::waker::Waker;

/// Transfers are served only while at most so many batches wait for the send stage: enough to keep
/// it busy, and little for game traffic to wait behind.
const SHALLOW: usize = 1;

#[derive(Debug)]
pub struct TxBatches {
    queues: Vec<TxQueue>,
    batch_size: usize,
}

#[derive(Debug)]
struct TxQueue {
    sender: usize,
    batch: Outbound,
    waker: Waker,
}

impl TxBatches {
    pub fn new(senders: Vec<(usize, Waker)>, batch_size: usize) -> TxBatches {
        let queues = senders.into_iter().map(|(sender, waker)| TxQueue {
            sender,
            batch: Outbound::default(),
            waker,
        });
        TxBatches { queues: queues.collect(), batch_size }
    }

    /// The batch for this slot's datagrams, unless it is full and must be handed over first.
    #[inline]
    pub fn batch(&mut self, slot: usize) -> Option<&mut Datagrams> {
        let index = self.index(slot);
        Some(&mut self.queues[index].batch.datagrams)
            .filter(|batch| batch.list().len() < self.batch_size)
    }

    #[inline]
    fn index(&self, slot: usize) -> usize {
        if self.queues.len() == 1 { 0 } else { slot % self.queues.len() }
    }

    /// Whether little waits for this slot's send stage.
    pub fn is_shallow(&self, slot: usize, shared: &ServerShared) -> bool {
        shared.senders[self.queues[self.index(slot)].sender].queue.has_room(SHALLOW)
    }

    /// The same, and if not, the stage wakes the shard when it takes a batch.
    pub fn is_shallow_or_wakes(&self, slot: usize, shared: &ServerShared) -> bool {
        shared.senders[self.queues[self.index(slot)].sender].queue.has_room_or_wakes(SHALLOW)
    }

    pub fn are_shallow_or_wake(&self, shared: &ServerShared) -> bool {
        (0..self.queues.len()).all(|index| self.is_shallow_or_wakes(index, shared))
    }

    /// If a batch has met a full queue, whether one could go now. If not, room wakes the shard.
    pub fn has_room_again(&self, shared: &ServerShared) -> Option<bool> {
        let blocked = self.queues.iter().filter(|queue| !queue.batch.datagrams.list().is_empty());
        blocked.map(|queue| shared.senders[queue.sender].queue.has_room_or_wakes(usize::MAX)).max()
    }

    /// Adds an answer to a handshake. The client asks again if there is no room for it.
    pub(super) fn reply(
        &mut self,
        route: Route,
        context: &mut ShardContext,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        let spread = route.remote.port().into();
        if self.batch(spread).is_none() {
            self.hand_over(&context.shared, None);
        }
        let Some(batch) = self.batch(spread) else {
            return context.count(Counter::DroppedSendQueue);
        };
        write(&mut batch.bytes);
        batch.commit(route, context.now);
    }

    /// Hands over every batch that finds room.
    pub fn hand_over(&mut self, shared: &ServerShared, flushed: Option<Time>) {
        for queue in self.queues.iter_mut().filter(|queue| !queue.batch.datagrams.list().is_empty())
        {
            queue.batch.flushed = queue.batch.flushed.or(flushed);
            shared.senders[queue.sender].queue.offer(&mut queue.batch);
            queue.waker.wake();
        }
    }
}
