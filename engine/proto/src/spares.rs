//! The buffers for joining fragments, which a thread's connections share and reuse.

use std::ops::Range;

const MAX_SPARES: usize = 64;

/// Each fragment's distance from its message's first, and its range in the message's buffer.
pub type Pieces = Vec<(u16, Range<u32>)>;

/// Buffers that a thread's connections share, so that steady reassembly does not allocate.
#[derive(Debug, Default)]
pub struct Spares {
    buffers: Vec<Vec<u8>>,
    pieces: Vec<Pieces>,
}

impl Spares {
    pub fn buffer(&mut self) -> Vec<u8> {
        self.buffers.pop().unwrap_or_default()
    }

    pub fn pieces(&mut self) -> Pieces {
        self.pieces.pop().unwrap_or_default()
    }

    /// A buffer much larger than its last use is let go: the budgets count bytes, not capacity.
    pub fn keep_buffer(&mut self, mut buffer: Vec<u8>) {
        if self.buffers.len() < MAX_SPARES && buffer.capacity() <= (8 << 10).max(buffer.len() * 4) {
            buffer.clear();
            self.buffers.push(buffer);
        }
    }

    pub fn keep_pieces(&mut self, mut pieces: Pieces) {
        if self.pieces.len() < MAX_SPARES {
            pieces.clear();
            self.pieces.push(pieces);
        }
    }
}
