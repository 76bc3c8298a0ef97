//! Where a gateway, such as `drumfire-web`, joins a server as one more back end. It carries each
//! player's datagrams in a [`Tunnel`], by whatever means, and the game sees an ordinary player.
//!
//! It is for drumfire's own crates, and may change in any release.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use drumfire_proto::player::Route;
pub use drumfire_proto::player::TunnelId;
use drumfire_proto::wire::header::Header;

use crate::runtime::datagrams::{Datagram, Datagrams};
use crate::runtime::shared::ServerShared;
pub use crate::runtime::tunnels::Gateway;
use crate::runtime::tunnels::Occupant;
use crate::{Error, Server};

/// The bytes that one tunnel may have waiting for the receive stage.
const SHARE: usize = 512 << 10;
/// Once all have so many waiting, only tunnels with under a small share are served.
const CROWDED: usize = 4 << 20;
const SMALL_SHARE: usize = 8 << 10;

/// A gateway's end of a server.
#[derive(Clone, Debug)]
pub struct Port(Arc<ServerShared>);

/// The way in for one player. Dropping it ends that player, who has then timed out.
#[derive(Debug)]
pub struct Tunnel {
    shared: Arc<ServerShared>,
    route: Route,
    occupant: Arc<Occupant>,
    /// What it has added to this round of the intake.
    round: u64,
    waiting_bytes: usize,
    has_hung_up: bool,
}

/// How far a tunnel's player has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Occupancy {
    /// No handshake has been completed.
    Awaited,
    /// The tunnel has its connection.
    Present,
    /// The connection has ended, though its last datagrams may still be on their way.
    Gone,
}

/// Why a tunnel did not take a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// It is not for the tunnel's own connection.
    Foreign,
    /// The tunnel has more than its share waiting.
    Backlog,
}

/// Datagrams on their way to players.
#[derive(Debug, Default)]
pub struct Outgoing(Datagrams);

impl Port {
    /// The end of this server.
    pub fn of(server: &Server) -> Port {
        Port(server.monitor().0)
    }

    /// Gives the server its gateway, of which it can have one. The server stops it when dropped.
    pub fn attach(&self, gateway: Arc<dyn Gateway>) -> Result<(), Error> {
        if self.0.clock.environment.is_virtual() {
            return Err(io::Error::other("a server in virtual time can have no gateway").into());
        }
        let attached = self.0.tunnels.gateway.set(gateway);
        attached.map_err(|_| io::Error::other("the server already has a gateway").into())
    }

    /// Opens a tunnel for a peer who has proved this address, unless millions are open.
    pub fn open(&self, remote: SocketAddr) -> Option<Tunnel> {
        let (tunnel, occupant) = self.0.tunnels.open()?;
        let route = Route { tunnel, ..Route::to(remote) };
        Some(Tunnel {
            shared: self.0.clone(),
            route,
            occupant,
            round: 0,
            waiting_bytes: 0,
            has_hung_up: false,
        })
    }

    /// Replaces `outgoing` with all that the server has sent since the last call.
    pub fn take(&self, outgoing: &mut Outgoing) {
        outgoing.0.clear();
        self.0.tunnels.take_outgoing(&mut outgoing.0);
    }

    /// Stops the server, as a panic of one of its own threads would.
    pub fn fail(&self, thread: &str, message: String) {
        self.0.fail(thread, message);
    }

    /// Whether the operator has banned this address.
    pub fn is_banned(&self, address: IpAddr) -> bool {
        self.0.ban_on(None, address).is_some()
    }
}

impl Tunnel {
    /// What its datagrams in an [`Outgoing`] are marked with.
    pub fn id(&self) -> TunnelId {
        self.route.tunnel
    }

    /// How far its player has come.
    pub fn occupancy(&self) -> Occupancy {
        match self.occupant.connection() {
            Some(_) => Occupancy::Present,
            None if self.occupant.is_gone() => Occupancy::Gone,
            None => Occupancy::Awaited,
        }
    }

    /// Notes that the peer has closed its end in good order, so that the log shows them as leaving.
    pub fn hang_up(&mut self) {
        self.has_hung_up = true;
    }

    /// Hands the server a datagram from the peer.
    pub fn deliver(&mut self, datagram: &[u8]) -> Result<(), Dropped> {
        if let Some(own) = self.occupant.connection()
            && Header::read(datagram).is_none_or(|header| header.connection != own)
        {
            return Err(Dropped::Foreign);
        }
        let now = self.shared.clock.now();
        self.shared.tunnels.add(|intake| {
            if self.round != intake.round {
                self.round = intake.round;
                self.waiting_bytes = 0;
            }
            let datagrams = &mut intake.arrivals.datagrams;
            let all = datagrams.bytes.len() + size_of_val(datagrams.list());
            if self.waiting_bytes >= if all < CROWDED { SHARE } else { SMALL_SHARE } {
                return Err(Dropped::Backlog);
            }
            self.waiting_bytes += datagram.len() + size_of::<Datagram>();
            datagrams.push(datagram, self.route, now);
            Ok(())
        })
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.shared.tunnels.close(self.route, self.has_hung_up);
    }
}

impl Outgoing {
    /// Each datagram with its tunnel, in the order of sending.
    pub fn iter(&self) -> impl Iterator<Item = (TunnelId, &[u8])> {
        self.0.iter().map(|(datagram, data)| (datagram.route.tunnel, data))
    }
}
