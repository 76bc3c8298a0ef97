//! Big-endian integers, varints and sized byte strings.

/// Reads from the front of a slice. Every method returns `None` when the input runs out.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    #[inline]
    pub fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn u24(&mut self) -> Option<u32> {
        self.array().map(|[a, b, c]| u32::from_be_bytes([0, a, b, c]))
    }

    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Seven bits a byte, lowest first, in at most nine bytes. With at most 63 bits, the sum of a
    /// varint and a length cannot overflow.
    #[inline]
    pub(crate) fn varint(&mut self) -> Option<u64> {
        match self.u8()? {
            small @ ..0x80 => Some(small.into()),
            first => self.rest_of_varint(first),
        }
    }

    #[inline]
    fn rest_of_varint(&mut self, first: u8) -> Option<u64> {
        let (mut value, mut shift) = (u64::from(first & 0x7f), 7);
        while shift < 63 {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
        None
    }

    #[inline]
    pub(crate) fn varint32(&mut self) -> Option<u32> {
        self.varint()?.try_into().ok()
    }

    /// A varint, then that many bytes.
    #[inline]
    pub(crate) fn sized(&mut self) -> Option<&'a [u8]> {
        let size = self.varint()?.try_into().ok()?;
        self.bytes(size)
    }

    /// Skips all the [`sized`](Self::sized) strings that are whole, and returns how many.
    #[inline]
    pub(crate) fn skip_sized(&mut self) -> usize {
        let (mut ahead, mut count) = (*self, 0);
        while let Some(string) = ahead.sized() {
            // Each size must be read before the next can be found, unless it is like the last.
            let len = string.len();
            while let Some((&[size @ ..0x80, ..], rest)) = ahead.0.split_at_checked(1 + len)
                && usize::from(size) == len
            {
                ahead.0 = rest;
                count += 1;
            }
            *self = ahead;
            count += 1;
        }
        count
    }
}

/// The writing counterpart of [`Reader`].
pub trait Writer {
    fn put_byte(&mut self, byte: u8);
    fn put_all(&mut self, bytes: &[u8]);

    #[inline]
    fn put_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.put_byte(value as u8 | 0x80);
            value >>= 7;
        }
        self.put_byte(value as u8);
    }

    #[inline]
    fn put_sized(&mut self, data: &[u8]) {
        self.put_varint(data.len() as u64);
        self.put_all(data);
    }
}

impl Writer for Vec<u8> {
    #[inline]
    fn put_byte(&mut self, byte: u8) {
        self.push(byte);
    }

    #[inline]
    fn put_all(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

#[inline]
pub(crate) fn varint_len(value: u64) -> usize {
    if value < 0x80 { 1 } else { (u64::BITS - value.leading_zeros()).div_ceil(7) as usize }
}

/// How many bytes [`Writer::put_sized`] writes.
#[inline]
pub(crate) fn sized_len(len: usize) -> usize {
    varint_len(len as u64) + len
}

/// The largest payload that fits in `limit` together with `overhead` and its own size.
pub(crate) fn capacity(limit: usize, overhead: usize) -> usize {
    let room = limit.saturating_sub(overhead);
    // Trying each width of the size in turn settles where iterating on the payload would not:
    // in 129 bytes, 128 needs a second byte of size, yet 127 leaves one to spare.
    let mut widths = (1..).map(|width| (width, room.saturating_sub(width)));
    widths.find(|(width, payload)| varint_len(*payload as u64) <= *width).map_or(0, |fit| fit.1)
}
