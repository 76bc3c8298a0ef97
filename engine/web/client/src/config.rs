//! [`Config`], which a game can share with its native build.

use drumfire_proto::config::ConfigOf;
use drumfire_proto::config::section::{Entry, Section};

/// The settings of a client, as in the crate `drumfire`.
pub type Config = ConfigOf<NativeSettings>;

/// The settings of threads, cores and sockets. A browser has none of those, so it takes and ignores them.
#[derive(Clone, Debug, Default)]
pub struct NativeSettings;

impl Section for NativeSettings {
    fn set(&mut self, key: &str, _: &str) -> Option<Result<(), String>> {
        matches!(key.split_once('.')?.0, "threads" | "affinity" | "network").then_some(Ok(()))
    }

    fn entries(&self) -> Vec<Entry> {
        Vec::new()
    }

    fn out_of_range(&self) -> Option<Entry> {
        None
    }
}
