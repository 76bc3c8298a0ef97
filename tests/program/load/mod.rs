//! `drumfire load`. Scenario `rooms` is with the relay's tests.

mod failures;
mod interruption;
mod parts;
mod players;
mod ramp;
mod report;
mod scenarios;

use crate::harness::{Ended, drumfire, run};

/// Keeps a busy machine from failing a join.
const PATIENT: &str = "--set connection.connect_timeout=60s --set connection.timeout=60s";

pub fn load(args: &str) -> Ended {
    run(&mut drumfire(&format!("load {PATIENT} {args}")))
}
