//! `drumfire beacon` and `serve --beacon`.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use drumfire::{Channel, Event};
use rustix::process::Signal;

use crate::harness::{MAX_WAIT, Running, drumfire, listening, run, serve, wait_for};
use crate::metrics::{endpoint_of, get, sample};
use crate::player::{join, say};

const REPLIES: &str = "thundernetes_successful_latency_server_requests";

pub fn beacon(listen: &str) -> (Running, SocketAddr) {
    listening(&mut drumfire(&format!("beacon --listen {listen} --metrics 0")))
}

fn connect(beacon: SocketAddr) -> UdpSocket {
    let socket = UdpSocket::bind((beacon.ip(), 0)).unwrap();
    socket.connect(beacon).unwrap();
    socket.set_read_timeout(Some(MAX_WAIT)).unwrap();
    socket
}

fn dropped(metrics: SocketAddr, cause: &str) -> f64 {
    sample(metrics, &format!("drumfire_beacon_dropped_total{{cause=\"{cause}\"}}"))
}

/// A beacon answers in order, so a good ping after each request shows a silence without a wait.
fn assert_the_rule(program: &Running, beacon: SocketAddr) {
    let (socket, mut buffer) = (connect(beacon), [0; 4096]);
    let (mut replies, mut silences) = (0.0, 0.0);
    for length in (0..=40).chain([1200, 4000]) {
        for prefix in [[0xFF, 0xFF], [0, 0], [0xFF, 0], [0, 0xFF], [0xFF, 0xFE], [0x7F, 0xFF]] {
            // More FF bytes follow, of which none may change.
            let tail = [0xFF, 0xFF].into_iter().chain((1..=250).cycle());
            let request: Vec<u8> = prefix.into_iter().chain(tail).take(length).collect();
            socket.send(&request).unwrap();
            socket.send(b"\xFF\xFFnext").unwrap();
            let mut expected = vec![b"\0\0next".to_vec()];
            match prefix == [0xFF, 0xFF] && (2..=32).contains(&length) {
                true => expected.insert(0, [&[0, 0], &request[2..]].concat()),
                false => silences += 1.0,
            }
            for reply in expected {
                let received = socket.recv(&mut buffer).unwrap();
                assert_eq!(buffer[..received], reply, "for {request:02X?}");
                replies += 1.0;
            }
        }
    }
    let metrics = endpoint_of(program);
    wait_for("the counter", || sample(metrics, REPLIES) >= replies);
    assert_eq!(sample(metrics, REPLIES), replies);
    assert_eq!(dropped(metrics, "oversized"), 10.0);
    assert_eq!(dropped(metrics, "malformed"), silences - 10.0);
}

#[test]
fn the_rule_holds_on_ipv4_and_ipv6_and_each_reply_is_counted() {
    let ipv6 = UdpSocket::bind("[::1]:0").is_ok().then_some("[::1]:0");
    for listen in ["127.0.0.1:0"].into_iter().chain(ipv6) {
        let (program, address) = beacon(listen);
        assert_the_rule(&program, address);
    }
}

#[test]
fn the_rule_holds_beside_a_game() {
    let (server, _) = serve("--beacon 127.0.0.1:0 --metrics 0");
    assert_the_rule(&server, server.address_after("answering pings address="));
}

#[test]
fn a_flood_is_left_to_the_kernel_while_the_game_goes_on() {
    let began = Instant::now();
    let (server, game) =
        serve("--game echo --beacon 127.0.0.1:0 --metrics 0 --set serve.beacon_limit=200");
    let (beacon, metrics) =
        (server.address_after("answering pings address="), endpoint_of(&server));
    let (flood, mut player) = (connect(beacon), join(game));
    let mut echoes = 0;
    wait_for("echoes in the flood", || {
        (0..1000).for_each(|_| _ = flood.send(b"\xFF\xFFflood").unwrap());
        say(&mut player, Channel::ORDERED, b"hello");
        let frame = player.wait(Duration::from_millis(20)).unwrap();
        echoes +=
            (&frame).into_iter().filter(|event| matches!(event, Event::Message { .. })).count();
        echoes >= 20 && dropped(metrics, "kernel") > 0.0
    });
    let replies = sample(metrics, REPLIES);
    assert!(replies > 0.0 && replies <= 20.0 + 200.0 * began.elapsed().as_secs_f64(), "{replies}");
    assert!(sample(metrics, "drumfire_beacon_throttled_total") > 0.0);
    assert_eq!(sample(metrics, "drumfire_datagrams_dropped_total{cause=\"kernel\"}"), 0.0);
}

#[test]
fn a_port_variable_that_is_not_a_port_is_an_error() {
    for name in ["UDP_SERVER_PORT", "METRICS_SERVER_PORT"] {
        for value in ["", "http", "0", "-1", "65536", "80 80", "127.0.0.1:80"] {
            run(drumfire("beacon --listen 127.0.0.1:0 --metrics off").env(name, value))
                .assert_error(2, &[name, "port from 1 to 65535", &format!("{value:?}")]);
        }
    }
}

#[test]
fn a_taken_port_is_an_error_and_a_signal_is_a_clean_end() {
    let (mut first, address) = beacon("127.0.0.1:0");
    run(&mut drumfire(&format!("beacon --listen {address}"))).assert_error(1, &["in use"]);
    assert_eq!(get(endpoint_of(&first), "/healthz").0, 200);
    first.signal(Signal::TERM);
    assert_eq!(first.wait().code, Some(0));
}
