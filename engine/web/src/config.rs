//! How a gateway is set up. Each method stands for a setting under `web`.

use std::collections::HashMap;
use std::fmt;
use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use drumfire::settings::syntax::{Address, Count, File, Or, Span, Words};
use drumfire::settings::{Section, section};

section! {
    /// The settings under `web`, for `Settings::with_section`.
    #[non_exhaustive]
    pub struct WebSettings {
        "web.listen" listen: Option<SocketAddr> = "off", Or("off", Address(Ipv6Addr::UNSPECIFIED.into())),
            "Where `serve` takes browsers: this port on TCP and on UDP, so not the game's own.";
        "web.origins" origins: Vec<String> = "", Words,
            "The sites whose pages may connect, beside the gateway's own, such as https://game.example.com or https://*.example.com. With * any may.";
        "web.trusted_proxies" trusted_proxies: Vec<String> = "", Words,
            "The addresses and networks of reverse proxies, such as 127.0.0.1 or 10.0.0.0/8. Their X-Forwarded-For gives each player's address, and nobody else's is believed.";
        "web.webtransport_port" webtransport_port: Option<Option<u16>> = "auto",
            Or("auto", Or("off", Count(1, 65_535))),
            "The UDP port at which pages find WebTransport: by default the port that the page used, or behind a proxy the gateway's own. With off they use WebSocket at once.";
        "web.root" root: Option<PathBuf> = "", File,
            "A directory whose files the gateway serves.";
        "web.certificate_file" certificate_file: Option<PathBuf> = "", File,
            "The gateway's certificate chain, as PEM, read again when it changes. Without one it serves plain HTTP, and makes its own certificate for WebTransport.";
        "web.key_file" key_file: Option<PathBuf> = "", File,
            "The private key of that certificate, as PEM.";
        "web.max_connections" max_connections: Option<usize> = "auto", Or("auto", Count(1, 4_000_000)),
            "The gateway's TCP and QUIC connections: by default 1024 more than limits.max_players. At the limit, a new one replaces the oldest that has no player.";
        "web.connections_per_address" connections_per_address: usize = "256", Count(1, 4_000_000),
            "The connections of one IPv4 address or IPv6 /64. 127.0.0.1 and ::1 are exempt.";
        "web.handshake_timeout" handshake_timeout: Duration = "10s", Span(100, 600_000),
            "How long a connection may take over each of TLS, a request and joining the game.";
        "web.datagrams_per_second" datagrams_per_second: usize = "20000", Count(100, 100_000_000),
            "The datagrams that the gateway reads from one browser.";
        "web.threads" threads: usize = "1", Count(1, 128),
            "The gateway's threads.";
    }
}

/// A gateway's certificate, files, origins and limits. [`Gateway::start`](crate::Gateway::start)
/// checks them.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct WebConfig {
    pub(crate) settings: WebSettings,
    pub(crate) files: HashMap<String, Bytes>,
}

/// Where pages are told to find WebTransport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PublicPort {
    Auto,
    Off,
    At(u16),
}

impl WebConfig {
    /// Also lets the pages of this site connect, such as `https://game.example.com`.
    /// `https://*.example.com` is every site under that name, and `*` is any.
    pub fn with_origin(mut self, origin: impl Into<String>) -> WebConfig {
        self.settings.origins.push(origin.into());
        self
    }

    /// Believes the `X-Forwarded-For` of a reverse proxy at this address, or in a network such as
    /// `10.0.0.0/8`.
    pub fn with_trusted_proxy(mut self, network: impl Into<String>) -> WebConfig {
        self.settings.trusted_proxies.push(network.into());
        self
    }

    /// Sends pages to this UDP port for WebTransport, or with `None` to WebSocket. Unless set, it is the
    /// port that the page used, or behind a proxy the gateway's own.
    pub fn with_webtransport_port(mut self, port: Option<u16>) -> WebConfig {
        self.settings.webtransport_port = Some(port);
        self
    }

    /// Serves the files in this directory, but no hidden one, and none that a link leads out to.
    pub fn with_root(mut self, directory: impl Into<PathBuf>) -> WebConfig {
        self.settings.root = Some(directory.into());
        self
    }

    /// Serves these bytes at a path such as `index.html`, unless the root has a file there.
    pub fn with_file(mut self, path: &str, contents: impl Into<Bytes>) -> WebConfig {
        self.files.insert(path.trim_start_matches('/').into(), contents.into());
        self
    }

    /// Serves HTTPS with the chain and key in these PEM files, and reads them again when they change.
    pub fn with_certificate(
        mut self,
        chain_file: impl Into<PathBuf>,
        key_file: impl Into<PathBuf>,
    ) -> WebConfig {
        self.settings.certificate_file = Some(chain_file.into());
        self.settings.key_file = Some(key_file.into());
        self
    }

    /// The most TCP and QUIC connections; unless set, 1,024 more than the server's most players.
    pub fn with_max_connections(mut self, connections: usize) -> WebConfig {
        self.settings.max_connections = Some(connections);
        self
    }

    /// The most connections of one IPv4 address or IPv6 /64.
    pub fn with_connections_per_address(mut self, connections: usize) -> WebConfig {
        self.settings.connections_per_address = connections;
        self
    }

    /// How long each of TLS, a request and joining the game may take.
    pub fn with_handshake_timeout(mut self, timeout: Duration) -> WebConfig {
        self.settings.handshake_timeout = timeout;
        self
    }

    /// The most datagrams that are read from one browser in a second.
    pub fn with_datagrams_per_second(mut self, datagrams: usize) -> WebConfig {
        self.settings.datagrams_per_second = datagrams;
        self
    }

    /// The threads that carry the datagrams.
    pub fn with_threads(mut self, threads: usize) -> WebConfig {
        self.settings.threads = threads;
        self
    }

    pub(crate) fn public_port(&self) -> PublicPort {
        let stated = |port: Option<u16>| port.map_or(PublicPort::Off, PublicPort::At);
        self.settings.webtransport_port.map_or(PublicPort::Auto, stated)
    }

    /// Holds each number to the range of its setting.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        if let Some(entry) = self.settings.out_of_range() {
            let problem = format!("must be {}; not {}", entry.allowed, entry.value);
            return Err(Fault::new(entry.key, problem));
        }
        match (&self.settings.certificate_file, &self.settings.key_file) {
            (Some(_), None) => Err(Fault::new("web.certificate_file", "needs web.key_file".into())),
            (None, Some(_)) => Err(Fault::new("web.key_file", "needs web.certificate_file".into())),
            _ => Ok(()),
        }
    }
}

/// A setting that cannot be used.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub key: &'static str,
    pub problem: String,
}

impl Fault {
    pub fn new(key: &'static str, problem: String) -> Fault {
        Fault { key, problem }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.key, self.problem)
    }
}
