//! Prometheus metrics and health probes over HTTP: `/metrics`, `/healthz` and `/readyz`.
//!
//! Figures are read from the threads' own counters when a request comes, on the thread
//! `df-metrics`. `docs/reference/metrics.md` lists them.
//!
//! ```no_run
//! use drumfire::metrics::Metrics;
//! use drumfire::{Config, Server};
//!
//! let server = Server::bind("[::]:7777", Config::default())?;
//! let _endpoint = Metrics::new().with_server(server.monitor()).bind("127.0.0.1:9777")?;
//! # Ok::<(), drumfire::Error>(())
//! ```

#[cfg(feature = "beacon")]
mod beacon;
mod exposition;
pub(crate) mod http;
mod relay;
mod server;

use std::fmt;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::registry::Registry;

use self::exposition::Exposition;
use self::http::{HttpServer, Response};
use crate::runtime::threads::HEARTBEAT;
use crate::{Error, Monitor};

/// What to report on: a server, its relay and a beacon, or any of them.
#[derive(Clone, Debug)]
pub struct Metrics {
    /// The server, the relay and the beacon.
    subjects: [Option<Arc<dyn Subject>>; 3],
    /// The caller's own, each with its name and meaning.
    counters: Vec<(&'static str, &'static str, &'static AtomicU64)>,
    patience: Duration,
}

/// Something that has figures and health.
trait Subject: fmt::Debug + Send + Sync {
    fn expose(&self, out: &mut Exposition<'_>) -> fmt::Result;

    /// Names a part that has made no progress for so long.
    fn stalled(&self, patience: Duration) -> Option<String>;

    /// Why it should be sent no more players, though it is healthy.
    fn unready(&self) -> Option<&'static str> {
        None
    }
}

/// A listening port. Dropping it closes the port.
#[derive(Debug)]
#[must_use = "the port closes when this is dropped"]
pub struct Endpoint(HttpServer);

impl Metrics {
    /// Reports on nothing yet.
    pub fn new() -> Metrics {
        Metrics {
            subjects: Default::default(),
            counters: Vec::new(),
            patience: Duration::from_secs(10),
        }
    }

    /// Reports on this server.
    pub fn with_server(mut self, monitor: Monitor) -> Metrics {
        self.subjects[0] = Some(Arc::new(monitor));
        self
    }

    /// Reports on this relay's rooms.
    pub fn with_relay(mut self, relay: crate::rooms::RelayHandle) -> Metrics {
        self.subjects[1] = Some(Arc::new(relay));
        self
    }

    /// Reports on this beacon.
    #[cfg(feature = "beacon")]
    pub fn with_beacon(mut self, beacon: &crate::beacon::Beacon) -> Metrics {
        self.subjects[2] = Some(beacon.tally.clone());
        self
    }

    /// Also reports a counter of the game's own. Its name must be one that Prometheus allows.
    pub fn with_counter(
        mut self,
        name: &'static str,
        help: &'static str,
        count: &'static AtomicU64,
    ) -> Metrics {
        self.counters.push((name, help, count));
        self
    }

    /// How long a thread or the game loop may go without progress before `/healthz` fails. It is
    /// ten seconds unless set, and at least two, since an idle thread steps once a second.
    pub fn with_patience(mut self, patience: Duration) -> Metrics {
        self.patience = patience.max(2 * HEARTBEAT);
        self
    }

    /// Starts answering. There is no authentication, so bind to loopback or a private network.
    pub fn bind(self, address: impl ToSocketAddrs) -> Result<Endpoint, Error> {
        let address = crate::address::resolve(address)?[0];
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Scrape(self.clone())));
        let server = HttpServer::bind(address, move |path| match path {
            "/metrics" => exposition::respond(&registry),
            "/healthz" => verdict(self.stall()),
            "/readyz" => verdict(self.stall().or_else(|| self.unready())),
            _ => Response::text("404 Not Found", "try /metrics, /healthz or /readyz"),
        });
        let server = server.map_err(|cause| Error::Bind { address, cause })?;
        tracing::info!(address = %server.local_addr(), "serving metrics");
        Ok(Endpoint(server))
    }

    fn subjects(&self) -> impl Iterator<Item = &Arc<dyn Subject>> {
        self.subjects.iter().flatten()
    }

    fn stall(&self) -> Option<String> {
        let part = self.subjects().find_map(|subject| subject.stalled(self.patience))?;
        Some(format!("stalled: {part}"))
    }

    fn unready(&self) -> Option<String> {
        self.subjects().find_map(|subject| subject.unready()).map(String::from)
    }
}

impl Default for Metrics {
    fn default() -> Metrics {
        Metrics::new()
    }
}

impl Endpoint {
    /// The address that was bound, with its port if that was left to the system.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.local_addr()
    }
}

fn verdict(fault: Option<String>) -> Response {
    match fault {
        None => Response::text("200 OK", "ok"),
        Some(fault) => Response::text("503 Service Unavailable", &fault),
    }
}

/// Keeps `prometheus-client`'s trait out of the public API.
#[derive(Debug)]
struct Scrape(Metrics);

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut out = Exposition(encoder);
        out.gauge("drumfire_build_info", "Always 1; the label is the engine's version.")?
            .by("version", [(env!("CARGO_PKG_VERSION"), 1_u64)])?;
        out.gauge("drumfire_healthy", "1 while /healthz passes.")?
            .is(u64::from(self.0.stall().is_none()))?;
        for (name, help, count) in &self.0.counters {
            out.counter(name, help)?.is(count.load(Ordering::Relaxed))?;
        }
        self.0.subjects().try_for_each(|subject| subject.expose(&mut out))
    }
}
