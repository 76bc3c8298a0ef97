//! One real connection, with the books that its owner would keep. What must hold whatever the peer
//! sends is checked after every call.

use std::collections::{BTreeMap, BTreeSet};

use drumfire::{Bytes, Channel, PlayerId, Reason};
use drumfire_proto::congestion::CongestionController;
use drumfire_proto::connection::{Connection, Side, SizeLimits};
use drumfire_proto::context::{Context, ProtocolConfig, ThreadState};
use drumfire_proto::entropy::Entropy;
use drumfire_proto::event_batch::{Entry, EventBatch, Notice};
use drumfire_proto::handshake::Established;
use drumfire_proto::keys::Secret;
use drumfire_proto::outgoing::{MessageRef, charge};
use drumfire_proto::player::Route;
use drumfire_proto::sorting::Sorter;
use drumfire_proto::time::Time;
use drumfire_proto::wire::handshake::TransportParameters;
use drumfire_proto::wire::header::Header;

use crate::Script;

pub const CONNECTION: u32 = 7;
pub const CHANNELS: [Channel; 5] =
    [Channel::UNRELIABLE, Channel::SEQUENCED, Channel::RELIABLE, Channel::ORDERED, Channel::LATEST];
/// Holds the largest message and a window of early data on each reliable channel.
const MEMORY: usize = 256 << 10;
/// The check comes before a segment is stored, so one may go over.
const OVERSHOOT: usize = 2 << 10;
const BUDGET: usize = 64 << 10;

/// What `side` seals with.
pub fn secret(side: Side) -> Secret {
    Secret::new([side as u8; 32])
}

pub fn opposite(side: Side) -> Side {
    if side == Side::Server { Side::Client } else { Side::Server }
}

pub fn route(number: u8) -> Route {
    Route::to(([127, 0, 0, 1 + number / 2], 1000 + u16::from(number)).into())
}

pub struct Sent {
    pub channel: Channel,
    pub key: u32,
    pub data: Bytes,
}

pub struct End {
    pub connection: Connection,
    pub thread: ThreadState,
    pub protocol: ProtocolConfig,
    pub now: Time,
    /// Each message's receipt is tagged with its index here.
    pub sent: Vec<Sent>,
    pub receipts: BTreeMap<u64, bool>,
    pub received: Vec<(Channel, Vec<u8>)>,
    pub ended: Option<Reason>,
    connected: bool,
    events: Box<EventBatch>,
    controller: Option<CongestionController>,
    queued: [usize; CHANNELS.len()],
    awaited: BTreeSet<u64>,
}

impl End {
    pub fn new(side: Side, protocol: &ProtocolConfig, peer: TransportParameters) -> End {
        let established = Established {
            connection: CONNECTION,
            sending: secret(side),
            receiving: secret(opposite(side)),
            peer,
            max_datagram: protocol.parameters.max_datagram,
            ticket: None,
        };
        let (player, now) = (PlayerId::from_bits(1), Time::ZERO);
        let mut end = End {
            connection: Connection::new(side, player, &established, route(0), now, protocol),
            thread: ThreadState::new(MEMORY, MEMORY, Entropy::Seeded(fastrand::Rng::with_seed(1))),
            protocol: ProtocolConfig {
                vet_joins: protocol.vet_joins && side == Side::Server,
                ..protocol.clone()
            },
            now,
            sent: Vec::new(),
            receipts: BTreeMap::new(),
            received: Vec::new(),
            ended: None,
            connected: false,
            events: Box::default(),
            controller: None,
            queued: Default::default(),
            awaited: BTreeSet::new(),
        };
        if side == Side::Client {
            end.call(|connection, cx| connection.greet(&Bytes::from_static(b"hello"), cx));
        }
        end
    }

    pub fn call<T>(&mut self, act: impl FnOnce(&mut Connection, &mut Context<'_>) -> T) -> T {
        let End { connection, thread, protocol, events, now, .. } = self;
        thread.memory.unpolled = events.weight();
        let result = act(
            connection,
            &mut Context { now: *now, protocol, thread, events, events_limit: MEMORY },
        );
        for refund in thread.refunds.drain(..) {
            let queued = &mut self.queued[usize::from(refund.channel.id())];
            *queued = queued.checked_sub(refund.bytes).expect("more came back than was charged");
        }
        let memory = &thread.memory;
        assert_eq!(memory.streams, connection.held_bytes());
        assert!(memory.streams <= MEMORY + OVERSHOOT);
        assert!(memory.fragments <= protocol.player_fragment_bytes);
        if connection.is_finished() {
            assert_eq!((memory.streams, memory.fragments, self.queued), (0, 0, [0; 5]));
        }
        result
    }

    /// Sends a message that begins with its number, if it is long enough to.
    pub fn send(&mut self, script: &mut Script<'_>, least: usize) {
        let (channel, key) = (script.pick(&CHANNELS), u32::from(script.byte() % 6));
        let ours = SizeLimits { reliable: 1 << 30, unreliable: 12_000 };
        let limits = self.connection.size_limits(ours, 12);
        let reliable = self.protocol.channels.is_reliable(channel);
        let limit = if reliable { limits.reliable } else { limits.unreliable } as usize;
        let most = script.pick(&[16, 1500, 40_000]).min(limit);
        let (len, tag) = (script.up_to(most).max(least), self.sent.len() as u64);
        let queued = &mut self.queued[usize::from(channel.id())];
        if *queued > BUDGET || !self.connection.is_welcomed() || self.connection.is_closing() {
            return;
        }
        *queued += charge(self.protocol.channels.delivery(channel), len);
        let mut data = tag.to_le_bytes().repeat(len / 8 + 1);
        data.truncate(len);
        let (data, receipt) = (Bytes::from(data), script.flag().then_some(tag));
        self.awaited.extend(receipt);
        let message = MessageRef { channel, key, receipt, buffer: &data, range: 0..len, packed: 0 };
        self.call(|connection, cx| connection.send(&message, cx));
        self.sent.push(Sent { channel, key, data });
    }

    pub fn largest_datagram(&self) -> usize {
        let parameters = &self.protocol.parameters;
        parameters.max_datagram.max(parameters.capabilities.path_size.unwrap_or(0)).into()
    }

    pub fn is_idle(&self) -> bool {
        self.queued == [0; CHANNELS.len()]
    }

    pub fn receive(&mut self, datagram: &mut [u8], from: Route) {
        let Some(header) = Header::read(datagram) else {
            return self.connection.take_reset(datagram, self.now);
        };
        self.call(|connection, cx| {
            let opened = connection.open(header, datagram, cx.thread);
            opened.into_iter().for_each(|opened| connection.take(opened, from, cx.now, cx));
            // No reading of the peer's clock may overflow the estimate.
            connection.server_time(cx.now)
        });
    }

    /// Runs the congestion controller and the timers, and returns all that is due to leave.
    pub fn transmit(&mut self) -> Vec<(Route, Vec<u8>)> {
        if let Some(feedback) = self.connection.take_feedback() {
            let new = || CongestionController::new(&*self.protocol.law, &feedback, 1);
            let controller = self.controller.get_or_insert_with(new);
            let update = controller.update(self.now, &feedback, &mut self.thread.counters);
            self.connection.apply_rate_update(update, self.now);
        }
        self.call(|connection, cx| connection.advance(cx));
        let (mut datagrams, mut out) = (Vec::new(), Vec::new());
        while let Some(to) = self.call(|connection, cx| connection.transmit(&mut out, cx)) {
            assert!(out.len() <= self.largest_datagram());
            datagrams.push((to, std::mem::take(&mut out)));
            assert!(datagrams.len() < 2000, "the connection never stops sending");
        }
        datagrams
    }

    /// Hands the game its events, and checks their order.
    pub fn poll(&mut self) {
        self.events.seal();
        let (events, mut sorter) = (std::mem::take(&mut self.events), Sorter::default());
        sorter.sort(std::slice::from_ref(&events));
        let order: Vec<usize> = match sorter.sequence() {
            [] => (0..events.entries.len()).collect(),
            sorted => sorted.iter().flatten().map(|position| position.1 as usize).collect(),
        };
        for entry in order.into_iter().map(|index| &events.entries[index]) {
            assert!(self.ended.is_none(), "{entry:?} came after the end");
            match entry {
                Entry::Message(info, location) => {
                    assert!(self.connected, "a message came before the player");
                    let messages =
                        events.messages(*location).map(|data| (info.channel, data.to_vec()));
                    self.received.extend(messages);
                }
                Entry::Notice(_, notice) => self.note(notice),
            }
        }
        for credit in &events.credits {
            self.connection.polled(credit, self.protocol.parameters.window);
        }
    }

    fn note(&mut self, notice: &Notice) {
        match notice {
            Notice::Joining(join) => {
                assert!(join.data().len() <= 512);
                self.call(|connection, cx| connection.accept(cx));
            }
            Notice::Connected(join) => {
                assert!(join.data().len() <= 512 && !self.connected);
                self.connected = true;
            }
            Notice::Receipt { tag, delivered } => {
                assert!(self.awaited.remove(tag), "a receipt came unasked or twice");
                self.receipts.insert(*tag, *delivered);
            }
            Notice::Disconnected { reason, .. } => self.ended = Some((**reason).clone()),
            Notice::Announcement(_) | Notice::Draining(_) => {}
            other => panic!("a connection has no cause to say {other:?}"),
        }
    }

    /// Lets the peer fall silent: the connection must end by its own timers, and settle all.
    pub fn run_out(&mut self) {
        for _ in 0..100_000 {
            self.transmit();
            if self.connection.is_finished() {
                self.poll();
                assert!(self.awaited.is_empty(), "receipts {:?} never came", self.awaited);
                return assert!(self.ended.is_some() || !self.connected);
            }
            self.now = self.now.max(self.connection.deadline(&self.protocol));
        }
        panic!("the connection spins, or outlives its peer");
    }
}
