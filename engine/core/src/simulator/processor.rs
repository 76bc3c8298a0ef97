//! A model of a server that has too little CPU: its stages take virtual time for what they do, and
//! datagrams that it does not read in time overflow its socket.

use std::time::Duration;

use drumfire_proto::counters::Counter;
use drumfire_proto::time::Time;

use crate::runtime::shared::ServerShared;

/// About what a socket buffer of 4 MiB holds.
const SOCKET_DATAGRAMS: u64 = 4096;
/// Work, in thirty-seconds of a datagram sent: roughly as measured on Linux.
const WORK: [(Counter, u64); 5] = [
    (Counter::DatagramsSent, 32),
    (Counter::DatagramsReceived, RECEIVING),
    (Counter::MessagesReceived, 1),
    (Counter::MessagesSent, 1),
    (Counter::Handshakes, 3200),
];
const RECEIVING: u64 = 12;

#[derive(Debug, Default)]
pub struct Processor {
    /// The time that one datagram takes to send. With zero, the server is infinitely fast.
    pub datagram_cost: Duration,
    pub(super) busy_until: Time,
    work: u64,
    delivered: u64,
}

impl Processor {
    /// Follows a step of every stage.
    pub(super) fn charge<'a>(
        &mut self,
        servers: impl Iterator<Item = &'a ServerShared>,
        now: Time,
    ) {
        let work_of = |server| {
            let work: u64 =
                WORK.iter().map(|(counter, weight)| total(server, *counter) * weight).sum();
            // On Linux the kernel drops these, and they are never read.
            work - total(server, Counter::DroppedOverload) * RECEIVING
        };
        let work: u64 = servers.map(work_of).sum();
        let done = work.saturating_sub(std::mem::replace(&mut self.work, work));
        self.busy_until = now + self.datagram_cost * done as u32 / 32;
    }

    /// Whether the socket has room for one more datagram, which is then counted in.
    pub(super) fn admits(&mut self, server: &ServerShared, now: Time) -> bool {
        let unread = || self.delivered.saturating_sub(total(server, Counter::DatagramsReceived));
        let room = now >= self.busy_until || unread() < SOCKET_DATAGRAMS;
        if room {
            self.delivered += 1;
        }
        room
    }
}

fn total(server: &ServerShared, counter: Counter) -> u64 {
    server.metrics.all().map(|metrics| metrics.counter(counter)).sum()
}
