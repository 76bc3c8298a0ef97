//! [`MemoryAccount`]: bytes in use, which also count toward a larger total.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A count of bytes that any thread may change. Dropping it takes its count out of the totals.
#[derive(Debug, Default)]
pub struct MemoryAccount {
    used: AtomicUsize,
    total: Option<Arc<MemoryAccount>>,
}

impl MemoryAccount {
    /// A new count that is part of this one.
    pub fn part(self: &Arc<Self>) -> Arc<MemoryAccount> {
        Arc::new(MemoryAccount { used: AtomicUsize::new(0), total: Some(self.clone()) })
    }

    /// The bytes in use, with those of its parts.
    #[inline]
    pub fn get(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Counts so many more.
    pub fn add(&self, amount: usize) {
        self.used.fetch_add(amount, Relaxed);
        self.total.iter().for_each(|total| total.add(amount));
    }

    /// Takes back what was added.
    pub fn subtract(&self, amount: usize) {
        self.used.fetch_sub(amount, Relaxed);
        self.total.iter().for_each(|total| total.subtract(amount));
    }

    /// Replaces the count. Several threads may call it at once: the totals grow first, so they never
    /// fall below zero.
    pub fn set(&self, amount: usize) {
        if amount == self.get() {
            return;
        }
        self.total.iter().for_each(|total| total.add(amount));
        let before = self.used.swap(amount, Relaxed);
        self.total.iter().for_each(|total| total.subtract(before));
    }
}

impl Drop for MemoryAccount {
    fn drop(&mut self) {
        self.set(0);
    }
}
