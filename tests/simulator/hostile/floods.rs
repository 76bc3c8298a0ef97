//! Handshakes that nobody means to finish.

use drumfire::{Event, Refusal};
use drumfire_proto::connection::Side;
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::wire::handshake::{Cookie, Handshake, Nonce, Step};

use super::*;

fn datagram(nonce: Nonce, step: Step<'_>, size: usize) -> Vec<u8> {
    let mut datagram = Vec::new();
    Handshake { nonce, step }.write(&mut datagram, size);
    datagram
}

fn hello(protocol: &ProtocolConfig) -> Step<'static> {
    Step::Hello { identity: protocol.identity, ticketed: false }
}

/// A sound open initiate, whose ephemeral key costs the sender nothing.
fn initiate(protocol: &ProtocolConfig, nonce: Nonce, cookie: Cookie, size: usize) -> Vec<u8> {
    let mut noise = vec![9; 32];
    protocol.parameters.write(&mut noise);
    let step = Step::Initiate { identity: protocol.identity, cookie, ticket: &[], noise: &noise };
    datagram(nonce, step, size)
}

/// Follows each cookie with an initiate, and then never says another word.
fn take_up_cookies(sim: &mut Simulation, protocol: &ProtocolConfig, answers: &Recording) {
    for (address, answer) in answers.take() {
        if let Some(Handshake { nonce, step: Step::Cookie { cookie, .. } }) =
            Handshake::read(&answer)
        {
            sim.inject(address, &initiate(protocol, nonce, cookie, 1200));
        }
    }
}

/// Starts so many handshakes, spread over so many hosts, and runs for a millisecond.
fn abandon(sim: &mut Simulation, numbers: std::ops::Range<u32>, hosts: u32, answers: &Recording) {
    let protocol = &ProtocolConfig::new(&Config::default(), Side::Server).unwrap();
    for number in numbers {
        let nonce = u128::from(number).to_le_bytes();
        sim.inject(stranger(number % hosts), &datagram(nonce, hello(protocol), 64));
    }
    sim.run(MS);
    take_up_cookies(sim, protocol, answers);
}

/// Each kind of pre-handshake packet comes from an address that never answers.
#[test]
fn an_unproven_address_gets_no_more_than_it_sent_nothing_twice_and_no_state() {
    let protocol = &ProtocolConfig::new(&Config::default(), Side::Server).unwrap();
    let kinds = [
        datagram([1; 16], hello(protocol), 0),
        datagram([1; 16], Step::ForeignHello, 0),
        datagram([1; 16], Step::Cookie { cookie: [2; 20], max_datagram: 1200 }, 0),
        initiate(protocol, [1; 16], [0; 20], 0),
        datagram([1; 16], Step::Accept { noise: &[3; 100] }, 0),
        datagram([1; 16], Step::Refuse(Refusal::Full), 0),
        vec![3; 8],
    ];
    for refusing in [false, true] {
        let (mut sim, _) = start(&Config::default());
        let (answers, mut answered) = (Recording::of_answers_to_strangers(&mut sim), 0);
        refusing.then(|| sim.server.drain());
        for (kind, size) in kinds.iter().flat_map(|kind| (0..=1453).map(move |size| (kind, size))) {
            let mut question = kind.clone();
            question.resize(size, 0);
            sim.inject(stranger(0), &question);
            sim.run(MS);
            let answers = answers.take();
            assert!(answers.len() <= 1 && answers.iter().all(|(_, it)| it.len() <= size));
            answered += answers.len();
        }
        assert_eq!(answered, 2 * (64..=1452).count(), "only the two hellos have an answer");
        assert_nothing_is_held(&mut sim);
        sim.run(60 * SECOND);
        assert_eq!((answers.take().len(), sim.stat("handshakes")), (0, 0));
    }
}

/// The same for an address that has taken a cookie, and then falls silent.
#[test]
fn an_accept_is_no_longer_than_its_initiate_and_is_never_resent() {
    let protocol = &ProtocolConfig::new(&Config::default(), Side::Server).unwrap();
    let (mut sim, _) = start(&Config::default());
    let answers = Recording::of_answers_to_strangers(&mut sim);
    sim.inject(stranger(0), &datagram([1; 16], hello(protocol), 64));
    sim.run(MS);
    let answer = answers.take().remove(0).1;
    let Step::Cookie { cookie, .. } = Handshake::read(&answer).unwrap().step else { panic!() };
    // Its transport parameters claim 1,200 bytes, whatever its size.
    for (size, expected) in [(508, &[][..]), (1200, &[1200]), (508, &[]), (1200, &[1200])] {
        sim.inject(stranger(0), &initiate(protocol, [1; 16], cookie, size));
        sim.run(SECOND);
        assert_eq!(answers.take().iter().map(|it| it.1.len()).collect::<Vec<_>>(), expected);
    }
    sim.run(60 * SECOND);
    assert_eq!((answers.take().len(), sim.stat("handshakes_abandoned")), (0, 1));
    assert_nothing_is_held(&mut sim);
}

const RATION: (&str, &str) = ("limits.handshakes_per_second", "2000");

/// Each of the players sends an input every 100 ms. Whatever else goes on, every input must be
/// with the game within the path's delay and the gather time, and key exchanges must keep to
/// their ration, since each takes a shard from its players.
struct Match {
    sim: Simulation,
    playing: Vec<ClientId>,
    in_flight: std::collections::VecDeque<std::time::Instant>,
    joined: usize,
}

impl Match {
    fn play(&mut self, millis: u32, mut millisecond: impl FnMut(&mut Simulation, u32)) {
        let Match { sim, playing, in_flight, joined } = self;
        let mut exchanges = sim.stat("handshakes");
        for now in 0..millis {
            for client in playing.iter().skip(now as usize % 100).step_by(100) {
                sim.client_send(*client, Channel::SEQUENCED, b"input").unwrap();
                in_flight.push_back(sim.now());
            }
            millisecond(sim, now);
            for event in &sim.server.poll().unwrap() {
                match event {
                    Event::Message { .. } => _ = in_flight.pop_front(),
                    Event::Connected { .. } => *joined += 1,
                    other => panic!("{other:?} during the match"),
                }
            }
            assert!(in_flight.front().is_none_or(|sent| sim.now() - *sent <= RTT / 2 + 2 * MS));
            if now % 10 == 9 {
                let before = std::mem::replace(&mut exchanges, sim.stat("handshakes"));
                assert!(exchanges - before <= 20 + 2 * 5, "{} in 10 ms", exchanges - before);
            }
        }
    }
}

/// With 1,000 playing: 100,000 abandoned handshakes, a rush of real joins, then all leave at once.
#[test]
fn a_flood_of_handshakes_keeps_out_no_real_join_and_delays_no_player() {
    let (mut sim, path) =
        start(&config(&[("threads.shards", "2"), ("limits.pending_handshakes", "2048"), RATION]));
    let (playing, _) = crowd(&mut sim, path, 1000);
    let answers = Recording::of_answers_to_strangers(&mut sim);
    let mut game = Match { sim, playing, in_flight: Default::default(), joined: 0 };
    game.play(2000, |sim, now| abandon(sim, now * 50..(now + 1) * 50, 100_000, &answers));
    assert!(game.sim.stat("refusals") > 90_000 && game.sim.stat("handshakes_abandoned") > 1000);
    assert!((2048..=2048 + 1000).contains(&game.sim.stat("pending_handshakes")));

    let rush: Vec<_> = (0..1000).map(|_| game.sim.add_client(path, &Config::default())).collect();
    game.play(2000, |sim, _| sim.run(MS));
    assert_eq!(game.joined, 1000);

    let (mut sim, everyone) = (game.sim, [game.playing, rush].concat());
    everyone.iter().for_each(|client| sim.close_client(*client));
    sim.run(5 * RTT);
    let left = |seen: &Seen| matches!(seen, Seen::Disconnected(_, Reason::ClosedByPeer { .. }));
    assert_eq!(poll(&mut sim).into_iter().filter(left).count(), 2000);
    sim.run(10 * SECOND);
    assert_nothing_is_held(&mut sim);
}

/// The real joins come together in the middle of the flood, which is 25 times the ration.
#[test]
fn a_flood_of_handshakes_from_a_few_hosts_leaves_room_for_others() {
    for hosts in [1, 10] {
        let (mut sim, path) = start(&config(&[RATION]));
        let answers = Recording::of_answers_to_strangers(&mut sim);
        for now in 0..2000 {
            if now == 1000 {
                (0..20).for_each(|_| _ = sim.add_client(path, &Config::default()));
            }
            abandon(&mut sim, now * 50..(now + 1) * 50, hosts, &answers);
        }
        assert!(sim.stat("refusals") > 90_000);
        assert_eq!(sim.stat("joins"), 20, "beside {hosts} hosts");
    }
}

/// The flood asks for forty times the key exchanges that the CPU has time for.
#[test]
fn with_no_ration_a_flood_of_handshakes_leaves_room_for_others() {
    let (mut sim, path) = start(&Config::default());
    let answers = Recording::of_answers_to_strangers(&mut sim);
    sim.processor.datagram_cost = Duration::from_micros(4);
    for now in 0..4000 {
        if now == 500 {
            (0..20).for_each(|_| _ = sim.add_client(path, &Config::default()));
        }
        abandon(&mut sim, now * 50..(now + 1) * 50, 10, &answers);
    }
    let [refusals, exchanges, joins] = sim.stats(["refusals", "handshakes", "joins"]);
    assert!(refusals > 5 * exchanges && joins == 20, "{refusals}, {exchanges}, {joins}");
}
