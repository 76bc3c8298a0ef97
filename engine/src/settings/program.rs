//! The settings of the process around the engine: its addresses, key files, logs and fleet.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use drumfire_proto::PublicKey;
use drumfire_proto::config::syntax::{Choice, Count, Flag, Or, Size, Span, Syntax};
use drumfire_proto::config::table::{Entry, Table};
use drumfire_proto::settings_table;
use tracing::level_filters::LevelFilter;

use super::syntax::{Address, File, Files, Listen, ListenSyntax, Pin, Words};
use crate::rooms::RelayConfig;

/// A game that `drumfire serve` hosts: the setting `serve.game`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GameName {
    /// The relay.
    Rooms,
    /// An authoritative game, for load tests.
    Arena,
    /// Returns each message.
    Echo,
}

impl GameName {
    /// How the setting spells each.
    pub const SYNTAX: Choice<GameName> =
        Choice(&[("rooms", GameName::Rooms), ("arena", GameName::Arena), ("echo", GameName::Echo)]);
}

const LEVELS: Choice<LevelFilter> = Choice(&[
    ("off", LevelFilter::OFF),
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
]);

settings_table! {
    /// Every setting that [`Config`](crate::Config) does not have. Those of the `drumfire` program's
    /// own games are among them, so that one file serves both it and a game on the library.
    #[non_exhaustive]
    Program {
        "serve.game" game: GameName = "rooms", GameName::SYNTAX,
            "The game that `serve` hosts.";
        "serve.listen" listen: SocketAddr = "[::]:7777", Address(Ipv6Addr::UNSPECIFIED.into()),
            "Where `serve` takes players. `[::]` is every address, IPv4 too; port 0 is any free port.";
        "serve.key_file" key_file: Option<PathBuf> = "", File,
            "The file with the server's key, which clients can pin. Without one, each start has a new key.";
        "serve.drain_deadline" drain_deadline: Duration = "20s", Span(0, 24 * 3_600_000),
            "How long players may go on once a drain has begun.";
        "serve.beacon" serve_beacon: Option<SocketAddr> = "off", Or("off", Address(Ipv6Addr::UNSPECIFIED.into())),
            "Where `serve` also answers latency pings.";
        "serve.beacon_limit" beacon_limit: usize = "10000", Count(1, 10_000_000),
            "The datagrams a second that the beacon of `serve` reads, so that a flood cannot starve the game.";

        "web.listen" web: Option<SocketAddr> = "off", Or("off", Address(Ipv6Addr::UNSPECIFIED.into())),
            "Where `serve` takes browsers: this port on TCP and on UDP, so not the game's own.";
        "web.origins" web_origins: Vec<String> = "", Words,
            "The sites whose pages may connect, beside the gateway's own, such as https://game.example.com or https://*.example.com. With * any may.";
        "web.trusted_proxies" web_trusted_proxies: Vec<String> = "", Words,
            "The addresses and networks of reverse proxies, such as 127.0.0.1 or 10.0.0.0/8. Their X-Forwarded-For gives each player's address, and nobody else's is believed.";
        "web.webtransport_port" web_transport_port: Option<Option<usize>> = "auto",
            Or("auto", Or("off", Count(1, 65_535))),
            "The UDP port at which pages find WebTransport: by default the port that the page used, or behind a proxy the gateway's own. With off they use WebSocket at once.";
        "web.root" web_root: Option<PathBuf> = "", File,
            "A directory whose files the gateway serves.";
        "web.certificate_file" web_certificate_file: Option<PathBuf> = "", File,
            "The gateway's certificate chain, as PEM, read again when it changes. Without one it serves plain HTTP, and makes its own certificate for WebTransport.";
        "web.key_file" web_key_file: Option<PathBuf> = "", File,
            "The private key of that certificate, as PEM.";
        "web.max_connections" web_max_connections: Option<usize> = "auto", Or("auto", Count(1, 4_000_000)),
            "The gateway's TCP and QUIC connections: by default 1024 more than limits.max_players. At the limit, a new one replaces the oldest that has no player.";
        "web.connections_per_address" web_connections_per_address: usize = "256", Count(1, 4_000_000),
            "The connections of one IPv4 address or IPv6 /64. 127.0.0.1 and ::1 are exempt.";
        "web.handshake_timeout" web_handshake_timeout: Duration = "10s", Span(100, 600_000),
            "How long a connection may take over each of TLS, a request and joining the game.";
        "web.datagrams_per_second" web_datagrams_per_second: usize = "20000", Count(100, 100_000_000),
            "The datagrams that the gateway reads from one browser.";
        "web.threads" web_threads: usize = "1", Count(1, 128),
            "The gateway's threads.";

        "rooms.capacity" room_capacity: usize = "64", Count(1, 4096),
            "The most members of a room. Its creator may ask for fewer.";
        "rooms.max_rooms" max_rooms: usize = "16384", Count(1, 2_000_000),
            "The most rooms. For a further one, a room to which nobody is connected is ended, or the request is refused.";
        "rooms.gather" room_gather: Duration = "20ms", Span(0, 1000),
            "The least time between two of the relay's sends to a member, and so the most that it delays a message.";
        "rooms.backlog" room_backlog: usize = "16MiB", Size(16 << 10, 512 << 20),
            "The reliable data that may wait for one member on one channel. When it is full, those who filled it wait, or a member who is far behind is closed as too slow.";
        "rooms.state" room_state: usize = "1MiB", Size(0, 16 << 20),
            "The properties and retained messages of one room, each counted as 128 bytes more than its name and value.";
        "rooms.member_state" room_member_state: usize = "256KiB", Size(0, 16 << 20),
            "How much of a room's state one member may have added.";
        "rooms.max_hold" room_max_hold: Duration = "300s", Span(0, 24 * 3_600_000),
            "The longest that a room's creator may have it hold a lost member's place, or outlive its last member.";
        "rooms.replace_silent" room_replace_silent: bool = "true", Flag,
            "Whether a join with the account of a member who no longer answers replaces that member.";
        "rooms.host_over_tickets" room_host_over_tickets: bool = "false", Flag,
            "Whether a room's host may kick, ban or lock out a player whose ticket names the room.";
        "rooms.open_ticket_rooms" room_open_ticket_rooms: bool = "false", Flag,
            "Whether anybody who knows the name of a room that a ticket names may join it.";
        "rooms.workers" room_workers: Option<usize> = "auto", Or("auto", Count(1, 128)),
            "The relay's threads, among which the rooms are divided: by default one for every four CPUs, and at least two.";

        "tickets.key_files" ticket_key_files: Vec<PathBuf> = "", Files,
            "The files with the keys whose tickets are accepted, read again on SIGHUP. The first key mints.";

        "load.pinned_key" pinned_key: Option<PublicKey> = "", Pin,
            "The public key that the server must have for `load` to join it. Not together with tickets, which prove the server themselves.";

        "beacon.listen" beacon: SocketAddr = "[::]:3075", Address(Ipv6Addr::UNSPECIFIED.into()),
            "Where `beacon` answers pings. UDP_SERVER_PORT sets it to that port on every address.";

        "metrics.listen" metrics: Listen = "auto", ListenSyntax,
            "Where /metrics, /healthz and /readyz are served. `auto` is 127.0.0.1:9777, or a free port there if that is taken. METRICS_SERVER_PORT sets it to that port on every address.";
        "health.patience" patience: Duration = "10s", Span(2000, 3_600_000),
            "How long a stage or the game may make no progress before /healthz and the fleet's health check fail.";

        "admin.socket" admin_socket: Option<PathBuf> = "", File,
            "The Unix socket at which a server answers `drumfire admin`. Only its owner can open it. Without a path there is none.";
        "admin.ban_file" ban_file: Option<PathBuf> = "", File,
            "The file in which bans outlast a restart. Without a path it is `admin.socket` with `.bans` added.";

        "fleet.enabled" fleet: bool = "true", Flag,
            "Whether `serve` reports to Agones or Thundernetes when the environment names one.";
        "fleet.idle" fleet_idle: Option<Duration> = "60s", Or("never", Span(100, 86_400_000)),
            "How long an allocated server may be without players before it ends. Each further allocation starts it again.";
        "fleet.reservation" fleet_reservation: Duration = "60s", Span(0, 86_400_000),
            "How long places that an Agones allocation adds to the counter `players` are kept for players who have not come.";

        "arena.tick_rate" tick_rate: usize = "30", Count(1, 1000),
            "The arena's ticks a second.";

        "log.level" log_level: LevelFilter = "info", LEVELS,
            "The least severe logs that are written to stderr.";
    }
}

impl Program {
    /// The settings under `rooms`, for a [`Relay`](crate::rooms::Relay).
    pub fn relay_config(&self) -> RelayConfig {
        let defaults = RelayConfig::default();
        RelayConfig {
            capacity: self.room_capacity as u16,
            max_rooms: self.max_rooms,
            gather: self.room_gather,
            backlog: self.room_backlog,
            workers: self.room_workers.unwrap_or(defaults.workers),
            state: self.room_state,
            member_state: self.room_member_state,
            max_hold: self.room_max_hold,
            replace_silent: self.room_replace_silent,
            host_over_tickets: self.room_host_over_tickets,
            open_ticket_rooms: self.room_open_ticket_rooms,
            ..defaults
        }
    }
}
