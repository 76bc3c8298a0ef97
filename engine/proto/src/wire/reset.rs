//! The stateless reset: a server's answer to data for a connection that it does not have.
//!
//! It follows RFC 9000, section 10.3, but proves the token instead of revealing it. A connection id
//! has few random bits and is used again, so a revealed token would end later connections too.

use ring::hmac;

use super::header::OVERHEAD;
use crate::digest::equal;

const FIRST_BYTE: u8 = 0x10;
const ECHO: usize = 6;
const PROOF: usize = 16;
pub(crate) const RESET_LEN: usize = 1 + ECHO + PROOF;

// So a reset amplifies nothing, and two servers cannot reset each other without end.
const _: () = assert!(RESET_LEN < OVERHEAD);

/// The end of a data datagram's tag, which nobody can tell without having seen the datagram.
pub type Echo = [u8; ECHO];

pub fn echo(datagram: &[u8]) -> Echo {
    *datagram.last_chunk().expect("a data datagram ends in a tag")
}

/// What a server gives a client in the handshake, and can work out again after a restart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ResetToken(pub [u8; 16]);

impl ResetToken {
    /// The reset that answers the datagram with this echo.
    pub fn reset(&self, echo: Echo) -> [u8; RESET_LEN] {
        let mut reset = [FIRST_BYTE; RESET_LEN];
        let (head, proof) = reset.split_at_mut(1 + ECHO);
        head[1..].copy_from_slice(&echo);
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), head);
        proof.copy_from_slice(&mac.as_ref()[..PROOF]);
        reset
    }

    /// Whether the datagram is a reset under this token that answers one of `sent`.
    pub fn verifies(&self, datagram: &[u8], sent: &[Echo]) -> bool {
        let echo = datagram.strip_prefix(&[FIRST_BYTE]).and_then(<[u8]>::first_chunk);
        echo.is_some_and(|echo| sent.contains(echo) && equal(datagram, &self.reset(*echo)))
    }
}

redacted_debug!(ResetToken);
