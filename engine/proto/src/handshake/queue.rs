//! The queue of handshakes that wait for a key exchange, one per shard: first come, first served,
//! but a few hosts cannot fill it.

use std::collections::VecDeque;
use std::net::IpAddr;

use crate::fairness::HostCounts;

/// A host may hold this many slots for each that is free. So one host alone, which may be a whole
/// campus, has four fifths of the queue, and it takes hundreds of hosts to leave no slot.
const SHARE: usize = 4;

#[derive(Debug)]
pub struct HandshakeQueue<T> {
    waiting: VecDeque<(IpAddr, T)>,
    held: HostCounts,
    slots: usize,
}

impl<T> HandshakeQueue<T> {
    pub fn new(slots: usize) -> HandshakeQueue<T> {
        HandshakeQueue { waiting: VecDeque::new(), held: HostCounts::default(), slots }
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn has_room_for(&self, from: IpAddr) -> bool {
        self.held.get(from) / SHARE < self.slots - self.waiting.len()
    }

    /// There must be a slot.
    pub fn push(&mut self, from: IpAddr, entry: T) {
        self.held.add(from);
        self.waiting.push_back((from, entry));
    }

    pub fn pop(&mut self) -> Option<T> {
        let (from, entry) = self.waiting.pop_front()?;
        self.held.remove(from);
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes every slot that this address can get, and returns how many.
    fn crowd_in(queue: &mut HandshakeQueue<()>, address: &str) -> usize {
        let (from, before) = (address.parse().unwrap(), queue.waiting());
        while queue.has_room_for(from) {
            queue.push(from, ());
        }
        queue.waiting() - before
    }

    #[test]
    fn a_host_is_an_ipv4_address_however_written_or_an_ipv6_network() {
        for [first, same, other] in [
            ["192.0.2.1", "::ffff:192.0.2.1", "::ffff:192.0.2.2"],
            ["2001:db8::1", "2001:db8::ffff:0:0:2", "2001:db8:0:1::1"],
        ] {
            let mut queue = HandshakeQueue::new(1000);
            assert_eq!([first, same, other].map(|host| crowd_in(&mut queue, host)), [800, 0, 160]);
        }
    }

    #[test]
    fn a_hundred_greedy_hosts_leave_a_place_once_the_queue_has_turned_over() {
        let mut queue = HandshakeQueue::new(1000);
        let hosts: Vec<IpAddr> = (0..100).map(|n| [192, 0, 2, n].into()).collect();
        for turn in 0..5000 {
            queue.pop();
            for &from in hosts.iter().cycle().skip(turn).take(100) {
                queue.has_room_for(from).then(|| queue.push(from, ()));
            }
            assert!(turn < 2000 || queue.has_room_for([198, 51, 100, 1].into()), "turn {turn}");
        }
        assert!(queue.waiting() > 990);
        while queue.pop().is_some() {}
        assert!(queue.held.is_empty());
    }
}
