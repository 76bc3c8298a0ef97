//! What the gateway adds to its server's metrics.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use drumfire::gateway::Figure;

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

    pub fn figures(&self) -> Vec<Figure> {
        let figure = |name, help, label, keys: &[&'static str], counts: &[AtomicU64]| {
            let values = keys.iter().zip(counts).map(|(key, it)| (*key, it.load(Relaxed)));
            Figure { name, help, label, values: values.collect() }
        };
        vec![
            figure(
                "drumfire_web_sessions",
                "Browsers' open sessions.",
                "transport",
                &TRANSPORTS,
                &self.sessions,
            ),
            figure(
                "drumfire_web_sessions_opened_total",
                "Sessions that browsers have opened.",
                "transport",
                &TRANSPORTS,
                &self.opened,
            ),
            figure(
                "drumfire_web_refusals_total",
                "Connections and requests that the gateway turned away or closed, by cause.",
                "cause",
                &REFUSALS,
                &self.refusals,
            ),
            figure(
                "drumfire_web_datagrams_dropped_total",
                "Datagrams that the gateway dropped, by cause.",
                "cause",
                &LOSSES,
                &self.losses,
            ),
        ]
    }
}
