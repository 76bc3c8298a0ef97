//! What commands print, and the files that they write.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use drumfire::files::{self, Access};

use crate::error::Error;
use crate::system;

/// Writes a result and a newline to stdout. A reader that has left, such as `head`, is no failure.
pub fn print(result: impl fmt::Display) -> Result<(), Error> {
    match writeln!(io::stdout(), "{result}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Run(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// A setting's value in TOML. Numbers, flags and lists of numbers stand bare, and all else is a string.
pub fn toml_value(value: &str) -> String {
    let is_number = |text: &str| text.parse::<u32>().is_ok_and(|number| number.to_string() == text);
    let list = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let is_list = list.is_some_and(|list| list.is_empty() || list.split(", ").all(is_number));
    if is_number(value) || is_list || value == "true" || value == "false" {
        return value.into();
    }
    // JSON's escapes are all TOML's too, and DEL is the one character that only TOML forbids.
    serde_json::Value::from(value).to_string().replace('\x7f', "\\u007f")
}

/// Finds out before the work, and without leaving a trace, whether the file can be written.
pub(crate) fn check(path: &Path) -> Result<(), Error> {
    let outcome = match (!system::is_device(path)).then(|| File::create_new(path)) {
        Some(Ok(file)) => {
            drop(file);
            fs::remove_file(path)
        }
        Some(Err(error)) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::options().append(true).open(path).map(drop),
    };
    outcome.map_err(|error| Error::Usage(cannot_write(path, &error)))
}

/// Creates the file, or replaces its contents.
pub(crate) fn write(path: &Path, text: &str) -> Result<(), Error> {
    let bytes = text.as_bytes();
    let outcome = if is_stream(path) {
        File::options().append(true).open(path).and_then(|mut stream| stream.write_all(bytes))
    } else {
        files::replace(path, bytes, Access::Usual)
    };
    outcome.map_err(|error| Error::Run(cannot_write(path, &error)))
}

/// Whether the path leads to a device, a pipe or one of the process's own descriptors.
pub(crate) fn is_stream(path: &Path) -> bool {
    system::is_device(path) || path.metadata().is_ok_and(|file| !file.is_file())
}

/// The message for a file that could not be written.
pub fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
