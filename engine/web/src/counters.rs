//! What the gateway adds to its server's metrics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use drumfire::{Metric, Samples};

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    WebTransport,
    WebSocket,
}

/// Why the gateway turned a connection away or closed it.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    Full,
    AddressLimit,
    Replaced,
    Timeout,
    Origin,
    Protocol,
    Flood,
}

/// Why it dropped a datagram.
#[derive(Clone, Copy, Debug)]
pub enum Loss {
    Stale,
    SendQueue,
    TooLarge,
    Foreign,
    Backlog,
    RateLimit,
}

const TRANSPORTS: [&str; 2] = ["webtransport", "websocket"];
const REFUSALS: [&str; 7] =
    ["full", "address_limit", "replaced", "timeout", "origin", "protocol", "flood"];
const LOSSES: [&str; 6] = ["stale", "send_queue", "too_large", "foreign", "backlog", "rate_limit"];

#[derive(Debug, Default)]
pub struct Counters {
    sessions: [AtomicU64; 2],
    opened: [AtomicU64; 2],
    refusals: [AtomicU64; REFUSALS.len()],
    losses: [AtomicU64; LOSSES.len()],
}

impl Counters {
    pub fn open(&self, transport: Transport) {
        self.sessions[transport as usize].fetch_add(1, Relaxed);
        self.opened[transport as usize].fetch_add(1, Relaxed);
    }

    pub fn close(&self, transport: Transport) {
        self.sessions[transport as usize].fetch_sub(1, Relaxed);
    }

    pub fn refuse(&self, cause: Refusal) {
        self.refusals[cause as usize].fetch_add(1, Relaxed);
    }

    pub fn lose(&self, cause: Loss) {
        self.losses[cause as usize].fetch_add(1, Relaxed);
    }

    pub fn metrics(&self) -> Vec<Metric> {
        let by = |label, keys: &[&str], counts: &[AtomicU64]| {
            Samples::by(
                label,
                keys.iter().zip(counts).map(|(key, count)| (*key, count.load(Relaxed))),
            )
        };
        vec![
            Metric::gauge(
                "drumfire_web_sessions",
                "Browsers' open sessions.",
                by("transport", &TRANSPORTS, &self.sessions),
            ),
            Metric::counter(
                "drumfire_web_sessions_opened_total",
                "Sessions that browsers have opened.",
                by("transport", &TRANSPORTS, &self.opened),
            ),
            Metric::counter(
                "drumfire_web_refusals_total",
                "Connections and requests that the gateway turned away or closed, by cause.",
                by("cause", &REFUSALS, &self.refusals),
            ),
            Metric::counter(
                "drumfire_web_datagrams_dropped_total",
                "Datagrams that the gateway dropped, by cause.",
                by("cause", &LOSSES, &self.losses),
            ),
        ]
    }
}
