//! A plain client of the program's server.

use std::net::SocketAddr;
use std::time::Duration;

use drumfire::{Channel, Client, Config, Event, Reason};

use crate::harness::wait_for_some;

pub fn join(address: SocketAddr) -> Client {
    Client::connect(address, Config::default()).unwrap()
}

/// Sends and flushes.
pub fn say(client: &mut Client, channel: Channel, data: &[u8]) {
    client.send(channel, data).unwrap();
    client.flush();
}

/// Waits for the first event of which `pick` makes something.
pub fn first<T>(client: &mut Client, mut pick: impl FnMut(Event<'_>) -> Option<T>) -> T {
    let timeout = Duration::from_millis(50);
    wait_for_some("an event", || client.wait(timeout).unwrap().iter().find_map(&mut pick))
}

/// Waits for the end of the connection.
pub fn end(client: &mut Client) -> Reason {
    first(client, |event| match event {
        Event::Disconnected { reason, .. } => Some(reason.clone()),
        _ => None,
    })
}
