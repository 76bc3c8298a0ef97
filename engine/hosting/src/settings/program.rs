//! The settings of the process around the engine: its addresses, key files, logs and fleet.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use drumfire_proto::config::syntax::{Choice, Count, Flag, Or, Span};
use drumfire_rooms::RelayConfig;
use tracing::level_filters::LevelFilter;

use super::syntax::{Address, File, Files, Listen, ListenSyntax};

const LEVELS: Choice<LevelFilter> = Choice(&[
    ("off", LevelFilter::OFF),
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
]);

drumfire_proto::section! {
    /// The settings of a hosted server that [`Config`](drumfire_core::Config) does not have.
    #[non_exhaustive]
    pub struct Program {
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

        "tickets.key_files" ticket_key_files: Vec<PathBuf> = "", Files,
            "The files with the keys whose tickets are accepted, read again on SIGHUP. The first key mints.";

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
            "How long slots that an Agones allocation adds to the counter `players` are kept for players who have not come.";

        "log.level" log_level: LevelFilter = "info", LEVELS,
            "The least severe logs that are written to stderr.";
    }
    and {
        /// The settings under `rooms`.
        rooms: RelayConfig,
    }
}

impl Program {
    /// The settings under `rooms`, for a [`Relay`](drumfire_rooms::Relay).
    pub fn relay_config(&self) -> RelayConfig {
        self.rooms.clone()
    }
}
