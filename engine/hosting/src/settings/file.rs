//! Reading a settings file: TOML, flattened into keys and values that know their line.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use drumfire_core::SettingsError;
use toml::de::{DeTable, DeValue};

use crate::files::{Text, read_text};

/// Far above any real file; it stops `--config /dev/zero`.
const MAX_BYTES: usize = 1 << 20;

/// One setting in a file.
#[derive(Debug)]
pub struct Line {
    pub key: String,
    pub value: String,
    pub origin: String,
    number: usize,
}

/// The file's settings, from the top.
pub fn read(path: &Path) -> Result<Vec<Line>, SettingsError> {
    let name = path.display().to_string();
    let read = File::open(path).and_then(|file| read_text(&file, MAX_BYTES));
    let Text { text, .. } = read.map_err(|error| {
        SettingsError::new(match error.kind() {
            ErrorKind::FileTooLarge => format!("{name} is over 1 MiB, so it is no settings file"),
            _ => format!("cannot read the settings file {name}: {error}"),
        })
    })?;
    Origin { name: &name, text: &text }.lines()
}

/// A key as the tables write it.
pub fn normal(key: &str) -> String {
    let parts: Vec<_> = key.split('.').map(str::trim).collect();
    parts.join(".").to_lowercase().replace('-', "_")
}

struct Origin<'a> {
    name: &'a str,
    text: &'a str,
}

impl Origin<'_> {
    fn lines(&self) -> Result<Vec<Line>, SettingsError> {
        let table = DeTable::parse(self.text).map_err(|error| self.syntax_error(&error))?;
        let mut lines = Vec::new();
        self.flatten("", table.get_ref(), &mut lines)?;
        lines.sort_by_key(|line| line.number);
        // TOML itself misses the pairs that differ in spelling alone.
        let mut seen = std::collections::BTreeMap::new();
        for Line { key, origin, number, .. } in &lines {
            if let Some(first) = seen.insert(normal(key), number) {
                return Err(SettingsError::new(format!(
                    "{key} (from {origin}): already set on line {first}"
                )));
            }
        }
        Ok(lines)
    }

    fn flatten(
        &self,
        path: &str,
        table: &DeTable,
        lines: &mut Vec<Line>,
    ) -> Result<(), SettingsError> {
        for (name, value) in table {
            let key = format!("{path}{}", name.get_ref());
            if let DeValue::Table(inner) = value.get_ref() {
                self.flatten(&format!("{key}."), inner, lines)?;
                continue;
            }
            let number = self.line_number(name.span().start);
            let origin = format!("{}, line {number}", self.name);
            let problem = match plain(value.get_ref()) {
                Some(value) if !value.contains('\u{fffd}') => {
                    lines.push(Line { key, value, origin, number });
                    continue;
                }
                Some(_) => "is not valid UTF-8; save the file as UTF-8",
                None => "must be a string, a number, true, false or a list of numbers",
            };
            return Err(SettingsError::new(format!("{key} (from {origin}): {problem}")));
        }
        Ok(())
    }

    fn line_number(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }

    /// Names the key and leaves out the rest of the line, which may hold a secret.
    fn syntax_error(&self, error: &toml::de::Error) -> SettingsError {
        let number = self.line_number(error.span().map_or(0, |span| span.start));
        let line = self.text.lines().nth(number - 1).unwrap_or_default();
        let (key, value) = line.split_once('=').unwrap_or_default();
        let hint = if line.contains(['“', '”', '‘', '’']) {
            "; use straight quotes".into()
        } else if line.trim_start().starts_with("```") {
            "; remove the Markdown fences around the settings".into()
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
            "; the line has a no-break or zero-width space".into()
        } else if !value.trim().is_empty() && !value.trim().starts_with(['"', '\'', '[', '{']) {
            format!("; a word, time or size needs quotes, as in {} = \"...\"", key.trim())
        } else {
            String::new()
        };
        let message = error.message().trim().replace('\n', "; ");
        SettingsError::new(format!("{}, line {number}: not valid TOML: {message}{hint}", self.name))
    }
}

/// A value as `--set` would write it.
fn plain(value: &DeValue) -> Option<String> {
    Some(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(int) => i128::from_str_radix(int.as_str(), int.radix()).ok()?.to_string(),
        DeValue::Float(float) => float.as_str().into(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Array(items) => {
            let items = items.iter().map(|item| plain(item.get_ref()));
            format!("[{}]", items.collect::<Option<Vec<_>>>()?.join(", "))
        }
        DeValue::Datetime(_) | DeValue::Table(_) => return None,
    })
}
