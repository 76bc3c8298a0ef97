//! The players whose transfers wait for a turn, and the shard's share of `limits.bulk_rate`.

use std::collections::VecDeque;
use std::time::Duration;

use drumfire_proto::time::Time;

use crate::runtime::shared::ServerShared;

/// A transfer with no more than this left is short: a game's large message, and not a download.
const SHORT_BYTES: usize = 64 << 10;
/// A shard books this much of the rate at a time.
const BOOKING: Duration = Duration::from_millis(5);

#[derive(Debug, Default)]
pub struct Transfers {
    /// The slots with short transfers and those with long ones. The two queues take turns, so a short
    /// transfer does not wait for a round of all the downloads, and neither kind can stop the other.
    queues: [VecDeque<usize>; 2],
    last_served: usize,
    /// The bytes that the shard has booked and not sent, and from when it may send them. Shards book in
    /// turn, and so get equal shares.
    booked: isize,
    pub opens_at: Time,
}

impl Transfers {
    pub fn len(&self) -> usize {
        self.queues[0].len() + self.queues[1].len()
    }

    pub fn push(&mut self, slot: usize, bytes: usize) {
        self.queues[usize::from(bytes > SHORT_BYTES)].push_back(slot);
    }

    pub fn front(&self) -> Option<usize> {
        self.queues[self.due()].front().copied()
    }

    pub fn pop(&mut self) {
        let due = self.due();
        self.queues[due].pop_front();
        self.last_served = due;
    }

    fn due(&self) -> usize {
        let other = 1 - self.last_served;
        if self.queues[other].is_empty() { self.last_served } else { other }
    }

    /// How many datagrams of transfers the rate allows now.
    pub fn allowance(&self, shared: &ServerShared, now: Time) -> usize {
        match shared.settings.bulk_rate {
            None => usize::MAX,
            Some(_) if now < self.opens_at => 0,
            Some(_) => 1 + self.booked as usize / shared.settings.largest_datagram(),
        }
    }

    pub fn spend(&mut self, bytes: usize, shared: &ServerShared, now: Time) {
        let Some(rate) = shared.settings.bulk_rate else { return };
        self.booked -= bytes as isize;
        if self.booked < 0 {
            let debt = Duration::from_secs_f64(-self.booked as f64 / rate as f64);
            let mut bucket = shared.bulk_bucket.lock();
            // A turn that came late may make up for it, by one booking.
            bucket.spend(debt + BOOKING, now - BOOKING);
            self.opens_at = bucket.ready_at(BOOKING);
            self.booked = (rate as f64 * BOOKING.as_secs_f64()) as isize;
        }
    }
}
