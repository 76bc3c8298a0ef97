//! What all of one gateway's tasks share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drumfire::PublicKey;
use drumfire::gateway::Port;

use crate::admission::Admission;
use crate::certificate::Certificates;
use crate::config::{Fault, PublicPort, WebConfig};
use crate::counters::{Counters, Refusal};
use crate::files::Files;
use crate::origins::Origins;
use crate::outlets::Outlets;
use crate::proxies::Proxies;

/// Where both transports are offered.
pub const SESSION_PATH: &str = "/drumfire";

pub struct Shared {
    pub server: Port,
    pub server_key: PublicKey,
    pub address: SocketAddr,
    pub webtransport_port: PublicPort,
    pub handshake_timeout: Duration,
    pub datagrams_per_second: usize,
    pub admission: Arc<Admission>,
    pub counters: Arc<Counters>,
    pub site: Site,
    pub outlets: Outlets,
}

/// What the gateway serves, and to whom.
pub struct Site {
    pub certificates: Arc<Certificates>,
    pub files: Files,
    pub origins: Origins,
    pub proxies: Proxies,
}

impl Site {
    pub fn new(config: &WebConfig) -> Result<Site, Fault> {
        config.check()?;
        let certificates = Arc::new(Certificates::new(
            config.settings.certificate_file.clone().zip(config.settings.key_file.clone()),
        )?);
        Ok(Site {
            files: Files::new(config.settings.root.clone(), config.files.clone())?,
            origins: Origins::new(&config.settings.origins, certificates.clone())?,
            proxies: Proxies::new(&config.settings.trusted_proxies)?,
            certificates,
        })
    }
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
