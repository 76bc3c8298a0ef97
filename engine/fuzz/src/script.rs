//! Reads the fuzzer's bytes as choices. Past their end, every choice is the first.

use std::time::Duration;

pub struct Script<'a>(pub &'a [u8]);

impl<'a> Script<'a> {
    pub fn is_over(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[usize::from(self.byte()) % options.len()]
    }

    /// A number from 0 to `most`, which is below 65,536.
    pub fn up_to(&mut self, most: usize) -> usize {
        usize::from(u16::from_le_bytes([self.byte(), self.byte()])) % (most + 1)
    }

    /// Up to 255 bytes, as they are.
    pub fn bytes(&mut self) -> &'a [u8] {
        let count = usize::from(self.byte()).min(self.0.len());
        self.0.split_off(..count).unwrap_or_default()
    }

    /// From nothing to four seconds, and mostly little.
    pub fn pause(&mut self) -> Duration {
        Duration::from_micros(u64::from(self.byte()).pow(3) / 4)
    }
}
