//! A ticket lets its owner in once, and nobody else at all.

use std::time::SystemTime;

use drumfire::{Pass, Refusal, Ticket, TicketKey};

use super::*;

/// In a pass's text, the secret and then the sealed ticket follow the label.
const LABEL: usize = "drumfire-ticket-1-".len();

fn server(keys: &[&TicketKey]) -> (Simulation, PathId) {
    let settings = [
        ("tickets.required", "true"),
        ("tickets.audience", "eu-1"),
        ("threads.receivers", "3"),
        ("threads.shards", "4"),
    ];
    start(
        &keys.iter().fold(config(&settings), |config, key| config.with_ticket_key((*key).clone())),
    )
}

/// Virtual time starts at the wall clock, and a test that runs slowly leaves it behind.
fn ticket(audience: &str, seconds: u32) -> Ticket {
    Ticket::new(42, audience, SystemTime::now() + seconds * SECOND)
}

fn bearing(pass: &Pass) -> Config {
    Config::default().with_pass(pass.clone())
}

fn altered(pass: &Pass, digit: usize) -> Pass {
    let mut text = pass.reveal().into_bytes();
    text[LABEL + digit] = if text[LABEL + digit] == b'0' { b'1' } else { b'0' };
    String::from_utf8(text).unwrap().parse().unwrap()
}

fn refused(refusal: Refusal) -> Result<(), Reason> {
    Err(Reason::Refused(refusal))
}

#[test]
fn the_game_sees_what_the_backend_sealed() {
    let key = TicketKey::generate();
    let longest = ticket("eu-1", 100).with_room(&"r".repeat(63)).with_data(&[7; 127]);
    let smallest_datagrams = [("network.max_datagram", "508")];
    let client = with(&bearing(&key.mint(&longest).unwrap()), &smallest_datagrams);
    let (mut sim, path) = server(&[&key]);
    assert_eq!(try_join(&mut sim, path, &client), Ok(()));
    assert!(
        matches!(&poll(&mut sim)[..], [Seen::Connected(_, it)] if it.ticket() == Some(&longest))
    );
}

/// Joining with a bad ticket, or with none.
#[test]
fn a_missing_expired_foreign_or_other_servers_ticket_is_refused_with_its_reason() {
    let key = TicketKey::generate();
    let (mut sim, path) = server(&[&key]);
    let mint = |key: &TicketKey, audience, seconds| {
        bearing(&key.mint(&ticket(audience, seconds)).unwrap())
    };
    let cases = [
        (Config::default(), Refusal::TicketRequired),
        (mint(&key, "eu-1", 10), Refusal::TicketExpired),
        (mint(&key, "eu-2", 1000), Refusal::TicketAudience),
        (mint(&key, "", 1000), Refusal::TicketAudience),
        (mint(&TicketKey::generate(), "eu-1", 1000), Refusal::TicketInvalid),
    ];
    sim.run(100 * SECOND);
    for (client, refusal) in cases {
        assert_eq!(try_join(&mut sim, path, &client), refused(refusal));
    }
    assert_eq!(sim.stats(["handshakes", "refusals", "joins"]), [0, 5, 0]);
}

#[test]
fn a_ticket_with_any_byte_altered_is_refused_and_the_true_one_still_works() {
    let key = TicketKey::generate();
    let pass = key.mint(&ticket("eu-1", 1000).with_room("a").with_data(b"b")).unwrap();
    let (mut sim, path) = server(&[&key]);
    for digit in (0..pass.reveal().len() - LABEL).step_by(2) {
        let outcome = try_join(&mut sim, path, &bearing(&altered(&pass, digit)));
        assert_eq!(outcome, refused(Refusal::TicketInvalid), "digit {digit}");
    }
    assert_eq!(try_join(&mut sim, path, &bearing(&pass)), Ok(()));
}

#[test]
fn a_ticket_works_once_across_shards_even_if_many_present_it_together() {
    let key = TicketKey::generate();
    let (mut sim, path) = server(&[&key]);
    for _ in 0..16 {
        let client = bearing(&key.mint(&ticket("eu-1", 1000)).unwrap());
        let rivals = [(); 6].map(|()| sim.add_client(path, &client));
        sim.run(RTT);
        let outcomes = rivals.map(|rival| outcome(&mut sim, rival));
        let count = |wanted| outcomes.iter().filter(|it| **it == wanted).count();
        assert_eq!([count(Ok(())), count(refused(Refusal::TicketUsed))], [1, 5]);
        assert_eq!(try_join(&mut sim, path, &client), refused(Refusal::TicketUsed));
    }
    assert_eq!(poll(&mut sim).len(), 16);
}

#[test]
fn a_ticket_stays_spent_after_its_player_has_gone_and_on_that_server_alone() {
    let key = TicketKey::generate();
    let client = bearing(&key.mint(&ticket("eu-1", 200)).unwrap());
    let (mut sim, path) = server(&[&key]);
    let (first, _) = sim.join(path, &client);
    sim.freeze(first, true);
    sim.run(60 * SECOND);
    assert_eq!(sim.stat("players"), 0);
    assert_eq!(try_join(&mut sim, path, &client), refused(Refusal::TicketUsed));
    sim.run(200 * SECOND);
    assert_eq!(try_join(&mut sim, path, &client), refused(Refusal::TicketExpired));

    let (mut sibling, path) = server(&[&key]);
    assert_eq!(try_join(&mut sibling, path, &client), Ok(()));
}

#[test]
fn keys_rotate_without_a_moment_when_a_current_ticket_fails() {
    let [old, new] = [(); 2].map(|()| TicketKey::generate());
    let invalid = refused(Refusal::TicketInvalid);
    let stages = [
        (vec![&old], [Ok(()), invalid.clone()]),
        (vec![&old, &new], [Ok(()), Ok(())]),
        (vec![&new], [invalid, Ok(())]),
    ];
    for (keys, expected) in stages {
        let (mut sim, path) = server(&keys);
        let passes = [&old, &new].map(|key| key.mint(&ticket("eu-1", 100)).unwrap());
        assert_eq!(passes.map(|pass| try_join(&mut sim, path, &bearing(&pass))), expected);
    }
}

/// The onlooker has the sealed ticket, which travels in clear, and is faster than its owner.
#[test]
fn an_onlooker_cannot_burn_a_ticket() {
    let key = TicketKey::generate();
    let pass = key.mint(&ticket("eu-1", 100)).unwrap();
    let (mut sim, path) = server(&[&key]);
    let slow = sim.network.add_path("rtt=600ms");
    let sent = Recording::start(&mut sim, Direction::Up, |_| true);
    let owner = sim.add_client(slow, &bearing(&pass));
    sim.run(610 * MS);
    let (address, initiate) = sent.take().pop().unwrap();

    let without_secret = bearing(&altered(&pass, 0));
    assert_eq!(try_join(&mut sim, path, &without_secret), refused(Refusal::TicketInvalid));
    sim.inject(stranger(0), &initiate);
    sim.inject(address, &initiate);
    sim.run(MS);
    assert_eq!(sim.stats(["dropped_bad_cookie", "joins"]), [1, 0]);
    sim.run(2 * SECOND);
    assert_eq!(outcome(&mut sim, owner), Ok(()));
}

#[test]
fn a_server_with_ticket_keys_wants_tickets_unless_it_is_told_otherwise() {
    let keyed = Config::default().with_ticket_key(TicketKey::generate());
    let required = Err(Reason::Refused(Refusal::TicketRequired));
    let optional = keyed.clone().with("tickets.required", "false").unwrap();
    for (server, expected) in [(keyed, required), (optional, Ok(())), (Config::default(), Ok(()))] {
        let (mut sim, path) = start(&server);
        let client = sim.add_client(path, &Config::default());
        assert_eq!(outcome(&mut sim, client), expected);
    }
}
