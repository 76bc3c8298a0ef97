//! The batches of sealed datagrams that a shard is filling, one for each of its send stages.

use drumfire_proto::counters::Counter;
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;

use super::ShardContext;
use crate::runtime::datagrams::{Datagrams, Outbound};
use crate::runtime::shared::ServerShared;
use crate::runtime::waker::Waker;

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
        let index = if self.queues.len() == 1 { 0 } else { slot % self.queues.len() };
        Some(&mut self.queues[index].batch.datagrams)
            .filter(|batch| batch.list().len() < self.batch_size)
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

    /// Hands over every batch, and returns whether all found room.
    pub fn hand_over(&mut self, shared: &ServerShared, flushed: Option<Time>) -> bool {
        let mut all = true;
        for queue in self.queues.iter_mut().filter(|queue| !queue.batch.datagrams.list().is_empty())
        {
            queue.batch.flushed = queue.batch.flushed.or(flushed);
            all &= shared.senders[queue.sender].offer(&mut queue.batch);
            queue.waker.wake();
        }
        all
    }
}
