//! The gateway's certificate: from files, which are read again when they change, or its own, which
//! pages pin by its hash.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ring::digest::{SHA256, digest};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;

const DAY: u64 = 24 * 3600;
/// An own certificate is announced for one turn, and then serves for one.
const TURN: Duration = Duration::from_secs(5 * DAY);
/// It is valid for this long before and after those, for players whose clocks are wrong. That makes
/// 13 days, and browsers pin no certificate that is valid for over 14.
const MARGIN: Duration = Duration::from_secs(3 * DAY / 2);

#[derive(Debug)]
pub struct Certificates {
    /// The chain's and the key's.
    files: Option<(PathBuf, PathBuf)>,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    current: Arc<CertifiedKey>,
    /// The own certificate that is announced, and when it was made.
    next: Option<(Arc<CertifiedKey>, SystemTime)>,
    /// What was last wrong, so that it is logged once.
    fault: Option<String>,
}

impl Certificates {
    pub fn new(files: Option<(PathBuf, PathBuf)>) -> Result<Certificates, String> {
        let now = SystemTime::now();
        let (current, next) = match &files {
            Some((chain, key)) => (read(chain, key)?, None),
            None => (make(now)?, Some((make(now)?, now))),
        };
        Ok(Certificates { files, state: Mutex::new(State { current, next, fault: None }) })
    }

    /// Of the gateway's pages. No browser would load one under a certificate of the gateway's own.
    pub fn scheme(&self) -> &'static str {
        if self.are_from_files() { "https" } else { "http" }
    }

    pub fn are_from_files(&self) -> bool {
        self.files.is_some()
    }

    /// Whether the files' certificate names this host.
    pub fn are_for(&self, host: &str) -> bool {
        let current = self.lock().current.clone();
        let names = || {
            let certificate = ParsedCertificate::try_from(current.cert.first()?).ok()?;
            rustls::client::verify_server_name(&certificate, &ServerName::try_from(host).ok()?).ok()
        };
        self.are_from_files() && names().is_some()
    }

    /// The SHA-256 of the own certificate and of the next, in hexadecimal.
    pub fn hashes(&self) -> Vec<String> {
        let state = self.lock();
        let own = state.next.iter().flat_map(|(next, _)| [&state.current, next]);
        own.map(|it| base16ct::lower::encode_string(digest(&SHA256, &it.cert[0]).as_ref()))
            .collect()
    }

    pub fn tls_config(self: &Arc<Self>, protocol: &[u8]) -> rustls::ServerConfig {
        let mut config = rustls::ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .expect("ring has what the default versions need")
            .with_no_client_auth()
            .with_cert_resolver(self.clone());
        config.alpn_protocols = vec![protocol.to_vec()];
        config
    }

    /// Reads the files again, or renews the own certificate if it is time. It may block. Unless the
    /// new one can be used, the old one stays.
    pub fn refresh(&self, now: SystemTime) {
        let outcome = match &self.files {
            Some((chain, key)) => read(chain, key).map(|new| self.replace(new)),
            None => self.renew(now),
        };
        let (fault, mut state) = (outcome.err(), self.lock());
        if let Some(fault) = fault.as_ref().filter(|_| fault != state.fault) {
            tracing::error!("keeping the old certificate: {fault}");
        }
        state.fault = fault;
    }

    fn renew(&self, now: SystemTime) -> Result<(), String> {
        let Some((next, made)) = self.lock().next.clone() else { return Ok(()) };
        if (made - MARGIN / 2..made + TURN).contains(&now) {
            return Ok(());
        }
        // After a long sleep or a change of the clock, the announced one would not last its turn.
        let is_on_time = (made + TURN..made + TURN + MARGIN / 2).contains(&now);
        let (current, next) = (if is_on_time { next } else { make(now)? }, make(now)?);
        self.replace(current);
        self.lock().next = Some((next, now));
        Ok(())
    }

    fn replace(&self, new: Arc<CertifiedKey>) {
        if std::mem::replace(&mut self.lock().current, new.clone()).cert != new.cert {
            tracing::info!("the gateway has a new certificate");
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.lock().current.clone())
    }
}

/// `ring` has no post-quantum key exchange, but neither has the protocol that TLS carries here, and
/// the provider that has one needs a further toolchain to build.
#[allow(deprecated, reason = "rustls marks it so from 0.23.48 on")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// No message quotes a file, which may hold the key.
fn read(chain_file: &Path, key_file: &Path) -> Result<Arc<CertifiedKey>, String> {
    let in_chain = |fault: &str| format!("web.certificate_file: {chain_file:?}: {fault}");
    let in_key = |fault: &str| format!("web.key_file: {key_file:?}: {fault}");
    let text = |file| std::fs::read(file).map(|it| encoding_rs::UTF_8.decode(&it).0.into_owned());
    let chain = text(chain_file).map_err(|error| in_chain(&error.to_string()))?;
    let key = text(key_file).map_err(|error| in_key(&error.to_string()))?;
    let chain =
        CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain
        .filter(|it| it.first().is_some_and(|first| ParsedCertificate::try_from(first).is_ok()))
        .ok_or_else(|| in_chain("it is not a certificate chain in PEM"))?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| in_key("it is not an unencrypted private key in PEM"))?;
    match CertifiedKey::from_der(chain, key, &provider()) {
        Ok(certified) => Ok(Arc::new(certified)),
        Err(rustls::Error::InconsistentKeys(_)) => Err(in_key("it is not the certificate's key")),
        Err(error) => Err(in_key(&error.to_string())),
    }
}

fn make(now: SystemTime) -> Result<Arc<CertifiedKey>, String> {
    let attempt = || -> Result<_, Box<dyn std::error::Error>> {
        let now = rcgen::date_time_ymd(1970, 1, 1) + now.duration_since(UNIX_EPOCH)?;
        let mut params = rcgen::CertificateParams::new(["localhost".to_owned()])?;
        (params.not_before, params.not_after) = (now - MARGIN, now + 2 * TURN + MARGIN);
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let chain = vec![params.self_signed(&key)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        Ok(CertifiedKey::from_der(chain, key, &provider())?)
    };
    attempt().map(Arc::new).map_err(|error| format!("cannot make a certificate: {error}"))
}

#[cfg(test)]
mod tests {
    use rustls::RootCertStore;
    use rustls::client::verify_server_cert_signed_by_trust_anchor as verify;
    use rustls::pki_types::UnixTime;

    use super::*;

    fn is_valid(certificate: &CertifiedKey, at: SystemTime) -> bool {
        let (der, mut roots) = (&certificate.cert[0], RootCertStore::empty());
        roots.add(der.clone()).unwrap();
        let at = UnixTime::since_unix_epoch(at.duration_since(UNIX_EPOCH).unwrap());
        let algorithms = provider().signature_verification_algorithms.all;
        verify(&der.try_into().unwrap(), &roots, &[], at, algorithms).is_ok()
    }

    #[test]
    fn the_own_certificate_is_announced_before_it_serves_and_is_always_valid_for_under_14_days() {
        let (certificates, began) = (Certificates::new(None).unwrap(), SystemTime::now());
        let (day, mut renewals) = (Duration::from_secs(DAY), 0);
        for now in (1..=124).map(|quarter| began + day * quarter / 4) {
            let before = certificates.hashes();
            certificates.refresh(now);
            let (after, current) = (certificates.hashes(), certificates.lock().current.clone());
            assert!(after.len() == 2 && before.contains(&after[0]));
            renewals += usize::from(after != before);
            assert!(is_valid(&current, now - day) && is_valid(&current, now + day));
            let days = (0..40).filter(|n| is_valid(&current, now - 20 * day + *n * day));
            assert!(days.count() <= 14);
        }
        assert_eq!(renewals, 6);
    }

    #[test]
    fn a_jump_of_the_clock_either_way_brings_a_valid_certificate() {
        let (certificates, day) = (Certificates::new(None).unwrap(), Duration::from_secs(DAY));
        for now in [SystemTime::now() + 30 * day, SystemTime::now() - 400 * day] {
            certificates.refresh(now);
            assert!(is_valid(&certificates.lock().current, now));
        }
    }
}
