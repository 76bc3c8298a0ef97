//! The settings layers of the `drumfire` program, for a game's own server: files given with
//! `--config`, `DRUMFIRE_SECTION__KEY` variables and `--set`. `docs/reference/settings.md` lists every key.
//!
//! ```no_run
//! use drumfire::Config;
//! use drumfire::settings::Settings;
//!
//! let settings = Settings::load(Config::default().with_game("skirmish", 1)?)?;
//! let server = settings.bind()?;
//! # Ok::<(), drumfire::Error>(())
//! ```
//!
//! A game declares settings of its own with [`section!`], and adds them with [`Settings::with_section`].

mod file;
mod key_file;
mod keys;
mod layers;
mod program;
pub mod syntax;
mod values;

#[doc(inline)]
pub use drumfire_proto::config::section::{Entry, Section};
#[doc(inline)]
pub use drumfire_proto::section;

pub use self::key_file::{read_key, read_keys};
pub use self::layers::Layers;
pub use self::program::Program;
pub use self::syntax::Listen;
pub use self::values::Settings;
pub use drumfire_core::SettingsError;
pub use drumfire_core::secrecy::{holds_secret, printable, redact};
