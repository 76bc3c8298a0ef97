//! One browser's session, on either transport: passes its datagrams into its tunnel, and ends with
//! its player.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use drumfire::gateway::{Dropped, Occupancy, Tunnel};
use drumfire_proto::fairness::TokenBucket;
use drumfire_proto::time::Time;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};

use crate::admission::Permit;
use crate::counters::{Loss, Refusal, Transport};
use crate::outlets::Outlet;
use crate::shared::Shared;

/// How often a session looks after its player.
const CHECK: Duration = Duration::from_millis(500);
/// How far ahead of `web.datagrams_per_second` a peer may run.
const BURST: Duration = Duration::from_millis(100);
/// A stream that is over the limit is left unread for this long, so that each wake-up reads many.
const REST: Duration = Duration::from_millis(10);
/// A WebTransport session that stays at over five times `web.datagrams_per_second` is closed as a
/// flood, once it is so many datagrams over. No sender under congestion control does that, and a QUIC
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
    let cost = Duration::from_secs(1) / shared.datagrams_per_second as u32;
    let (mut bucket, mut excess) = (TokenBucket::default(), 0_usize);
    let (mut was_gone, mut is_kept) = (false, false);
    let now = || Time::ZERO + began.elapsed();
    loop {
        if P::CAN_WAIT && bucket.ready_at(BURST) > now() {
            sleep(REST).await;
        }
        let arrival = tokio::select! {
            biased;
            _ = checks.tick() => None,
            arrival = peer.receive() => Some(arrival),
        };
        let occupancy = session.tunnel.occupancy();
        if occupancy == Occupancy::Present && !is_kept {
            is_kept = true;
            permit.keep();
        }
        match (arrival, occupancy) {
            (Some(Arrival::End), _) => return,
            (Some(Arrival::Goodbye), _) => return session.tunnel.hang_up(),
            (Some(arrival), _) if bucket.ready_at(BURST) <= now() => {
                bucket.spend(cost, now());
                excess = excess.saturating_sub(FORGIVEN_PER_ARRIVAL);
                if let Arrival::Datagram(datagram) = arrival {
                    session.deliver(&datagram);
                }
                // Reading from a buffer never waits, and the other sessions need their turns.
                tokio::task::consume_budget().await;
            }
            (Some(_), _) if excess >= MAX_EXCESS => {
                return shared.counters.refuse(Refusal::Flood);
            }
            (Some(_), _) => {
                excess += 1;
                shared.counters.lose(Loss::RateLimit);
            }
            (None, Occupancy::Awaited) if began.elapsed() >= shared.handshake_timeout => {
                return shared.counters.refuse(Refusal::Timeout);
            }
            // One more period lets the player's last datagrams leave.
            (None, Occupancy::Gone) if was_gone => return,
            (None, Occupancy::Gone) => was_gone = true,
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
