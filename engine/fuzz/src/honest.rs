//! Two real connections on a link that drops, delays, reorders, repeats and narrows as the script
//! says. Each delivery mode's promise must hold.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use drumfire::{Channel, Reason};
use drumfire_proto::connection::Side;
use drumfire_proto::counters::Counter;

use crate::end::{End, route};
use crate::{Script, protocol};

/// Long enough for a message to carry its number.
const NUMBER: usize = 8;

struct Pair {
    ends: [End; 2],
    /// What is on its way to each end.
    links: [VecDeque<Vec<u8>>; 2],
    /// Larger datagrams vanish.
    path_size: usize,
}

pub fn run(script: &mut Script<'_>) {
    let protocol = protocol(script);
    let ends =
        [Side::Server, Side::Client].map(|side| End::new(side, &protocol, protocol.parameters));
    let mut pair = Pair { ends, links: Default::default(), path_size: usize::MAX };
    while !script.is_over() {
        let step = script.byte();
        let (side, pick) = (usize::from(step >> 7), usize::from(step >> 4 & 7));
        let (end, link) = (&mut pair.ends[side], &mut pair.links[side]);
        match step % 16 {
            0..=3 => end.send(script, NUMBER),
            4 => end.poll(),
            5 => pair.pass(script.pause()),
            6 | 7 => pair.transmit(side),
            8 => _ = link.remove(pick),
            9 => link.extend(link.get(pick).cloned()),
            10..=12 => {
                if let Some(mut datagram) = link.remove(pick) {
                    end.receive(&mut datagram, route(0));
                }
            }
            13 if script.byte() == 0 => {
                end.call(|connection, cx| connection.close(Reason::Shutdown, cx))
            }
            14 if protocol.parameters.capabilities.path_size.is_some() => {
                pair.path_size = script.pick(&[usize::MAX, 508, 950, 1300])
            }
            _ => pair.exchange(),
        }
    }
    pair.heal();
    let lasted = pair.ends.iter().all(|end| !end.connection.is_closing());
    pair.ends.iter_mut().for_each(End::run_out);
    let [server, client] = &pair.ends;
    check(server, client, lasted);
    check(client, server, lasted);
}

impl Pair {
    fn pass(&mut self, time: Duration) {
        self.ends.iter_mut().for_each(|end| end.now += time);
    }

    fn transmit(&mut self, side: usize) {
        let datagrams = self.ends[side].transmit().into_iter().map(|it| it.1);
        self.links[1 - side].extend(datagrams.filter(|datagram| datagram.len() <= self.path_size));
    }

    fn exchange(&mut self) {
        for side in [1, 0] {
            self.transmit(side);
            let (end, link) = (&mut self.ends[1 - side], &mut self.links[1 - side]);
            link.drain(..).for_each(|mut datagram| end.receive(&mut datagram, route(0)));
        }
    }

    /// Gives the two a link that loses only for size, until nothing is queued. `udt-classic` may by
    /// then be down to a datagram a second.
    fn heal(&mut self) {
        for _ in 0..100_000 {
            self.exchange();
            self.ends.iter_mut().for_each(End::poll);
            if self.ends.iter().all(End::is_idle) {
                return;
            }
            let deadlines =
                self.ends.iter().map(|end| end.connection.deadline(&end.protocol) - end.now);
            self.pass(
                deadlines.fold(Duration::from_secs(1), Duration::min).max(Duration::from_millis(1)),
            );
        }
        panic!("queued data never leaves");
    }
}

/// `lasted` says that neither end closed or timed out while data was queued.
fn check(sender: &End, receiver: &End, lasted: bool) {
    assert_eq!(receiver.thread.counters[Counter::Violations], 0);
    let (mut arrived, mut newest) = (BTreeSet::new(), BTreeMap::new());
    for (channel, data) in &receiver.received {
        let number = u64::from_le_bytes(*data.first_chunk().expect("a numbered message"));
        let sent = &sender.sent[number as usize];
        assert!(sent.channel == *channel && sent.data == data, "message {number} was altered");
        assert!(arrived.insert(number), "message {number} came twice");
        let key = if *channel == Channel::ORDERED { 0 } else { sent.key };
        if [Channel::SEQUENCED, Channel::ORDERED, Channel::LATEST].contains(channel) {
            assert!(newest.insert((*channel, key), number) < Some(number), "{number} came late");
        }
    }
    for (number, _) in sender.receipts.iter().filter(|(_, delivered)| **delivered) {
        assert!(arrived.contains(number), "the receipt of message {number} is false");
    }
    for (number, sent) in (0..).zip(&sender.sent).filter(|_| lasted) {
        let kept = match sent.channel {
            Channel::RELIABLE | Channel::ORDERED => arrived.contains(&number),
            Channel::LATEST => newest.get(&(sent.channel, sent.key)) >= Some(&number),
            _ => true,
        };
        assert!(kept, "reliable message {number} was lost");
    }
}
