//! Honest joins that something disturbs half way.

use drumfire::TicketKey;
use drumfire_proto::wire::item::{Close, Item};

use super::*;

/// A server that takes tickets, with a client that has none and one that has.
fn each_kind(test: impl Fn(Simulation, PathId, &Config)) {
    let key = TicketKey::generate();

    for client in [Config::default(), ticketed(&key, 1)] {
        let (sim, path) = start(&tickets_optional(&key));
        test(sim, path, &client);
    }
}

/// A cookie is tied to the port, which a NAT may change. A restart of the server voids it too.
#[test]
fn a_join_whose_cookie_has_become_void_takes_a_new_one() {
    each_kind(|mut sim, path, config| {
        let client = sim.add_client(path, config);
        sim.network.tap(|it| if it.datagram.len() > 64 { Fate::Drop } else { Fate::Pass });
        sim.run(2 * RTT);
        sim.network.tap(|_| Fate::Pass);
        sim.move_client(client, stranger(0));
        sim.run(SECOND);
        assert_eq!(outcome(&mut sim, client), Ok(()));
        assert!(sim.stat("dropped_bad_cookie") > 0);
    });
}

/// Here a new cookie comes while the accept for the first is still on its way.
#[test]
fn a_slow_path_takes_no_more_round_trips_than_a_fast_one() {
    for millis in [700, 900, 1100, 1500, 2300] {
        each_kind(|mut sim, path, config| {
            sim.network.change_path(path, &format!("rtt={millis}ms"));
            sim.run(900 * MS);
            let client = sim.add_client(path, config);
            sim.run(3 * millis * MS);
            assert_eq!(outcome(&mut sim, client), Ok(()), "at {millis} ms");
            assert!(sim.stat("handshakes") <= 2 && sim.stat("joins") == 1);
        });
    }
}

/// Slots are reused, so one connection id in a thousand is that of an earlier handshake.
#[test]
fn no_handshake_is_forgotten_in_place_of_an_older_one_with_its_id() {
    let (mut sim, _) = start(&config(&[("limits.pending_handshakes", "3")]));
    let mut waiting = Rogue::half_open(&mut sim, stranger(0));
    for number in 1..3000 {
        let mut first =
            std::mem::replace(&mut waiting, Rogue::half_open(&mut sim, stranger(number)));
        first.send(&mut sim, Item::Close(Close { cause: 0, data_left: false, code: 0, text: b"" }));
        sim.run(2 * MS);
    }
    assert_eq!(sim.stats(["handshakes_abandoned", "leaves"]), [0, 2999]);
}
