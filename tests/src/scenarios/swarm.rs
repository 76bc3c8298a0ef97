//! One random scenario from one number: faults are injected and then lifted, and every guarantee is
//! checked against a record of all that was sent.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use drumfire::simulator::{ClientId, Direction, PathId, Simulation, starting_at};
use drumfire::{Channel, ChannelSpec, Config, Delivery, Event, Message, PlayerId, SendError};
use fastrand::Rng;

use super::links::cellular;
use super::{Steps, config, ms, number_of, numbered, secs};

pub const CHANNELS: [(Channel, Delivery); 7] = [
    (Channel::UNRELIABLE, Delivery::Unreliable),
    (Channel::SEQUENCED, Delivery::Sequenced),
    (Channel::RELIABLE, Delivery::Reliable),
    (Channel::ORDERED, Delivery::ReliableOrdered),
    (Channel::LATEST, Delivery::ReliableLatest),
    (Channel::custom(0), Delivery::ReliableOrdered),
    (Channel::custom(63), Delivery::Sequenced),
];

/// All that went one way on one connection. A message's number is its index in `sent`.
#[derive(Default)]
pub struct Record {
    sent: Vec<Sent>,
    /// The newest delivered of each channel and key.
    newest: HashMap<(Channel, u32), u64>,
}

#[derive(Debug, PartialEq)]
pub struct Sent {
    channel: Channel,
    delivery: Delivery,
    key: u32,
    len: usize,
    delivered: bool,
    /// Whether its channel was cancelled after it, so that it need not arrive.
    cancelled: bool,
    wants_receipt: bool,
    receipt: Option<bool>,
}

impl Record {
    /// Sends the next numbered message through `send`, and records it unless it is refused.
    pub fn send(
        &mut self,
        (channel, delivery): (Channel, Delivery),
        (key, len, wants_receipt): (u32, usize, bool),
        send: impl FnOnce(Message<'_>) -> Result<(), SendError>,
    ) -> bool {
        let (number, keyed) = (
            self.sent.len() as u64,
            matches!(delivery, Delivery::Sequenced | Delivery::ReliableLatest),
        );
        let (data, key) = (numbered(number, len), if keyed { key } else { 0 });
        let message = Message::new(channel, &data).key(key);
        match send(if wants_receipt { message.receipt(number) } else { message }) {
            Ok(()) => self.sent.push(Sent {
                channel,
                delivery,
                key,
                len,
                delivered: false,
                cancelled: false,
                wants_receipt,
                receipt: None,
            }),
            Err(error) => assert!(matches!(error, SendError::Full | SendError::NotConnected)),
        }
        self.sent.len() as u64 > number
    }

    pub fn delivered(&mut self, channel: Channel, data: &[u8]) {
        let number = number_of(data);
        let sent = &mut self.sent[number as usize];
        assert_eq!(
            (sent.channel, sent.len, sent.delivered),
            (channel, data.len(), false),
            "message {number}"
        );
        sent.delivered = true;
        let previous = self.newest.insert((channel, sent.key), number);
        let ordered = !matches!(sent.delivery, Delivery::Unreliable | Delivery::Reliable);
        assert!(
            !ordered || previous < Some(number),
            "{:?} went back from {previous:?} to {number}",
            sent.delivery
        );
    }

    pub fn receipt(&mut self, tag: u64, delivered: bool) {
        let sent = &mut self.sent[tag as usize];
        assert!(
            sent.wants_receipt && sent.receipt.replace(delivered).is_none(),
            "an extra receipt for {tag}"
        );
    }

    pub fn count_delivered(&self, delivery: Delivery) -> usize {
        self.sent.iter().filter(|sent| sent.delivery == delivery && sent.delivered).count()
    }

    /// The first message that was confirmed and never delivered.
    pub fn false_receipt(&self) -> Option<(usize, &Sent)> {
        self.sent.iter().enumerate().find(|(_, sent)| sent.receipt == Some(true) && !sent.delivered)
    }

    /// Whether a reliable message that nothing could supersede was never delivered.
    pub fn has_loss(&self) -> bool {
        let certain = [Delivery::Reliable, Delivery::ReliableOrdered];
        self.sent.iter().any(|sent| certain.contains(&sent.delivery) && !sent.delivered)
    }

    /// What must hold once all is quiet.
    pub fn check(&self) {
        let mut superseded = HashSet::new();
        for (number, sent) in self.sent.iter().enumerate().rev() {
            let newest = superseded.insert((sent.channel, sent.key));
            let certain = matches!(sent.delivery, Delivery::Reliable | Delivery::ReliableOrdered);
            let is_latest = sent.delivery == Delivery::ReliableLatest && newest;
            let due = (certain || is_latest) && !sent.cancelled;
            assert!(sent.delivered || !due, "{:?} message {number} was lost", sent.delivery);
            assert_eq!(
                sent.receipt.is_some(),
                sent.wants_receipt,
                "the receipt of {:?} message {number}",
                sent.delivery
            );
            assert!(
                sent.receipt != Some(true) || sent.delivered,
                "a false receipt for {:?} message {number}",
                sent.delivery
            );
            assert!(sent.receipt != Some(false) || !due, "message {number} stayed unconfirmed");
        }
    }
}

/// One player, and the records of what went up and down.
pub struct Party {
    pub client: ClientId,
    pub player: PlayerId,
    pub up: Record,
    pub down: Record,
}

impl Party {
    pub fn join(sim: &mut Simulation, path: PathId, config: &Config) -> Party {
        let (client, player) = sim.join(path, config);
        Party { client, player, up: Record::default(), down: Record::default() }
    }

    /// Queues a message at the client if it goes `up`, or else at the server. Returns whether it was taken.
    pub fn send(
        &mut self,
        sim: &mut Simulation,
        up: bool,
        channel: (Channel, Delivery),
        how: (u32, usize, bool),
    ) -> bool {
        let ledger = if up { &mut self.up } else { &mut self.down };
        ledger.send(channel, how, |message| match up {
            true => sim.client(self.client).send_message(message),
            false => sim.server.sender().send_message(self.player, message),
        })
    }

    pub fn cancel(&mut self, sim: &mut Simulation, up: bool, channel: Channel) {
        let record = if up { &mut self.up } else { &mut self.down };
        record.sent.iter_mut().for_each(|sent| sent.cancelled |= sent.channel == channel);
        match up {
            true => sim.client(self.client).cancel(channel),
            false => sim.server.sender().cancel(self.player, channel),
        }
    }

    pub fn poll_client(&mut self, sim: &mut Simulation) {
        sim.client(self.client)
            .poll()
            .iter()
            .for_each(|event| note(event, &mut self.down, &mut self.up));
    }
}

pub fn poll_server(sim: &mut Simulation, parties: &mut [Party]) {
    for event in &sim.server.poll().unwrap() {
        let (Event::Message { player, .. }
        | Event::Receipt { player, .. }
        | Event::Writable { player, .. }) = event
        else {
            panic!("{event:?}")
        };
        let party = parties.iter_mut().find(|party| party.player == player).unwrap();
        note(event, &mut party.up, &mut party.down);
    }
}

pub fn note(event: Event<'_>, incoming: &mut Record, outgoing: &mut Record) {
    match event {
        Event::Message { channel, data, .. } => incoming.delivered(channel, data),
        Event::Receipt { tag, delivered, .. } => outgoing.receipt(tag, delivered),
        Event::Writable { .. } => {}
        other => panic!("{other:?}"),
    }
}

/// Runs until nothing is queued anywhere, then checks every record and that every pool is empty.
pub fn converge(sim: &mut Simulation, parties: &mut [Party]) {
    let mut quiet_rounds = 0;
    while quiet_rounds < 60 {
        sim.run(ms(50));
        poll_server(sim, parties);
        let mut queued = sim.stat("send_queue_bytes") as usize;
        for party in parties.iter_mut() {
            party.poll_client(sim);
            queued += CHANNELS
                .iter()
                .map(|(channel, _)| sim.client(party.client).queued(*channel))
                .sum::<usize>();
        }
        quiet_rounds = if queued == 0 { quiet_rounds + 1 } else { 0 };
        assert!(sim.elapsed() < secs(3600), "{queued} bytes are stuck");
    }
    parties.iter().for_each(|party| [&party.up, &party.down].into_iter().for_each(Record::check));
    sim.run(ms(1));
    let stats = sim.server.monitor().stats();
    let busy: Vec<_> =
        stats.gauges().filter(|(name, level)| *name != "players" && *level > 0).collect();
    assert_eq!((busy, stats.get("protocol_violations")), (vec![], Some(0)));
}

fn random_config(rng: &mut Rng) -> Config {
    let mut pick = |key, values: &[&'static str]| (key, *rng.choice(values).unwrap());
    let settings = [
        pick("congestion.algorithm", &["udt", "udt", "udt", "udt-classic"]),
        pick("network.max_datagram", &["508", "1200", "auto", "auto", "1452"]),
        pick("sorting.enabled", &["true", "true", "true", "false"]),
        pick("sorting.hold", &["0", "0", "5ms", "80ms"]),
        pick("threads.shards", &["1", "2", "3"]),
        pick("threads.receivers", &["1", "2"]),
        pick("threads.senders", &["1", "3"]),
        pick("threads.send_batch", &["1", "64"]),
        pick("limits.receive_window", &["16KiB", "4MiB"]),
        pick("limits.reliable_queue", &["8KiB", "4MiB"]),
        pick("limits.max_keys", &["2", "1024"]),
        pick("limits.inbox_memory", &["64KiB", "64MiB"]),
        pick("limits.fragment_memory", &["128KiB", "64MiB"]),
        pick("connection.timeout", &["30s"]),
    ];
    let spec = |index: usize, rng: &mut Rng| {
        ChannelSpec::new(CHANNELS[index].1).priority(rng.i8(-1..=1)).weight(rng.u8(1..9))
    };
    let config = config(&settings)
        .with_channel(CHANNELS[5].0, spec(5, rng))
        .with_channel(CHANNELS[6].0, spec(6, rng));
    starting_at(config, rng.choice([0, (1 << 22) - 50, (1 << 24) - 50, (1 << 32) - 50]).unwrap())
}

fn random_link(rng: &mut Rng, rtt: u64) -> String {
    let faults = [
        format!("jitter={}ms", rng.u32(..40)),
        format!("loss={}%,burst={}", rng.u32(..30), rng.u32(1..6)),
        format!(
            "reorder={}%,reorder_delay={}ms",
            rng.u32(..30),
            rng.choice([1, 3, 20, 200, 1500]).unwrap()
        ),
        format!("duplicate={}%", rng.u32(..20)),
        format!("corrupt={}%", rng.u32(..10)),
        format!("rate={}kbit,queue={}", rng.u32(200..20_000), rng.u32(3000..100_000)),
    ];
    let mut link: Vec<_> = faults.into_iter().filter(|_| rng.bool()).collect();
    let way = |rng: &mut Rng| rng.choice(["", "up.", "down."]).unwrap();
    // The slow links have short queues, or they would still be draining when the backlog is timed.
    let rarer = [
        format!("{}stall={}ms/{}ms", way(rng), rng.u32(1..300), rng.u32(300..1000)),
        format!("{}outage={}ms/{}ms", way(rng), rng.u32(1..300), rng.u32(300..1000)),
        format!(
            "queue=12000,{}rate={}kbit,swing={}",
            way(rng),
            rng.u32(500..20_000),
            rng.u32(2..12)
        ),
        format!("queue=12000,{}rate={}kbit", way(rng), rng.u32(50..500)),
    ];
    link.extend(rarer.into_iter().filter(|_| rng.u8(..5) == 0));
    link.extend(
        (rng.u8(..8) == 0).then(|| rng.choice(["loss=100%", "mtu=400"]).unwrap().to_owned()),
    );
    format!("rtt={rtt}ms,{}", link.join(","))
}

/// Perhaps gives either direction a size of its own, from the narrowest that must work.
fn narrow(sim: &mut Simulation, path: PathId, rng: &mut Rng) {
    for direction in [Direction::Up, Direction::Down] {
        if rng.u8(..3) == 0 {
            let mtu = [536, rng.usize(536..1500), rng.usize(536..1500)][rng.usize(..3)];
            sim.network.link(path, direction).spec.mtu.get_or_insert(mtu);
        }
    }
}

/// Panics if a guarantee is broken. Returns a digest of the run: when it ended, and how many
/// datagrams the server saw.
pub fn run(seed: u64) -> (Duration, u64) {
    let rng = &mut Rng::with_seed(seed);
    let (config, rtt) = (random_config(rng), rng.u64(..200));
    let (mut sim, clean) = (Simulation::new(seed, &config), format!("rtt={rtt}ms"));
    let path = sim.network.add_path(&clean);
    let mut parties: Vec<_> =
        (0..rng.usize(1..4)).map(|_| Party::join(&mut sim, path, &config)).collect();
    for _ in 0..rng.u32(1..5) {
        sim.network.change_path(path, &random_link(rng, rtt));
        narrow(&mut sim, path, rng);
        if rng.u8(..8) == 0 {
            let direction = rng.choice([Direction::Up, Direction::Down]).unwrap();
            sim.network.link(path, direction).spec.capacity = Some(cellular(rng.u64(..), 2));
        }
        sim.controller_stalled = rng.u8(..8) == 0;
        if rng.u8(..4) == 0 {
            sim.move_client(parties[0].client, ([127, 9, 9, rng.u8(..2)], rng.u16(1..)).into());
        }
        let polls = rng.choice([0.0, 0.2, 1.0]).unwrap();
        for _ in 0..rng.u32(1..30) {
            parties.iter_mut().for_each(|party| chatter(&mut sim, party, rng));
            sim.run(ms(rng.u64(..50)));
            if rng.f64() < polls {
                poll_server(&mut sim, &mut parties);
                parties.iter_mut().for_each(|party| party.poll_client(&mut sim));
            }
        }
        sim.run(ms(*rng.choice(&[0, 0, 0, 4000]).unwrap()));
    }
    sim.network.change_path(path, &clean);
    narrow(&mut sim, path, rng);
    sim.controller_stalled = false;
    let lifted = sim.elapsed();
    converge(&mut sim, &mut parties);
    let classic = config.get("congestion.algorithm").is_some_and(|it| it == "udt-classic");
    let took = sim.elapsed() - lifted;
    assert!(took < secs(if classic { 120 } else { 15 }), "the backlog took {took:?} to clear");
    (sim.elapsed(), sim.stat("datagrams_received"))
}

fn chatter(sim: &mut Simulation, party: &mut Party, rng: &mut Rng) {
    for _ in 0..rng.u32(..8) {
        let longest = rng.choice([50, 50, 50, 50, 50, 50, 1300, 1300, 4000, 30_000]).unwrap();
        let (channel, how) =
            (rng.choice(CHANNELS).unwrap(), (rng.u32(..4), rng.usize(8..longest), rng.bool()));
        match rng.u8(..60) {
            0 => party.cancel(sim, rng.bool(), channel.0),
            _ => _ = party.send(sim, rng.bool(), channel, how),
        }
    }
    sim.flush_client(party.client);
    sim.server.flush();
}
