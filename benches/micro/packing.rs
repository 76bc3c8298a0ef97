//! Queueing one tick's unreliable messages for a player and packing them into datagrams, unsealed.

use std::hint::black_box;

use bytes::Bytes;
use criterion::{Criterion, Throughput};
use drumfire::{Channel, PlayerId};
use drumfire_proto::Config;
use drumfire_proto::internals::{Packet, Permit, SentPackets, Surroundings};
use drumfire_proto::outgoing::{MessageRef, Outgoing};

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
        let (mut surroundings, buffer) =
            (Surroundings::new(&Config::default()), Bytes::from(vec![7; len]));
        let (mut outgoing, mut sent_packets) =
            (Outgoing::new(PlayerId::SERVER, 0), SentPackets::new(0));
        let mut out = Vec::new();
        let mut tick = || {
            let context = &mut surroundings.context();
            for index in 0..count {
                let key = if channel == Channel::SEQUENCED { index } else { 0 };
                let message = MessageRef {
                    channel,
                    key,
                    receipt: None,
                    buffer: &buffer,
                    range: 0..len,
                    packed: 0,
                };
                outgoing.push(&message, context);
            }
            out.clear();
            while outgoing.may_send(Permit::Open) {
                let start = out.len();
                let mut packet = Packet::begin(&mut out, &mut sent_packets, 1, DATAGRAM_BYTES);
                outgoing.fill(&mut packet, Permit::Open, context);
                let urgency = packet.urgency;
                sent_packets.sent(context.now, out.len() - start, urgency);
            }
            // No acks come here, and the record of what is in flight must not grow.
            sent_packets.abandon(|_, _| {});
            black_box(&out).len()
        };
        assert!(tick() > count as usize * len, "{name}: not everything was packed");
        group.throughput(Throughput::Elements(count.into()));
        group.bench_function(name, |bencher| bencher.iter(&mut tick));
    }
}
