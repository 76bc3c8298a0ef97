//! The gateway's certificate: from files, which are read again when they change, or its own, which
//! pages pin by its hash.

mod files;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use self::files::{judge, read};
use crate::config::Fault;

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
    /// What was last wrong with a new certificate, and with the one that serves, so that each is logged once.
    fault: Option<Fault>,
    warning: Option<String>,
}

impl Certificates {
    pub fn new(files: Option<(PathBuf, PathBuf)>) -> Result<Certificates, Fault> {
        let now = SystemTime::now();
        let (current, next) = match &files {
            Some((chain, key)) => (read(chain, key, &provider())?, None),
            None => (make(now)?, Some((make(now)?, now))),
        };
        Ok(Certificates {
            files,
            state: Mutex::new(State { current, next, fault: None, warning: None }),
        })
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
        let current = self.state.lock().current.clone();
        let names = || {
            let certificate = ParsedCertificate::try_from(current.cert.first()?).ok()?;
            rustls::client::verify_server_name(&certificate, &ServerName::try_from(host).ok()?).ok()
        };
        self.are_from_files() && names().is_some()
    }

    /// The SHA-256 of the own certificate and of the next, in hexadecimal.
    pub fn hashes(&self) -> Vec<String> {
        let state = self.state.lock();
        let own = state.next.iter().flat_map(|(next, _)| [&state.current, next]);
        own.map(|certified| {
            base16ct::lower::encode_string(digest(&SHA256, &certified.cert[0]).as_ref())
        })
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
    /// new one is as good, the old one stays.
    pub fn refresh(&self, now: SystemTime) {
        let outcome = match &self.files {
            Some((chain, key)) => self.reload(chain, key, now),
            None => self.renew(now),
        };
        let (fault, mut state) = (outcome.err(), self.state.lock());
        if let Some(fault) = fault.as_ref().filter(|_| fault != state.fault) {
            tracing::error!("keeping the old certificate: {fault}");
        }
        state.fault = fault;
        let warning = self.files.as_ref().and_then(|_| judge(&state.current, now).1);
        if let Some(warning) = warning.as_ref().filter(|_| warning != state.warning) {
            tracing::warn!("web.certificate_file: {warning}");
        }
        state.warning = warning;
    }

    fn reload(&self, chain: &Path, key: &Path, now: SystemTime) -> Result<(), Fault> {
        let new = read(chain, key, &provider())?;
        let ((health, problem), (present, _)) =
            (judge(&new, now), judge(&self.state.lock().current, now));
        if health < present {
            let problem = problem.as_deref().unwrap_or("it is self-signed");
            return Err(Fault::new("web.certificate_file", format!("{chain:?}: {problem}")));
        }
        self.replace(new);
        Ok(())
    }

    fn renew(&self, now: SystemTime) -> Result<(), Fault> {
        let Some((next, made)) = self.state.lock().next.clone() else { return Ok(()) };
        if (made - MARGIN / 2..made + TURN).contains(&now) {
            return Ok(());
        }
        // After a long sleep or a change of the clock, the announced one would not last its turn.
        let is_on_time = (made + TURN..made + TURN + MARGIN / 2).contains(&now);
        let (current, next) = (if is_on_time { next } else { make(now)? }, make(now)?);
        self.replace(current);
        self.state.lock().next = Some((next, now));
        Ok(())
    }

    fn replace(&self, new: Arc<CertifiedKey>) {
        let old = std::mem::replace(&mut self.state.lock().current, new.clone());
        if old.cert != new.cert {
            tracing::info!("the gateway has a new certificate");
        }
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.state.lock().current.clone())
    }
}

/// `ring` has no post-quantum key exchange, but neither has the protocol that TLS carries here, and
/// the provider that has one needs a further toolchain to build.
#[allow(deprecated, reason = "rustls marks it so from 0.23.48 on")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn make(now: SystemTime) -> Result<Arc<CertifiedKey>, Fault> {
    let attempt = || -> Result<_, Box<dyn std::error::Error>> {
        let now = rcgen::date_time_ymd(1970, 1, 1) + now.duration_since(UNIX_EPOCH)?;
        let mut params = rcgen::CertificateParams::new(["localhost".to_owned()])?;
        params.not_before = now - MARGIN;
        params.not_after = now + 2 * TURN + MARGIN;
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let chain = vec![params.self_signed(&key)?.der().clone()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        Ok(CertifiedKey::from_der(chain, key, &provider())?)
    };
    attempt().map(Arc::new).map_err(|error| {
        Fault::new("web.certificate_file", format!("cannot make one in its place: {error}"))
    })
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
            let (after, current) =
                (certificates.hashes(), certificates.state.lock().current.clone());
            assert!(after.len() == 2 && before.contains(&after[0]));
            if after != before {
                renewals += 1;
            }
            assert!(is_valid(&current, now - day) && is_valid(&current, now + day));
            let days = (0..40).filter(|n| is_valid(&current, now - 20 * day + *n * day));
            assert!(days.count() <= 14);
        }
        assert_eq!(renewals, 6);
    }

    #[derive(Clone, Copy)]
    enum Chain {
        Whole,
        Cut,
        Unrelated,
        ExpiredIssuer,
        SelfSigned,
    }

    /// Writes a leaf that is valid for these years.
    fn issue(folder: &Path, years: std::ops::Range<i32>, chain: Chain) {
        let new_key = || rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new(["game.test".to_owned()]).unwrap();
        let authority = |name, last_year| {
            let mut params = rcgen::CertificateParams::default();
            params.distinguished_name.push(rcgen::DnType::CommonName, name);
            params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
            rcgen::CertifiedIssuer::self_signed(params, new_key()).unwrap()
        };
        let issuer = authority("issuer", 2040);
        params.distinguished_name.push(rcgen::DnType::CommonName, "leaf");
        [params.not_before, params.not_after] =
            [years.start, years.end].map(|year| rcgen::date_time_ymd(year, 1, 1));
        let key = new_key();
        let leaf = params.signed_by(&key, &issuer).unwrap().pem();
        let chain = match chain {
            Chain::Whole => leaf + &issuer.pem(),
            Chain::Cut => leaf,
            Chain::Unrelated => leaf + &authority("other", 2040).pem(),
            Chain::ExpiredIssuer => leaf + &authority("issuer", 2020).pem(),
            Chain::SelfSigned => params.self_signed(&key).unwrap().pem(),
        };
        std::fs::write(folder.join("chain"), chain).unwrap();
        std::fs::write(folder.join("key"), key.serialize_pem()).unwrap();
    }

    #[test]
    fn a_bad_certificate_is_warned_of_and_never_replaces_a_better_one() {
        let folder = tempfile::tempdir().unwrap();
        let new_year = |year| SystemTime::from(rcgen::date_time_ymd(year, 1, 1));
        issue(folder.path(), 2030..2031, Chain::Whole);
        let certificates =
            Certificates::new(Some((folder.path().join("chain"), folder.path().join("key"))))
                .unwrap();
        let at = |now| {
            let before = certificates.state.lock().current.cert.clone();
            certificates.refresh(now);
            let state = certificates.state.lock();
            (state.current.cert != before, format!("{:?} {:?}", state.fault, state.warning))
        };
        let (spring, day) =
            (new_year(2030) + Duration::from_secs(99 * DAY), Duration::from_secs(DAY));
        assert_eq!(at(spring), (false, "None None".into()));
        assert!(at(new_year(2031) - 9 * day).1.contains("expires at 2031"));
        assert!(at(new_year(2031) + day).1.contains("expired at 2031"));
        for (years, chain, words) in [
            (2020..2021, Chain::Whole, "expired"),
            (2032..2033, Chain::Whole, "not valid until"),
            (2030..2032, Chain::SelfSigned, "self-signed"),
            (2030..2032, Chain::Unrelated, "after the leaf"),
            (2030..2032, Chain::ExpiredIssuer, "after the leaf"),
            (2030..2032, Chain::Cut, "after the leaf"),
        ] {
            issue(folder.path(), years, chain);
            let (is_replaced, log) = at(spring);
            assert!(!is_replaced && log.contains(words), "{log}");
        }
        // By now the last of them is the better one.
        let (is_replaced, log) = at(new_year(2031) + day);
        assert!(is_replaced && log.contains("after the leaf"), "{log}");
    }

    #[test]
    fn a_jump_of_the_clock_either_way_brings_a_valid_certificate() {
        let (certificates, day) = (Certificates::new(None).unwrap(), Duration::from_secs(DAY));
        for now in [SystemTime::now() + 30 * day, SystemTime::now() - 400 * day] {
            certificates.refresh(now);
            assert!(is_valid(&certificates.state.lock().current, now));
        }
    }
}
