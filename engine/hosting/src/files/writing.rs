//! Writing a file whole. It is written under another name and then renamed, so that a full disk or a
//! crash leaves it whole or as it was.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;

use rustc_hash::FxBuildHasher;
use tempfile::NamedTempFile;

use super::access::{Access, create_new};

/// It neither replaces a file nor follows a link.
pub fn create(path: &Path, bytes: &[u8], access: Access<'_>) -> io::Result<()> {
    written_beside(path, bytes, access)?.persist_noclobber(path)?;
    sync_folder(path);
    Ok(())
}

/// Replaces a file's contents, and keeps its rights and the link that leads to it. If there is no file,
/// it creates one with `access`.
pub fn replace(path: &Path, bytes: &[u8], access: Access<'_>) -> io::Result<()> {
    let path = &match path.canonicalize() {
        Err(error) if error.kind() == ErrorKind::NotFound => return create(path, bytes, access),
        target => target?,
    };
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

/// Writes in place, so that a full disk leaves the old text readable. The space is claimed first by
/// appending spaces, which every format here ignores at its end. One write then swaps old for new.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    let old_length = file.seek(SeekFrom::End(0))?;
    let spaces = vec![b' '; bytes.len().abs_diff(old_length as usize)];
    let (growth, padding) = spaces.split_at(bytes.len().saturating_sub(old_length as usize));
    let grown = file.write_all(growth).and_then(|()| file.sync_all());
    grown.inspect_err(|_| _ = file.set_len(old_length))?;
    file.rewind()?;
    file.write_all(&[bytes, padding].concat())?;
    file.set_len(bytes.len() as u64)?;
    file.sync_all()
}

/// The file is removed again unless it is persisted.
fn written_beside(path: &Path, bytes: &[u8], access: Access<'_>) -> io::Result<NamedTempFile> {
    let (prefix, create) = (temporary_prefix(path), |path: &Path| create_new(path, access));
    let file = tempfile::Builder::new().prefix(&prefix).make_in(folder_of(path), create)?;
    file.as_file().write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Removes what a writer of this file left when it was killed. No other may be writing it.
pub fn remove_leftovers(path: &Path) {
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    let prefix = temporary_prefix(&path);
    for entry in fs::read_dir(folder_of(&path)).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_encoded_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// A hash stands for the file's name, which may already be as long as names can be.
fn temporary_prefix(path: &Path) -> OsString {
    format!(".drumfire-{:016x}-", FxBuildHasher.hash_one(path.file_name())).into()
}

/// Makes a new name outlast a power cut, on the file systems that can.
fn sync_folder(path: &Path) {
    let _ = File::open(folder_of(path)).and_then(|folder| folder.sync_all());
}

/// The folder that a file is in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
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
