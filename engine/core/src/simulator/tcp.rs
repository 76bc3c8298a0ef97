//! A competitor that behaves like TCP Reno with selective acknowledgements: it fills any queue, and
//! halves its window once for each round trip with a loss.

use std::time::Duration;

use drumfire_proto::time::Time;

const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Tcp {
    /// Bytes acknowledged.
    pub delivered: u64,
    pub stopped: bool,
    window: f64,
    threshold: f64,
    /// Segments from `settled` to `next` are in flight.
    settled: u64,
    next: u64,
    recovering_to: u64,
    timeout: Time,
}

impl Default for Tcp {
    fn default() -> Tcp {
        Tcp {
            delivered: 0,
            stopped: false,
            window: 10.0,
            threshold: f64::MAX,
            settled: 0,
            next: 0,
            recovering_to: 0,
            timeout: Time::ZERO,
        }
    }
}

impl Tcp {
    pub(super) const SEGMENT: usize = 1472;

    pub(super) fn deadline(&self) -> Time {
        if self.stopped { Time::NEVER } else { self.timeout }
    }

    pub(super) fn next_segment(&mut self, now: Time) -> Option<u64> {
        if now >= self.timeout {
            if self.next > self.settled {
                self.threshold = (self.window / 2.0).max(2.0);
                self.window = 1.0;
                self.settled = self.next;
            }
            self.timeout = now + TIMEOUT;
        }
        if self.stopped || (self.next - self.settled) as f64 >= self.window {
            return None;
        }
        self.next += 1;
        Some(self.next - 1)
    }

    pub(super) fn acknowledged(&mut self, number: u64, now: Time) {
        self.delivered += Self::SEGMENT as u64;
        if number > self.settled && self.settled >= self.recovering_to {
            self.threshold = (self.window / 2.0).max(2.0);
            self.window = self.threshold;
            self.recovering_to = self.next;
        } else if number >= self.recovering_to {
            self.window += if self.window < self.threshold { 1.0 } else { 1.0 / self.window };
        }
        self.settled = self.settled.max(number + 1);
        self.timeout = now + TIMEOUT;
    }
}
