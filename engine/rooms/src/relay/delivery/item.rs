//! One reliable message or notice that waits for some receivers. They all share it.

use std::sync::Arc;

use bytes::Bytes;
use drumfire_core::{Channel, MemoryAccount, Message};
use drumfire_proto::message::MessageParts;

use crate::MemberId;

/// An item's memory besides its bytes, and that of its entry in one queue.
const OVERHEAD: usize = 128;
const QUEUE_ENTRY: usize = 16;

#[derive(Debug)]
pub struct Item {
    pub kind: Kind,
    pub channel: Channel,
    pub key: u32,
    data: Bytes,
    /// Its sender is charged until the last receiver has been sent it.
    payer: Arc<MemoryAccount>,
    charge: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Message {
        from: MemberId,
    },
    /// A write of state. An entry is known by the version that created it.
    Change {
        entry: u64,
        version: u64,
        by: MemberId,
        removes: bool,
    },
    /// An answer or a page.
    Reply,
    Joined(MemberId),
    /// `Left` or `Away`. It waits for the receipts of the fences up to this one.
    Departure {
        fence: u64,
    },
    /// Any other notice.
    Notice,
    /// A probe after a leaver's last message on a channel. Its receipt shows that they have all arrived.
    Fence(u64),
}

impl Item {
    pub fn new(
        message: Message<'_>,
        kind: Kind,
        payer: &Arc<MemoryAccount>,
        queues: usize,
    ) -> Arc<Item> {
        let MessageParts { channel, key, data, shared, .. } = MessageParts::of(message);
        let charge = OVERHEAD + data.len() + queues * QUEUE_ENTRY;
        payer.add(charge);
        let data = shared.cloned().unwrap_or_else(|| Bytes::copy_from_slice(data));
        Arc::new(Item { kind, channel, key, data, payer: payer.clone(), charge })
    }

    pub fn message(&self) -> Message<'_> {
        let message = Message::shared(self.channel, &self.data).key(self.key);
        if let Kind::Fence(tag) = self.kind { message.receipt(tag) } else { message }
    }

    /// What it takes of a receiver's backlog.
    pub fn weight(&self) -> usize {
        OVERHEAD + self.data.len()
    }

    /// Whether all that was queued before it must be sent before it, superseded or not.
    pub fn is_barrier(&self) -> bool {
        !matches!(self.kind, Kind::Message { .. } | Kind::Change { .. } | Kind::Reply)
    }
}

impl Drop for Item {
    fn drop(&mut self) {
        self.payer.subtract(self.charge);
    }
}
