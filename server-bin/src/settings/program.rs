//! The program's own settings, beside the engine's.

use std::net::{IpAddr, Ipv6Addr, SocketAddr, ToSocketAddrs};

use drumfire::internals::settings::{Choice, Count, Entry, Syntax, Table};
use drumfire::settings_table;
use tracing::level_filters::LevelFilter;

use crate::serve::GameName;

const LEVELS: Choice<LevelFilter> = Choice(&[
    ("off", LevelFilter::OFF),
    ("error", LevelFilter::ERROR),
    ("warn", LevelFilter::WARN),
    ("info", LevelFilter::INFO),
    ("debug", LevelFilter::DEBUG),
    ("trace", LevelFilter::TRACE),
]);

settings_table! {
    /// Every setting that the program has and the library does not.
    Program {
        "serve.game" game: GameName = "arena", GameName::SYNTAX,
            "The game that `serve` hosts.";
        "serve.listen" listen: SocketAddr = "[::]:7777", Address(Ipv6Addr::UNSPECIFIED.into()),
            "Where `serve` takes players. `[::]` is every address, IPv4 too; port 0 is any free port.";

        "arena.tick_rate" tick_rate: usize = "30", Count(1, 1000),
            "The arena's ticks a second.";

        "log.level" log_level: LevelFilter = "info", LEVELS,
            "The least severe logs that are written to stderr.";
    }
}

/// An address to listen on. A port alone is on this IP address.
#[derive(Clone, Copy, Debug)]
pub struct Address(pub IpAddr);

impl Syntax for Address {
    type Value = SocketAddr;
    fn parse(&self, text: &str) -> Option<SocketAddr> {
        match text.strip_prefix(':').unwrap_or(text).parse() {
            Ok(port) => Some(SocketAddr::new(self.0, port)),
            Err(_) => text.to_socket_addrs().ok()?.next(),
        }
    }
    fn show(&self, value: &SocketAddr) -> String {
        value.to_string()
    }
    fn allowed(&self) -> String {
        "an address such as 127.0.0.1:7777 or [::]:7777, or a port alone".into()
    }
}
