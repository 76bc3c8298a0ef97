//! Where reliable-latest messages wait until the last moment, so that a newer one can replace them.

use std::collections::{HashMap, VecDeque};

use bytes::Bytes;

use super::{INLINE_LIMIT, cost};
use crate::slab::trim;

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
    /// Whether `data` is a slice of the batch that it came in.
    in_batch: bool,
}

impl Staged {
    pub fn new(data: Bytes, receipt: Option<u64>) -> Staged {
        Staged { in_batch: data.len() <= INLINE_LIMIT, data, receipt }
    }
}

impl Staging {
    pub fn bytes(&self) -> usize {
        self.bytes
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

    pub fn shrink(&mut self) {
        trim(&mut self.order);
        self.messages.shrink_to(self.order.capacity());
        // A small message that stays here would keep alive the whole batch that it came in.
        for message in self.messages.values_mut().filter(|message| message.in_batch) {
            message.data = Bytes::copy_from_slice(&message.data);
            message.in_batch = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_messages_leave_their_batch_even_if_nothing_else_holds_it() {
        for count in 1..3 {
            let (mut staging, batch) = (Staging::default(), Bytes::from(vec![7; 100_000]));
            let within = batch.as_ptr_range();
            (0..count).for_each(|key| _ = staging.put(key, Staged::new(batch.slice(..9), None)));
            drop(batch);
            staging.shrink();
            for message in (0..count).map(|_| staging.take().unwrap()) {
                assert!(message.data == [7; 9][..] && !within.contains(&message.data.as_ptr()));
            }
        }
    }
}
