//! What commands print, and the files that they write. Each file is written under another name and then renamed, so that a
//! full disk or a crash leaves it whole or as it was.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::error::Error;
use crate::system::{self, Access};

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
        match path.canonicalize() {
            Ok(target) => replace(&target, bytes),
            Err(error) if error.kind() == ErrorKind::NotFound => create(path, bytes, Access::Usual),
            Err(error) => Err(error),
        }
    };
    outcome.map_err(|error| Error::Run(cannot_write(path, &error)))
}

/// Whether the path leads to a device, a pipe or one of the process's own descriptors.
pub(crate) fn is_stream(path: &Path) -> bool {
    system::is_device(path) || path.metadata().is_ok_and(|it| !it.is_file())
}

/// Creates a file that only its owner can ever have read. It neither replaces one nor follows a link.
pub fn create_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    create(path, bytes, Access::Owner)
}

pub(crate) fn create(path: &Path, bytes: &[u8], access: Access<'_>) -> io::Result<()> {
    written_beside(path, bytes, access)?.persist_noclobber(path)?;
    sync_folder(path);
    Ok(())
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let renamed =
        written_beside(path, bytes, Access::Like(path)).and_then(|new| Ok(new.persist(path)?));
    match renamed.as_ref().map_err(io::Error::kind) {
        // The file may be written and its folder not, or it is mounted into a container.
        Err(
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem | ErrorKind::ResourceBusy,
        ) => overwrite(path, bytes),
        _ => renamed.map(|_| sync_folder(path)),
    }
}

/// Writes in place, beginning with the part that needs more space, which can be taken back.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    let old_length = file.seek(SeekFrom::End(0))?;
    let (head, tail) = bytes.split_at(bytes.len().min(old_length as usize));
    let grown = file.write_all(tail).and_then(|()| file.sync_all());
    grown.inspect_err(|_| _ = file.set_len(old_length))?;
    file.rewind()?;
    file.write_all(head)?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

/// The file is removed again unless it is persisted.
fn written_beside(path: &Path, bytes: &[u8], access: Access<'_>) -> io::Result<NamedTempFile> {
    let create = |path: &Path| system::create_new(path, access);
    let file = tempfile::Builder::new().prefix(".drumfire-").make_in(folder_of(path), create)?;
    file.as_file().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Makes a new name outlast a power cut, on the file systems that can.
fn sync_folder(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The message for a file that could not be written.
pub fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overwriting_in_place_leaves_exactly_the_new_text() {
        let file = NamedTempFile::new().unwrap();
        for text in ["first", "a longer one", "short", ""] {
            overwrite(file.path(), text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&file).unwrap(), text);
        }
    }
}
