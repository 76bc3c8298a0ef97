//! The settings file that `tune` writes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use drumfire::files::{self, Access};
use drumfire::settings::Settings;
use drumfire_tuning::{Candidate, PLAN_KEYS};

use crate::error::Error;
use crate::output::{self, cannot_write, toml_value};

/// The winner's plan and every other setting that the user gave, so that the file stands alone.
pub fn text(program: &str, settings: &Settings, winner: &Candidate, findings: &str) -> String {
    let is_given = |key| settings.origin(key).is_some() && !PLAN_KEYS.contains(&key);
    let given = settings.entries().into_iter().filter(|entry| is_given(entry.key));
    let mut sections = BTreeMap::<_, String>::new();
    let given = given.map(|entry| (entry.key, entry.value));
    for (key, value) in winner.settings.iter().cloned().chain(given) {
        let (section, name) = key.split_once('.').expect("every key has a section");
        *sections.entry(section).or_default() += &format!("{name} = {}\n", toml_value(&value));
    }
    let mut text = format!("# Written by `{program} tune`, for `{program} serve --config`.\n#\n");
    text.extend(findings.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n"));
    text.extend(sections.iter().map(|(section, lines)| format!("\n[{section}]\n{lines}")));
    text
}

/// Returns where the file's earlier contents went, if it had any.
/// A file that cannot be written whole stays as it was.
pub fn write(path: &Path, text: &str) -> Result<Option<PathBuf>, Error> {
    if output::is_stream(path) || !fs::metadata(path).is_ok_and(|file| file.len() > 0) {
        return output::write(path, text).map(|()| None);
    }
    let backup = free_backup(path);
    fs::read(path)
        .and_then(|contents| files::create(&backup, &contents, Access::Like(path)))
        .map_err(|error| Error::Run(cannot_write(&backup, &error)))?;
    output::write(path, text).inspect_err(|_| _ = fs::remove_file(&backup))?;
    Ok(Some(backup))
}

fn free_backup(path: &Path) -> PathBuf {
    let mut names = (1u64..).map(|n| {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{n}.bak"));
        PathBuf::from(name)
    });
    names.find(|name| name.symlink_metadata().is_err()).expect("no folder holds them all")
}
