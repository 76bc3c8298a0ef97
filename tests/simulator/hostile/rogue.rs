//! A peer that makes an honest handshake, and then sends whatever the test says.

use std::net::SocketAddr;

use drumfire_proto::connection::Side;
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::entropy::Entropy;
use drumfire_proto::handshake::dialer::{Credentials, Dialer};
use drumfire_proto::keys::{Cipher, Key};
use drumfire_proto::time::Time;
use drumfire_proto::wire::bytes::Writer;
use drumfire_proto::wire::header::Header;
use drumfire_proto::wire::item::{Holds, Item, Piece, Segment};

use super::*;

/// An empty greeting, as a whole segment of channel 127.
const GREETING: [u8; 5] = [0x04, 127, 0, 1, 0];

pub struct Rogue {
    address: SocketAddr,
    connection: u32,
    sealer: Key,
    number: u64,
}

impl Rogue {
    /// Exchanges keys and sends nothing more.
    pub fn half_open(sim: &mut Simulation, address: SocketAddr) -> Rogue {
        let (protocol, answers) = (
            ProtocolConfig::new(&Config::default(), Side::Server).unwrap(),
            Recording::of_answers_to_strangers(sim),
        );
        let entropy = &mut Entropy::System;
        let mut dialer = Dialer::new(Credentials::default(), Time::ZERO, SECOND, entropy);
        let established = (0..2).find_map(|_| {
            let mut question = Vec::new();
            assert!(dialer.transmit(&mut question, Time::ZERO, &protocol));
            sim.inject(address, &question);
            sim.run(2 * MS);
            let (_, answer) = answers.take().into_iter().find(|it| it.0 == address).unwrap();
            dialer.receive(&answer, Time::ZERO, &protocol, entropy)
        });
        let established = established.unwrap().unwrap();
        let sealer = Key::new(established.sending, 0);
        Rogue { address, connection: established.connection, sealer, number: 0 }
    }

    pub fn join(sim: &mut Simulation, address: SocketAddr) -> Rogue {
        let mut rogue = Rogue::half_open(sim, address);
        rogue.greet(sim);
        admit(sim, 1);
        rogue
    }

    pub fn greet(&mut self, sim: &mut Simulation) {
        sim.inject(self.address, &self.seal(&GREETING));
    }

    /// Sends one datagram. The server reads it when the simulation next runs.
    pub fn send(&mut self, sim: &mut Simulation, item: Item<'_>) {
        sim.inject(self.address, &self.withhold(item));
    }

    /// Makes the next datagram, and does not send it.
    pub fn withhold(&mut self, item: Item<'_>) -> Vec<u8> {
        let mut items = Vec::new();
        item.write(&mut items);
        self.seal(&items)
    }

    /// Sends so many kilobytes of a reliable message that claims to be of `size` bytes.
    pub fn begin_message(&mut self, sim: &mut Simulation, size: u64, kilobytes: u64) {
        for offset in (0..kilobytes).map(|n| n * 1000) {
            let mut data = Vec::new();
            if offset == 0 {
                data.put_varint(size);
            }
            data.resize(1000, 0);
            let segment =
                Segment { channel: Channel::ORDERED, holds: Holds::Part, offset, data: &data };
            self.send(sim, Item::Segment(segment));
        }
        sim.run(2 * MS);
    }

    /// Sends the first kilobyte of so many unreliable messages.
    pub fn begin_fragmented(&mut self, sim: &mut Simulation, count: usize) {
        let first = Piece::First { count: 2, channel: Channel::UNRELIABLE, key: 0 };
        (0..count).for_each(|_| self.send(sim, Item::Fragment(first, &[0; 1000])));
        sim.run(2 * MS);
    }

    fn seal(&mut self, items: &[u8]) -> Vec<u8> {
        let mut datagram = Vec::new();
        Header::begin(&mut datagram, self.connection, self.number);
        datagram.extend_from_slice(items);
        self.sealer.seal(&mut Cipher::default(), self.number, &mut datagram, 0);
        self.number += 1;
        datagram
    }
}
