//! A client's estimate of the server's clock.
//!
//! The reading that was delayed least is the best, and is the one that puts the server furthest
//! ahead. A reading far behind it was either delayed, and then the round trips are long too, or shows
//! that the server's clock stood still. What the game sees follows the estimate gradually, unless it
//! is far off.

use std::time::Duration;

use crate::time::{Time, nanos};

/// The two clocks may drift apart by one part in this many.
const DRIFT: u32 = 5000;
/// So many readings in a row must be further behind than their delay can explain.
const CONTRADICTIONS: u8 = 3;
/// What timers and time stamps may be off by.
const NOISE: Duration = Duration::from_millis(1);
/// A larger error is corrected at once. A smaller one is spread over `SLEW`, which changes the
/// clock's pace by at most 5%.
const STEP: Duration = Duration::from_millis(100);
const SLEW: Duration = Duration::from_secs(2);
/// A change of pace begins this long after its reading arrived, since the game may have read the
/// clock while the datagram was in the socket.
const LEAD: Duration = Duration::from_millis(250);

/// The server's clock less ours, in nanoseconds.
type Offset = i128;

fn offset(duration: Duration) -> Offset {
    nanos(duration).into()
}

#[derive(Debug, Default)]
pub struct RemoteClock {
    best: Option<Reading>,
    /// The best of the readings that contradict `best`, and their number.
    rival: Option<(Reading, u8)>,
    /// The latest round trip measured since the last reading.
    rtt: Option<Duration>,
    /// What the game sees: the second from its start, and the first until then.
    shown: Option<[Slew; 2]>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    /// As if it had come in no time.
    offset: Offset,
    arrived: Time,
    /// Half of the least round trip since then. That of a later, longer route would not fit it.
    one_way: Duration,
}

/// An offset that moves evenly from one value to another over [`SLEW`].
#[derive(Clone, Copy, Debug)]
struct Slew {
    start: Time,
    from: Offset,
    to: Offset,
}

impl Slew {
    fn at(&self, now: Time) -> Offset {
        self.from + (self.to - self.from) * offset(SLEW.min(now - self.start)) / offset(SLEW)
    }
}

impl RemoteClock {
    pub fn measured(&mut self, rtt: Duration) {
        self.rtt = Some(rtt);
    }

    pub fn sample(&mut self, clock: Duration, arrived: Time, least_rtt: Duration) {
        let (one_way, rtt) = (least_rtt / 2, self.rtt.take());
        let new = Reading { offset: offset(clock) - Offset::from(arrived.0), arrived, one_way };
        let best = self.best.get_or_insert(new);
        best.one_way = best.one_way.min(one_way);
        let behind = best.offset - new.offset;
        if behind <= offset((arrived - best.arrived) / DRIFT) {
            *best = new;
            self.rival = None;
        } else if let Some(rtt) = rtt {
            // No reading is older than a whole round trip.
            let contradicts = behind + offset(best.one_way) > offset(rtt + NOISE);
            self.rival = contradicts.then(|| match self.rival {
                Some((rival, count)) if rival.offset > new.offset => (rival, count + 1),
                Some((_, count)) => (new, count + 1),
                None => (new, 1),
            });
            if let Some((rival, _)) = self.rival.take_if(|rival| rival.1 >= CONTRADICTIONS) {
                *best = rival;
            }
        }
        let target = best.offset + offset(best.one_way);
        self.update_rate(target, arrived);
    }

    fn update_rate(&mut self, to: Offset, now: Time) {
        let start = now + LEAD;
        self.shown = Some(match self.shown {
            Some([earlier, last]) if (to - last.at(start)).abs() <= offset(STEP) => {
                let next = Slew { start, from: last.at(start), to };
                if now >= last.start + LEAD { [last, next] } else { [earlier, last] }
            }
            _ => [Slew { start: now, from: to, to }; 2],
        });
    }

    pub fn read(&self, now: Time) -> Option<Duration> {
        let [earlier, last] = self.shown?;
        let time = Offset::from(now.0) + if now < last.start { earlier } else { last }.at(now);
        Some(Duration::from_nanos(time.clamp(0, u64::MAX.into()) as u64))
    }
}
