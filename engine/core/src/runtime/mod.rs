//! The stages that run a server, and the threads that run the stages.
//!
//! ```text
//! socket ─► receive ──► shard ──► send ─► socket
//!                       │ ▲ │ ▲
//!                events ▼ │ ▼ │ rate updates
//!                     game  controller
//! ```
//!
//! Stages pass pooled batches over bounded channels, and none waits for another.

pub mod backend;
pub mod builder;
pub mod clock;
pub mod commands;
pub mod controller;
#[allow(missing_docs, reason = "only the simulator exports it, outside the promised API")]
pub mod datagrams;
mod fair_writer;
pub mod feedback;
pub mod inbox;
pub mod operator;
pub mod placement;
pub mod player_table;
pub mod ports;
pub mod queue;
mod read_policy;
pub mod receive;
pub mod runner;
pub mod send;
pub mod send_memory;
pub mod shard;
pub mod shared;
pub mod shutdown;
pub mod stage_metrics;
pub mod threads;
pub mod tick;
pub mod tunnels;
pub mod waker;

use drumfire_proto::time::Time;

/// A piece of the server that does a bounded amount of work at a time, and never waits.
pub trait Stage: Send {
    fn step(&mut self);

    /// Follows once every stage of the thread has stepped, and those that it borrows.
    fn prepare_to_sleep(&mut self) {}

    /// Whoever gives the stage work that would make this sooner must wake it.
    fn next(&self, now: Time) -> Next;
}

/// When a stage needs its next step, unless it is woken first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Next {
    pub at: Time,
    /// Whether a datagram at its socket is reason enough.
    pub on_datagram: bool,
}

impl Next {
    pub const NOW: Next = Next::at(Time::ZERO);
    pub const IDLE: Next = Next::at(Time::NEVER);

    pub const fn at(at: Time) -> Next {
        Next { at, on_datagram: false }
    }

    pub fn or(self, other: Next) -> Next {
        Next { at: self.at.min(other.at), on_datagram: self.on_datagram || other.on_datagram }
    }
}
