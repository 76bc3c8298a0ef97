//! Where reliable-latest messages wait until the last moment, so that a newer one can replace them.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;

use super::{INLINE_LIMIT, cost};

#[derive(Debug, Default)]
pub struct Staging {
    /// Keys in the order of their first waiting message, so that a busy key cannot starve another.
    order: VecDeque<u32>,
    messages: HashMap<u32, Staged>,
    bytes: usize,
}

#[derive(Debug)]
pub struct Staged {
    pub data: Bytes,
    pub receipt: Option<u64>,
}

impl Staging {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn keys(&self) -> usize {
        self.order.len()
    }

    /// Returns the message that this one supersedes.
    pub fn put(&mut self, key: u32, message: Staged) -> Option<Staged> {
        self.bytes += cost(true, message.data.len());
        let old = self.messages.insert(key, message);
        match &old {
            Some(old) => self.bytes -= cost(true, old.data.len()),
            None => self.order.push_back(key),
        }
        old
    }

    pub fn take(&mut self) -> Option<Staged> {
        let message = self.messages.remove(&self.order.pop_front()?)?;
        self.bytes -= cost(true, message.data.len());
        Some(message)
    }

    /// A small message that stays here would keep alive the whole batch that it came in.
    pub fn release_batches(&mut self) {
        let small = self.messages.values_mut().filter(|message| message.data.len() <= INLINE_LIMIT);
        for message in small.filter(|message| !message.data.is_unique()) {
            message.data = Bytes::copy_from_slice(&message.data);
        }
    }
}
