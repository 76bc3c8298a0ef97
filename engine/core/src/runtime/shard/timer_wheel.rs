//! A shard's timer wheel, with one timer for each player, so that no step visits players who have
//! nothing to do.

use drumfire_proto::time::Time;

const SLOTS: u64 = 2048;
/// A slot is 2^19 ns, about half a millisecond. A timer fires at the end of its slot.
const SLOT_BITS: u32 = 19;
const NONE: u32 = u32::MAX;

/// Each slot is a doubly linked list through `nodes`, so nothing is allocated to set a timer.
#[derive(Debug)]
pub struct TimerWheel {
    heads: Vec<u32>,
    occupied: [u64; SLOTS as usize / 64],
    nodes: Vec<Node>,
    /// All ticks before this one have fired.
    tick: u64,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    previous: u32,
    next: u32,
    /// `u64::MAX` if the timer is not set.
    tick: u64,
}

const UNSET: Node = Node { previous: NONE, next: NONE, tick: u64::MAX };

impl Default for TimerWheel {
    fn default() -> TimerWheel {
        TimerWheel {
            heads: vec![NONE; SLOTS as usize],
            occupied: [0; SLOTS as usize / 64],
            nodes: Vec::new(),
            tick: 0,
        }
    }
}

impl TimerWheel {
    /// Makes sure that the timer fires by `deadline`. An earlier timer stands, and a deadline beyond
    /// the wheel fires early: the owner then finds nothing to do and sets it again, which is
    /// cheaper than moving a timer for every datagram.
    #[inline]
    pub fn fire_by(&mut self, timer: usize, deadline: Time) {
        if timer >= self.nodes.len() {
            self.nodes.resize(timer + 1, UNSET);
        }
        let wanted = deadline.0.div_ceil(1 << SLOT_BITS);
        if wanted >= self.nodes[timer].tick || deadline == Time::NEVER {
            return;
        }
        self.cancel(timer);
        let tick = wanted.clamp(self.tick, self.tick + SLOTS - 1);
        let slot = (tick % SLOTS) as usize;
        let next = std::mem::replace(&mut self.heads[slot], timer as u32);
        self.nodes[timer] = Node { previous: NONE, next, tick };
        if let Some(next) = self.nodes.get_mut(next as usize) {
            next.previous = timer as u32;
        }
        self.occupied[slot / 64] |= 1 << (slot % 64);
    }

    pub fn cancel(&mut self, timer: usize) {
        let Some(node) = self.nodes.get_mut(timer).filter(|node| node.tick != u64::MAX) else {
            return;
        };
        let Node { previous, next, tick } = std::mem::replace(node, UNSET);
        let slot = (tick % SLOTS) as usize;
        match self.nodes.get_mut(previous as usize) {
            Some(previous) => previous.next = next,
            None => self.heads[slot] = next,
        }
        if let Some(next) = self.nodes.get_mut(next as usize) {
            next.previous = previous;
        }
        if self.heads[slot] == NONE {
            self.occupied[slot / 64] &= !(1 << (slot % 64));
        }
    }

    /// Takes one timer that has fired.
    pub fn pop(&mut self, now: Time) -> Option<usize> {
        let current = now.0 >> SLOT_BITS;
        if current < self.tick {
            return None;
        }
        let due = self.first_tick().filter(|tick| *tick <= current);
        self.tick = due.unwrap_or(current + 1);
        let timer = self.heads[(due? % SLOTS) as usize] as usize;
        self.cancel(timer);
        Some(timer)
    }

    /// The timers that would fire by then. They stay set.
    pub fn due_by(&self, time: Time) -> impl Iterator<Item = usize> {
        let ticks = self.tick..=(time.0 >> SLOT_BITS).min(self.tick + SLOTS - 1);
        let set = |timer: u32| (timer != NONE).then_some(timer as usize);
        ticks.flat_map(move |tick| {
            let first = set(self.heads[(tick % SLOTS) as usize]);
            std::iter::successors(first, move |timer| set(self.nodes[*timer].next))
        })
    }

    pub fn deadline(&self) -> Time {
        self.first_tick().map_or(Time::NEVER, |tick| Time(tick << SLOT_BITS))
    }

    fn first_tick(&self) -> Option<u64> {
        let mut tick = self.tick;
        while tick < self.tick + SLOTS {
            match self.occupied[(tick % SLOTS / 64) as usize] >> (tick % 64) {
                0 => tick += 64 - tick % 64,
                bits => return Some(tick + u64::from(bits.trailing_zeros())),
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_timer_fires_once_and_within_a_slot_of_its_deadline() {
        let (mut timers, mut rng, mut now) =
            (TimerWheel::default(), fastrand::Rng::with_seed(1), Time::ZERO);
        let (mut deadlines, mut fired) = ([Time::NEVER; 50], 0);
        for _ in 0..50_000 {
            let (timer, deadline) =
                (rng.usize(..50), Time(now.0 + (rng.u64(..3_000_000_000) >> rng.u32(..12))));
            deadlines[timer] = deadlines[timer].min(deadline);
            timers.fire_by(timer, deadline);
            now = timers.deadline().min(Time(now.0 + rng.u64(..20_000_000)));
            while let Some(timer) = timers.pop(now) {
                assert_ne!(deadlines[timer], Time::NEVER, "a timer fired twice");
                if deadlines[timer] <= now {
                    deadlines[timer] = Time::NEVER;
                    fired += 1;
                } else {
                    timers.fire_by(timer, deadlines[timer]);
                }
            }
            assert!(
                deadlines.iter().all(|deadline| deadline.0.saturating_add(1 << SLOT_BITS) >= now.0)
            );
        }
        assert!(fired > 10_000);
    }
}
