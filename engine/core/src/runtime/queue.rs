//! A bounded queue of batches, with the pool that its empty batches come back through.
//! `crossbeam`'s bounded channels take no lock unless somebody waits on them, and no stage does.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};

use super::waker::Waker;

#[derive(Debug)]
pub struct BatchQueue<T> {
    full: (Sender<T>, Receiver<T>),
    empty: (Sender<T>, Receiver<T>),
    /// The fewest batches that the pool has held since it was last shrunk.
    unneeded: AtomicUsize,
    /// The stages that fill the queue, and whether one of them waits for room.
    producers: Vec<Waker>,
    room_wanted: AtomicBool,
}

impl<T: Default> BatchQueue<T> {
    pub fn new(depth: usize, producers: Vec<Waker>) -> BatchQueue<T> {
        BatchQueue {
            full: bounded(depth),
            empty: bounded(depth + 2),
            unneeded: AtomicUsize::new(0),
            producers,
            room_wanted: AtomicBool::new(false),
        }
    }

    /// An empty batch; a new one if the pool has none.
    pub fn fresh(&self) -> T {
        let batch = self.empty.1.try_recv().unwrap_or_default();
        self.unneeded.fetch_min(self.empty.1.len(), Relaxed);
        batch
    }

    /// Queues `batch` and leaves an empty one in its place. If the queue is full, leaves it as it is.
    pub fn offer(&self, batch: &mut T) -> bool {
        let refused = self.full.0.try_send(std::mem::take(batch)).err();
        let accepted = refused.is_none();
        *batch = refused.map_or_else(|| self.fresh(), |error| error.into_inner());
        accepted
    }

    /// Queues `batch` behind at most `ahead` others, waiting for that and for room while `alive`
    /// holds. For the game's threads alone.
    #[allow(clippy::disallowed_methods, reason = "in virtual time the caller has waited for room")]
    pub fn push(&self, mut batch: T, ahead: usize, alive: impl Fn() -> bool) {
        while self.depth() > ahead && alive() {
            std::thread::sleep(Duration::from_millis(1));
        }
        while let Err(error) = self.full.0.send_timeout(batch, Duration::from_millis(100)) {
            if !alive() {
                return;
            }
            batch = error.into_inner();
        }
    }

    /// Whether a `push` would not wait.
    pub fn has_room(&self, ahead: usize) -> bool {
        self.depth() <= ahead && !self.full.0.is_full()
    }

    /// Like [`has_room`](Self::has_room). If there is none, the next `take` wakes the producers.
    pub fn has_room_or_wakes(&self, ahead: usize) -> bool {
        self.has_room(ahead) || {
            self.room_wanted.store(true, SeqCst);
            self.has_room(ahead)
        }
    }

    pub fn take(&self) -> Option<T> {
        let batch = self.full.1.try_recv().ok()?;
        if self.room_wanted.load(SeqCst) && self.room_wanted.swap(false, SeqCst) {
            self.producers.iter().for_each(Waker::wake);
        }
        Some(batch)
    }

    /// Takes back an emptied batch; one too many is dropped.
    pub fn recycle(&self, batch: T) {
        let _ = self.empty.0.try_send(batch);
    }

    /// Lets go of half of the batches that were not needed since the last call, so that the memory
    /// of a burst comes back.
    pub fn shrink(&self) {
        self.empty.1.try_iter().take(self.unneeded.load(Relaxed) / 2).for_each(drop);
        self.unneeded.store(self.empty.1.len(), Relaxed);
    }

    pub fn depth(&self) -> usize {
        self.full.1.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_push_waits_until_few_enough_are_ahead() {
        let (queue, waits) = (BatchQueue::<u8>::new(100, Vec::new()), std::cell::Cell::new(0));
        (0..5).for_each(|batch| queue.push(batch, 4, || unreachable!()));
        queue.push(5, 2, || queue.take().inspect(|_| waits.set(waits.get() + 1)).is_some());
        assert_eq!((waits.get(), queue.depth()), (3, 3));
    }

    #[test]
    fn a_pool_shrinks_to_what_is_needed_and_no_further() {
        let queue = BatchQueue::<Vec<u8>>::new(100, Vec::new());
        (0..100).for_each(|_| queue.recycle(vec![1]));
        for _ in 0..10 {
            let batches: Vec<_> = (0..20).map(|_| queue.fresh()).collect();
            assert!(batches.iter().all(|batch| !batch.is_empty()), "one had to be made anew");
            batches.into_iter().for_each(|batch| queue.recycle(batch));
            queue.shrink();
        }
        assert_eq!(queue.empty.1.len(), 21);
    }
}
