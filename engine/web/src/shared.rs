//! What all of one gateway's tasks share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drumfire::PublicKey;
use drumfire::gateway::Port;
use http::HeaderValue;

use crate::admission::Admission;
use crate::certificate::Certificates;
use crate::config::{Fault, PublicPort, WebConfig};
use crate::counters::{Counters, Refusal};
use crate::files::Files;
use crate::origins::Origins;
use crate::outlets::Outlets;
use crate::proxies::Proxies;
use crate::warning::Warning;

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
    origin_refused: Warning,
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
            origin_refused: Warning::default(),
        })
    }
}

impl Shared {
    /// A browser does not tell the page why it failed, so the log has to.
    pub fn refuse_origin(&self, origin: Option<&HeaderValue>) {
        self.counters.refuse(Refusal::Origin);
        if let Some(origin) = origin.filter(|_| self.site.origin_refused.is_due()) {
            tracing::warn!(?origin, "a page was refused. If it is yours, add it to web.origins");
        }
    }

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
