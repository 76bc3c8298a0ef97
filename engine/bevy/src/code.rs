//! The codes with which this crate closes a connection, as found in
//! [`Reason::Closed`] and [`Reason::ClosedByPeer`].

use drumfire::Reason;

/// The game wrote a `DisconnectRequest`, or despawned the client's entity.
pub const REQUESTED: u32 = 4_000_000_100;
/// The two ends registered different components, messages or events.
pub const PROTOCOL_MISMATCH: u32 = 4_000_000_101;
/// More reliable messages waited than [`Limits`](crate::Limits) allows.
pub const BACKLOG: u32 = 4_000_000_102;
/// A message was over `limits.message_to_client` or `limits.message_to_server`.
pub const TOO_LARGE: u32 = 4_000_000_103;

/// What the peer is told as its connection is closed.
#[derive(Clone, Debug)]
pub(crate) struct Close {
    pub code: u32,
    pub text: String,
}

impl Close {
    pub fn new(code: u32, text: impl Into<String>) -> Close {
        Close { code, text: text.into() }
    }

    pub fn backlog() -> Close {
        Close::new(BACKLOG, "too many reliable messages were waiting")
    }

    pub fn reason(&self) -> Reason {
        Reason::Closed { code: self.code, text: self.text.clone() }
    }
}
