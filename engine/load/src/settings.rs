//! The settings under `load`.

use drumfire::PublicKey;
use drumfire::settings::section;
use drumfire::settings::syntax::Syntax;

section! {
    /// The settings under `load`.
    pub struct LoadSettings {
        "load.pinned_key" pinned_key: Option<PublicKey> = "", Pin,
            "The public key that the server must have for `load` to join it. Not together with tickets, which prove the server themselves.";
    }
}

/// A server's public key, or nothing.
#[derive(Clone, Copy, Debug)]
struct Pin;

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
