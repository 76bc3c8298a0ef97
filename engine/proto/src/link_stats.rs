//! The state of one connection's link.

use std::time::Duration;

use crate::connection::PathStats;
use crate::wire::item::max_unfragmented;

/// What is known of the link to one player, or to the server.
#[derive(Clone, Copy, Debug)]
pub struct LinkStats(PathStats, Duration);

impl PathStats {
    /// `silence` is the time since the peer was last heard.
    pub fn with_silence(self, silence: Duration) -> LinkStats {
        LinkStats(self, silence)
    }
}

impl LinkStats {
    /// The time since the peer was last heard. An idle peer is heard every second or two, and at
    /// `connection.timeout` the connection ends. The other figures come from the peer's
    /// acknowledgements, so they stand still while this grows.
    pub fn silence(&self) -> Duration {
        self.1
    }

    /// The smoothed round-trip time. It leaves out the time that either game takes to poll.
    pub fn rtt(&self) -> Duration {
        self.0.rtt
    }

    /// The mean deviation of the round-trip time.
    pub fn jitter(&self) -> Duration {
        self.0.jitter
    }

    /// The share of the last hundred or so datagrams sent that were lost, from 0 to 1.
    pub fn loss(&self) -> f32 {
        self.0.loss
    }

    /// The same for the datagrams that the peer sent.
    pub fn incoming_loss(&self) -> f32 {
        self.0.incoming_loss
    }

    /// The bytes a second that the link is taken to carry for this connection. Until the game has filled the link, this
    /// is a cautious start and not a measurement.
    pub fn rate(&self) -> u64 {
        self.0.rate.into()
    }

    /// The most bytes that this end now puts in a datagram: what the path is known to carry.
    pub fn datagram_size(&self) -> usize {
        self.0.datagram_size.into()
    }

    /// The largest unreliable or sequenced message that now travels in one datagram, whatever its key.
    pub fn max_unfragmented(&self) -> usize {
        max_unfragmented(self.datagram_size())
    }

    /// The parity sent with the latest fragmented message, as a share of its size: 0 on a clean link.
    pub fn parity(&self) -> f32 {
        self.0.parity
    }

    /// The share of the last hundred or so fragmented messages received that needed the peer's
    /// parity, from 0 to 1.
    pub fn repaired(&self) -> f32 {
        self.0.repaired
    }

    /// How many more bytes of game traffic can be sent in a tick of this length, and arrive promptly.
    /// Transfers do not count against it, nor does what was queued since the last flush. A sender's or
    /// a client's `sendable` answers for one channel.
    pub fn sendable(&self, tick: Duration) -> usize {
        self.0.room(tick, tick).saturating_sub(self.0.backlog)
    }
}
