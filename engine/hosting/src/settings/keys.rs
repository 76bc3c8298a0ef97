//! Keys as a server meets them: in files that the settings name, and never in the settings.

use std::fs;
use std::path::PathBuf;

use drumfire_core::{Config, Error, Server, SettingsError, TicketKey};

use super::key_file::{read_key, read_keys};
use super::values::Settings;

const SERVER_KEY: &str = "serve.key_file";
const TICKET_KEYS: &str = "tickets.key_files";

/// Each setting, and the name of the credential that is its default.
const CREDENTIALS: [(&str, &str); 4] = [
    (SERVER_KEY, "drumfire.server.key"),
    (TICKET_KEYS, "drumfire.ticket.key"),
    ("web.certificate_file", "drumfire.web.certificate"),
    ("web.key_file", "drumfire.web.key"),
];
/// What the unit has systemd put in place of a key file that does not exist.
const NO_CREDENTIAL: &[u8] = b"none";

/// The key files that a supervisor has put in `CREDENTIALS_DIRECTORY`, each with its setting. One
/// that is there and cannot be read is among them, so that the server does not start without it.
pub fn credentials() -> Vec<(&'static str, PathBuf)> {
    let folder = std::env::var_os("CREDENTIALS_DIRECTORY").filter(|path| !path.is_empty());
    let Some(folder) = folder.map(PathBuf::from) else { return Vec::new() };
    let is_given = |path: &PathBuf| match path.metadata() {
        Ok(file) if file.len() == NO_CREDENTIAL.len() as u64 => {
            !fs::read(path).is_ok_and(|contents| contents == NO_CREDENTIAL)
        }
        Ok(_) => true,
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    };
    let paths = CREDENTIALS.into_iter().map(|(key, name)| (key, folder.join(name)));
    paths.filter(|(_, path)| is_given(path)).collect()
}

impl Settings {
    /// Starts a server on `serve.listen`, with [`server_config`](Self::server_config).
    pub fn bind(&self) -> Result<Server, Error> {
        Server::bind(self.program.listen, self.server_config()?).map_err(|error| match error {
            Error::Config(error) => self.blame(error).into(),
            error => error,
        })
    }

    /// The engine's settings, with the keys from `serve.key_file` and `tickets.key_files`.
    pub fn server_config(&self) -> Result<Config, SettingsError> {
        let keys = self.ticket_keys()?;
        let config = keys.into_iter().fold(self.engine.clone(), Config::with_ticket_key);
        let required = config.get("tickets.required").is_some_and(|value| value == "true");
        if required && config.ticket_keys().is_empty() {
            let advice = format!("needs {TICKET_KEYS}; `drumfire keygen ticket` makes one");
            return Err(self.fault("tickets.required", advice));
        }
        let Some(path) = &self.program.key_file else { return Ok(config) };
        Ok(config.with_server_key(read_key(path).map_err(|error| self.fault(SERVER_KEY, error))?))
    }

    /// Reads `tickets.key_files`, in the order of the files and their lines. The first key mints.
    pub fn ticket_keys(&self) -> Result<Vec<TicketKey>, SettingsError> {
        let files = self.program.ticket_key_files.iter().map(|path| read_keys(path));
        let keys = files.collect::<Result<Vec<_>, _>>();
        keys.map(|keys| keys.concat()).map_err(|problem| self.fault(TICKET_KEYS, problem))
    }
}
