//! One member's messages that have reached the relay and wait to be read: the member is over their
//! allowance, has filled a receiver's backlog, or is not in the room yet. Kept by their worker.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drumfire_core::Channel;
use drumfire_core::MemoryAccount;
use drumfire_proto::time::Time;

use super::delivery::CHANNELS;

/// An unreliable message is dropped once it has waited so long, or has so much behind it.
const UNRELIABLE_EXPIRY: Duration = Duration::from_millis(100);
const UNRELIABLE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Inbound {
    /// By [`CHANNELS`], so that a wait on one delays no other.
    pub reliable: [Queue; 3],
    unreliable: Queue,
    usage: Arc<MemoryAccount>,
}

#[derive(Debug, Default)]
pub struct Queue {
    messages: VecDeque<Held>,
    bytes: usize,
    /// Whether the engine has been told to take no more of the member's messages on this channel.
    pub is_paused: bool,
}

#[derive(Debug)]
pub struct Held {
    pub channel: Channel,
    /// A message or a command, as it came. A copy, since a slice would keep its whole frame alive.
    pub data: Box<[u8]>,
    pub since: Time,
}

impl Inbound {
    pub fn new(usage: Arc<MemoryAccount>) -> Inbound {
        Inbound { reliable: Default::default(), unreliable: Queue::default(), usage }
    }

    pub fn queue(&mut self, channel: Channel) -> &mut Queue {
        match CHANNELS.iter().position(|reliable| *reliable == channel) {
            Some(index) => &mut self.reliable[index],
            None => &mut self.unreliable,
        }
    }

    pub fn bytes(&self) -> usize {
        self.reliable.iter().map(|queue| queue.bytes).sum::<usize>() + self.unreliable.bytes
    }

    pub fn clear(&mut self) {
        for queue in self.reliable.iter_mut().chain([&mut self.unreliable]) {
            queue.messages.clear();
            queue.bytes = 0;
        }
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
