//! One address that takes many slots. These addresses exist only in the simulation.

use std::net::IpAddr;

use drumfire::Refusal;

use super::*;

const FULL: Result<(), Reason> = Err(Reason::Refused(Refusal::Full));

/// The address of the client with this number.
type IpOf = fn(u16) -> String;

fn dial(sim: &mut Simulation, path: PathId, ip: IpAddr, port: u16) -> ClientId {
    let client = sim.add_client(path, &Config::default());
    sim.move_client(client, (ip, port).into());
    client
}

/// Has so many clients join at once, and returns those who got in.
fn rush(sim: &mut Simulation, path: PathId, count: u16, ip: IpOf) -> Vec<ClientId> {
    let mut clients: Vec<_> =
        (1..=count).map(|n| dial(sim, path, ip(n).parse().unwrap(), n)).collect();
    sim.run(4 * SECOND);
    clients.retain(|client| sim.client(*client).is_connected());
    clients
}

fn join_from(sim: &mut Simulation, path: PathId, ip: &str, port: u16) -> Result<(), Reason> {
    let client = dial(sim, path, ip.parse().unwrap(), port);
    outcome(sim, client)
}

#[test]
fn an_address_with_many_slots_cannot_take_the_last_quarter() {
    let (mut sim, path) =
        start(&config(&[("limits.max_players", "1000"), ("threads.shards", "3")]));
    let crowd = rush(&mut sim, path, 1000, |_| "192.0.2.1".into());
    assert_eq!(crowd.len(), 750);
    assert_eq!(join_from(&mut sim, path, "::ffff:192.0.2.1", 5000), FULL);
    assert_eq!(rush(&mut sim, path, 300, |n| format!("198.51.100.{}", n % 10)).len(), 250);

    // The last quarter is still in use when the first address has come down to its share.
    crowd[64..].iter().for_each(|client| sim.close_client(*client));
    sim.run(SECOND);
    assert_eq!(rush(&mut sim, path, 500, |n| format!("203.0.113.{}", n % 50)).len(), 500);
    assert_eq!(join_from(&mut sim, path, "192.0.2.1", 5001), Ok(()));
    assert_eq!(join_from(&mut sim, path, "192.0.2.1", 5002), FULL);
}

#[test]
fn a_classroom_can_fill_a_small_server() {
    let (mut sim, path) = start(&config(&[("limits.max_players", "60")]));
    assert_eq!(rush(&mut sim, path, 70, |_| "192.0.2.1".into()).len(), 60);
}

#[test]
fn an_ipv6_network_is_one_address_and_loopback_and_proxies_are_exempt() {
    let cases: [(&str, IpOf, usize); 6] = [
        ("10", |n| format!("2001:db8::{n:x}"), 30),
        ("10", |n| format!("2001:db8:0:{n:x}::1"), 40),
        ("10", |_| "127.0.0.1".into(), 40),
        ("10", |_| "::ffff:127.0.0.1".into(), 40),
        ("10", |_| "::1".into(), 40),
        ("off", |_| "192.0.2.1".into(), 40),
    ];
    for (setting, ip, expected) in cases {
        let (mut sim, path) = start(&config(&[
            ("limits.max_players", "40"),
            ("limits.players_per_address", setting),
        ]));
        assert_eq!(rush(&mut sim, path, 50, ip).len(), expected, "{}", ip(1));
    }
}
