//! Queues that count their bytes: one flow's, and many flows' that are served round robin.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};

/// A [`ByteQueue`] for each flow. A flow that has run empty is kept until
/// [`remove_empty`](Self::remove_empty), so that its owner learns of that in one place.
#[derive(Debug)]
pub struct FairQueue<K, T> {
    flows: BTreeMap<K, ByteQueue<T>>,
    bytes: usize,
    last_turn: Option<K>,
}

/// First in, first out. Each item counts for the bytes that it was pushed with.
#[derive(Debug)]
pub struct ByteQueue<T> {
    items: VecDeque<(T, usize)>,
    bytes: usize,
}

impl<K, T> Default for FairQueue<K, T> {
    fn default() -> Self {
        FairQueue { flows: BTreeMap::new(), bytes: 0, last_turn: None }
    }
}

impl<K: Copy + Ord, T> FairQueue<K, T> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// How many flows there are.
    pub fn len(&self) -> usize {
        self.flows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.flows.is_empty()
    }

    #[inline]
    pub fn get(&self, flow: K) -> Option<&ByteQueue<T>> {
        self.flows.get(&flow)
    }

    /// Works on one flow's queue, which is made if there is none.
    pub fn update<R>(&mut self, flow: K, change: impl FnOnce(&mut ByteQueue<T>) -> R) -> R {
        let queue = self.flows.entry(flow).or_default();
        self.bytes -= queue.bytes;
        let result = change(queue);
        self.bytes += queue.bytes;
        result
    }

    /// The flow whose turn it is, each time the next.
    pub fn next_turn(&mut self) -> Option<K> {
        let later = self.flows.range((self.last_turn.map_or(Unbounded, Excluded), Unbounded));
        self.last_turn = later.chain(&self.flows).next().map(|(flow, _)| *flow);
        self.last_turn
    }

    /// The flow that holds the most, which is the first to give way at a limit.
    pub fn longest(&self) -> Option<K> {
        self.flows.iter().max_by_key(|(_, queue)| queue.bytes).map(|(flow, _)| *flow)
    }

    pub fn remove(&mut self, flow: K) {
        self.bytes -= self.flows.remove(&flow).map_or(0, |queue| queue.bytes);
    }

    /// Forgets the flows that have run empty, and returns them.
    pub fn remove_empty(&mut self) -> Vec<K> {
        let empty = self.flows.iter().filter(|(_, queue)| queue.is_empty());
        let empty: Vec<K> = empty.map(|(flow, _)| *flow).collect();
        empty.iter().for_each(|flow| self.remove(*flow));
        empty
    }
}

impl<T> Default for ByteQueue<T> {
    fn default() -> Self {
        ByteQueue { items: VecDeque::new(), bytes: 0 }
    }
}

impl<T> ByteQueue<T> {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn push(&mut self, item: T, bytes: usize) {
        self.items.push_back((item, bytes));
        self.bytes += bytes;
    }

    pub fn pop(&mut self) -> Option<T> {
        self.pop_if(|_| true)
    }

    /// Takes the oldest item if `is_done` says so, which may first work on it.
    pub fn pop_if(&mut self, is_done: impl FnOnce(&mut T) -> bool) -> Option<T> {
        self.items.front_mut().map(|(item, _)| is_done(item)).filter(|is_done| *is_done)?;
        let (item, bytes) = self.items.pop_front()?;
        self.bytes -= bytes;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flows_take_turns_however_much_each_holds_and_the_total_follows() {
        let mut fair = FairQueue::default();
        for (flow, item) in [(7, 'a'), (7, 'b'), (7, 'c'), (2, 'x'), (9, 'y')] {
            fair.update(flow, |queue| queue.push(item, 10));
        }
        assert_eq!((fair.bytes(), fair.longest()), (50, Some(7)));
        let mut served = String::new();
        while let Some(flow) = fair.next_turn() {
            served.extend(fair.update(flow, ByteQueue::pop));
            fair.remove_empty();
        }
        assert_eq!((served.as_str(), fair.bytes()), ("xaybc", 0));
    }
}
