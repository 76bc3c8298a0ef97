//! Queueing one tick's unreliable messages for a player and packing them into datagrams, unsealed.

use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, Throughput};
use drumfire::internals::protocol::congestion::gate::Passage;
use drumfire::internals::protocol::flight::Flight;
use drumfire::internals::protocol::outgoing::packet::Packet;
use drumfire::internals::protocol::outgoing::{Outgoing, Parcel};
use drumfire::{Channel, PlayerId};

use crate::surroundings::Surroundings;

const DATAGRAM_BYTES: usize = 1200;

pub fn bench(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("pack");
    let cases = [
        ("a snapshot of 400 B", Channel::UNRELIABLE, 1, 400),
        ("7 keyed messages of 64 B", Channel::SEQUENCED, 7, 64),
        ("32 messages of 32 B", Channel::UNRELIABLE, 32, 32),
        ("4 fragments", Channel::UNRELIABLE, 1, 4000),
    ];
    for (name, channel, count, len) in cases {
        let (mut surroundings, buffer) = (Surroundings::new(), Bytes::from(vec![7; len]));
        let (mut outgoing, mut flight) = (Outgoing::new(PlayerId::SERVER, 0), Flight::new(0));
        let mut out = Vec::new();
        let mut tick = || {
            let context = &mut surroundings.context();
            for index in 0..count {
                let key = if channel == Channel::SEQUENCED { index } else { 0 };
                let parcel = Parcel {
                    channel,
                    key,
                    receipt: None,
                    buffer: &buffer,
                    range: 0..len,
                    packed: 0,
                };
                outgoing.push(&parcel, context);
            }
            out.clear();
            while outgoing.may_send(Passage::Open) {
                let start = out.len();
                let mut packet = Packet::begin(&mut out, &mut flight, 1, DATAGRAM_BYTES);
                outgoing.fill(&mut packet, Passage::Open, context);
                let urgency = packet.urgency;
                flight.sent(context.now, out.len() - start, urgency);
            }
            // No acks come here, and the record of what is in flight must not grow.
            flight.abandon(|_, _| {});
            black_box(&out).len()
        };
        assert!(tick() > count as usize * len, "{name}: not everything was packed");
        group.throughput(Throughput::Elements(count.into()));
        group.bench_function(name, |bencher| bencher.iter(&mut tick));
    }
}
