//! Who may read a new file.

use std::fs::File;
use std::io;
use std::path::Path;

/// Who may read a new file.
#[derive(Clone, Copy, Debug)]
pub enum Access<'a> {
    /// Whoever may read other new files there.
    Usual,
    /// Only its owner.
    Owner,
    /// Nobody who may not read this one.
    Like(&'a Path),
}

#[cfg(unix)]
pub fn create_new(path: &Path, access: Access<'_>) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
    let mode = match access {
        Access::Usual => 0o666,
        // The group's rights must wait until the file has the same group.
        Access::Owner | Access::Like(_) => 0o600,
    };
    let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    if let Access::Like(other) = access
        && let Ok(other) = other.metadata()
    {
        // Only root may give a file away, and not every file system has owners or modes.
        let _ = fchown(&file, None, Some(other.gid()));
        let _ = fchown(&file, Some(other.uid()), None);
        let _ = file.set_permissions(other.permissions());
    }
    Ok(file)
}

#[cfg(windows)]
pub fn create_new(path: &Path, access: Access<'_>) -> io::Result<File> {
    use drumfire_udp::windows::AccessList;
    match access {
        Access::Usual => File::create_new(path),
        Access::Owner => AccessList::private()?.create(path),
        Access::Like(other) => {
            let list = File::open(other).and_then(|other| AccessList::of(&other));
            list.or_else(|_| AccessList::private())?.create(path)
        }
    }
}
