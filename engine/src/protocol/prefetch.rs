//! Asking the processor for memory ahead of its use. A player's state has left the cache by the time
//! of their next datagram, and waiting for it line by line costs more than the protocol's work.

const LINE: usize = 64;

/// Starts loading every cache line of `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    prefetch_front(value, size_of::<T>());
}

/// Starts loading the first `bytes` of `value`. For a constant, that is one instruction a line.
#[inline(always)]
pub fn prefetch_front<T>(value: &T, bytes: usize) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let load = |offset| branches::prefetch_read_data::<u8, 0>(start.wrapping_add(offset));
    for line in 0..bytes.div_ceil(LINE) {
        load(line * LINE);
    }
    load(bytes - 1);
}
