//! [`Config`], which a game can share with its native build.

use drumfire_proto::config::ConfigOf;
use drumfire_proto::config::section::{Entry, Section};

const NATIVE_KEYS: &str = "threads.layout threads.receivers threads.shards threads.senders \
    threads.idle threads.gather threads.follow_tick threads.receive_batch threads.send_batch \
    threads.queue_depth affinity.auto affinity.shared affinity.receivers affinity.shards \
    affinity.senders affinity.controller network.receive_buffer network.send_buffer \
    network.offload network.backend network.device network.xdp_mode";

/// The settings of a client, as in the crate `drumfire`.
pub type Config = ConfigOf<NativeSettings>;

/// The settings of threads, cores and sockets. A browser has none of those, so it takes and ignores them.
#[derive(Clone, Debug, Default)]
pub struct NativeSettings;

impl Section for NativeSettings {
    fn set(&mut self, key: &str, _: &str) -> Option<Result<(), String>> {
        NATIVE_KEYS.split(' ').any(|native| native == key).then_some(Ok(()))
    }

    fn entries(&self) -> Vec<Entry> {
        Vec::new()
    }

    fn out_of_range(&self) -> Option<Entry> {
        None
    }
}
