//! How much of a round trip's queue lies on the way from the peer, where sending less cannot help.

use std::time::Duration;

use crate::time::Time;

/// Offsets are our clock at a datagram's arrival less the peer's when it left, in microseconds, and wrap.
#[derive(Debug, Default)]
pub struct ReversePath {
    /// The offset with no queue.
    least: Option<u32>,
}

impl ReversePath {
    /// Takes the peer's clock from a datagram whose acknowledgement showed `queue`, and returns the
    /// part of that which the datagram itself met.
    pub fn sample(&mut self, peer_micros: u64, arrived: Time, queue: Duration) -> Duration {
        let offset = (arrived.0 / 1000).wrapping_sub(peer_micros) as u32;
        let over_least = offset.wrapping_sub(self.least.unwrap_or(offset)) as i32;
        // More than the whole queue can only be the clocks' drift, which is so taken out.
        let met = Duration::from_micros(over_least.max(0) as u64).min(queue);
        self.least = Some(offset.wrapping_sub(met.as_micros() as u32));
        met
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_put_down_to_its_direction_whatever_the_clocks_do() {
        let (mut path, mut now, ms) = (ReversePath::default(), Time::ZERO, Duration::from_millis);
        let mut met = |peer_ahead: u64, forward: u64, reverse: u64| {
            now += ms(1000);
            let left = now.0 / 1000 + peer_ahead * 1000 - reverse * 1000;
            path.sample(left, now, ms(forward + reverse)).as_millis()
        };
        assert_eq!([met(9000, 0, 0), met(9000, 200, 0), met(9000, 30, 150)], [0, 0, 150]);
        assert_eq!([met(500, 0, 0), met(500, 200, 0), met(500, 0, 70)], [0, 0, 70]);
        assert_eq!([met(1 << 40, 0, 0), met(1 << 40, 200, 10)], [0, 10]);
    }
}
