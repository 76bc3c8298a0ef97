//! The library on wildcard addresses and on a network that changes under it. Each test runs in a
//! network namespace of its own, which takes Linux, `unshare`, `ip` and `tc`: `.ci/namespace` runs them.

mod addresses;
mod mounts;
mod slow_links;
mod xdp;
mod xdp_rings;

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use drumfire::{Channel, Client, Config, Server};
use drumfire_tests::harness::*;

fn in_namespace(test: impl FnOnce()) {
    in_namespace_with(&[], test);
}

fn each_backend_in_namespace(test: impl Fn(&Config)) {
    in_namespace(|| each_backend(test));
}

/// `variables` are `NAME=VALUE`, for the test's environment.
fn in_namespace_with(variables: &[&str], test: impl FnOnce()) {
    alone(&[&["unshare", "--map-root-user", "--net", "env"], variables].concat(), || {
        ip("link set lo up");
        test();
    });
}

fn run(program: &str, arguments: &str) {
    assert!(Command::new(program).args(arguments.split(' ')).status().unwrap().success());
}

fn ip(arguments: &str) {
    run("ip", arguments);
}

/// One of the kernel's counts for IPv4.
fn snmp_counter(protocol: &str, name: &str) -> u64 {
    let table = std::fs::read_to_string("/proc/net/snmp").unwrap();
    let mut rows = table
        .lines()
        .filter(|it| it.split(':').next() == Some(protocol))
        .map(str::split_whitespace);
    let mut columns = rows.next().unwrap().zip(rows.next().unwrap());
    columns.find(|(heading, _)| *heading == name).unwrap().1.parse().unwrap()
}

/// Connects through each address, and checks the address that the game is shown.
fn all_connect(config: &Config, ips: &[&str]) {
    let mut server = Server::bind("[::]:0", with(config, &[("threads.receivers", "2")])).unwrap();
    for ip in ips {
        let mut client =
            Client::connect((*ip, server.local_addr().port()), config.clone()).unwrap();
        let [Seen::Connected(player, join)] = &server.take(1)[..] else { panic!("not connected") };
        assert_eq!(join.address().ip().to_string(), *ip);
        server.send(*player, Channel::ORDERED, &numbered(1, 50_000)).unwrap();
        server.flush();
        assert_eq!(numbers(&client.take(2), Channel::ORDERED), [1]);
        drop(client);
        server.take(1);
    }
}

/// IPv4 and IPv6 players come to one port; then the host has IPv6 turned off.
#[test]
fn one_port_takes_both_ip_versions_or_ipv4_alone() {
    in_namespace(|| {
        each_backend(|config| all_connect(config, &["127.0.0.1", "::1"]));
        ip("address del ::1/128 dev lo");
        each_backend(|config| {
            all_connect(config, &["127.0.0.1"]);
            let server = Server::bind("[::]:0", config.clone()).unwrap();
            let localhost = ["::1", "127.0.0.1"]
                .map(|ip| SocketAddr::new(ip.parse().unwrap(), server.local_addr().port()));
            Client::connect(&localhost[..], config.clone()).unwrap();
        });
    });
}

/// The server binds the wildcard, and a connected client talks to 127.0.0.2. Such a socket hears
/// nothing from any other address. The portable back end cannot choose a source address.
#[test]
fn every_reply_comes_from_the_address_that_was_dialled() {
    in_namespace(|| {
        ip("address add fd00::2/128 dev lo nodad");
        let config = &Config::default();
        let cases = [
            ("0.0.0.0:0", "127.0.0.1", "127.0.0.2"),
            ("[::]:0", "127.0.0.1", "127.0.0.2"),
            ("[::]:0", "::1", "fd00::2"),
        ];
        for (wildcard, from, dialled) in cases {
            let before = unwanted_datagrams();
            let mut server = Server::bind(wildcard, config.clone()).unwrap();
            let address = SocketAddr::new(dialled.parse().unwrap(), server.local_addr().port());
            let mut crowd = Crowd::new(Crowd::socket(from), address);
            crowd.socket.connect(address).unwrap();
            let player = crowd.join(1, &mut server, config)[0];
            server.send(player, Channel::ORDERED, &numbered(1, 30_000)).unwrap();
            server.sender().close(player, 0, "");
            server.flush();
            assert_eq!(numbers(&crowd.take(2), Channel::ORDERED), [1]);
            assert_eq!(unwanted_datagrams(), before);
        }
    });
}

/// The kernel's counts, for IPv4 and IPv6, of datagrams that found no socket willing to take them.
fn unwanted_datagrams() -> [u64; 2] {
    [("snmp", "Udp: ", 2), ("snmp6", "Udp6NoPorts", 1)].map(|(file, start, column)| {
        let table = std::fs::read_to_string(format!("/proc/net/{file}")).unwrap();
        let line = table.lines().rfind(|line| line.starts_with(start)).unwrap();
        line.split_whitespace().nth(column).unwrap().parse().unwrap()
    })
}

/// Half the players die with their network, so that socket errors arrive in mid-batch.
#[test]
fn errors_in_mid_batch_spare_the_rest_and_are_logged_once() {
    in_namespace(|| {
        let log = Arc::new(Mutex::new(Vec::new()));
        let lines = log.clone();
        capture_log(move |line| lines.lock().unwrap().push(line));
        each_backend(|config| {
            ip("address add 10.0.0.1/32 dev lo");
            let settings = [("connection.close_deadline", "0"), ("threads.senders", "1")];
            let mut server = Server::bind("0.0.0.0:0", with(config, &settings)).unwrap();
            let (address, began) =
                (([127, 0, 0, 1], server.local_addr().port()).into(), Instant::now());
            let mut crowds =
                ["10.0.0.1", "127.0.0.1"].map(|ip| Crowd::new(Crowd::socket(ip), address));
            (0..20).for_each(|n| _ = crowds[n % 2].join(1, &mut server, config));
            ip("address del 10.0.0.1/32 dev lo");
            for number in 0..20 {
                // Nothing sends these again, so each must get past the error before it.
                server.broadcast(Channel::UNRELIABLE, &numbered(number, 100)).unwrap();
                server.flush();
                assert_eq!(numbers(&crowds[1].take(10), Channel::UNRELIABLE), [number; 10]);
            }
            eventually("each is counted", || stat(&server, "dropped_send_error") >= 200);
            drop((crowds, server));
            let lines = std::mem::take(&mut *log.lock().unwrap());
            let warnings = lines.iter().filter(|line| line.contains("refused to send")).count();
            assert!((1..=1 + began.elapsed().as_secs() / 10).contains(&(warnings as u64)));
        });
    });
}
