//! A model of a server that has too little CPU: its stages take virtual time for what they do.

use std::time::Duration;

use drumfire_proto::counters::Counter;
use drumfire_proto::time::Time;

use crate::runtime::shared::ServerShared;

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
            let unread = total(server, Counter::DroppedOverload) * RECEIVING;
            let unopened = total(server, Counter::DroppedUpload) * RECEIVING / 2;
            work - unread - unopened
        };
        let work: u64 = servers.map(work_of).sum();
        let done = work.saturating_sub(std::mem::replace(&mut self.work, work));
        self.busy_until = now + self.datagram_cost * done as u32 / 32;
    }
}

fn total(server: &ServerShared, counter: Counter) -> u64 {
    server.metrics.all().map(|metrics| metrics.counter(counter)).sum()
}
