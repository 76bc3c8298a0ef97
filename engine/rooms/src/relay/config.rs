//! The relay's settings.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use drumfire_core::plan::Machine;
use drumfire_core::{Channel, ChannelSpec, Config, Delivery};
use drumfire_proto::config::syntax::{Count, Flag, Or, Size, Span, Syntax};

use super::hooks::RelayHooks;

const RELIABLE_CHANNELS: [(Channel, Delivery); 3] = [
    (Channel::RELIABLE, Delivery::Reliable),
    (Channel::ORDERED, Delivery::ReliableOrdered),
    (Channel::LATEST, Delivery::ReliableLatest),
];

drumfire_proto::section! {
    /// A [`Relay`](super::Relay)'s settings: those under `rooms`, and its hooks.
    #[non_exhaustive]
    pub struct RelayConfig {
        "rooms.capacity" capacity: u16 = "64", Count(1, 4096),
            "The most members of a room. Its creator may ask for fewer.";
        "rooms.max_rooms" max_rooms: usize = "16384", Count(1, 2_000_000),
            "The most rooms. For a further one, a room to which nobody is connected is ended, or the request is refused.";
        "rooms.gather" gather: Duration = "20ms", Span(0, 1000),
            "How long a busy relay lets messages collect between polls, so that each member gets them in one datagram. It delays none for longer.";
        "rooms.backlog" backlog: usize = "16MiB", Size(16 << 10, 512 << 20),
            "The reliable data that may wait for one member on one channel. When it is full, those who filled it wait, or a member who is far behind is closed as too slow.";
        "rooms.state" state: usize = "1MiB", Size(0, 16 << 20),
            "The properties and retained messages of one room, each counted as 128 bytes more than its name and value.";
        "rooms.member_state" member_state: usize = "256KiB", Size(0, 16 << 20),
            "How much of a room's state one member may have added.";
        "rooms.max_hold" max_hold: Duration = "300s", Span(0, 24 * 3_600_000),
            "The longest that a room's creator may have it hold a lost member's slot, or outlive its last member.";
        "rooms.replace_silent" replace_silent: bool = "true", Flag,
            "Whether a join with the account of a member who no longer answers replaces that member.";
        "rooms.host_over_tickets" host_over_tickets: bool = "false", Flag,
            "Whether a room's host may kick, ban or lock out a player whose ticket names the room.";
        "rooms.open_ticket_rooms" open_ticket_rooms: bool = "false", Flag,
            "Whether anybody who knows the name of a room that a ticket names may join it.";
        "rooms.workers" workers: usize = "auto", Workers,
            "The relay's threads, among which the rooms are divided: by default one for every four CPUs, and at least two. With none, which only code can ask for, each step of the relay does all the work.";
    }
    and {
        /// The game's own say in joins, messages and commands.
        hooks: Option<Arc<dyn RelayHooks>>,
    }
}

/// A number of threads, or `auto` for the one that suits this machine.
struct Workers;

const WORKERS: Or<Count> = Or("auto", Count(1, 128));

impl Syntax for Workers {
    type Value = usize;
    fn parse(&self, text: &str) -> Option<usize> {
        static AUTO: LazyLock<usize> = LazyLock::new(|| {
            let own =
                std::thread::available_parallelism().ok().filter(|_| !Machine::detect().shared);
            (own.map_or(1, usize::from) / 4).max(2)
        });
        Some(WORKERS.parse(text)?.unwrap_or_else(|| *AUTO))
    }
    fn show(&self, value: &usize) -> String {
        WORKERS.show(&Some(*value).filter(|count| Some(*count) != self.parse("auto")))
    }
    fn allowed(&self) -> String {
        WORKERS.allowed()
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
