//! Routes that are slow or narrow inside the host, where datagrams count against the socket's buffer.

use std::time::{Duration, Instant};

use drumfire::{Channel, Client, Config, PlayerId, Server};
use drumfire_tests::harness::*;

use crate::{each_backend_in_namespace, in_namespace, ip, run, snmp_counter};

/// Far longer than any call takes, and far shorter than a throttled socket takes to drain.
const STUCK: Duration = Duration::from_secs(2);
const SLOW: &str = "127.0.0.9";

/// Holds what goes to [`SLOW`] to 2 kB a second.
fn throttle() {
    run("tc", "qdisc add dev lo root handle 1: htb");
    run("tc", "class add dev lo parent 1: classid 1:1 htb rate 16kbit quantum 1500");
    run(
        "tc",
        &format!("filter add dev lo parent 1: protocol ip u32 match ip dst {SLOW} flowid 1:1"),
    );
}

fn unthrottle() {
    run("tc", "qdisc del dev lo root");
}

/// Queues a megabyte on a throttled route, and checks that another player's downloads stay prompt.
pub fn assert_not_held_up(
    server: &mut Server,
    (slow, slow_player): (&mut Crowd, PlayerId),
    (client, player): (&mut Client, PlayerId),
) {
    server.send(slow_player, Channel::ORDERED, &numbered(1, 1_000_000)).unwrap();
    for _ in 0..30 {
        let began = Instant::now();
        assert_eq!(slow.news(), []);
        download(server, player, client, 7, 50_000);
        assert!(began.elapsed() < STUCK, "a message took {:?}", began.elapsed());
        std::thread::sleep(10 * MOMENT);
    }
}

fn join_from_slow_address(server: &mut Server, config: &Config) -> (Crowd, PlayerId) {
    let mut crowd = Crowd::new(Crowd::socket(SLOW), server.local_addr());
    let player = crowd.join(1, server, config)[0];
    (crowd, player)
}

#[test]
fn a_client_whose_socket_is_full_never_blocks_and_loses_nothing() {
    each_backend_in_namespace(|config| {
        let mut server = Server::bind((SLOW, 0), config.clone()).unwrap();
        let (mut client, _) = join(&mut server, &with(config, &[("network.send_buffer", "4KiB")]));
        throttle();
        client.send(Channel::ORDERED, &numbered(1, 300_000)).unwrap();
        let tick = |client: &mut Client| {
            let began = Instant::now();
            let _ = client.send(Channel::UNRELIABLE, &numbered(2, 1000));
            client.flush();
            assert_eq!(client.news(), []);
            assert!(began.elapsed() < STUCK, "a tick took {:?}", began.elapsed());
        };
        eventually("stale messages expire in the connection", || {
            tick(&mut client);
            client.counter("messages_expired") > Some(50)
        });
        assert_eq!(client.counter("dropped_send_error"), Some(0));
        unthrottle();
        server.until(|seen| numbers(seen, Channel::ORDERED) == [1]);
    });
}

#[test]
fn a_client_whose_socket_stays_full_still_ends() {
    each_backend_in_namespace(|config| {
        let config = with(config, &[("connection.close_deadline", "200ms")]);
        let mut server = Server::bind((SLOW, 0), config.clone()).unwrap();
        let (mut client, _) = join(&mut server, &with(&config, &[("network.send_buffer", "4KiB")]));
        throttle();
        let began = Instant::now();
        client.send(Channel::ORDERED, &numbered(1, 300_000)).unwrap();
        drop(client);
        assert!(began.elapsed() < 3 * STUCK, "dropping it took {:?}", began.elapsed());
        unthrottle();
    });
}

#[test]
fn one_players_slow_route_holds_up_nobody_else() {
    each_backend_in_namespace(|config| {
        let settings = [("network.send_buffer", "32KiB"), ("threads.senders", "1")];
        let mut server = serve(&with(config, &settings));
        let (mut slow, slow_player) = join_from_slow_address(&mut server, config);
        let (mut client, player) = join(&mut server, config);
        // This opens the window wider than the socket's buffer.
        download(&mut server, slow_player, &mut slow, 7, 1_000_000);
        throttle();
        assert_not_held_up(&mut server, (&mut slow, slow_player), (&mut client, player));
        unthrottle();
        assert_eq!(numbers(&slow.take(1), Channel::ORDERED), [1]);
    });
}

/// The kernel counts a segmented run as one datagram.
#[test]
fn a_narrow_route_costs_no_player_segmentation_offload() {
    in_namespace(|| {
        ip(&format!("route add local {SLOW} dev lo table local mtu lock 1200"));
        let config = &with(&Config::default(), &[("threads.senders", "1")]);
        let mut server = serve(config);
        let (mut narrow, narrow_player) = join_from_slow_address(&mut server, config);
        let (mut client, player) = join(&mut server, config);
        download(&mut server, narrow_player, &mut narrow, 7, 200_000);
        assert_eq!(stats(&server, ["gso_fallbacks", "dropped_send_error"]), [0, 0]);

        let before = snmp_counter("Udp", "OutDatagrams");
        download(&mut server, player, &mut client, 7, 6_000_000);
        let runs = snmp_counter("Udp", "OutDatagrams") - before;
        assert!(runs < 4000, "5,000 datagrams and their acknowledgements took {runs} runs");
    });
}

/// If the kernel split a probe into IP fragments, the largest would pass.
#[test]
fn the_size_of_a_route_is_found_without_an_error() {
    in_namespace(|| {
        ip(&format!("route add local {SLOW} dev lo table local mtu lock 1400"));
        for backend in ["auto", "portable"] {
            let config = &with(&Config::default(), &[("network.backend", backend)]);
            let mut server = serve(config);
            let (mut client, player) = join_from_slow_address(&mut server, config);
            let found = (0..1000).any(|_| {
                download(&mut server, player, &mut client, 7, 20_000);
                std::thread::sleep(MOMENT);
                let size = server.sender().link(player).unwrap().datagram_size();
                assert!(size <= 1372, "{size}");
                size >= 1372 - 16
            });
            assert!(found, "with the {backend} back end");
            assert_eq!(stats(&server, ["gso_fallbacks", "dropped_send_error"]), [0, 0]);
        }
    });
}

#[test]
fn the_size_of_datagrams_follows_a_route_that_is_narrower_than_the_handshake() {
    in_namespace(|| {
        ip("link set lo mtu 1100");
        let fragments = || snmp_counter("Ip", "FragCreates");
        each_backend(|config| {
            let mut server = serve(config);
            let (mut client, player) = join(&mut server, config);
            // Each fits the first size, so none asks for a larger one.
            eventually("both ends have found the size", || {
                for number in 0..20 {
                    upload(&mut server, &mut client, number, 1100);
                    download(&mut server, player, &mut client, 7, 1100);
                }
                let sizes = [server.sender().link(player).unwrap(), client.link().unwrap()]
                    .map(|link| link.datagram_size());
                sizes.iter().all(|size| (1040..=1072).contains(size))
            });
            let before = fragments();
            download(&mut server, player, &mut client, 7, 1_000_000);
            assert_eq!(fragments(), before);

            // Here full datagrams pass all the while, in fragments, and must not vouch for their size.
            let (mut client, player) = join(&mut server, config);
            eventually("a download has found the size", || {
                download(&mut server, player, &mut client, 7, 5_000_000);
                server.sender().link(player).unwrap().datagram_size() <= 1072
            });
        });
    });
}
