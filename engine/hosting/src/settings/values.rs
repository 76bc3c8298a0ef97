//! The settings as they stand. Each value remembers where it came from, so that an error can say.

use std::collections::BTreeMap;
use std::path::PathBuf;

use drumfire_core::secrecy::holds_secret;
use drumfire_core::{Config, ConfigError, SettingsError};
use drumfire_proto::config::section::{Entry, Section};

use super::file::normal;
use super::program::Program;

pub const PREFIX: &str = "DRUMFIRE_";
/// The keys that the `drumfire` program's other crates declare. Where those crates are missing the
/// values are kept as text, so that one file serves both that program and a game on the library.
const DECLARED_ELSEWHERE: &str = "serve.game arena.tick_rate load.pinned_key web.listen web.origins \
    web.trusted_proxies web.webtransport_port web.root web.certificate_file web.key_file \
    web.max_connections web.connections_per_address web.handshake_timeout web.datagrams_per_second \
    web.threads";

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
    added: Vec<AddedSection>,
}

/// A [`Section`], whose values are in the `changes`.
#[derive(Clone, Copy, Debug)]
struct AddedSection {
    accepts: fn(key: &str, value: &str) -> bool,
    entries: fn(&Settings) -> Vec<Entry>,
}

impl From<Config> for Settings {
    fn from(engine: Config) -> Settings {
        Settings { engine, ..Settings::default() }
    }
}

#[derive(Clone, Debug)]
struct Change {
    value: String,
    origin: String,
}

impl Settings {
    /// Adds a section of the game's own, before the layers are read. Its keys then work in every layer,
    /// with the same checks and messages as the engine's.
    ///
    /// # Panics
    /// If one of its keys is taken, or is not of the form `section.name` in lower case.
    pub fn with_section<S: Section>(mut self) -> Settings {
        let taken = self.declared();
        for Entry { key, .. } in S::default().entries() {
            let is_sound =
                key.matches('.').count() == 1 && normal(key) == key && !key.contains("__");
            assert!(is_sound, "the key {key:?} is not of the form section.name, in lower case");
            assert!(taken.iter().all(|entry| entry.key != key), "the key {key:?} is taken");
        }
        self.added.push(AddedSection {
            accepts: |key, value| S::default().set(key, value) == Some(Ok(())),
            entries: |settings| settings.section::<S>().unwrap_or_default().entries(),
        });
        self
    }

    /// A section's values. It cannot fail for one that was [added](Self::with_section) before they were set.
    pub fn section<S: Section>(&self) -> Result<S, SettingsError> {
        let mut section = S::default();
        for (key, Change { value, .. }) in &self.changes {
            if let Some(Err(allowed)) = section.set(key, value) {
                return Err(self.fault(key, format!("must be {allowed}; not {value:?}")));
            }
        }
        Ok(section)
    }

    /// Changes one setting. `origin` completes "from ...".
    pub fn set(&mut self, key: &str, value: &str, origin: &str) -> Result<(), SettingsError> {
        let key = normal(key);
        let problem = if holds_secret(value) {
            "holds a secret; keep it in a file, and give the file's path".into()
        } else if self.try_set(&key, value) {
            self.changes.insert(key, Change { value: value.into(), origin: origin.into() });
            return Ok(());
        } else if let Some(entry) = self.entries().iter().find(|entry| entry.key == key) {
            format!("must be {}; not {value:?}", entry.allowed)
        } else {
            format!("no such setting; {}", self.suggestion(&key))
        };
        Err(SettingsError::new(format!("{key} (from {origin}): {problem}")))
    }

    fn try_set(&mut self, key: &str, value: &str) -> bool {
        self.program.set(key, value).or_else(|| self.program.rooms.set(key, value)) == Some(Ok(()))
            || self.engine.set(key, value).is_ok()
            || self.added.iter().any(|section| (section.accepts)(key, value))
            || self.keys_declared_elsewhere().contains(&key)
    }

    fn keys_declared_elsewhere(&self) -> Vec<&'static str> {
        let entries = self.declared();
        let is_missing = |key: &&str| entries.iter().all(|entry| entry.key != *key);
        DECLARED_ELSEWHERE.split(' ').filter(is_missing).collect()
    }

    /// Every key that may be set.
    pub fn keys(&self) -> Vec<&'static str> {
        self.declared()
            .iter()
            .map(|entry| entry.key)
            .chain(self.keys_declared_elsewhere())
            .collect()
    }

    /// What is wrong with a setting, and where it came from.
    pub fn fault(&self, key: &str, problem: impl std::fmt::Display) -> SettingsError {
        let origin = self.origin(key).unwrap_or("default");
        SettingsError::new(format!("{key} (from {origin}): {problem}"))
    }

    fn suggestion(&self, key: &str) -> String {
        let keys = self.keys();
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
            names if names.is_empty() => "the command `config` lists them all".into(),
            names => format!("[{section}] has {}", names.join(", ")),
        }
    }

    /// Every setting as it stands: the program's, those of added sections, the engine's, and any that
    /// were given for a part of `drumfire serve` that this program lacks.
    pub fn entries(&self) -> Vec<Entry> {
        let unread = self.keys_declared_elsewhere().into_iter().filter_map(|key| {
            let about = "This program keeps it, and may not read it.";
            Some(Entry { key, value: self.as_given(key)?.into(), allowed: "text".into(), about })
        });
        self.declared().into_iter().chain(unread).collect()
    }

    fn declared(&self) -> Vec<Entry> {
        let added = self.added.iter().flat_map(|section| (section.entries)(self)).collect();
        let mut entries =
            [self.program.entries(), added, self.program.rooms.entries(), self.engine.entries()]
                .concat();
        // A number that is what `auto` comes to here must stay that number on another machine.
        for entry in entries.iter_mut().filter(|entry| entry.value == "auto") {
            let given = self.as_given(entry.key).and_then(|text| text.trim().parse::<u64>().ok());
            entry.value = given.map_or("auto".into(), |number| number.to_string());
        }
        entries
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
