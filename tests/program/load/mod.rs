//! `drumfire load`. Scenario `rooms` is with the relay's tests.

mod failures;
mod interruption;
mod parts;
mod players;
mod ramp;
mod report;
mod scenarios;

use std::time::Duration;

use drumfire::{Config, Event, PlayerId, Server};

use crate::harness::{Ended, Running, drumfire, wait_for};

/// Keeps a busy machine from failing a join.
const PATIENT: &str = "--set connection.connect_timeout=60s --set connection.timeout=60s";

pub fn load(args: &str) -> Ended {
    start_load(args).wait()
}

fn start_load(args: &str) -> Running {
    Running::start(&mut drumfire(&format!("load {PATIENT} {args}")))
}

/// Runs `load` against a server in this process, which hands its messages to `each`.
fn against_own_server(args: &str, mut each: impl FnMut(&mut Server, PlayerId, &[u8])) -> Ended {
    let mut server = Server::bind("127.0.0.1:0", Config::default()).unwrap();
    let mut playing = start_load(&format!("{} {args}", server.local_addr()));
    wait_for("the run to end", || {
        for event in &server.wait(Duration::from_millis(10)).unwrap() {
            if let Event::Message { player, data, .. } = event {
                each(&mut server, player, data);
            }
        }
        server.flush();
        playing.child.try_wait().unwrap().is_some()
    });
    playing.wait()
}
