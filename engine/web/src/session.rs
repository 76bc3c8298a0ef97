//! One browser's session, on either transport: passes its datagrams into its tunnel, and ends with
//! its player.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use drumfire::gateway::{Dropped, Occupancy, Tunnel};
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep_until};

use crate::admission::Permit;
use crate::counters::{Loss, Refusal, Transport};
use crate::outlets::Outlet;
use crate::shared::Shared;

/// How often a session looks after its player.
const CHECK: Duration = Duration::from_millis(500);
/// The rate limit is applied in slices of this length, of which a quiet peer saves up a few.
const SLICE: Duration = Duration::from_millis(10);
const SAVED_SLICES: u32 = 10;
/// No sender under congestion control stays at several times the limit for so many arrivals. A QUIC
/// packet can hold hundreds, so reading on would cost the gateway far more than the peer.
const MAX_EXCESS: usize = 50_000;
const FORGIVEN_PER_ARRIVAL: usize = 4;

/// The reading half of a transport.
pub trait Peer: Send {
    const TRANSPORT: Transport;
    /// Whether a peer that is not read is held back. QUIC would pile up its packets instead.
    const CAN_WAIT: bool;

    /// It loses nothing if it is dropped before it is ready.
    fn receive(&mut self) -> impl Future<Output = Arrival> + Send;

    /// Where the peer now is, on a transport that can follow it.
    fn moved_to(&self) -> Option<IpAddr> {
        None
    }
}

pub enum Arrival {
    Datagram(Bytes),
    /// It costs as much to read, and so counts towards the rate limit.
    Other,
    /// The peer has closed its end in good order.
    Goodbye,
    End,
}

struct Session<'a> {
    shared: &'a Shared,
    tunnel: Tunnel,
    transport: Transport,
}

/// Returns when the peer or its player has gone, or no player has come in time.
pub async fn run<P: Peer>(
    shared: &Shared,
    permit: &Permit,
    remote: SocketAddr,
    peer: &mut P,
    outlet: Outlet,
) {
    let Some(mut session) = Session::open(shared, remote, P::TRANSPORT, outlet) else { return };
    let (began, period) = (Instant::now(), CHECK.min(shared.handshake_timeout));
    let mut checks = interval_at(began + period, period);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut limit, mut was_gone, mut is_kept) = (RateLimit::new(shared), false, false);
    loop {
        if P::CAN_WAIT && limit.left == 0 && limit.next_slice > Instant::now() {
            sleep_until(limit.next_slice).await;
        }
        let arrival = tokio::select! {
            biased;
            _ = checks.tick() => None,
            arrival = peer.receive() => Some(arrival),
        };
        let occupancy = session.tunnel.occupancy();
        if occupancy == Occupancy::Present && !std::mem::replace(&mut is_kept, true) {
            permit.keep();
        }
        match (arrival, occupancy) {
            (Some(Arrival::End), _) => return,
            (Some(Arrival::Goodbye), _) => return session.tunnel.hang_up(),
            (Some(arrival), _) if limit.admits() => {
                if let Arrival::Datagram(datagram) = arrival {
                    session.deliver(&datagram);
                }
                // Reading from a buffer never waits, and the other sessions need their turns.
                tokio::task::consume_budget().await;
            }
            (Some(_), _) if limit.excess >= MAX_EXCESS => {
                return shared.counters.refuse(Refusal::Flood);
            }
            (Some(_), _) => {
                limit.excess += 1;
                shared.counters.lose(Loss::RateLimit);
            }
            (None, Occupancy::Awaited) if began.elapsed() >= shared.handshake_timeout => {
                return shared.counters.refuse(Refusal::Timeout);
            }
            // One more period lets the player's last datagrams leave.
            (None, Occupancy::Gone) if std::mem::replace(&mut was_gone, true) => return,
            (None, _) if peer.moved_to().is_some_and(|to| shared.server.is_banned(to)) => return,
            (None, _) => {}
        }
    }
}

impl<'a> Session<'a> {
    fn open(
        shared: &'a Shared,
        remote: SocketAddr,
        transport: Transport,
        outlet: Outlet,
    ) -> Option<Session<'a>> {
        let tunnel = shared.server.open(remote)?;
        shared.outlets.insert(tunnel.id(), outlet);
        shared.counters.open(transport);
        Some(Session { shared, tunnel, transport })
    }

    fn deliver(&mut self, datagram: &[u8]) {
        match self.tunnel.deliver(datagram) {
            Ok(()) => {}
            Err(Dropped::Foreign) => self.shared.counters.lose(Loss::Foreign),
            Err(Dropped::Backlog) => self.shared.counters.lose(Loss::Backlog),
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.shared.outlets.remove(self.tunnel.id());
        self.shared.counters.close(self.transport);
    }
}

/// Gives each slice of time so many arrivals.
struct RateLimit {
    per_slice: usize,
    left: usize,
    next_slice: Instant,
    /// Arrivals over the limit that have not been forgiven.
    excess: usize,
}

impl RateLimit {
    fn new(shared: &Shared) -> RateLimit {
        let per_slice = shared.datagrams_per_second / (1000 / SLICE.as_millis() as usize);
        let (left, next_slice) = (per_slice * SAVED_SLICES as usize, Instant::now());
        RateLimit { per_slice, left, next_slice, excess: 0 }
    }

    /// Counts an arrival if there is room for it.
    fn admits(&mut self) -> bool {
        if self.left == 0 {
            let now = Instant::now();
            if now < self.next_slice {
                return false;
            }
            let earliest = now.checked_sub(SLICE * SAVED_SLICES).unwrap_or(now);
            (self.left, self.next_slice) = (self.per_slice, self.next_slice.max(earliest) + SLICE);
        }
        self.left -= 1;
        self.excess = self.excess.saturating_sub(FORGIVEN_PER_ARRIVAL);
        true
    }
}
