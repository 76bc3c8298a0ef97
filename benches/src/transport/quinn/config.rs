//! How quinn is set up for speed. Its default, Cubic, collapses under random loss, so the bottleneck
//! rows also run BBR.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use quinn::congestion::BbrConfig;
use quinn::crypto::rustls::QuicClientConfig;
use quinn::rustls::crypto::{CryptoProvider, ring};
use quinn::rustls::pki_types::PrivatePkcs8KeyDer;
use quinn::rustls::{self, RootCertStore};
use quinn::{AckFrequencyConfig, ClientConfig, ServerConfig, TransportConfig};

use crate::contender::Contender;
use crate::job::Job;

pub const SERVER_NAME: &str = "localhost";
/// More than any workload keeps in flight, so that flow control is never the limit.
const WINDOW_BYTES: u32 = 16 << 20;

/// The server's settings, and the certificate that players are to trust.
pub fn server(job: &Job) -> Result<(ServerConfig, Vec<u8>)> {
    let identity = rcgen::generate_simple_self_signed([SERVER_NAME.to_owned()])?;
    let certificate = identity.cert.der();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let mut config = ServerConfig::with_single_cert(vec![certificate.clone()], key.into())?;
    config.transport_config(transport(job));
    Ok((config, certificate.to_vec()))
}

pub fn client(job: &Job, certificate: Vec<u8>) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(certificate.into())?;
    // Left alone, rustls picks the slower AES-256.
    let cipher_suites = vec![ring::cipher_suite::TLS13_AES_128_GCM_SHA256];
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, as every contender does")]
    let provider = CryptoProvider { cipher_suites, ..ring::default_provider() };
    let tls = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut config = ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
    config.transport_config(transport(job));
    Ok(config)
}

fn transport(job: &Job) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        // State is allocated for every stream allowed, used or not.
        .max_concurrent_bidi_streams(1u8.into())
        .max_concurrent_uni_streams(0u8.into())
        .stream_receive_window(WINDOW_BYTES.into())
        .send_window(WINDOW_BYTES.into());
    if job.contender == (Contender::Quinn { bbr: true }) {
        config.congestion_controller_factory(Arc::new(BbrConfig::default()));
    }
    if !job.impaired {
        // Fewer datagrams that carry only an ack. On a real path it would slow loss recovery.
        let mut acks = AckFrequencyConfig::default();
        acks.ack_eliciting_threshold(10u8.into()).max_ack_delay(Some(Duration::from_millis(100)));
        config.ack_frequency_config(Some(acks));
    }
    Arc::new(config)
}
