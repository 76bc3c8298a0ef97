//! The files that an operator edits or mounts: settings, keys, certificates, bans and reports. Every
//! crate reads and writes them here.
//!
//! It is for drumfire's own crates, and may change in any release.

mod access;
mod reading;
mod writing;

pub use self::access::Access;
pub use self::reading::{Text, read_text};
pub use self::writing::{create, folder_of, remove_leftovers, replace};
