//! A model of one direction of a bad link, on whatever time it is given. The simulator runs it on
//! virtual time, and `link.simulate` on a real client's datagrams.

mod bottleneck;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use self::bottleneck::Bottleneck;
pub use crate::config::link::trace::{Trace, TraceError};
pub use crate::config::link::{Capacity, LinkSpec, LinkSyntax, PRESETS, PathSpec, Periodic};
use crate::time::Time;

/// The IPv4 and UDP headers, which take their share of a link's rate.
const HEADERS: usize = 28;
/// Bounds a link that has delay but no rate.
const MAX_IN_TRANSIT: usize = 1 << 16;

/// Carries datagrams, each with a label of the caller's.
#[derive(Debug)]
pub struct Link<T> {
    /// May be changed at any time.
    pub spec: LinkSpec,
    pub offered: u64,
    /// Datagrams that met a full queue at the bottleneck.
    pub overflowed: u64,
    rng: fastrand::Rng,
    in_transit: BTreeMap<(Time, u64), (Vec<u8>, T)>,
    bottleneck: Bottleneck,
    last_exit: Time,
    in_burst: bool,
}

impl<T: Clone> Link<T> {
    pub fn new(spec: LinkSpec, seed: u64) -> Link<T> {
        Link {
            spec,
            offered: 0,
            overflowed: 0,
            rng: fastrand::Rng::with_seed(seed),
            in_transit: BTreeMap::new(),
            bottleneck: Bottleneck::new(seed),
            last_exit: Time::ZERO,
            in_burst: false,
        }
    }

    pub fn send(&mut self, now: Time, datagram: &[u8], label: T) {
        self.offered += 1;
        let size = datagram.len() + HEADERS;
        if self.spec.mtu.is_some_and(|mtu| size > mtu) || self.in_transit.len() >= MAX_IN_TRANSIT {
            return;
        }
        let Some(through) = self.bottleneck.pass(&self.spec, now, size) else {
            self.overflowed += 1;
            return;
        };
        if self.loses() {
            return;
        }
        let exit = through + self.spec.rtt / 2 + self.spec.jitter.mul_f64(self.rng.f64());
        if self.spec.outage.is_some_and(|outage| outage.end_of(exit).is_some()) {
            return;
        }
        let exit = self.spec.stall.and_then(|stall| stall.end_of(exit)).unwrap_or(exit);
        self.last_exit = self.last_exit.max(exit);
        let held =
            if self.happens(self.spec.reorder) { self.spec.reorder_delay } else { Duration::ZERO };
        let mut datagram = datagram.to_vec();
        if self.happens(self.spec.duplicate) {
            self.in_transit.insert(
                (self.last_exit + held, self.offered * 2 + 1),
                (datagram.clone(), label.clone()),
            );
        }
        if self.happens(self.spec.corrupt) && !datagram.is_empty() {
            let bit = self.rng.usize(..datagram.len() * 8);
            datagram[bit / 8] ^= 1 << (bit % 8);
        }
        self.in_transit.insert((self.last_exit + held, self.offered * 2), (datagram, label));
    }

    fn happens(&mut self, share: f64) -> bool {
        share > 0.0 && self.rng.f64() < share
    }

    /// Two states, good and bad, with the chances set so that the mean loss is as asked.
    fn loses(&mut self) -> bool {
        let (loss, burst) = (self.spec.loss, self.spec.burst as f64);
        self.in_burst = self.happens(match self.in_burst {
            _ if burst == 1.0 || loss == 0.0 || loss == 1.0 => loss,
            true => 1.0 - 1.0 / burst,
            false => loss / (1.0 - loss) / burst,
        });
        self.in_burst
    }

    /// The bytes, headers included, that the bottleneck could pass in this time, if there is one.
    pub fn capacity(&self, span: Range<Time>) -> Option<f64> {
        self.bottleneck.capacity(&self.spec, span)
    }

    /// How long a datagram sent now would wait at the bottleneck.
    pub fn queue_delay(&self, now: Time) -> Duration {
        self.bottleneck.busy_until - now
    }

    pub fn next_arrival(&self) -> Time {
        self.in_transit.first_key_value().map_or(Time::NEVER, |((time, _), _)| *time)
    }

    /// The next datagram that has arrived by `now`, and when it did.
    pub fn receive(&mut self, now: Time) -> Option<(Time, Vec<u8>, T)> {
        let ((time, _), (datagram, label)) =
            self.in_transit.first_entry().filter(|first| first.key().0 <= now)?.remove_entry();
        Some((time, datagram, label))
    }
}
