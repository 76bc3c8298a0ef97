//! One member's messages that have reached the relay and wait to be read: the member is over their
//! allowance, has filled a receiver's backlog, or is not in the room yet. Kept by their worker.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drumfire_proto::time::Time;

use crate::Channel;
use crate::runtime::usage::Usage;

/// An unreliable message is dropped once it has waited so long, or has so much behind it.
const UNRELIABLE_EXPIRY: Duration = Duration::from_millis(100);
const UNRELIABLE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Inbound {
    pub reliable: Queue,
    pub unreliable: Queue,
    /// Whether the engine has been told to take no more of the member's reliable messages.
    pub is_paused: bool,
    usage: Arc<Usage>,
}

#[derive(Debug, Default)]
pub struct Queue {
    messages: VecDeque<Held>,
    bytes: usize,
}

#[derive(Debug)]
pub struct Held {
    pub channel: Channel,
    /// A message or a command, as it came. A copy, since a slice would keep its whole frame alive.
    pub data: Box<[u8]>,
    pub since: Time,
}

impl Inbound {
    pub fn new(usage: Arc<Usage>) -> Inbound {
        let (reliable, unreliable) = Default::default();
        Inbound { reliable, unreliable, is_paused: false, usage }
    }

    pub fn queue(&mut self, reliable: bool) -> &mut Queue {
        if reliable { &mut self.reliable } else { &mut self.unreliable }
    }

    pub fn bytes(&self) -> usize {
        self.reliable.bytes + self.unreliable.bytes
    }

    /// Drops the oldest unreliable messages as far as needed, and returns how many. It also brings
    /// the count of memory up to date.
    pub fn expire(&mut self, now: Time) -> u64 {
        let (queue, mut dropped) = (&mut self.unreliable, 0);
        while let Some(oldest) = queue.messages.front()
            && (queue.bytes > UNRELIABLE_BYTES || now - oldest.since > UNRELIABLE_EXPIRY)
        {
            queue.pop();
            dropped += 1;
        }
        self.usage.set(self.bytes());
        dropped
    }
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn push(&mut self, message: Held) {
        self.bytes += message.weight();
        self.messages.push_back(message);
    }

    pub fn pop(&mut self) -> Option<Held> {
        self.messages.pop_front().inspect(|message| self.bytes -= message.weight())
    }
}

impl Held {
    /// As much again as its own size stands for its allocation and the queue's spare capacity.
    fn weight(&self) -> usize {
        2 * size_of::<Held>() + self.data.len()
    }
}
