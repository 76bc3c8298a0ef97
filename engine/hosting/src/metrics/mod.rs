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

mod exposition;
mod http;

use std::collections::BTreeSet;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, io};

use drumfire_core::{Error, Monitor};
use drumfire_rooms::RelayHandle;
use hyper::StatusCode;
use parking_lot::Mutex;

use self::http::{HttpServer, Response, text};
pub use drumfire_core::{Buckets, Metric, MetricValue, Samples};

/// An idle thread takes a step once a second.
const MIN_STALL_TIMEOUT: Duration = Duration::from_secs(2);

/// What to report on: a server, its relay, a beacon, and the game's own figures.
#[derive(Clone)]
pub struct Metrics {
    server: Option<Monitor>,
    relay: Option<RelayHandle>,
    #[cfg(feature = "beacon")]
    beacon: Option<Arc<crate::beacon::Tally>>,
    own: Vec<Arc<dyn Fn() -> Metric + Send + Sync>>,
    stall_timeout: Duration,
}

/// A distribution of the game's own, for [`Metrics::with_histogram`]. Its clones share their counts.
#[derive(Clone, Debug)]
pub struct Histogram(Arc<Mutex<Buckets>>);

impl Histogram {
    /// With buckets of these upper bounds, and one for all that is larger.
    pub fn new(bounds: impl IntoIterator<Item = f64>) -> Histogram {
        Histogram(Arc::new(Mutex::new(Buckets::new(bounds))))
    }

    /// Counts one value. By Prometheus' custom, times are in seconds.
    pub fn observe(&self, value: f64) {
        self.0.lock().record(value, 1);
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
            server: None,
            relay: None,
            #[cfg(feature = "beacon")]
            beacon: None,
            own: Vec::new(),
            stall_timeout: Duration::from_secs(10),
        }
    }

    /// Reports on this server.
    pub fn with_server(self, monitor: Monitor) -> Metrics {
        Metrics { server: Some(monitor), ..self }
    }

    /// Reports on this relay's rooms.
    pub fn with_relay(self, relay: RelayHandle) -> Metrics {
        Metrics { relay: Some(relay), ..self }
    }

    /// Reports on this beacon.
    #[cfg(feature = "beacon")]
    pub fn with_beacon(self, beacon: &crate::beacon::Beacon) -> Metrics {
        Metrics { beacon: Some(beacon.tally.clone()), ..self }
    }

    /// Also reports a counter of the game's own.
    pub fn with_counter(
        self,
        name: &'static str,
        help: &'static str,
        count: &'static AtomicU64,
    ) -> Metrics {
        self.with_metric(move || Metric::counter(name, help, count.load(Ordering::Relaxed)))
    }

    /// Also reports a level of the game's own, which `read` gives at each scrape.
    pub fn with_gauge(
        self,
        name: &'static str,
        help: &'static str,
        read: impl Fn() -> f64 + Send + Sync + 'static,
    ) -> Metrics {
        self.with_metric(move || Metric::gauge(name, help, read()))
    }

    /// Also reports a distribution of the game's own.
    pub fn with_histogram(
        self,
        name: &'static str,
        help: &'static str,
        histogram: &Histogram,
    ) -> Metrics {
        let buckets = histogram.0.clone();
        self.with_metric(move || Metric::histogram(name, help, buckets.lock().clone()))
    }

    /// Also reports any metric of the game's own, such as one with a label. `read` runs at each scrape, on
    /// the thread that also answers health probes, so it must be quick.
    pub fn with_metric(mut self, read: impl Fn() -> Metric + Send + Sync + 'static) -> Metrics {
        self.own.push(Arc::new(read));
        self
    }

    /// How long a thread or the game loop may go without progress before `/healthz` fails. It is
    /// ten seconds unless set, and at least two, since an idle thread steps once a second.
    pub fn with_patience(mut self, patience: Duration) -> Metrics {
        self.stall_timeout = patience.max(MIN_STALL_TIMEOUT);
        self
    }

    /// Starts answering. There is no authentication, so bind to loopback or a private network. It fails
    /// if a metric of the game's has a name that is taken, or that Prometheus does not allow.
    pub fn bind(self, address: impl ToSocketAddrs) -> Result<Endpoint, Error> {
        let address = drumfire_udp::resolve(address).map_err(Error::Resolve)?[0];
        check_names(&self.scrape())?;
        let server = HttpServer::bind(
            address,
            Arc::new(move |path| match path {
                "/metrics" => exposition::respond(self.scrape()),
                "/healthz" => verdict(self.stall()),
                "/readyz" => verdict(self.stall().or_else(|| self.unready())),
                _ => text(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz"),
            }),
        );
        let server = server.map_err(|cause| Error::bind(address, cause))?;
        tracing::info!(address = %server.address, "serving metrics");
        Ok(Endpoint(server))
    }

    fn scrape(&self) -> Vec<Metric> {
        let version = Samples::by("version", [(env!("CARGO_PKG_VERSION"), 1)]);
        let mut metrics = vec![
            Metric::gauge(
                "drumfire_build_info",
                "Always 1; the label is the engine's version.",
                version,
            ),
            Metric::gauge(
                "drumfire_healthy",
                "1 while /healthz passes.",
                u64::from(self.stall().is_none()),
            ),
        ];
        metrics.extend(self.own.iter().map(|read| read()));
        metrics.extend(self.server.iter().flat_map(Monitor::metrics));
        metrics.extend(self.relay.iter().flat_map(RelayHandle::metrics));
        #[cfg(feature = "beacon")]
        metrics.extend(self.beacon.iter().flat_map(|beacon| beacon.metrics()));
        metrics
    }

    /// The server also watches the inboxes of a relay's workers.
    fn stall(&self) -> Option<String> {
        let part = self.server.as_ref().and_then(|server| server.stalled(self.stall_timeout));
        #[cfg(feature = "beacon")]
        let part = part.or_else(|| {
            self.beacon.as_ref()?.is_stalled(self.stall_timeout).then(|| "beacon".into())
        });
        Some(format!("stalled: {}", part?))
    }

    /// Why the server should be sent no more players, though it is healthy.
    fn unready(&self) -> Option<String> {
        let server = self.server.as_ref()?;
        let cause = server.is_draining().then_some("draining");
        cause.or(server.is_overloaded().then_some("overloaded")).map(String::from)
    }
}

/// Prometheus throws away a whole scrape for one bad name.
fn check_names(metrics: &[Metric]) -> io::Result<()> {
    let is_allowed = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_:".contains(letter))
    };
    let mut seen = BTreeSet::new();
    for Metric { name, value, .. } in metrics {
        let has_bad_label = matches!(value, MetricValue::Counter(Samples::By(label, _)) | MetricValue::Gauge(Samples::By(label, _)) if !is_allowed(label));
        if !is_allowed(name) || has_bad_label || !seen.insert(name) {
            let rule = "it and its label take letters, digits and underscores, and no other metric may have it";
            return Err(io::Error::other(format!(
                "the metric {name:?} has an unusable name: {rule}"
            )));
        }
    }
    Ok(())
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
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
        self.0.address
    }
}

fn verdict(fault: Option<String>) -> Response {
    match fault {
        None => text(StatusCode::OK, "ok"),
        Some(fault) => text(StatusCode::SERVICE_UNAVAILABLE, &fault),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_games_gauges_and_histograms_are_served_and_a_bad_name_is_an_error() {
        let lengths = Histogram::new([60.0, 600.0]);
        let metrics = Metrics::new().with_gauge("tanks_alive", "Tanks.", || 2.5);
        let metrics = metrics.with_histogram("match_seconds", "Matches.", &lengths);
        [30.0, 90.0, f64::NAN].into_iter().for_each(|seconds| lengths.observe(seconds));
        let text = exposition::respond(metrics.scrape()).into_body();
        for line in [
            "tanks_alive 2.5\n",
            "match_seconds_bucket{le=\"60.0\"} 1\n",
            "match_seconds_count 2\n",
        ] {
            assert!(text.contains(line), "no {line}: {text}");
        }
        for name in ["", "9lives", "two words", "tanks_alive", "drumfire_healthy"] {
            let bound = metrics.clone().with_gauge(name, "", || 0.0).bind("127.0.0.1:0");
            assert!(bound.unwrap_err().to_string().contains("unusable name"), "{name}");
        }
    }
}
