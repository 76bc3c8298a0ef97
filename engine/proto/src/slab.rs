//! A reusable buffer whose contents can be shared without copying once it is sealed.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use crate::wire::bytes::Writer;

/// Filled by one thread, sealed, read or sliced by others, then recycled. Recycling allocates only
/// if somebody still holds a slice.
#[derive(Debug, Default)]
pub struct Slab {
    open: BytesMut,
    sealed: Bytes,
}

/// A range of bytes in a [`Slab`].
#[derive(Clone, Copy, Debug)]
pub struct Span {
    start: u32,
    len: u32,
}

impl Span {
    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

/// Whether a pooled buffer has grown so far past its use that it should be let go.
pub fn is_bloated(capacity_bytes: usize, used_bytes: usize) -> bool {
    capacity_bytes > (64 << 10).max(used_bytes * 64)
}

/// Empties a pooled list, and lets go of its memory if it is bloated.
pub fn recycle_list<T>(list: &mut Vec<T>) {
    if is_bloated(list.capacity() * size_of::<T>(), list.len() * size_of::<T>()) {
        *list = Vec::new();
    }
    list.clear();
}

/// Lets a queue that is far below its capacity return half of it.
pub fn trim<T>(queue: &mut VecDeque<T>) {
    if queue.capacity() > 64.max(queue.len() * 8) {
        queue.shrink_to(queue.capacity() / 2);
    }
}

impl Writer for Slab {
    #[inline]
    fn put_byte(&mut self, byte: u8) {
        self.open.extend_from_slice(&[byte]);
    }

    #[inline]
    fn put_all(&mut self, bytes: &[u8]) {
        self.open.extend_from_slice(bytes);
    }
}

impl Slab {
    #[inline]
    pub fn push(&mut self, data: &[u8]) -> Span {
        let start = self.open.len() as u32;
        self.open.extend_from_slice(data);
        Span { start, len: data.len() as u32 }
    }

    /// Lengthens `span` to the end of what has been pushed.
    pub fn stretch(&self, span: &mut Span) {
        span.len = self.open.len() as u32 - span.start;
    }

    pub fn filled(&self) -> usize {
        self.open.len()
    }

    pub fn seal(&mut self) {
        self.sealed = self.open.split().freeze();
    }

    pub fn sealed(&self) -> &Bytes {
        &self.sealed
    }

    pub fn capacity(&self) -> usize {
        self.sealed.len() + self.open.capacity()
    }

    pub fn recycle(&mut self) {
        let (capacity, used) = (self.capacity(), std::mem::take(&mut self.sealed).len());
        self.open.clear();
        if is_bloated(capacity, used) || !self.open.try_reclaim(capacity) {
            self.open = BytesMut::new();
        }
    }
}
