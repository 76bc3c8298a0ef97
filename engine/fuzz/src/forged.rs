//! A peer that has the keys and obeys nothing.

use std::time::Duration;

use drumfire::Reason;
use drumfire_proto::connection::Side;
use drumfire_proto::keys::{Cipher, Key};
use drumfire_proto::wire::ack::{Ack, Run, Status};
use drumfire_proto::wire::announcement::{Announcement, Topic};
use drumfire_proto::wire::bytes::{Reader, Writer};
use drumfire_proto::wire::handshake::TransportParameters;
use drumfire_proto::wire::header::{Header, OVERHEAD};
use drumfire_proto::wire::item::{Holds, Item, Piece, Segment};
use drumfire_proto::wire::parity::Parity;

use crate::end::{CHANNELS, CONNECTION, End, opposite, route, secret};
use crate::{Script, protocol};

/// An empty greeting, as a whole segment of channel 127.
const GREETING: [u8; 5] = [0x04, 127, 0, 1, 0];

struct Peer {
    sealer: Key,
    opener: Key,
    number: u64,
    /// How many datagrams the other end has sent.
    heard: u64,
    challenge: u64,
    /// Where each channel's next segment would honestly begin.
    offsets: [u64; CHANNELS.len()],
    items: Vec<u8>,
}

pub fn run(script: &mut Script<'_>) {
    let (protocol, side) = (protocol(script), script.pick(&[Side::Server, Side::Client]));
    // Its transport parameters are any that the handshake would let through.
    let parameters =
        script.flag().then(|| TransportParameters::read(&mut Reader(script.bytes()))).flatten();
    let (mut end, first) = (
        End::new(side, &protocol, parameters.unwrap_or(protocol.parameters)),
        protocol.first_number,
    );
    let mut peer = Peer {
        sealer: Key::new(secret(opposite(side)), first),
        opener: Key::new(secret(side), first),
        number: first,
        heard: first,
        challenge: 0,
        offsets: Default::default(),
        items: if script.flag() { Vec::new() } else { GREETING.to_vec() },
    };
    while !script.is_over() {
        match script.byte() % 16 {
            0..=2 => peer.deliver(script, &mut end),
            3 if script.byte() % 8 == 7 => {
                let channel = script.pick(&CHANNELS);
                end.call(|connection, cx| connection.cancel(channel, cx));
            }
            3 => end.send(script, 0),
            4 => end.now += script.pause(),
            5 => end.poll(),
            6 if script.byte() == 0 => {
                end.call(|connection, cx| connection.close(Reason::Shutdown, cx))
            }
            6 | 7 => peer.listen(&mut end),
            8 => peer.items.extend_from_slice(script.bytes()),
            9 | 10 => peer.write_segment(script),
            11 => peer.write_ack(script),
            _ => peer.write_other(script),
        }
    }
    end.run_out();
}

impl Peer {
    /// Seals the items written so far, under the next number or one before or far after it.
    fn deliver(&mut self, script: &mut Script<'_>, end: &mut End) {
        let number = match script.byte() {
            0..200 => self.number,
            back @ 200..230 => self.number.saturating_sub(u64::from(back - 199)),
            ahead => self.number + (1 << (ahead - 230)),
        };
        self.number = self.number.max(number + 1);
        let (mut datagram, flags) = (Vec::new(), script.byte());
        Header::begin(&mut datagram, CONNECTION, number);
        datagram[0] = flags & 0x0f;
        self.items.truncate(end.largest_datagram() + 1 - OVERHEAD);
        datagram.append(&mut self.items);
        self.sealer.seal(&mut Cipher::default(), number, &mut datagram, 0);
        end.receive(&mut datagram, route(flags >> 6));
    }

    /// Whatever was done to it, the connection must itself send only what is well formed.
    fn listen(&mut self, end: &mut End) {
        for (_, mut datagram) in end.transmit() {
            let items = self.opener.open(&mut Cipher::default(), self.heard, &mut datagram);
            let mut reader = Reader(items.expect("numbers count up by one"));
            self.heard += 1;
            while !reader.is_empty() {
                if let Item::Challenge(token) = Item::read(&mut reader).expect("a sound item") {
                    self.challenge = token;
                }
            }
        }
    }

    fn write_segment(&mut self, script: &mut Script<'_>) {
        let (channel, mut data) = (script.pick(&CHANNELS[2..]), Vec::new());
        let holds = script.pick(&[Holds::Messages, Holds::Part, Holds::Abandonment]);
        let len = script.up_to(1100);
        match script.byte() % 3 {
            0 => data.put_varint(len as u64),
            1 => data.put_varint(script.up_to(50_000) as u64),
            _ => {}
        }
        data.resize(if holds == Holds::Abandonment { 1 } else { data.len() + len }, 0);
        let next = &mut self.offsets[usize::from(channel.id())];
        let offset = if script.flag() { script.up_to(20_000) as u64 } else { *next };
        *next = offset + data.len() as u64;
        Item::Segment(Segment { channel, holds, offset, data: &data }).write(&mut self.items);
    }

    fn write_ack(&mut self, script: &mut Script<'_>) {
        let newest = self.heard.saturating_sub(u64::from(script.byte() % 8));
        let statuses = [Status::Received, Status::Missing, Status::Lost, Status::Partly];
        let (delay, count) = (Duration::from_micros(script.up_to(60_000) as u64), script.byte());
        let run =
            |_| Run { status: script.pick(&statuses), len: 1 + u64::from(script.byte() % 32) };
        let runs: Vec<_> = (0..=count % 4).map(run).collect();
        Ack::write(&mut self.items, usize::MAX, newest, delay, &runs);
    }

    fn write_other(&mut self, script: &mut Script<'_>) {
        let (kind, small) = (script.byte() % 15, script.byte());
        let (channel, key) = (script.pick(&CHANNELS[..2]), u32::from(small % 6));
        let (data, large) = (&vec![small; script.up_to(1100)], 1u32 << (small % 32));
        let item = match kind {
            0 => Item::Message { channel, key, data },
            1 => Item::Fragment(
                Piece::First { count: u16::from(1 + small % 70), channel, key },
                data,
            ),
            2 | 3 => Item::Fragment(Piece::Later { distance: u16::from(1 + small % 127) }, data),
            4 => Item::Credit { channel: script.pick(&CHANNELS), limit: large.into() },
            5 => Item::Rates { capacity: large - 1, arrival: large >> (script.byte() % 32) },
            6 => Item::Recovered(large),
            7 => {
                Item::WideFragment(Piece::First { count: 1 + u16::from(small), channel, key }, data)
            }
            8 => Item::WideFragment(Piece::Later { distance: 1 + 2 * u16::from(small) }, data),
            9 | 10 => {
                let (distance, count, bits) = (1 + small % 8, script.byte() % 8, script.byte());
                let members = &Vec::from_iter((0..distance).filter(|bit| bits >> bit & 1 == 1));
                let lengths = script.up_to(2047) as u16;
                let parity = Parity { distance, count, channel, key, members, lengths, data };
                return parity.write(&mut self.items);
            }
            11 => Item::Announcement(Announcement {
                number: large | u32::from(small),
                topic: script
                    .pick(&[Topic::Text(data), Topic::Draining { millis_left: Some(large) }]),
            }),
            12 => Item::Clock(u64::from(large) << (small % 32)),
            13 => Item::Arrival { number: small.into(), micros: u64::from(large) << (small % 32) },
            _ => Item::Response(self.challenge),
        };
        item.write(&mut self.items);
    }
}
