//! The settings as they stand. Each value remembers where it came from, so that an error can say.

use std::collections::BTreeMap;
use std::path::PathBuf;

use drumfire_proto::config::table::{Entry, Table};
use drumfire_proto::{Config, ConfigError};

use super::file::normal;
use super::program::Program;
use crate::error::SettingsError;
use crate::secrecy::holds_secret;

pub const PREFIX: &str = "DRUMFIRE_";

/// Every setting, and where each came from. The default has read no layer.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The engine's, without keys: [`server_config`](Self::server_config) adds those.
    pub engine: Config,
    /// Those of the process around it.
    pub program: Program,
    pub(super) empty_files: Vec<PathBuf>,
    /// By key, those that were set.
    changes: BTreeMap<String, Change>,
}

#[derive(Clone, Debug)]
struct Change {
    value: String,
    origin: String,
}

impl Settings {
    /// Changes a setting of the program's or the engine's. `origin` completes "from ...".
    pub fn set(&mut self, key: &str, value: &str, origin: &str) -> Result<(), SettingsError> {
        if holds_secret(value) {
            let advice = "holds a secret; keep it in a file, and give the file's path";
            return Err(SettingsError::new(format!("{key} (from {origin}): {advice}")));
        }
        let key = normal(key);
        if self.program.set(&key, value).is_some_and(|outcome| outcome.is_ok())
            || self.engine.set(&key, value).is_ok()
        {
            self.changes.insert(key, Change { value: value.into(), origin: origin.into() });
            return Ok(());
        }
        let problem = match self.entries().iter().find(|entry| entry.key == key) {
            Some(entry) => format!("must be {}; not {value:?}", entry.allowed),
            None => format!("no such setting; {}", self.suggestion(&key)),
        };
        Err(SettingsError::new(format!("{key} (from {origin}): {problem}")))
    }

    fn suggestion(&self, key: &str) -> String {
        let keys: Vec<_> = self.entries().iter().map(|entry| entry.key).collect();
        let name = |key: &str| key.rsplit('.').next().unwrap_or_default().to_owned();
        let distance = |known: &str| strsim::damerau_levenshtein(key, known);
        let near = keys.iter().min_by_key(|known| distance(known));
        let near = near.filter(|known| distance(known) <= known.len() / 4);
        if let Some(known) = near.or(keys.iter().find(|known| name(known) == name(key))) {
            return format!("did you mean {known}?");
        }
        let section = key.split('.').next().unwrap_or_default();
        let names = keys.iter().filter_map(|known| known.strip_prefix(section)?.strip_prefix('.'));
        match names.collect::<Vec<_>>() {
            names if names.is_empty() => "`drumfire config` lists them all".into(),
            names => format!("[{section}] has {}", names.join(", ")),
        }
    }

    /// Every setting as it stands: the program's, then the engine's.
    pub fn entries(&self) -> Vec<Entry> {
        [
            self.program.entries(),
            drumfire_proto::config::settings::Settings::of(&self.engine).entries(),
        ]
        .concat()
    }

    /// The same by section, since the program and the engine share some.
    pub fn sections(&self) -> Vec<(&'static str, Vec<Entry>)> {
        let mut sections: Vec<(_, Vec<_>)> = Vec::new();
        for entry in self.entries() {
            let (section, _) = entry.key.split_once('.').expect("every key has a section");
            match sections.iter_mut().find(|(known, _)| *known == section) {
                Some((_, entries)) => entries.push(entry),
                None => sections.push((section, vec![entry])),
            }
        }
        sections
    }

    /// The settings files that held no setting. It is what a failed copy leaves, and the defaults may
    /// be open where the file was not, so the log starts with a warning for each.
    pub fn empty_files(&self) -> &[PathBuf] {
        &self.empty_files
    }

    /// Where a setting came from, unless it is the default.
    pub fn origin(&self, key: &str) -> Option<&str> {
        self.changes.get(key).map(|change| change.origin.as_str())
    }

    /// A setting's value as it was written, unless it is the default.
    pub fn as_given(&self, key: &str) -> Option<&str> {
        self.changes.get(key).map(|change| change.value.as_str())
    }

    /// The variables that give another process these settings.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.changes.iter().map(|(key, change)| (variable(key), format!("'{}'", change.value)))
    }

    /// Adds where the setting came from to what the engine says of it.
    pub fn blame(&self, error: ConfigError) -> SettingsError {
        let (key, message) = (error.key(), error.to_string());
        SettingsError::new(match self.origin(key) {
            Some(origin) => message.replacen(key, &format!("{key} (from {origin})"), 1),
            None => message,
        })
    }
}

/// The variable that sets a key.
pub fn variable(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "__").to_uppercase())
}
