//! A certificate that an operator gives the gateway, and whether browsers will take it.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drumfire::files::read_text;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::ParsedCertificate;
use rustls::sign::CertifiedKey;
use x509_cert::der::Decode;

use crate::config::Fault;

const MAX_BYTES: usize = 1 << 20;
/// Clients of ACME renew with a third of a certificate's life left, so by then one has failed to.
const WARNING_SHARE: u32 = 6;
const MAX_WARNING: Duration = Duration::from_secs(30 * DAY);
const DAY: u64 = 24 * 3600;

/// From the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Expired,
    NotYetValid,
    /// The certificate that signed it does not follow it.
    CutChain,
    SelfSigned,
    Good,
}

/// No message quotes a file, which may hold the key.
pub fn read(
    chain_file: &Path,
    key_file: &Path,
    provider: &CryptoProvider,
) -> Result<Arc<CertifiedKey>, Fault> {
    let in_chain =
        |fault: &str| Fault::new("web.certificate_file", format!("{chain_file:?}: {fault}"));
    let in_key = |fault: &str| Fault::new("web.key_file", format!("{key_file:?}: {fault}"));
    let text = |path| File::open(path).and_then(|file| read_text(&file, MAX_BYTES));
    let chain = text(chain_file).map_err(|error| in_chain(&error.to_string()))?.text;
    let key = text(key_file).map_err(|error| in_key(&error.to_string()))?.text;
    let chain =
        CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain
        .filter(|chain| {
            chain.first().is_some_and(|first| ParsedCertificate::try_from(first).is_ok())
        })
        .ok_or_else(|| in_chain("it is not a certificate chain in PEM"))?;
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| in_key("it is not an unencrypted private key in PEM"))?;
    match CertifiedKey::from_der(chain, key, provider) {
        Ok(certified) => Ok(Arc::new(certified)),
        Err(rustls::Error::InconsistentKeys(_)) => Err(in_key("it is not the certificate's key")),
        Err(error) => Err(in_key(&error.to_string())),
    }
}

/// With what to tell the operator, if anything.
pub fn judge(certified: &CertifiedKey, now: SystemTime) -> (Health, Option<String>) {
    let parse =
        |der: &CertificateDer| Some(x509_cert::Certificate::from_der(der).ok()?.tbs_certificate);
    // Browsers take some that this parser does not.
    let Some(leaf) = parse(&certified.cert[0]) else { return (Health::Good, None) };
    // An expired certificate further up may have a successor that browsers know.
    let signs_leaf = certified.cert[1..].iter().map(parse).any(|other| {
        other.is_none_or(|other| {
            other.subject == leaf.issuer && now < other.validity.not_after.to_system_time()
        })
    });
    let sound = if leaf.issuer == leaf.subject { Health::SelfSigned } else { Health::Good };
    let (start, end) = (leaf.validity.not_before, leaf.validity.not_after);
    let life = end.to_unix_duration().saturating_sub(start.to_unix_duration());
    let Ok(left) = end.to_system_time().duration_since(now) else {
        return (Health::Expired, Some(format!("it expired at {end}")));
    };
    if now < start.to_system_time() {
        (Health::NotYetValid, Some(format!("it is not valid until {start}")))
    } else if sound == Health::Good && !signs_leaf {
        let problem =
            "no valid issuer comes after the leaf, so browsers may refuse it: use fullchain.pem";
        (Health::CutChain, Some(problem.into()))
    } else if left < MAX_WARNING.min(life / WARNING_SHARE) {
        // The text changes each day, and so is logged again.
        (sound, Some(format!("it expires at {end}, in under {} days", left.as_secs() / DAY + 1)))
    } else {
        (sound, None)
    }
}
