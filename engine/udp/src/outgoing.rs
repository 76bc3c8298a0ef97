//! What a back end is given to write, and what it reports of the write.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

/// One datagram of a batch.
pub trait Outgoing {
    fn remote(&self) -> SocketAddr;
    /// Which of our addresses to send from, if that matters.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux can choose"))]
    fn local(&self) -> Option<IpAddr>;
    /// Where it lies in the batch's bytes. It begins where the one before it ends.
    fn range(&self) -> Range<usize>;
    /// Whether it may go through the kernel in one run with its neighbours.
    fn may_segment(&self) -> bool {
        false
    }
    /// Whether it goes in IP fragments if its route is known to be too narrow. If not, it is lost
    /// there, on Linux, as it would be further along the path.
    fn may_fragment(&self) -> bool {
        true
    }
}

/// What became of the front of a batch.
#[derive(Debug, Default)]
pub struct Written {
    pub sent: usize,
    pub sent_bytes: usize,
    /// Datagrams that the host would not send, and why not the last of them.
    pub refused: usize,
    pub error: Option<io::Error>,
    pub calls: usize,
    /// Routes that turned out not to take segmentation offload.
    pub offload_fallbacks: usize,
}

impl Written {
    /// How many datagrams are done with. The socket had no room for the rest.
    pub fn taken(&self) -> usize {
        self.sent + self.refused
    }

    /// Whether the host has no way to an address, as after a change of network.
    pub fn is_unroutable(&self) -> bool {
        use ErrorKind::{AddrNotAvailable, HostUnreachable, NetworkDown, NetworkUnreachable};
        let kind = self.error.as_ref().map(io::Error::kind);
        matches!(kind, Some(AddrNotAvailable | HostUnreachable | NetworkDown | NetworkUnreachable))
    }

    /// Adds what became of the next part of the batch.
    #[cfg(target_os = "linux")]
    pub(crate) fn add(&mut self, part: Written) {
        self.sent += part.sent;
        self.sent_bytes += part.sent_bytes;
        self.refused += part.refused;
        self.error = part.error.or(self.error.take());
        self.calls += part.calls;
        self.offload_fallbacks += part.offload_fallbacks;
    }

    pub(super) fn refuse(&mut self, datagrams: usize, error: io::Error) {
        self.refused += datagrams;
        self.error = Some(error);
    }
}
