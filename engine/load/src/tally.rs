//! What the players saw. Each load thread keeps a tally for each kind of link, and the main thread
//! adds them up.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::times::Times;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub counts: Counts,
    /// From when a reliable message was due until its answer was read.
    pub round_trip: Times,
    /// From when a reliable message was due until the server's game was handed it.
    pub one_way: Times,
    /// From when a tick was due until its snapshot was read.
    pub snapshot_age: Times,
    /// From a later player's first hello until they were in.
    pub rejoin: Times,
    /// How late the generator itself ran each tick.
    pub lag: Times,
    /// Why players failed to join or dropped.
    pub reasons: Named<u64>,
    pub timings: Named<Times>,
    pub counters: Named<u64>,
    pub checks: Named<Check>,
    /// For the checks that need not always pass: the share of the times that they must.
    #[serde(default)]
    pub least_shares: Named<f64>,
}

/// Values under names that bots and servers choose, and which therefore need bounds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Named<T>(pub BTreeMap<String, T>);

impl<T: Default> Named<T> {
    const MAX_NAMES: usize = 64;
    const MAX_NAME_BYTES: usize = 400;

    /// Names past the most that are kept all share the value `other`.
    pub fn get(&mut self, name: &str) -> &mut T {
        let end = (0..=Self::MAX_NAME_BYTES.min(name.len())).rfind(|at| name.is_char_boundary(*at));
        let mut name = &name[..end.unwrap_or(0)];
        if !self.0.contains_key(name) {
            name = if self.0.len() < Self::MAX_NAMES { name } else { "other" };
            self.0.entry(name.into()).or_default();
        }
        self.0.get_mut(name).expect("it was there or has been added")
    }

    fn merge(&mut self, other: &Named<T>, merge: impl Fn(&mut T, &T)) {
        other.0.iter().for_each(|(name, value)| merge(self.get(name), value));
    }
}

/// Addition that stops at the largest number, since a bot or a file may supply any.
pub trait Total: Copy {
    fn plus(self, other: Self) -> Self;
}

impl Total for u64 {
    fn plus(self, other: u64) -> u64 {
        self.saturating_add(other)
    }
}

/// A struct of counts, which adds field by field.
macro_rules! counts {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Total for $name {
            fn plus(self, other: $name) -> $name {
                $name { $($field: self.$field.plus(other.$field),)* }
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: $name) {
                *self = self.plus(other);
            }
        }
    };
}

counts! {
    /// The part of a tally that the main thread watches during the run.
    Counts {
        /// Of the first players: those who got in, and those who did not.
        connected: u64,
        failed: u64,
        /// Players who were lost, or who came in another's place and did not get in.
        dropped: u64,
        corrupt: u64,
        duplicated: u64,
        misordered: u64,
        /// Messages and notices from another room.
        crossed: u64,
        inputs: Share,
        snapshots: Share,
        reliable: Share,
        /// Snapshots and reliable messages that were delivered, but late.
        late: u64,
        /// Reliable messages answered within the window, and their bytes.
        answered: Flow,
        /// Datagrams within the window.
        sent: Flow,
        received: Flow,
    }
}

counts! { Share { due: u64, delivered: u64, } }
counts! { Flow { count: u64, bytes: u64, } }
counts! { Check { passed: u64, failed: u64, } }

impl Counts {
    /// How much of each kind of traffic is still on its way, or lost: the unreliable, the reliable.
    pub fn missing(&self) -> [u64; 2] {
        [self.inputs.missing().plus(self.snapshots.missing()), self.reliable.missing()]
    }
}

impl Share {
    pub fn missing(self) -> u64 {
        self.due.saturating_sub(self.delivered)
    }

    pub fn fraction(self) -> Option<f64> {
        (self.due > 0).then(|| self.delivered as f64 / self.due as f64)
    }
}

impl Check {
    pub fn share(self) -> f64 {
        self.passed as f64 / (self.passed as f64 + self.failed as f64).max(1.0)
    }
}

impl Flow {
    pub fn add(&mut self, bytes: usize) {
        *self += Flow { count: 1, bytes: bytes as u64 };
    }
}

impl Tally {
    pub fn merge(&mut self, other: &Tally) {
        self.counts += other.counts;
        self.round_trip.merge(&other.round_trip);
        self.one_way.merge(&other.one_way);
        self.snapshot_age.merge(&other.snapshot_age);
        self.rejoin.merge(&other.rejoin);
        self.lag.merge(&other.lag);
        self.reasons.merge(&other.reasons, |sum, count| *sum = sum.plus(*count));
        self.timings.merge(&other.timings, Times::merge);
        self.counters.merge(&other.counters, |sum, count| *sum = sum.plus(*count));
        self.checks.merge(&other.checks, |sum, check| *sum += *check);
        self.least_shares.merge(&other.least_shares, |least, share| *least = least.max(*share));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_bounded_in_number_and_length_and_no_count_is_lost() {
        let mut named = Named::<u64>::default();
        (0..1000).for_each(|n| *named.get(&format!("{n}{}", "é".repeat(1000))) += 1);
        assert_eq!((named.0.len(), named.0.values().sum()), (65, 1000));
        assert!(named.0.keys().all(|name| name.len() <= 400));
    }
}
