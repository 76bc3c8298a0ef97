//! Handshakes on a path that flips bits.

use drumfire::simulator::SERVER;
use drumfire::{Refusal, ThreadlessClient, TicketKey};
use drumfire_proto::wire::handshake::{Handshake, Step};

use super::*;

#[test]
fn everyone_joins_though_one_datagram_in_twenty_is_damaged() {
    let key = TicketKey::generate();
    for seed in 0..20 {
        let (mut sim, path) = server_on(seed, &tickets_optional(&key), "rtt=20ms,corrupt=5%");
        let config = |n| if n % 2 == 0 { Config::default() } else { ticketed(&key, 1) };
        let clients: Vec<_> = (0..100).map(|n| sim.add_client(path, &config(n))).collect();
        sim.run(6 * SECOND);
        clients.into_iter().for_each(|it| assert_eq!(outcome(&mut sim, it), Ok(()), "seed {seed}"));
    }
}

/// Joins by hand, with `alter` seeing each datagram of either direction in turn.
fn join(
    sim: &mut Simulation,
    config: &Config,
    mut alter: impl FnMut(&mut Vec<u8>),
) -> Result<(), Reason> {
    let answers = Recording::of_answers_to_strangers(sim);
    let mut client = ThreadlessClient::new(SERVER, config, sim.now()).unwrap();
    loop {
        let mut datagram = Vec::new();
        while client.transmit(sim.now(), &mut datagram) {
            alter(&mut datagram);
            sim.inject(stranger(0), &std::mem::take(&mut datagram));
        }
        sim.run(RTT);
        for (_, mut answer) in answers.take() {
            alter(&mut answer);
            client.receive(&mut answer, sim.now());
        }
        match seen(&client.poll()).pop() {
            Some(Seen::Disconnected(_, reason)) => return Err(reason),
            Some(_) => return Ok(()),
            None => {}
        }
    }
}

/// Makes an answer what it would be from a server that adds no check.
fn strip_check(datagram: &mut Vec<u8>) {
    match Handshake::read(datagram).map(|it| it.step) {
        Some(Step::Refuse(_)) => datagram.truncate(19),
        Some(Step::Cookie { .. }) => datagram.truncate(40),
        _ => {}
    }
}

/// One bit of each of the first bytes of the hello, the cookie, the initiate and the accept.
#[test]
fn no_damage_to_one_handshake_datagram_fails_a_join_with_or_without_checks() {
    let key = TicketKey::generate();
    let server = tickets_optional(&key);
    for (checks, ticket, turn) in (0..16).map(|n| (n & 1 == 0, n & 2 == 0, n >> 2)) {
        let (mut sim, _) = start(&server);
        for byte in 0..[64, 40, 120, 40][turn] {
            let (config, mut count) =
                (if ticket { ticketed(&key, 1) } else { Config::default() }, 0);
            let outcome = join(&mut sim, &config, |datagram| {
                (!checks).then(|| strip_check(datagram));
                if count == turn && datagram[0] >= 0x80 {
                    datagram[byte] ^= 1;
                }
                if datagram[0] >= 0x80 {
                    count += 1;
                }
            });
            assert_eq!(outcome, Ok(()), "datagram {turn}, byte {byte}, {checks}, {ticket}");
        }
    }
}

#[test]
fn a_true_refusal_arrives_unchanged_and_soon_with_or_without_checks() {
    for (checks, bit) in (0..16).map(|n| (n < 8, n % 8)) {
        let (mut sim, _) = start(&Config::default());
        sim.server.drain();
        let mut damage = Some(1 << bit);
        let outcome = join(&mut sim, &Config::default(), |datagram| {
            (!checks).then(|| strip_check(datagram));
            if datagram[1] == 5 {
                datagram[18] ^= damage.take().unwrap_or(0);
            }
        });
        assert_eq!(outcome, Err(Reason::Refused(Refusal::Draining)));
        assert!(sim.elapsed() < SECOND / 2);
    }
}
