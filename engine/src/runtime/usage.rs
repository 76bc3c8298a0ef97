//! A count of what is in use, which also counts toward a larger total.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Dropping it takes its count out of the totals.
#[derive(Debug, Default)]
pub struct Usage {
    used: AtomicUsize,
    total: Option<Arc<Usage>>,
}

impl Usage {
    /// A new count that is part of this one.
    pub fn part(self: &Arc<Self>) -> Arc<Usage> {
        Arc::new(Usage { used: AtomicUsize::new(0), total: Some(self.clone()) })
    }

    pub fn get(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn add(&self, amount: usize) {
        self.used.fetch_add(amount, Relaxed);
        self.total.iter().for_each(|total| total.add(amount));
    }

    pub fn subtract(&self, amount: usize) {
        self.used.fetch_sub(amount, Relaxed);
        self.total.iter().for_each(|total| total.subtract(amount));
    }

    /// Several threads may call it at once: the totals grow first, so they never fall below zero.
    pub fn set(&self, amount: usize) {
        if amount == self.get() {
            return;
        }
        self.total.iter().for_each(|total| total.add(amount));
        let before = self.used.swap(amount, Relaxed);
        self.total.iter().for_each(|total| total.subtract(before));
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.set(0);
    }
}
