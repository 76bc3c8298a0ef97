//! Setting up a simulation, and the steps that most of its tests take.

use std::time::SystemTime;

use drumfire::simulator::{ClientId, PathId, Simulation};
use drumfire::{Channel, Config, InboxId, Message, PlayerId, Ticket, TicketKey};

use super::secs;
use crate::harness::{Seen, seen};

/// A server, and one path to it.
pub fn server_on(seed: u64, config: &Config, link: &str) -> (Simulation, PathId) {
    let mut sim = Simulation::new(seed, config);
    let path = sim.network.add_path(link);
    (sim, path)
}

/// The same, with one player who is in and has the server's settings.
pub fn pair_on(seed: u64, config: &Config, link: &str) -> (Simulation, PathId, ClientId, PlayerId) {
    let (mut sim, path) = server_on(seed, config, link);
    let (client, player) = sim.join(path, config);
    (sim, path, client, player)
}

/// A client's default settings, with a new ticket that lasts 1,000 s.
pub fn ticketed(key: &TicketKey, account: u64) -> Config {
    let ticket = Ticket::new(account, "", SystemTime::now() + secs(1000));
    Config::default().with_pass(key.mint(&ticket).unwrap())
}

pub trait Steps {
    /// Sends and flushes, like [`Simulation::client_send`]. The send must succeed.
    fn server_send(&mut self, player: PlayerId, channel: Channel, data: &[u8]);
    /// Queues a message at the server, which must take it.
    fn server_queue(&mut self, player: PlayerId, message: Message<'_>);
    /// Moves a player to an inbox, and flushes.
    fn move_player(&mut self, player: PlayerId, inbox: &InboxId);
    fn flush_client(&mut self, client: ClientId);
    /// With code 0 and no text.
    fn close_client(&mut self, client: ClientId);
    /// Polls a client.
    fn client_news(&mut self, client: ClientId) -> Vec<Seen>;
    fn stats<const N: usize>(&self, names: [&str; N]) -> [u64; N];
}

impl Steps for Simulation {
    #[track_caller]
    fn server_send(&mut self, player: PlayerId, channel: Channel, data: &[u8]) {
        self.server.send(player, channel, data).unwrap();
        self.server.flush();
    }

    #[track_caller]
    fn server_queue(&mut self, player: PlayerId, message: Message<'_>) {
        self.server.sender().send_message(player, message).unwrap();
    }

    fn move_player(&mut self, player: PlayerId, inbox: &InboxId) {
        self.server.sender().move_to(player, inbox);
        self.server.flush();
    }

    fn flush_client(&mut self, client: ClientId) {
        let now = self.now();
        self.client(client).flush(now);
    }

    fn close_client(&mut self, client: ClientId) {
        let now = self.now();
        self.client(client).close(0, "", now);
    }

    fn client_news(&mut self, client: ClientId) -> Vec<Seen> {
        seen(&self.client(client).poll())
    }

    fn stats<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        names.map(|name| self.stat(name))
    }
}
