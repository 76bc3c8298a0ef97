//! Who a player is: their id, their address, and what they brought when joining.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Weak;

use super::credentials::ticket::Ticket;
use super::reason::Refusal;
use super::slots::{KeptSlot, PlayerSlot};

/// Names one player's connection. A server never uses an id twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PlayerId(u64);

impl PlayerId {
    /// Whom a client's events come from.
    pub const SERVER: PlayerId = PlayerId(0);

    /// The id as a number, to store or to pass to another language.
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// The reverse of [`to_bits`](Self::to_bits). Any other number names a player who is gone.
    pub fn from_bits(bits: u64) -> PlayerId {
        PlayerId(bits)
    }
}

impl fmt::Display for PlayerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The two ends of a datagram's way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub remote: SocketAddr,
    /// Which of our addresses the peer talks to; known only on a wildcard socket.
    pub local: Option<IpAddr>,
    pub tunnel: TunnelId,
}

/// Names one of a gateway's tunnels, or by default none: a socket's route. It has three bytes, which
/// a [`Route`] has to spare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TunnelId([u8; 3]);

impl TunnelId {
    /// How many tunnels can be told apart.
    pub const COUNT: usize = (1 << 24) - 1;

    /// Goes round the ids that name a tunnel.
    pub fn next(self) -> TunnelId {
        let [a, b, c] = self.0;
        let [a, b, c, _] =
            (u32::from_le_bytes([a, b, c, 0]) % Self::COUNT as u32 + 1).to_le_bytes();
        TunnelId([a, b, c])
    }
}

impl Route {
    pub fn to(remote: SocketAddr) -> Route {
        Route { remote, local: None, tunnel: TunnelId::default() }
    }

    #[inline]
    pub fn is_tunnel(&self) -> bool {
        self.tunnel != TunnelId::default()
    }

    /// The remote address as people know it: a mapped IPv4 address shows as IPv4.
    pub fn address(&self) -> SocketAddr {
        match self.remote.ip().to_canonical() {
            ip @ IpAddr::V4(_) => SocketAddr::new(ip, self.remote.port()),
            IpAddr::V6(_) => self.remote,
        }
    }
}

/// What a player brought when joining.
#[derive(Clone, PartialEq, Eq)]
pub struct Join {
    pub(crate) address: SocketAddr,
    pub(crate) data: Vec<u8>,
    pub(crate) ticket: Option<Ticket>,
    pub(crate) slot_status: SlotStatus,
}

/// Whether the server has a slot for a player who asks to join.
#[derive(Clone, Debug, Default)]
pub struct SlotStatus {
    pub slot: Weak<PlayerSlot>,
    pub refusal: Option<Refusal>,
}

impl PartialEq for SlotStatus {
    fn eq(&self, other: &SlotStatus) -> bool {
        self.refusal == other.refusal
    }
}

impl Eq for SlotStatus {}

impl Join {
    pub(crate) const MAX_DATA: usize = 512;

    /// The address that the player joined from; on a client, the server's.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The client's [join data](crate::Config::with_join_data), at most 512 bytes.
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// What the player's ticket says, if they came with one.
    pub fn ticket(&self) -> Option<&Ticket> {
        self.ticket.as_ref()
    }

    /// Keeps this player's slot on the server after they have gone, for them to come back to.
    /// `None` if they have no slot: the server is full, or they have gone already.
    pub fn keep_slot(&self) -> Option<KeptSlot> {
        self.slot_status.slot.upgrade().map(KeptSlot::new)
    }

    /// Why the server takes no newcomers: it is full, or draining. Only a game that
    /// [keeps slots](Self::keep_slot) is asked about such joins, and `accept` refuses them.
    pub fn refusal(&self) -> Option<Refusal> {
        self.slot_status.refusal
    }
}

// Leaves out the data, which may be a password.
redacted_debug!(Join, address, ticket);
