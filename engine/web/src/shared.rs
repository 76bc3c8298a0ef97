//! What all of one gateway's tasks share.

use std::sync::Arc;
use std::time::Duration;

use drumfire::PublicKey;
use drumfire::gateway::Port;

use crate::admission::Admission;
use crate::certificate::Certificates;
use crate::counters::{Counters, Refusal};
use crate::files::Files;
use crate::origins::Origins;
use crate::outlets::Outlets;

/// Where both transports are offered.
pub const SESSION_PATH: &str = "/drumfire";

pub struct Shared {
    pub server: Port,
    pub server_key: PublicKey,
    pub udp_port: u16,
    pub handshake_timeout: Duration,
    pub datagrams_per_second: usize,
    pub admission: Arc<Admission>,
    pub certificates: Arc<Certificates>,
    pub counters: Arc<Counters>,
    pub files: Files,
    pub origins: Origins,
    pub outlets: Outlets,
}

impl Shared {
    /// Waits for one step of a handshake, and counts it if it is too slow or fails.
    pub async fn handshake<T, E>(&self, step: impl IntoFuture<Output = Result<T, E>>) -> Option<T> {
        match tokio::time::timeout(self.handshake_timeout, step).await {
            Ok(Ok(outcome)) => return Some(outcome),
            Ok(Err(_)) => self.counters.refuse(Refusal::Protocol),
            Err(_) => self.counters.refuse(Refusal::Timeout),
        }
        None
    }
}
