//! Unreliable fragmentation, checked against what was really put on the wire and what really came.
//!
//! One test sends 100,000 messages of every size through loss, duplication, reordering and outages. None
//! may be corrupt, exactly those whose pieces all came in time are delivered, and the memory must return.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use drumfire::simulator::{ClientId, Fate, Simulation, base_protocol};
use drumfire::{Channel, Config, Event, SendError};
use drumfire_proto::link_model::Link;
use drumfire_proto::time::Time;
use drumfire_tests::scenarios::swarm::CHANNELS;
use drumfire_tests::scenarios::{Steps, config, ms, number_of, numbered, pair_on, secs, server_on};
use rayon::prelude::*;

/// The limit that `send` names for a message that is too long.
pub fn limit_in(sent: Result<(), SendError>) -> usize {
    match sent {
        Err(error @ SendError::TooLarge { limit, .. })
            if error.to_string().contains(&limit.to_string()) =>
        {
            limit
        }
        other => panic!("{other:?}"),
    }
}

/// What is known of one message: how many pieces left, and when each first arrived.
#[derive(Default)]
struct Pieces {
    sent: usize,
    abandoned: bool,
    arrived: BTreeMap<usize, Time>,
}

impl Pieces {
    fn came_in_time(&self) -> bool {
        let times = self.arrived.values();
        let complete = !self.abandoned && self.arrived.len() == self.sent;
        complete && *times.clone().max().unwrap() - *times.min().unwrap() < secs(1)
    }
}

/// Drives the client by hand, one message at a time, so as to know which datagrams are whose pieces.
fn transmit(
    sim: &mut Simulation,
    client: ClientId,
    link: &mut Link<Option<(usize, usize)>>,
    messages: &mut [Pieces],
) {
    let (instant, now, mut datagram) = (sim.now(), Time::ZERO + sim.elapsed(), Vec::new());
    let client = sim.client(client);
    let counts = |client: &drumfire::ThreadlessClient| {
        ["fragments_sent", "fragmented_abandoned", "messages_expired"]
            .map(|name| client.counter(name).unwrap())
    };
    loop {
        let before = counts(client);
        let sent = client.transmit(instant, &mut datagram);
        let (after, number) = (counts(client), messages.len() - 1);
        messages[number].abandoned |= after[1..] != before[1..];
        if !sent {
            return;
        }
        let piece = (after[0] > before[0]).then_some((number, messages[number].sent));
        messages[number].sent += usize::from(piece.is_some());
        link.send(now, &std::mem::take(&mut datagram), piece);
    }
}

/// Returns how many of `count` messages were delivered.
fn carry(seed: u64, count: usize) -> usize {
    let max_datagram = [508, 1200][seed as usize % 2];
    let config = config(&[
        ("limits.player_fragment_memory", "16MiB"),
        ("network.max_datagram", &max_datagram.to_string()),
    ]);
    let (mut sim, mut rng) = (Simulation::new(seed, &config), fastrand::Rng::with_seed(seed));
    let path = sim.network.add_path("");
    // Parity would deliver messages whose pieces did not all come.
    let (client, _) = sim.join(path, &base_protocol(config.clone()));
    let longest = limit_in(sim.client(client).send(Channel::UNRELIABLE, &[0; 100_000]));
    let answers = Rc::new(RefCell::new(Vec::new()));
    let tapped = answers.clone();
    sim.freeze(client, true);
    sim.network.tap(move |it| (tapped.borrow_mut().push(it.datagram.to_vec()), Fate::Drop).1);

    let mut link = Link::new("rtt=2ms,duplicate=3%,reorder=2%".parse().unwrap(), seed);
    let (mut messages, mut delivered, mut idle_rounds) = (Vec::<Pieces>::new(), BTreeSet::new(), 0);
    while idle_rounds < 1000 {
        link.spec.reorder_delay = ms(rng.choice([1, 40, 900, 1100, 1600]).unwrap());
        link.spec.loss = if sim.elapsed().as_millis() % 20_000 > 18_700 { 1.0 } else { 0.01 };
        let instant = sim.now();
        answers
            .take()
            .iter_mut()
            .for_each(|datagram| sim.client(client).receive(datagram, instant));
        if sim.client(client).queued(Channel::UNRELIABLE) == 0 && messages.len() < count {
            let len = rng.usize(
                max_datagram - 26..=if messages.len() % 32 == 0 {
                    longest
                } else {
                    4 * max_datagram
                },
            );
            sim.client_send(client, Channel::UNRELIABLE, &numbered(messages.len() as u64, len))
                .unwrap();
            messages.push(Pieces::default());
        }
        idle_rounds += usize::from(messages.len() == count);
        transmit(&mut sim, client, &mut link, &mut messages);
        let now = Time::ZERO + sim.elapsed();
        while let Some((_, datagram, piece)) = link.receive(now) {
            piece.into_iter().for_each(|(message, piece)| {
                _ = messages[message].arrived.entry(piece).or_insert(now)
            });
            sim.inject(sim.address(client), &datagram);
        }
        sim.run(ms(5));
        sim.client(client).poll();
        for event in &sim.server.poll().unwrap() {
            let Event::Message { data, .. } = event else { panic!("{event:?}") };
            assert!(delivered.insert(number_of(data) as usize));
        }
    }
    let due: BTreeSet<_> = (0..count).filter(|number| messages[*number].came_in_time()).collect();
    assert_eq!(delivered.symmetric_difference(&due).copied().collect::<Vec<_>>(), [0usize; 0]);
    assert_eq!(sim.stat("fragment_bytes"), 0);
    due.len()
}

#[test]
fn exactly_the_messages_whose_pieces_all_came_in_time_are_delivered() {
    let delivered: usize = (0..8).into_par_iter().map(|seed| carry(seed, 12_500)).sum();
    println!("{delivered} of 100000 delivered");
    assert!((85_000..98_000).contains(&delivered), "the faults should spoil some, and not most");
}

/// Field fault: a message just at a size limit breaks once an acknowledgement rides with it.
#[test]
fn every_size_is_delivered_or_refused_and_no_datagram_is_over_the_limit() {
    let cases = [508, 1200, 1452]
        .into_par_iter()
        .flat_map(|size| CHANNELS[..5].par_iter().map(move |it| (size, it.0)));
    cases.for_each(|(max_datagram, channel)| {
        let config = config(&[
            ("network.max_datagram", &max_datagram.to_string()),
            ("limits.message_to_client", "100000"),
        ]);
        let (mut sim, _, client, player) = pair_on(1, &config, "");
        sim.network.tap(move |it| (assert!(it.datagram.len() <= max_datagram), Fate::Pass).1);
        let longest = limit_in(sim.server.send(player, channel, &[0; 100_001]));
        assert_eq!(limit_in(sim.server.send(player, channel, &vec![0; longest + 1])), longest);
        let pattern = numbered(1, longest);
        for len in (0..=3 * max_datagram).chain(16_380..16_390).chain(longest - 3..=longest) {
            sim.client_send(client, Channel::RELIABLE, b"to be acknowledged").unwrap();
            sim.run(ms(0));
            let message =
                drumfire::Message::new(channel, &pattern[..len]).key([0, u32::MAX][len % 2]);
            sim.server_queue(player, message);
            sim.server.flush();
            sim.run(ms(if len > 10_000 { 100 } else { 1 }));
            let frame = sim.client(client).poll();
            let arrived: Vec<_> = frame
                .iter()
                .map(|it| if let Event::Message { data, .. } = it { data } else { b"?" })
                .collect();
            assert!(arrived == [&pattern[..len]], "{len} bytes on {channel:?} at {max_datagram}");
            sim.server.poll().unwrap();
        }
    });
}

/// Field fault: many messages left one piece short.
#[test]
fn players_who_hoard_fragments_stay_within_the_budgets_and_leave_room_for_others() {
    let config = config(&[
        ("limits.fragment_memory", "512KiB"),
        ("limits.player_fragment_memory", "256KiB"),
    ]);
    let (mut sim, path) = server_on(1, &config, "");
    let fixed = &base_protocol(Config::default());
    let hoarders = [(); 4].map(|()| sim.join(path, fixed).0);
    let (honest, player) = sim.join(path, fixed);
    let honest_address = sim.address(honest);
    // The last piece of each of the hoarders' messages is the only one that is not full.
    sim.network.tap(move |it| {
        match it.address != honest_address && (300..1100).contains(&it.datagram.len()) {
            true => Fate::Drop,
            false => Fate::Pass,
        }
    });
    let (mut peak, mut delivered) = (0, 0);
    for round in 0..300 {
        hoarders
            .iter()
            .for_each(|client| _ = sim.client_send(*client, Channel::UNRELIABLE, &[0; 24_000]));
        sim.client_send(honest, Channel::UNRELIABLE, &numbered(round, 5000)).unwrap();
        sim.run(ms(10));
        peak = peak.max(sim.stat("fragment_bytes"));
        for event in &sim.server.poll().unwrap() {
            let Event::Message { player: from, data, .. } = event else { panic!("{event:?}") };
            delivered += u64::from(from == player && number_of(data) == round);
        }
    }
    assert!(
        (300 << 10..=512 << 10).contains(&peak) && sim.stat("fragments_rejected") > 0,
        "{peak}"
    );
    sim.run(secs(2));
    assert_eq!((delivered, sim.stat("fragment_bytes")), (300, 0));
}
