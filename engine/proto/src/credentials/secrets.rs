//! Keys that outlive a connection, and their text form: a label, a version, and hex digits.

use std::fmt;
use std::str::FromStr;

use snow::params::DHChoice;
use snow::resolvers::{CryptoResolver, DefaultResolver};
use zeroize::Zeroizing;

use crate::entropy::Entropy;
use crate::keys::Secret;

/// Text that is not the key or ticket that it should be. It never quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a {what}: expected `{label}` followed by hexadecimal digits")]
pub struct ParseKeyError {
    what: &'static str,
    label: &'static str,
}

/// One kind of thing that is written as text.
#[derive(Clone, Copy)]
pub struct Form {
    pub what: &'static str,
    pub label: &'static str,
}

impl Form {
    pub fn encode(self, bytes: &[u8]) -> String {
        let digits = Zeroizing::new(base16ct::lower::encode_string(bytes));
        [self.label, &digits].concat()
    }

    /// Forgives what editors add: a byte-order mark, white space around it, and capitals.
    pub fn decode(self, text: &str) -> Result<Zeroizing<Vec<u8>>, ParseKeyError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let (label, digits) = text.split_at_checked(self.label.len()).ok_or(self.error())?;
        let bytes = base16ct::mixed::decode_vec(digits).ok();
        let bytes = bytes.filter(|_| label.eq_ignore_ascii_case(self.label));
        bytes.map(Zeroizing::new).ok_or(self.error())
    }

    pub fn decode_key(self, text: &str) -> Result<Secret, ParseKeyError> {
        self.decode(text)?.as_slice().try_into().map(Secret::new).map_err(|_| self.error())
    }

    pub fn error(self) -> ParseKeyError {
        ParseKeyError { what: self.what, label: self.label }
    }
}

/// A server's private key. A server that keeps one across restarts can be pinned by its clients.
#[derive(Clone)]
pub struct ServerKey(pub(crate) Secret);

impl ServerKey {
    const FORM: Form = Form { what: "server key", label: "drumfire-server-key-1-" };

    /// A new random key.
    pub fn generate() -> ServerKey {
        ServerKey(Secret::new(Entropy::System.bytes()))
    }

    /// What clients pin.
    pub fn public(&self) -> PublicKey {
        PublicKey(public_key(&self.0))
    }

    /// The key as text, to store in private; `parse` reads it back.
    pub fn reveal(&self) -> String {
        Self::FORM.encode(self.0.as_slice())
    }
}

impl FromStr for ServerKey {
    type Err = ParseKeyError;
    fn from_str(text: &str) -> Result<ServerKey, ParseKeyError> {
        Self::FORM.decode_key(text).map(ServerKey)
    }
}

redacted_debug!(ServerKey);

/// The public half of a [`ServerKey`]. It displays as text that `parse` reads back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(crate) [u8; 32]);

impl PublicKey {
    const FORM: Form = Form { what: "public key", label: "drumfire-public-key-1-" };
}

impl FromStr for PublicKey {
    type Err = ParseKeyError;
    fn from_str(text: &str) -> Result<PublicKey, ParseKeyError> {
        Self::FORM.decode_key(text).map(|key| PublicKey(*key))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Self::FORM.encode(&self.0))
    }
}

impl From<Secret> for ServerKey {
    fn from(secret: Secret) -> ServerKey {
        ServerKey(secret)
    }
}

fn public_key(private: &[u8; 32]) -> [u8; 32] {
    let mut dh = DefaultResolver.resolve_dh(&DHChoice::Curve25519).expect("the feature is on");
    dh.set(private);
    dh.pubkey().try_into().expect("an X25519 key has 32 bytes")
}
