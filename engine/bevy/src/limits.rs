//! [`Limits`]: the bounds on what waits between replicon and the engine.

use std::time::Duration;

use bevy::prelude::*;

/// What a waiting message counts beyond its bytes, so that empty ones are not free.
pub(crate) const MESSAGE_OVERHEAD: usize = 64;

/// The bounds on what waits between replicon and the engine. Insert your own to change them, at any
/// time. The engine's own are in its [`Config`](drumfire::Config).
#[derive(Resource, Clone, Copy, Debug)]
pub struct Limits {
    /// How many reliable messages of one client the server hands to replicon in a frame, and how
    /// many unreliable ones. Further reliable ones wait, and further unreliable ones are dropped.
    /// The default is 1,024.
    pub messages_per_frame: usize,
    /// The bytes of reliable messages that may wait on one connection, outside the engine. Past it,
    /// the connection is closed with [`BACKLOG`](crate::code::BACKLOG). The default is 64 MiB.
    pub backlog: usize,
    /// The same for all of a server's clients together. Past it, those who hold the most are closed.
    /// The default is 512 MiB.
    pub server_backlog: usize,
    /// How long a disconnect or a stop waits for the engine to take the backlog. The default is 10 s.
    pub linger: Duration,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            messages_per_frame: 1024,
            backlog: 64 << 20,
            server_backlog: 512 << 20,
            linger: Duration::from_secs(10),
        }
    }
}
