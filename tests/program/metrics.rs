//! `/metrics`, `/healthz` and `/readyz`, of the program and of a game that embeds the engine.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::time::Duration;

use drumfire::metrics::Metrics;
use drumfire::{Channel, Config, Server};

use crate::harness::{Running, drumfire, run, serve, wait_for};
use crate::player::{join, say};

/// The status and the body.
pub fn get(address: SocketAddr, path: &str) -> (u16, String) {
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

/// The value of a series, which is written with its labels.
pub fn sample(address: SocketAddr, series: &str) -> f64 {
    let text = get(address, "/metrics").1;
    let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
}

pub fn endpoint_of(program: &Running) -> SocketAddr {
    program.address_after("serving metrics address=")
}

fn series(address: SocketAddr) -> Vec<String> {
    let text = get(address, "/metrics").1;
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    samples.map(|line| line.rsplit_once(' ').unwrap().0.into()).collect()
}

#[test]
fn figures_follow_the_players_and_the_series_stay_the_same() {
    let (server, address) = serve("--game echo --metrics 0");
    let metrics = endpoint_of(&server);
    assert!(metrics.ip().is_loopback());
    let before = series(metrics);
    let mut players = [(); 3].map(|()| join(address));
    UdpSocket::bind("127.0.0.1:0").unwrap().send_to(b"?", address).unwrap();

    wait_for("three players", || sample(metrics, "drumfire_players") == 3.0);
    for series in [
        "drumfire_messages_received_total",
        "drumfire_bytes_sent_total",
        "drumfire_datagrams_dropped_total{cause=\"malformed\"}",
        "drumfire_stage_busy_seconds_total{stage=\"shard-0\"}",
        "drumfire_tick_seconds_count",
        "drumfire_rtt_seconds_sum",
    ] {
        wait_for(series, || {
            say(&mut players[0], Channel::ORDERED, b"hello");
            sample(metrics, series) > 0.0
        });
    }
    assert_eq!(series(metrics), before);
    drop(players);
    wait_for("no players", || sample(metrics, "drumfire_players") == 0.0);
    assert_eq!(sample(metrics, "drumfire_leaves_total"), 3.0);
}

#[test]
fn health_follows_the_game_loop_and_readiness_the_drain() {
    let mut server = Server::bind("127.0.0.1:0", Config::default()).unwrap();
    let metrics = Metrics::new().with_server(server.monitor()).with_patience(Duration::ZERO);
    let endpoint = metrics.bind("127.0.0.1:0").unwrap();
    let address = endpoint.local_addr();
    let probes = || ["/healthz", "/readyz"].map(|path| get(address, path).0);

    wait_for("the stall to show", || get(address, "/healthz") == (503, "stalled: game\n".into()));
    assert_eq!((probes(), sample(address, "drumfire_healthy")), ([503, 503], 0.0));
    wait_for("health", || server.poll().is_ok() && probes() == [200, 200]);
    server.drain();
    wait_for("the drain to show", || server.poll().is_ok() && probes() == [200, 503]);
    assert_eq!(sample(address, "drumfire_draining"), 1.0);
    drop(server);
    assert_eq!(get(address, "/healthz"), (503, "stalled: recv-0\n".into()));
    assert_eq!(get(address, "/").0, 404);
}

#[test]
fn left_alone_each_server_finds_a_loopback_port_and_a_named_one_must_be_free() {
    let servers = [serve(""), serve("")];
    for metrics in servers.iter().map(|(server, _)| endpoint_of(server)) {
        assert!(metrics.ip().is_loopback());
        assert_eq!(get(metrics, "/readyz"), (200, "ok\n".into()));
    }
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().to_string();
    run(&mut drumfire(&format!("serve --listen 127.0.0.1:0 --metrics {taken}")))
        .assert_error(1, &["cannot listen on", &taken]);
}

#[test]
fn the_manual_lists_exactly_the_metrics_that_there_are() {
    let (server, _) = serve("--beacon 127.0.0.1:0 --metrics 0");
    let (manual, text) =
        (include_str!("../../docs/reference/metrics.md"), get(endpoint_of(&server), "/metrics").1);
    let names = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let causes = text.split("cause=\"").skip(1).filter_map(|rest| rest.split('"').next());
    for name in names.chain(causes) {
        assert!(manual.contains(&format!("`{name}`")), "docs/reference/metrics.md lacks {name}");
    }
    for name in manual.split('`').filter(|code| code.starts_with("drumfire_")) {
        assert!(text.contains(&format!("# TYPE {name} ")), "there is no {name}");
    }
}

#[test]
fn a_request_may_name_the_whole_url() {
    let (server, _) = serve("--metrics 0");
    let metrics = endpoint_of(&server);
    for (target, status) in [
        ("http://test/metrics", 200),
        ("HTTP://[::1]:9777/healthz?verbose", 200),
        ("http://metrics", 404),
        ("http://test?next=/metrics", 404),
        ("/to/http://test/metrics", 404),
    ] {
        assert_eq!(get(metrics, target).0, status, "{target}");
    }
}
