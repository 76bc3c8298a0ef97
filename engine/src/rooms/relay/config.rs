//! The relay's settings.

use std::sync::Arc;
use std::time::Duration;

use super::hooks::RelayHooks;
use crate::plan::Machine;
use crate::{Channel, ChannelSpec, Config, Delivery};

const RELIABLE_CHANNELS: [(Channel, Delivery); 3] = [
    (Channel::RELIABLE, Delivery::Reliable),
    (Channel::ORDERED, Delivery::ReliableOrdered),
    (Channel::LATEST, Delivery::ReliableLatest),
];

/// A [`Relay`](super::Relay)'s settings. But for the hooks, each is the setting of its name under
/// `rooms`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RelayConfig {
    /// The most members of a room.
    pub capacity: u16,
    /// The most rooms. For a further one, a vacant room is ended, or the request is refused.
    pub max_rooms: usize,
    /// The least time between two of a worker's sends to a member.
    pub gather: Duration,
    /// The reliable bytes that may wait for one member on one channel.
    pub backlog: usize,
    /// The relay's threads. With none, [`Relay::step`](super::Relay::step) does all the work.
    pub workers: usize,
    /// The bytes of properties and retained messages in a room: at most 16 MiB.
    pub state: usize,
    /// How much of that one member may have added.
    pub member_state: usize,
    /// The longest that a room may hold a lost member's place, or outlive its last member.
    pub max_hold: Duration,
    /// Whether a join with the account of a member who no longer answers replaces that member.
    pub replace_silent: bool,
    /// Whether a host may kick, ban or lock out a player whose ticket names the room.
    pub host_over_tickets: bool,
    /// Whether anybody who knows the name of a room that a ticket names may join it.
    pub open_ticket_rooms: bool,
    /// The game's own say in joins, messages and commands.
    pub hooks: Option<Arc<dyn RelayHooks>>,
}

impl Default for RelayConfig {
    fn default() -> RelayConfig {
        let own = std::thread::available_parallelism().ok().filter(|_| !Machine::detect().shared);
        let cpus = own.map_or(1, usize::from);
        RelayConfig {
            capacity: 64,
            max_rooms: 16_384,
            gather: Duration::from_millis(20),
            backlog: 16 << 20,
            workers: (cpus / 4).max(2),
            state: 1 << 20,
            member_state: 256 << 10,
            max_hold: Duration::from_secs(300),
            replace_silent: true,
            host_over_tickets: false,
            open_ticket_rooms: false,
            hooks: None,
        }
    }
}

impl RelayConfig {
    /// Adds what the relay needs to a server's settings.
    pub fn apply(&self, config: Config) -> Config {
        // Vetting lets a player be moved before their first message.
        RELIABLE_CHANNELS.into_iter().fold(config.with_vetting(), |config, (channel, delivery)| {
            config.with_channel(channel, ChannelSpec::new(delivery).budget(self.backlog))
        })
    }
}
