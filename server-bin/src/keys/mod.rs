//! Keys as the program meets them: in files that the settings name, and never in the settings.

mod file;
pub mod keygen;
pub mod secrecy;
pub mod ticket;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use drumfire::internals::settings::Syntax;
use drumfire::{Config, PublicKey, Server, ServerKey, TicketKey};
use signal_hook::consts::SIGHUP;

use crate::failure::Failure;
use crate::settings::Settings;

const SERVER_KEY: &str = "serve.key_file";
const TICKET_KEYS: &str = "tickets.key_files";

/// The engine's settings, with the keys from the files that the program's name.
pub fn server_config(settings: &Settings) -> Result<Config, Failure> {
    let keys = ticket_keys(settings)?;
    if keys.is_empty() && settings.engine.get("tickets.required").is_some_and(|it| it == "true") {
        let advice = format!("needs {TICKET_KEYS}; `drumfire keygen ticket` makes one");
        return Err(blame(settings, "tickets.required", &advice));
    }
    let config = keys.into_iter().fold(settings.engine.clone(), Config::with_ticket_key);
    Ok(server_key(settings)?.into_iter().fold(config, Config::with_server_key))
}

fn server_key(settings: &Settings) -> Result<Option<ServerKey>, Failure> {
    let Some(path) = &settings.program.key_file else { return Ok(None) };
    file::read_one(path).map(Some).map_err(|problem| blame(settings, SERVER_KEY, &problem))
}

/// In the order of the files and their lines. The first is the one that mints.
pub fn ticket_keys(settings: &Settings) -> Result<Vec<TicketKey>, Failure> {
    let files = settings.program.ticket_key_files.iter().map(|path| file::read(path));
    let keys = files.collect::<Result<Vec<_>, _>>();
    keys.map(|keys| keys.concat()).map_err(|problem| blame(settings, TICKET_KEYS, &problem))
}

fn blame(settings: &Settings, key: &str, problem: &str) -> Failure {
    Failure::Usage(format!("{key} (from {}): {problem}", settings.origin(key).unwrap_or("default")))
}

/// Reads the ticket key files again after each SIGHUP. Asked on the main thread of `serve`.
#[derive(Debug)]
pub struct Rotation(Arc<AtomicBool>);

impl Rotation {
    /// Without key files, SIGHUP keeps its usual meaning.
    pub fn on_signal(settings: &Settings) -> io::Result<Rotation> {
        let due = Arc::new(AtomicBool::new(false));
        if !settings.program.ticket_key_files.is_empty() {
            signal_hook::flag::register(SIGHUP, due.clone())?;
        }
        Ok(Rotation(due))
    }

    pub fn follow(&self, server: &Server, settings: &Settings) {
        match self.0.swap(false, Relaxed).then(|| ticket_keys(settings)) {
            Some(Ok(keys)) => {
                let count = keys.len();
                server.set_ticket_keys(keys);
                tracing::info!(count, "ticket keys reloaded");
            }
            Some(Err(failure)) => tracing::error!("keeping the old ticket keys: {failure}"),
            None => {}
        }
    }
}

/// A file's path, or nothing.
#[derive(Clone, Copy, Debug)]
pub struct File;

impl Syntax for File {
    type Value = Option<PathBuf>;
    fn parse(&self, text: &str) -> Option<Option<PathBuf>> {
        Some((!text.is_empty()).then(|| text.into()))
    }
    fn show(&self, value: &Option<PathBuf>) -> String {
        value.iter().map(|path| path.display().to_string()).collect()
    }
    fn allowed(&self) -> String {
        "a file's path, or empty".into()
    }
}

/// Paths with commas between them, with or without the brackets and quotes of a TOML list.
#[derive(Clone, Copy, Debug)]
pub struct Files;

impl Syntax for Files {
    type Value = Vec<PathBuf>;
    fn parse(&self, text: &str) -> Option<Vec<PathBuf>> {
        let list = text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text);
        let paths = list.split(',').map(|path| path.trim().trim_matches(['"', '\'']));
        Some(paths.filter(|path| !path.is_empty()).map(PathBuf::from).collect())
    }
    fn show(&self, value: &Vec<PathBuf>) -> String {
        value.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }
    fn allowed(&self) -> String {
        "a list of files' paths".into()
    }
}

/// A server's public key, or nothing.
#[derive(Clone, Copy, Debug)]
pub struct Pin;

impl Syntax for Pin {
    type Value = Option<PublicKey>;
    fn parse(&self, text: &str) -> Option<Option<PublicKey>> {
        if text.is_empty() { Some(None) } else { text.parse().ok().map(Some) }
    }
    fn show(&self, value: &Option<PublicKey>) -> String {
        value.iter().map(PublicKey::to_string).collect()
    }
    fn allowed(&self) -> String {
        "a public key as `drumfire keygen` prints it, or empty".into()
    }
}
