//! Reading a text file, in whichever encoding an editor saved it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// What a file says.
#[derive(Debug, Default)]
pub struct Text {
    /// With `\n` for every line ending, and U+FFFD for bytes that do not decode.
    pub text: String,
    /// Whether there were such bytes. They are harmless in a comment, but cannot be written back.
    pub is_lossy: bool,
    /// Whether the text is the file's very bytes.
    pub is_verbatim: bool,
}

/// Fails with [`ErrorKind::FileTooLarge`] past the limit, which stops `/dev/zero`.
pub fn read_text(file: &File, max_bytes: usize) -> io::Result<Text> {
    let mut bytes = Vec::new();
    file.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        let problem = format!("it is over {} KiB", max_bytes >> 10);
        return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
    }
    // A byte-order mark overrides this. Without one, UTF-16 shows in the first character's zero.
    let encoding = match bytes[..] {
        [1..=0x7f, 0, ..] => UTF_16LE,
        [0, 1..=0x7f, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, is_lossy) = encoding.decode(&bytes);
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    Ok(Text { is_verbatim: text.as_bytes() == bytes, text, is_lossy })
}
