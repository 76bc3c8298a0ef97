//! A server that has lost its state says so, and nobody else can.

use drumfire::{ServerKey, TicketKey};

use super::*;

fn keyed() -> Config {
    Config::default().with_server_key(ServerKey::generate())
}

/// What a server that has never seen the client answers to this datagram.
fn answers(config: &Config, datagram: &[u8]) -> Vec<Vec<u8>> {
    let sent = Rc::default();
    let mut sim = start(3, config, &sent);
    sim.inject(CLIENT, datagram);
    sim.run(ms(5));
    sent.take()
}

#[test]
fn a_client_learns_within_two_seconds_that_the_server_restarted() {
    let habits: [fn(&mut Pair, u64); 4] = [
        |_, _| {},
        |pair, now| _ = (now % 16 == 0).then(|| pair.client_sends(Channel::SEQUENCED, b"input")),
        |pair, _| pair.client_sends(Channel::UNRELIABLE, &[0; 1100]),
        |pair, _| pair.client_sends(Channel::ORDERED, &[0; 3000]),
    ];
    for (habit, each) in habits.into_iter().enumerate() {
        for phase in (0..1000).step_by(190) {
            let server = keyed();
            let mut pair = Pair::new("rtt=100ms", &server, &Config::default());
            for now in 0..2000 + phase {
                each(&mut pair, now);
                pair.run(ms(1));
                drop(pair.sim.server.poll());
            }
            pair.client_sends(Channel::UNRELIABLE, b"last words");
            pair.run(ms(60));
            pair.restart(&server.with("threads.shards", 3).unwrap());
            let (reason, took) = pair.until_disconnected(each);
            assert!(took < secs(2), "{took:?} with habit {habit}, phase {phase}");
            assert_eq!(reason, Reason::Reset);
        }
    }
}

#[test]
fn a_ticket_key_serves_for_resets_too() {
    let key = TicketKey::generate();
    let client = ticketed(&key, 1);
    let server = Config::default().with_ticket_key(key);
    let mut pair = Pair::new("rtt=40ms", &server, &client);
    pair.restart(&server);
    let (_, took) = pair.until_disconnected(|_, _| {});
    assert!(took < secs(2), "{took:?}");
}

/// The slot that the client's id names has gone to a newcomer.
#[test]
fn a_client_is_reset_though_another_player_has_its_slot() {
    let server = keyed();
    let mut pair = Pair::new("rtt=40ms", &server, &Config::default());
    let (mut sim, path) = server_on(2, &server, "");
    sim.join(path, &Config::default());
    let sent = pair.from_server.clone();
    sim.network.tap(move |it| {
        sent.borrow_mut().extend((it.address == CLIENT).then(|| it.datagram.to_vec()));
        Fate::Pass
    });
    pair.sim = sim;
    let (_, took) = pair.until_disconnected(|_, _| {});
    assert!(took < secs(2), "{took:?}");
    assert_eq!(pair.sim.stat("players"), 1);
}

#[test]
fn a_server_with_another_key_resets_nobody() {
    let mut pair = Pair::new("rtt=40ms", &keyed(), &Config::default());
    pair.restart(&keyed());
    assert_eq!(pair.until_disconnected(|_, _| {}).0, Reason::TimedOut);
}

/// The server is out of reach all the while, so any reset that passed would end the connection.
#[test]
fn an_altered_or_stale_reset_is_ignored() {
    let server = keyed();
    let mut pair = Pair::new("rtt=40ms", &server, &Config::default());
    let mut stale = answers(&server, &pair.last_from_client).remove(0);
    for _ in 0..100 {
        pair.client_sends(Channel::UNRELIABLE, b"input");
        pair.run(ms(10));
    }
    pair.set_link("loss=100%");
    pair.client.receive(&mut stale, pair.client_now);
    let fresh = answers(&server, &pair.last_from_client).remove(0);
    for bit in 0..fresh.len() * 8 {
        let mut altered = fresh.clone();
        altered[bit / 8] ^= 1 << (bit % 8);
        pair.client.receive(&mut altered, pair.client_now);
    }
    pair.run(secs(3));
    pair.set_link("rtt=40ms");
    pair.assert_alive("");
}

/// The servers of a fleet share a key, and each takes the others' connections for lost ones.
#[test]
fn a_reset_from_another_server_of_the_fleet_ends_no_live_connection() {
    let server = keyed();
    let mut pair = Pair::new("rtt=40ms,loss=5%", &server, &Config::default());
    for _ in 0..50 {
        let mut reset = answers(&server, &pair.last_from_client).remove(0);
        pair.client.receive(&mut reset, pair.client_now);
        pair.run(ms(130));
    }
    pair.assert_alive("");
}

#[test]
fn a_reset_is_smaller_than_what_provoked_it_and_provokes_nothing() {
    let server = keyed();
    for size in [0, 8, 23, 24, 25, 1200] {
        let resets = answers(&server, &vec![1; size]);
        assert_eq!(resets.len(), usize::from(size >= 24));
        assert!(resets.iter().all(|it| it.len() < size && answers(&server, it).is_empty()));
    }
}

#[test]
fn resets_are_limited_for_each_address_and_in_all() {
    for (hosts, allowed) in [(1, 4..=5), (100_000, 15_000..=22_000)] {
        let sent = Rc::default();
        let mut sim = start(1, &keyed().with("threads.shards", 2).unwrap(), &sent);
        for number in 0..100_000u32 {
            let from = (Ipv4Addr::from_bits(0x7f80_0000 + number % hosts), 4000).into();
            sim.inject(from, &[&[0, 0, 0, 0, (number % hosts) as u8][..], &[7; 19]].concat());
            (number % 100 == 99).then(|| sim.run(ms(1)));
        }
        let count = sent.take().len();
        assert!(allowed.contains(&count), "{count} to {hosts} hosts");
        assert_eq!(sim.stat("resets_sent"), count as u64);
    }
}
