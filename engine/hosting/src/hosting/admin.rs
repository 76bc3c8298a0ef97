//! The operator's ways in and out: the settings under `admin`, and the log of players.

use std::io;
use std::path::PathBuf;

use drumfire_core::Error;

use crate::admin::{Admin, AdminSocket, PlayerLog, bans};
use crate::settings::{Settings, SettingsError};

/// Keeps the admin socket and the log of players going. Drop it after the server.
#[derive(Debug)]
#[must_use = "dropping it closes the socket and ends the log"]
pub struct AdminService {
    _socket: Option<AdminSocket>,
    _log: Option<PlayerLog>,
}

/// Enforces the bans in `admin.ban_file`, answers `drumfire admin` at `admin.socket`, and logs
/// joins, leaves and refusals if `log.level` is `info` or lower. On Windows, naming a socket is an error.
pub fn serve_admin(mut admin: Admin, settings: &Settings) -> Result<AdminService, Error> {
    let program = &settings.program;
    check_admin(settings)?;
    if let Some(path) = ban_file(settings) {
        admin = admin.with_ban_file(path).map_err(io::Error::other)?;
    }
    let socket = program.admin_socket.as_ref().map(|path| admin.listen(path));
    Ok(AdminService {
        _socket: socket.transpose().map_err(io::Error::other)?,
        _log: tracing::enabled!(tracing::Level::INFO).then(|| admin.log_players()).transpose()?,
    })
}

/// Finds out whether the settings under `admin` would do, and changes nothing.
pub fn check_admin(settings: &Settings) -> Result<(), SettingsError> {
    #[cfg(unix)]
    if let Some(path) = &settings.program.admin_socket {
        crate::admin::check_path(path).map_err(|error| settings.fault("admin.socket", error))?;
    }
    let checked = ban_file(settings).map_or(Ok(()), bans::check_file);
    checked.map_err(|error| settings.fault("admin.ban_file", error))
}

fn ban_file(settings: &Settings) -> Option<PathBuf> {
    let beside_socket = settings.program.admin_socket.clone().map(|mut path| {
        path.as_mut_os_string().push(".bans");
        path
    });
    settings.program.ban_file.clone().or(beside_socket)
}
