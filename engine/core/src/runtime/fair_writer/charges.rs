//! Estimates whose datagrams are in a send buffer, of which the kernel tells only the total.
//!
//! A rise after a write is charged to the route that was written. A fall is credited to the newest
//! charges, since what has been there longest is the slow routes'. That goes wrong when a slow route
//! is written after a fast one and takes its credit. But its charge then stalls on top, which gives
//! it away: from then on it is credited last, and those beneath it are forgiven.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use drumfire_proto::time::Time;

/// A working network card completes some datagram within this time.
const STALL: Duration = Duration::from_millis(1);
/// How long a mistake can last, against a route not known to be slow and against one that is.
const CHARGE_MEMORY: Duration = Duration::from_millis(100);
const SLOW_MEMORY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Charges {
    /// The buffer's level when it was last seen.
    used: usize,
    /// Oldest first: those of the routes not known to be slow, and those of the slow ones.
    ordinary: Vec<Charge>,
    stalled: Vec<Charge>,
    totals: BTreeMap<SocketAddr, usize>,
    /// Each with the time until which it counts as slow.
    slow: BTreeMap<SocketAddr, Time>,
    forget_at: Time,
}

struct Charge {
    route: SocketAddr,
    bytes: usize,
    /// When it was made, or its route was last credited while it was next in line.
    progress: Time,
}

impl Charges {
    pub fn of(&self, route: SocketAddr) -> usize {
        self.totals.get(&route).copied().unwrap_or(0)
    }

    /// Takes the buffer's level, and the route that was written since the last time if it was just one.
    pub fn observe(&mut self, used: usize, written: Option<SocketAddr>, now: Time) {
        let before = std::mem::replace(&mut self.used, used);
        match written {
            _ if used < before => self.credit(before - used, now),
            Some(route) if used > before => self.charge(route, used - before, now),
            Some(_) => {}
            None => self.look_for_stall(now),
        }
        if now >= self.forget_at {
            self.forget(now);
        }
    }

    fn charge(&mut self, route: SocketAddr, bytes: usize, now: Time) {
        let is_slow = self.slow.contains_key(&route);
        let list = if is_slow { &mut self.stalled } else { &mut self.ordinary };
        list.push(Charge { route, bytes, progress: now });
        *self.totals.entry(route).or_default() += bytes;
    }

    fn credit(&mut self, mut drained: usize, now: Time) {
        for list in [&mut self.ordinary, &mut self.stalled] {
            while let Some(charge) = list.last_mut().filter(|_| drained > 0) {
                let (route, part) = (charge.route, drained.min(charge.bytes));
                charge.bytes -= part;
                drained -= part;
                self.totals.entry(route).and_modify(|total| *total -= part);
                list.pop_if(|charge| charge.bytes == 0);
                if let Some(next) = list.last_mut().filter(|next| next.route == route) {
                    next.progress = now;
                }
            }
        }
    }

    fn look_for_stall(&mut self, now: Time) {
        let top = self.ordinary.last().filter(|top| now - top.progress >= STALL);
        let Some(route) = top.map(|top| top.route) else { return };
        self.slow.insert(route, now + SLOW_MEMORY);
        self.stalled.extend(self.ordinary.drain(..).filter(|charge| charge.route == route));
        self.forget(now);
    }

    /// Keeps only the charges of the routes that still count as slow.
    fn forget(&mut self, now: Time) {
        self.forget_at = now + CHARGE_MEMORY;
        self.slow.retain(|_, until| now < *until);
        self.ordinary.clear();
        self.stalled.retain(|charge| self.slow.contains_key(&charge.route));
        self.totals.retain(|route, _| self.slow.contains_key(route));
    }
}
