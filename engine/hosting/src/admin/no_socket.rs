//! Takes the place of the admin socket on Windows, so that asking for one is an error that says why.

use std::io::{self, ErrorKind};
use std::path::Path;

use serde::de::DeserializeOwned;

use super::error::AdminError;
use super::handle::Admin;
use super::protocol::Request;

/// Answers `drumfire admin`, on Unix. Here there is none.
#[derive(Debug)]
pub enum AdminSocket {}

impl Admin {
    /// Fails: only Unix has the admin socket.
    pub fn listen(&self, path: impl AsRef<Path>) -> Result<AdminSocket, AdminError> {
        Err(unsupported(path.as_ref()))
    }
}

/// Fails: only Unix has the admin socket.
pub fn call<T: DeserializeOwned>(socket: impl AsRef<Path>, _: &Request) -> Result<T, AdminError> {
    Err(unsupported(socket.as_ref()))
}

fn unsupported(path: &Path) -> AdminError {
    let cause =
        io::Error::new(ErrorKind::Unsupported, "only Unix has one; leave admin.socket unset");
    AdminError::Socket { path: path.into(), cause }
}
