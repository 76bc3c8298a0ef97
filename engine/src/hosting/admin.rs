//! The operator's ways in and out: the settings under `admin`, and the log of players.

use std::io;

use crate::Error;
use crate::admin::{Admin, AdminSocket, PlayerLog};
use crate::settings::Settings;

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
    let beside_socket = program.admin_socket.clone().map(|mut path| {
        path.as_mut_os_string().push(".bans");
        path
    });
    if let Some(path) = program.ban_file.clone().or(beside_socket) {
        admin = admin.with_ban_file(path).map_err(io::Error::other)?;
    }
    let socket = program.admin_socket.as_ref().map(|path| admin.listen(path));
    Ok(AdminService {
        _socket: socket.transpose().map_err(io::Error::other)?,
        _log: tracing::enabled!(tracing::Level::INFO).then(|| admin.log_players()).transpose()?,
    })
}
