//! How a gateway is set up. Each method stands for a setting under `web`.

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;

/// A gateway's certificate, files, origins and limits. [`Gateway::start`](crate::Gateway::start)
/// checks them.
#[derive(Clone, Debug)]
#[must_use]
pub struct WebConfig {
    pub(crate) origins: Vec<String>,
    pub(crate) trusted_proxies: Vec<String>,
    pub(crate) webtransport_port: PublicPort,
    pub(crate) root: Option<PathBuf>,
    pub(crate) files: HashMap<String, Bytes>,
    /// The chain's file and the key's.
    pub(crate) certificate: Option<(PathBuf, PathBuf)>,
    pub(crate) max_connections: Option<usize>,
    pub(crate) connections_per_address: usize,
    pub(crate) handshake_timeout: Duration,
    pub(crate) datagrams_per_second: usize,
    pub(crate) threads: usize,
}

/// Where pages are told to find WebTransport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PublicPort {
    Auto,
    Off,
    At(u16),
}

impl Default for WebConfig {
    fn default() -> WebConfig {
        WebConfig {
            origins: Vec::new(),
            trusted_proxies: Vec::new(),
            webtransport_port: PublicPort::Auto,
            root: None,
            files: HashMap::new(),
            certificate: None,
            max_connections: None,
            connections_per_address: 256,
            handshake_timeout: Duration::from_secs(10),
            datagrams_per_second: 20_000,
            threads: 1,
        }
    }
}

impl WebConfig {
    /// Also lets the pages of this site connect, such as `https://game.example.com`.
    /// `https://*.example.com` is every site under that name, and `*` is any.
    pub fn with_origin(mut self, origin: impl Into<String>) -> WebConfig {
        self.origins.push(origin.into());
        self
    }

    /// Believes the `X-Forwarded-For` of a reverse proxy at this address, or in a network such as
    /// `10.0.0.0/8`.
    pub fn with_trusted_proxy(mut self, network: impl Into<String>) -> WebConfig {
        self.trusted_proxies.push(network.into());
        self
    }

    /// Sends pages to this UDP port for WebTransport, or with `None` to WebSocket. Unless set, it is the
    /// port that the page used, or behind a proxy the gateway's own.
    pub fn with_webtransport_port(mut self, port: Option<u16>) -> WebConfig {
        self.webtransport_port = port.map_or(PublicPort::Off, PublicPort::At);
        self
    }

    /// Serves the files in this directory, but no hidden one, and none that a link leads out to.
    pub fn with_root(mut self, directory: impl Into<PathBuf>) -> WebConfig {
        self.root = Some(directory.into());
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
        self.certificate = Some((chain_file.into(), key_file.into()));
        self
    }

    /// The most TCP and QUIC connections; unless set, 1,024 more than the server's most players.
    pub fn with_max_connections(mut self, connections: usize) -> WebConfig {
        self.max_connections = Some(connections);
        self
    }

    /// The most connections of one IPv4 address or IPv6 /64; 256 unless set.
    pub fn with_connections_per_address(mut self, connections: usize) -> WebConfig {
        self.connections_per_address = connections;
        self
    }

    /// How long each of TLS, a request and joining the game may take; ten seconds unless set.
    pub fn with_handshake_timeout(mut self, timeout: Duration) -> WebConfig {
        self.handshake_timeout = timeout;
        self
    }

    /// The most datagrams that are read from one browser; 20,000 a second unless set.
    pub fn with_datagrams_per_second(mut self, datagrams: usize) -> WebConfig {
        self.datagrams_per_second = datagrams;
        self
    }

    /// The threads that carry the datagrams; one unless set.
    pub fn with_threads(mut self, threads: usize) -> WebConfig {
        self.threads = threads;
        self
    }

    /// Holds each number to the range of its setting.
    pub(crate) fn check(&self) -> Result<(), Fault> {
        let millis = self.handshake_timeout.as_millis().try_into().unwrap_or(usize::MAX);
        let numbers = [
            ("web.max_connections", self.max_connections.unwrap_or(1), 1, 4_000_000, ""),
            ("web.connections_per_address", self.connections_per_address, 1, 4_000_000, ""),
            ("web.handshake_timeout", millis, 100, 600_000, " ms"),
            ("web.datagrams_per_second", self.datagrams_per_second, 100, 100_000_000, ""),
            ("web.threads", self.threads, 1, 128, ""),
        ];
        numbers.into_iter().try_for_each(|(key, value, least, most, unit)| {
            let fault =
                || Fault::new(key, format!("must be from {least} to {most}{unit}, not {value}"));
            (least..=most).contains(&value).then_some(()).ok_or_else(fault)
        })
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
