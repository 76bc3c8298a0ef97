//! The back end for a [gateway](crate::gateway): datagrams that another thread of this process
//! carries, each player's in a tunnel of their own. The first receive stage takes what has come, and
//! the send stages leave what is to go. A server without a gateway takes none of these locks.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use drumfire_proto::counters::{Counter, Counters};
use drumfire_proto::player::{Route, TunnelId};
use parking_lot::Mutex;

use super::datagrams::Datagrams;
use super::waker::Waker;
use crate::metric::Metric;

/// The size of a handshake's datagrams in a tunnel: what a QUIC datagram holds on the narrowest path
/// that QUIC allows. A connection finds out for itself if more fits.
pub const BASE_DATAGRAM: u16 = 1144;
/// Once so much waits for a gateway that has fallen behind, each tunnel may add only its share. So a few
/// downloads cannot crowd out everybody's snapshots.
const CROWDED_BYTES: usize = 4 << 20;
const SHARE_BYTES: usize = 16 << 10;

/// What a server needs of its gateway.
pub trait Gateway: Debug + Send + Sync {
    /// There are datagrams to [take](crate::gateway::Port::take). It is called on a send stage's
    /// thread, so it must not wait.
    fn wake(&self);

    /// What to add to the server's metrics.
    fn metrics(&self) -> Vec<Metric>;

    /// The server has sent its last datagram. Passes those on, and returns once it has stopped.
    fn stop(&self);
}

#[derive(Debug)]
pub struct Tunnels {
    pub gateway: OnceLock<Arc<dyn Gateway>>,
    table: Mutex<Table>,
    intake: Mutex<Intake>,
    outgoing: Mutex<Outgoing>,
    /// The first receive stage's thread.
    reader: Waker,
}

#[derive(Debug, Default)]
struct Table {
    occupants: HashMap<TunnelId, Arc<Occupant>>,
    last: TunnelId,
}

#[derive(Debug, Default)]
struct Outgoing {
    datagrams: Datagrams,
    /// What each tunnel has added since they became crowded.
    shares: HashMap<TunnelId, usize>,
}

impl Outgoing {
    fn admits(&mut self, tunnel: TunnelId, bytes: usize) -> bool {
        if self.datagrams.bytes.len() < CROWDED_BYTES {
            return true;
        }
        let share = self.shares.entry(tunnel).or_default();
        *share += bytes;
        *share <= SHARE_BYTES
    }
}

/// The id of the one connection that a tunnel carries, or why it has none.
#[derive(Debug)]
pub struct Occupant(AtomicU64);

#[derive(Debug, Default)]
pub struct Intake {
    pub arrivals: Arrivals,
    /// How often the receive stage has emptied it.
    pub round: u64,
    /// Whether the receive stage will come by itself.
    reader_is_due: bool,
}

#[derive(Debug, Default)]
pub struct Arrivals {
    pub datagrams: Datagrams,
    /// The tunnels that closed after those datagrams.
    pub closed: Vec<(Route, Closed)>,
}

/// The news that a connection's tunnel has closed. It reaches the shard in the form of a datagram that
/// is too short to have come from a peer.
#[derive(Clone, Copy, Debug)]
pub struct Closed {
    pub connection: u32,
    pub by_peer: bool,
}

impl Closed {
    pub fn to_bytes(self) -> [u8; 5] {
        let [a, b, c, d] = self.connection.to_be_bytes();
        [a, b, c, d, self.by_peer.into()]
    }

    pub fn read(bytes: &[u8]) -> Option<Closed> {
        let [connection @ .., by_peer] = <[u8; 5]>::try_from(bytes).ok()?;
        Some(Closed { connection: u32::from_be_bytes(connection), by_peer: by_peer == 1 })
    }
}

impl Occupant {
    const AWAITED: u64 = 1 << 32;
    const GONE: u64 = 2 << 32;

    pub fn connection(&self) -> Option<u32> {
        self.0.load(Relaxed).try_into().ok()
    }

    pub fn is_gone(&self) -> bool {
        self.0.load(Relaxed) == Self::GONE
    }

    fn replace(&self, old: u64, new: u64) -> bool {
        self.0.compare_exchange(old, new, Relaxed, Relaxed).is_ok()
    }
}

impl Tunnels {
    pub fn new(reader: Waker) -> Tunnels {
        let (gateway, table, intake, outgoing) = Default::default();
        Tunnels { gateway, table, intake, outgoing, reader }
    }

    #[inline]
    pub fn is_attached(&self) -> bool {
        self.gateway.get().is_some()
    }

    /// Ids go round, so that what is still on its way to a closed tunnel meets no new one.
    pub fn open(&self) -> Option<(TunnelId, Arc<Occupant>)> {
        let mut table = self.table.lock();
        let ids = std::iter::successors(Some(table.last.next()), |id| Some(id.next()));
        let id = ids.take(TunnelId::COUNT).find(|id| !table.occupants.contains_key(id))?;
        let occupant = Arc::new(Occupant(Occupant::AWAITED.into()));
        table.occupants.insert(id, occupant.clone());
        table.last = id;
        Some((id, occupant))
    }

    pub fn close(&self, route: Route, by_peer: bool) {
        let occupant = self.table.lock().occupants.remove(&route.tunnel);
        if let Some(connection) = occupant.and_then(|occupant| occupant.connection()) {
            self.add(|intake| intake.arrivals.closed.push((route, Closed { connection, by_peer })));
        }
    }

    /// Gives a route to a new connection, unless it is a tunnel that has closed or has had one.
    pub fn claim(&self, route: Route, connection: u32) -> bool {
        let claim =
            |occupant: &Arc<Occupant>| occupant.replace(Occupant::AWAITED, connection.into());
        !route.is_tunnel() || self.table.lock().occupants.get(&route.tunnel).is_some_and(claim)
    }

    /// The connection has sent its last datagram.
    pub fn release(&self, route: Route, connection: u32) {
        if route.is_tunnel()
            && let Some(occupant) = self.table.lock().occupants.get(&route.tunnel)
        {
            occupant.replace(connection.into(), Occupant::GONE);
        }
    }

    /// Like a socket, it wakes the receive stage only if that waits for a datagram.
    pub fn add<T>(&self, add: impl FnOnce(&mut Intake) -> T) -> T {
        let mut intake = self.intake.lock();
        let result = add(&mut intake);
        let was_due = std::mem::replace(&mut intake.reader_is_due, true);
        drop(intake);
        if !was_due {
            self.reader.wake();
        }
        result
    }

    /// Exchanges what has come for an emptied `arrivals`.
    pub fn take_arrivals(&self, arrivals: &mut Arrivals) {
        let mut intake = self.intake.lock();
        std::mem::swap(&mut intake.arrivals, arrivals);
        intake.round += 1;
        intake.reader_is_due = true;
    }

    /// Has the next arrival wake the receive stage, or returns `false` if there already is one.
    pub fn await_arrival(&self) -> bool {
        let mut intake = self.intake.lock();
        let Arrivals { datagrams, closed } = &intake.arrivals;
        intake.reader_is_due = !(datagrams.list().is_empty() && closed.is_empty());
        !intake.reader_is_due
    }

    /// Takes the tunnels' datagrams out of a batch that is bound for a socket.
    #[inline]
    pub fn divert(&self, batch: &mut Datagrams, counters: &mut Counters) {
        let Some(gateway) = self.gateway.get() else { return };
        if !batch.list().iter().any(|datagram| datagram.route.is_tunnel()) {
            return;
        }
        let mut outgoing = self.outgoing.lock();
        let was_empty = outgoing.datagrams.list().is_empty();
        batch.retain(|datagram, data| {
            if !datagram.route.is_tunnel() {
                return true;
            }
            if outgoing.admits(datagram.route.tunnel, data.len()) {
                outgoing.datagrams.push(data, datagram.route, datagram.at);
                counters[Counter::DatagramsSent] += 1;
                counters[Counter::BytesSent] += data.len() as u64;
            } else {
                counters[Counter::DroppedSendQueue] += 1;
            }
            false
        });
        drop(outgoing);
        if was_empty {
            gateway.wake();
        }
    }

    /// Exchanges what is to go for an emptied `batch`.
    pub fn take_outgoing(&self, batch: &mut Datagrams) {
        let mut outgoing = self.outgoing.lock();
        std::mem::swap(&mut outgoing.datagrams, batch);
        outgoing.shares.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behind_a_download_that_has_filled_the_queue_another_tunnel_still_has_its_share() {
        let (mut outgoing, route) = (Outgoing::default(), Route::to(([192, 0, 2, 1], 1).into()));
        let (download, game) = (TunnelId::default().next(), TunnelId::default().next().next());
        while outgoing.admits(download, 1000) {
            outgoing.datagrams.push(&[0; 1000], route, drumfire_proto::time::Time::ZERO);
        }
        assert!(outgoing.datagrams.bytes.len() < CROWDED_BYTES + 2 * SHARE_BYTES);
        assert_eq!((0..100).filter(|_| outgoing.admits(game, 400)).count(), SHARE_BYTES / 400);
    }
}
