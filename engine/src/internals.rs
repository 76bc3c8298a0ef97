//! What drumfire's own program, tests and benchmarks need beyond the API. None of it is promised:
//! any release may change it.

/// The protocol, free of I/O.
pub mod protocol {
    pub use crate::protocol::*;
}

/// Batched sockets.
pub mod socket {
    pub use crate::socket::*;
}

/// The tables behind settings, and the syntax of their values.
pub mod settings {
    pub use crate::config::syntax::*;
    pub use crate::config::table::{Entry, Table};

    /// The engine's own table.
    pub fn of(config: &crate::Config) -> &impl Table {
        &config.settings
    }
}

pub use crate::link::{Link, LinkSpec};
pub use crate::runtime::machine::{Core, Machine};
pub use crate::runtime::plan::{Layout, Plan, Role, ThreadPlan};
