//! Key files: one key on each line, with blank lines and `#` comments allowed. No error quotes what
//! a file holds.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::str::FromStr;

use drumfire_core::SettingsError;
use drumfire_proto::ParseKeyError;

use crate::files::read_text;

/// Hundreds of keys; it stops `/dev/zero`.
const MAX_BYTES: usize = 64 << 10;

/// The keys in a file that `drumfire keygen` made, or that holds several such: at least one.
pub fn read_keys<K: FromStr<Err = ParseKeyError>>(path: &Path) -> Result<Vec<K>, SettingsError> {
    read(path).map_err(SettingsError::new)
}

/// The key in a file that must hold exactly one.
pub fn read_key<K: FromStr<Err = ParseKeyError>>(path: &Path) -> Result<K, SettingsError> {
    let several = || format!("{} holds several keys, and a server has one", path.display());
    let [key] = <[K; 1]>::try_from(read_keys(path)?).map_err(|_| SettingsError::new(several()))?;
    Ok(key)
}

fn read<K: FromStr<Err = ParseKeyError>>(path: &Path) -> Result<Vec<K>, String> {
    let name = path.display();
    let read = File::open(path).and_then(|file| Ok((read_text(&file, MAX_BYTES)?.text, file)));
    let (text, file) = read.map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => format!("{name} is over 64 KiB, so it is no key file"),
        _ => format!("cannot read {name}: {error}"),
    })?;
    let lines = (1..).zip(text.lines().map(str::trim));
    let keys = lines
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| {
            line.parse().map_err(|error| format!("{name}, line {number}: {error}"))
        })
        .collect::<Result<Vec<K>, _>>()?;
    if keys.is_empty() {
        return Err(format!("{name} holds no key"));
    }
    if is_world_readable(&file) {
        tracing::warn!(file = ?path, "every user of this machine may read the key; {REMEDY}");
    }
    Ok(keys)
}

#[cfg(unix)]
const REMEDY: &str = "chmod 600 it";
#[cfg(windows)]
const REMEDY: &str = "run icacls FILE /inheritance:r /grant:r %USERNAME%:F";

#[cfg(unix)]
fn is_world_readable(file: &File) -> bool {
    use std::os::unix::fs::PermissionsExt;
    file.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o004 != 0)
}

#[cfg(windows)]
fn is_world_readable(file: &File) -> bool {
    drumfire_udp::windows::AccessList::of(file).is_ok_and(|list| list.lets_everyone_read())
}
