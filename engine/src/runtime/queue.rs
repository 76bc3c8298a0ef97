//! A bounded queue of batches, with the pool that its empty batches come back through.
//! `crossbeam`'s bounded channels take no lock unless somebody waits on them, and no stage does.

use crossbeam_channel::{Receiver, Sender, bounded};

#[derive(Debug)]
pub struct Queue<T> {
    full: (Sender<T>, Receiver<T>),
    empty: (Sender<T>, Receiver<T>),
}

impl<T: Default> Queue<T> {
    pub fn new(depth: usize) -> Queue<T> {
        Queue { full: bounded(depth), empty: bounded(depth + 2) }
    }

    /// An empty batch; a new one if the pool has none.
    pub fn fresh(&self) -> T {
        self.empty.1.try_recv().unwrap_or_default()
    }

    /// Queues `batch` and leaves an empty one in its place. If the queue is full, leaves it as it is.
    pub fn offer(&self, batch: &mut T) -> bool {
        let refused = self.full.0.try_send(std::mem::take(batch)).err();
        let accepted = refused.is_none();
        *batch = refused.map_or_else(|| self.fresh(), |error| error.into_inner());
        accepted
    }

    /// Queues `batch`, waiting for room while `alive` holds. For the game's threads alone.
    pub fn push(&self, mut batch: T, alive: impl Fn() -> bool) {
        while let Err(error) =
            self.full.0.send_timeout(batch, std::time::Duration::from_millis(100))
        {
            if !alive() {
                return;
            }
            batch = error.into_inner();
        }
    }

    pub fn take(&self) -> Option<T> {
        self.full.1.try_recv().ok()
    }

    /// Takes back an emptied batch; one too many is dropped.
    pub fn recycle(&self, batch: T) {
        let _ = self.empty.0.try_send(batch);
    }

    pub fn depth(&self) -> usize {
        self.full.1.len()
    }
}
