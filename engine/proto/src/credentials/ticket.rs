//! Tickets: what a backend vouches to a server about a player, sealed with a key that those two
//! share.

use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use zeroize::Zeroizing;

use super::secrets::{Form, ParseKeyError};
use crate::digest::short_hash;
use crate::entropy::Entropy;
use crate::keys::Secret;
use crate::wire::bytes::{Reader, Writer};

const FORMAT: u8 = 1;
/// The format, the key's id and the serial.
const CLEAR: usize = 1 + 4 + 12;
const MAX_NAME: usize = 63;
const MAX_DATA: usize = 127;
/// With the limits above, the longest sealed ticket; an initiate holds it at any datagram limit.
const MAX_SEALED: usize = CLEAR + 8 + 8 + 32 + 2 * (1 + MAX_NAME) + 1 + MAX_DATA + 16;

/// A sealed ticket's random nonce, by which a server remembers that it was spent.
pub type Serial = [u8; 12];

/// What a backend vouches for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    account: u64,
    /// Seconds since the Unix epoch.
    pub(crate) expires: u64,
    audience: String,
    room: String,
    data: Vec<u8>,
}

impl Ticket {
    /// A ticket for `account`, good until `expires` on servers whose `tickets.audience` is `audience`.
    ///
    /// The audience, like a room's name, may have at most 63 bytes.
    pub fn new(account: u64, audience: &str, expires: SystemTime) -> Ticket {
        let expires = expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Ticket {
            account,
            expires,
            audience: audience.into(),
            room: String::new(),
            data: Vec::new(),
        }
    }

    /// Names the one room that the player may join.
    pub fn with_room(mut self, room: &str) -> Ticket {
        self.room = room.into();
        self
    }

    /// Adds up to 127 bytes for the game, which the player can neither read nor change.
    pub fn with_data(mut self, data: &[u8]) -> Ticket {
        self.data = data.into();
        self
    }

    /// The backend's id for the player.
    pub fn account(&self) -> u64 {
        self.account
    }

    /// The server or fleet that it is for.
    pub fn audience(&self) -> &str {
        &self.audience
    }

    /// From when on it is refused, to the second. A player who is in stays in.
    pub fn expires(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.expires.min(1 << 36))
    }

    /// The room that it names, if any.
    pub fn room(&self) -> Option<&str> {
        Some(self.room.as_str()).filter(|room| !room.is_empty())
    }

    /// The game's data.
    pub fn data(&self) -> &[u8] {
        &self.data
    }
}

/// A ticket that is too large to seal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a ticket's {field} is at most {limit} bytes")]
pub struct MintError {
    field: &'static str,
    limit: usize,
}

/// The key that a backend and its servers share. To rotate, give the servers the new key beside the
/// old, switch the backend over, and drop the old one once its tickets have expired.
#[derive(Clone)]
pub struct TicketKey {
    id: [u8; 4],
    secret: Secret,
}

impl TicketKey {
    const FORM: Form = Form { what: "ticket key", label: "drumfire-ticket-key-1-" };

    /// A new random key.
    pub fn generate() -> TicketKey {
        TicketKey::new(Secret::new(Entropy::System.bytes()))
    }

    fn new(secret: Secret) -> TicketKey {
        TicketKey { id: short_hash(secret.as_slice()), secret }
    }

    pub(crate) fn secret(&self) -> &Secret {
        &self.secret
    }

    /// The key as text, to store in private; `parse` reads it back.
    pub fn reveal(&self) -> String {
        Self::FORM.encode(self.secret.as_slice())
    }

    /// Seals a ticket with a fresh secret. Send the result to the player over a secure channel.
    pub fn mint(&self, ticket: &Ticket) -> Result<Pass, MintError> {
        let (secret, serial) = (Secret::new(Entropy::System.bytes()), Entropy::System.bytes());
        let mut body = Vec::with_capacity(MAX_SEALED);
        body.extend([ticket.account, ticket.expires].map(u64::to_be_bytes).as_flattened());
        body.extend_from_slice(secret.as_slice());
        for (field, bytes, limit) in [
            ("audience", ticket.audience.as_bytes(), MAX_NAME),
            ("room", ticket.room.as_bytes(), MAX_NAME),
            ("data", &ticket.data, MAX_DATA),
        ] {
            if bytes.len() > limit {
                return Err(MintError { field, limit });
            }
            body.put_sized(bytes);
        }
        let clear = [[FORMAT].as_slice(), &self.id, &serial].concat();
        let nonce = Nonce::assume_unique_for_key(serial);
        let sealing = self.cipher().seal_in_place_append_tag(nonce, Aad::from(&clear), &mut body);
        sealing.expect("a ticket is far below the cipher's length limit");
        Ok(Pass { sealed: [clear, body].concat(), secret })
    }

    fn cipher(&self) -> LessSafeKey {
        let key = UnboundKey::new(&CHACHA20_POLY1305, self.secret.as_slice());
        LessSafeKey::new(key.expect("the key has 32 bytes"))
    }

    /// The ticket and its secret, if this key sealed it.
    pub(crate) fn open(&self, sealed: &[u8]) -> Option<(Ticket, Secret)> {
        let (clear, body) = sealed.split_at_checked(CLEAR)?;
        if clear[0] != FORMAT || clear[1..5] != self.id {
            return None;
        }
        let (nonce, mut body) =
            (Nonce::assume_unique_for_key(serial(sealed)?), Zeroizing::new(body.to_vec()));
        let mut reader =
            Reader(self.cipher().open_in_place(nonce, Aad::from(clear), &mut body).ok()?);
        let (account, expires, secret) =
            (reader.u64()?, reader.u64()?, Secret::new(reader.array()?));
        let mut name = || String::from_utf8(reader.sized()?.to_vec()).ok();
        let (audience, room) = (name()?, name()?);
        Some((Ticket { account, expires, audience, room, data: reader.sized()?.to_vec() }, secret))
    }
}

pub fn serial(sealed: &[u8]) -> Option<Serial> {
    sealed.get(5..CLEAR)?.try_into().ok()
}

impl FromStr for TicketKey {
    type Err = ParseKeyError;
    fn from_str(text: &str) -> Result<TicketKey, ParseKeyError> {
        Self::FORM.decode_key(text).map(TicketKey::new)
    }
}

redacted_debug!(TicketKey);

/// What the player is given: the sealed ticket, and the secret that proves it theirs.
#[derive(Clone)]
pub struct Pass {
    pub(crate) sealed: Vec<u8>,
    pub(crate) secret: Secret,
}

impl Pass {
    const FORM: Form = Form { what: "ticket", label: "drumfire-ticket-1-" };

    /// The pass as text, to send to the player; `parse` reads it back.
    pub fn reveal(&self) -> String {
        Self::FORM.encode(&Zeroizing::new([self.secret.as_slice(), &self.sealed].concat()))
    }
}

impl FromStr for Pass {
    type Err = ParseKeyError;
    fn from_str(text: &str) -> Result<Pass, ParseKeyError> {
        let bytes = Self::FORM.decode(text)?;
        let parts = bytes
            .split_first_chunk()
            .filter(|(_, sealed)| (CLEAR..=MAX_SEALED).contains(&sealed.len()));
        let (secret, sealed) = parts.ok_or(Self::FORM.error())?;
        Ok(Pass { sealed: sealed.to_vec(), secret: Secret::new(*secret) })
    }
}

redacted_debug!(Pass);
