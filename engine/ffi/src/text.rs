//! Text on its way to C, in arrays of a fixed size that nobody has to free.

use std::ffi::c_char;
use std::fmt::{self, Display, Write};

/// Cuts what does not fit at the end of a character. A zero byte, which would hide the rest from C,
/// becomes U+FFFD.
pub fn c_text<const N: usize>(text: impl Display) -> [c_char; N] {
    let mut array = [0; N];
    // The only failure is that the array is full.
    let _ = write!(Room(&mut array[..N - 1]), "{text}");
    array
}

struct Room<'a>(&'a mut [c_char]);

impl Write for Room<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            let character = if character == '\0' { char::REPLACEMENT_CHARACTER } else { character };
            let place = self.0.split_off_mut(..character.len_utf8()).ok_or(fmt::Error)?;
            for (slot, byte) in place.iter_mut().zip(character.encode_utf8(&mut [0; 4]).bytes()) {
                *slot = c_char::from_ne_bytes([byte]);
            }
        }
        Ok(())
    }
}
