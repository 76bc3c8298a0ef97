//! Asking the processor for memory ahead of its use. A player's state has left the cache by the time
//! of their next datagram, and waiting for it line by line costs more than the protocol's work.

const LINE: usize = 64;

/// Starts loading every cache line of `value`.
#[inline(always)]
pub fn prefetch<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    let load = |offset| prefetch_at(start.wrapping_add(offset));
    (0..size_of::<T>().div_ceil(LINE)).for_each(|line| load(line * LINE));
    load(size_of::<T>() - 1);
}

/// Starts loading one cache line. Any address will do.
#[inline(always)]
pub(crate) fn prefetch_at<T>(address: *const T) {
    branches::prefetch_read_data::<T, 0>(address);
}
