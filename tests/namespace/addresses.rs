//! Networks that lack one IP version, and addresses that only the system can read.

use std::net::SocketAddr;

use drumfire::beacon::{Beacon, Region, ping};
use drumfire::{Config, Server};
use drumfire_tests::harness::*;

use crate::{each_backend_in_namespace, in_namespace, in_namespace_with, ip, run};

/// An IPv4 address, and what NAT64's well-known prefix makes of it.
const LITERAL: &str = "192.0.2.1";
const TRANSLATED: &str = "64:ff9b::c000:201";

/// Runs a test with a `getaddrinfo` that translates as Apple's does.
fn with_nat64(test: impl FnOnce()) {
    let name = std::thread::current().name().unwrap().replace(':', "-");
    let library = format!("{}/{name}.so", env!("CARGO_TARGET_TMPDIR"));
    if std::env::var_os("LD_PRELOAD").is_none_or(|loaded| loaded != *library) {
        run("cc", &format!("-shared -fPIC -o {library} namespace/nat64.c -ldl"));
    }
    in_namespace_with(&[&format!("LD_PRELOAD={library}")], test);
}

#[test]
fn a_player_who_loses_ipv6_goes_on_over_ipv4() {
    each_backend_in_namespace(|config| {
        ip("address add fd00::2/128 dev lo nodad");
        let mut server = Server::bind("[::]:0", config.clone()).unwrap();
        let addresses = ["fd00::2", "127.0.0.1"]
            .map(|ip| SocketAddr::new(ip.parse().unwrap(), server.local_addr().port()));
        let (mut client, player) = join_at(&addresses[..], &mut server, config);
        ip("address del fd00::2/128 dev lo");
        exchange(&mut server, player, &mut client);
        assert!(server.sender().address(player).unwrap().is_ipv4());
    });
}

#[test]
fn an_ipv4_literal_is_translated_where_the_system_does_so() {
    with_nat64(|| {
        ip(&format!("address add {TRANSLATED}/128 dev lo nodad"));
        let config = &Config::default();
        let mut server = Server::bind("[::]:0", config.clone()).unwrap();
        let address = format!("{LITERAL}:{}", server.local_addr().port());
        let (mut client, player) = join_at(address, &mut server, config);
        exchange(&mut server, player, &mut client);

        let beacon = Beacon::bind("[::]:0").unwrap();
        let ranking = ping(&[Region::new("here", LITERAL, beacon.local_addr().port())]);
        assert_eq!(ranking[0].failure(), None);
    });
}

#[test]
fn a_player_who_moves_to_a_network_with_nat64_goes_on() {
    with_nat64(|| {
        ip(&format!("address add {LITERAL}/32 dev lo"));
        let config = &Config::default();
        let mut server = Server::bind("[::]:0", config.clone()).unwrap();
        let (mut client, player) =
            join_at((LITERAL, server.local_addr().port()), &mut server, config);
        assert!(server.sender().address(player).unwrap().is_ipv4());
        ip(&format!("address del {LITERAL}/32 dev lo"));
        ip(&format!("address add {TRANSLATED}/128 dev lo nodad"));
        exchange(&mut server, player, &mut client);
    });
}

#[test]
fn a_link_local_address_may_name_its_interface() {
    in_namespace(|| {
        ip("address add fe80::1/64 dev lo nodad");
        each_backend(|config| {
            for bound in ["[::]:0", "[fe80::1%lo]:0"] {
                let mut server = Server::bind(bound, config.clone()).unwrap();
                let address = format!("[fe80::1%lo]:{}", server.local_addr().port());
                let (mut client, player) = join_at(&address, &mut server, config);
                exchange(&mut server, player, &mut client);
            }
        });
    });
}
