//! The files that a command writes once its long work is done.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::failure::Failure;

/// Finds out before the work, and without leaving a trace, whether the file can be written.
pub fn check(path: &Path) -> Result<(), Failure> {
    let outcome = match File::create_new(path) {
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            File::options().append(true).open(path).map(drop)
        }
        Err(error) => Err(error),
    };
    outcome.map_err(|error| Failure::Usage(cannot_write(path, &error)))
}

pub fn write(path: &Path, text: &str) -> Result<(), Failure> {
    fs::write(path, text).map_err(|error| Failure::Run(cannot_write(path, &error)))
}

pub fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
