//! Both fleet life cycles, against stand-ins that enforce the real agents' rules.

mod library;
mod node_agent;
mod serve;
mod sidecar;
mod stand_in;
