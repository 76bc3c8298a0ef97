//! Checks the manual, and the crates that only list others' keys, against the tables of settings.

use drumfire::settings::Section;

use super::Settings;

fn every_section() -> Settings {
    super::defaults().with_section::<drumfire_load::command::LoadSettings>()
}

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");
const HEADING: &str = "\n## Reference\n";

fn reference() -> String {
    let mut text = String::new();
    for (section, entries) in every_section().sections() {
        text += &format!(
            "\n### {section}\n\n| Key | Default | Allowed | Meaning |\n|---|---|---|---|\n"
        );
        for it in entries {
            let default =
                if it.value.is_empty() { "empty".into() } else { format!("`{}`", it.value) };
            text += &format!("| `{}` | {default} | {} | {} |\n", it.key, it.allowed, it.about);
        }
    }
    text
}

#[test]
fn the_manual_has_every_key_default_and_range() {
    let path = format!("{DOCS}/reference/settings.md");
    let manual = std::fs::read_to_string(&path).unwrap();
    let ((prose, listed), reference) = (manual.split_once(HEADING).unwrap(), reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, [prose, HEADING, &reference].concat()).unwrap();
    }
    let stale: Vec<_> = reference.lines().filter(|line| !listed.contains(line)).collect();
    assert!(
        listed == reference,
        "docs/reference/settings.md is out of date; `UPDATE_DOCS=1 cargo test the_manual_has` rewrites it. \
         It lacks {stale:#?}"
    );
}

#[test]
fn the_guides_name_only_settings_that_exist() {
    let sections = every_section().sections();
    for page in ["operate/drain", "operate/load", "guide/rooms", "guide/tickets", "operate/tuning"]
    {
        let text = std::fs::read_to_string(format!("{DOCS}/{page}.md")).unwrap();
        let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_' && c != '.');
        for word in words.map(|word| word.trim_end_matches('.')) {
            let Some((section, name)) = word.split_once('.') else { continue };
            let Some((_, entries)) = sections.iter().find(|(name, _)| *name == section) else {
                continue;
            };
            let is_other = name == "md" || name.ends_with(".com");
            let is_known = entries.iter().any(|entry| entry.key == word);
            assert!(is_other || is_known, "{word} in {page}.md");
        }
    }
}

#[test]
fn a_game_on_the_library_takes_each_key_of_the_program_and_no_misspelling() {
    for entry in every_section().entries() {
        let mut settings = Settings::default();
        settings.set(entry.key, &entry.value, "a test").unwrap();
        assert!(
            settings.entries().iter().any(|kept| kept.key == entry.key),
            "`tune` would drop it"
        );
        let error = settings.set(&format!("{}x", entry.key), &entry.value, "a test").unwrap_err();
        assert!(error.to_string().contains("no such setting; did you mean"), "{error}");
    }
}

#[test]
fn the_browser_ignores_exactly_the_keys_of_the_native_runtime() {
    let source = include_str!("../../../engine/web/client/src/config.rs");
    let listed = source.split('"').nth(1).unwrap().split_whitespace().filter(|key| *key != "\\");
    let config = drumfire::Config::default();
    let native = drumfire_proto::config::runtime_section(&config).entries();
    assert!(listed.eq(native.iter().map(|entry| entry.key)));
}
