//! Checks the reference in `docs/settings.md` against the tables of settings.

use super::Settings;

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
const HEADING: &str = "\n## Reference\n";

fn reference() -> String {
    let mut text = String::new();
    for (section, entries) in Settings::default().sections() {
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
    let manual = std::fs::read_to_string(PATH).unwrap();
    let ((prose, listed), reference) = (manual.split_once(HEADING).unwrap(), reference());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(PATH, [prose, HEADING, &reference].concat()).unwrap();
    }
    let stale: Vec<_> = reference.lines().filter(|line| !listed.contains(line)).collect();
    assert!(
        listed == reference,
        "docs/settings.md is out of date; `UPDATE_DOCS=1 cargo test the_manual_has` rewrites it. \
         It lacks {stale:#?}"
    );
}
