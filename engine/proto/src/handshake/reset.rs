//! The server's side of stateless resets, one per shard: each connection's token, and how often a
//! reset may be sent.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::SocketAddr;
use std::time::Duration;

use ring::hmac;

use crate::credentials::secrets::ServerKey;
use crate::credentials::ticket::TicketKey;
use crate::fairness::TokenBucket;
use crate::time::Time;
use crate::wire::reset::{RESET_LEN, ResetToken, echo};

/// A whole server's limit: enough to tell the default `limits.max_players` within a second.
const PER_SECOND: u32 = 20_000;
const BURST: Duration = Duration::from_millis(50);
/// The least time between two resets to one address and port, so that a few busy clients do not
/// use up the limit.
const SPACING: Duration = Duration::from_millis(250);
/// Room for about as many addresses as the limit allows within that time.
const REMEMBERED: usize = 4096;

#[derive(Clone, Debug)]
pub struct Resets {
    key: hmac::Key,
    /// What one reset takes of this shard's share of the limit.
    cost: Duration,
    limit: TokenBucket,
    /// By the hash of an address: that hash, and when it may next be sent a reset. Empty until needed.
    recent: Vec<(u64, Time)>,
}

impl Resets {
    /// `None` for a server with no key that outlasts a restart.
    pub fn new(key: Option<&ServerKey>, tickets: &[TicketKey], shards: usize) -> Option<Resets> {
        let lasting = key.map(|key| &key.0).or(tickets.first().map(TicketKey::secret))?;
        let derived =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, lasting.as_slice()), b"drumfire reset");
        Some(Resets {
            key: hmac::Key::new(hmac::HMAC_SHA256, derived.as_ref()),
            cost: Duration::from_secs(shards as u64) / PER_SECOND,
            limit: TokenBucket::default(),
            recent: Vec::new(),
        })
    }

    pub fn token(&self, connection: u32) -> ResetToken {
        let mac = hmac::sign(&self.key, &connection.to_be_bytes());
        ResetToken(*mac.as_ref().first_chunk().expect("SHA-256 yields 32 bytes"))
    }

    /// The answer to a data datagram for a connection that the server does not have, if the limits
    /// allow one.
    pub fn answer(
        &mut self,
        connection: u32,
        datagram: &[u8],
        from: SocketAddr,
        now: Time,
    ) -> Option<[u8; RESET_LEN]> {
        if self.limit.ready_at(BURST) > now {
            return None;
        }
        self.recent.resize(REMEMBERED, (0, Time::ZERO));
        // A collision costs only one reset more, so the hash needs no secret.
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(from);
        let slot = &mut self.recent[hash as usize % REMEMBERED];
        if slot.0 == hash && now < slot.1 {
            return None;
        }
        *slot = (hash, now + SPACING);
        self.limit.spend(self.cost, now);
        Some(self.token(connection).reset(echo(datagram)))
    }
}
