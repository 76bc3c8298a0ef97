//! Runs that must not pass, and their exit status.

use std::net::UdpSocket;

use drumfire::Channel;
use rustix::process::Signal;
use serde_json::Value;

use super::{against_own_server, load, start_load};
use crate::harness::{Ended, serve, wait_for};
use crate::metrics::{endpoint_of, sample};

#[test]
fn a_server_that_never_answers_is_one_error() {
    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    for more in ["", "--ramp"] {
        let ended = load(&format!("{address} --set connection.connect_timeout=200ms {more}"));
        ended.assert_error(1, &["cannot connect to", &address.to_string()]);
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn players_who_are_refused_fail_the_run_and_the_json_still_comes() {
    let ended = load("--players 5 --seconds 0.2 --json --set limits.max_players=3");
    ended.assert_error(1, &["2 players failed to join", "full"]);
    assert_eq!(serde_json::from_str::<Value>(&ended.stdout).unwrap()["connected"], 3);
}

#[test]
fn players_who_drop_fail_the_run() {
    let (server, address) = serve("--game arena --metrics 0 --set serve.drain_deadline=0");
    let mut playing = start_load(&format!("{address} --players 3 --seconds 600"));
    let metrics = endpoint_of(&server);
    wait_for("inputs", || sample(metrics, "drumfire_messages_received_total") > 0.0);
    server.signal(Signal::TERM);
    playing.wait().assert_error(1, &["3 players dropped"]);
}

/// Scenario `messages` against an echo that answers its tenth message with what `spoil` returns.
fn against_a_faulty_echo(spoil: fn(&[u8]) -> Vec<Vec<u8>>) -> Ended {
    let mut count = 0;
    against_own_server("--scenario messages --players 1 --seconds 0.2", |server, player, data| {
        count += 1;
        for answer in if count == 10 { spoil(data) } else { vec![data.to_vec()] } {
            let _ = server.send(player, Channel::ORDERED, &answer);
        }
    })
}

#[test]
fn one_duplicated_payload_fails_the_run() {
    let ended = against_a_faulty_echo(|data| vec![data.to_vec(); 2]);
    ended.assert_error(1, &["1 payloads were duplicated"]);
}

#[test]
fn one_flipped_bit_is_a_corrupt_payload_a_gap_and_a_lost_message() {
    let ended = against_a_faulty_echo(|data| vec![[&data[..31], &[data[31] ^ 1]].concat()]);
    let faults = ["1 payloads were corrupt", "1 payloads were misordered", "1 reliable messages"];
    ended.assert_error(1, &faults);
}

#[test]
fn wrong_usage_is_status_two_and_names_the_argument() {
    for (args, part) in [
        ("--players 0", "--players"),
        ("--seconds soon", "--seconds"),
        ("--scenario chess", "chess"),
        ("--tick-rate 0", "arena.tick_rate (from --tick-rate)"),
        ("--link loss=200%", "link.simulate (from --link)"),
        ("--link queue=10kb", "only with rate or trace"),
        ("--mix rtt=10ms", "a share and a link"),
        ("--mix 50%:rtt=soon", "link.simulate (from --mix)"),
        ("--mix 60%:rtt=1ms --mix 60%:rtt=2ms", "100% in all"),
        ("--scenario rooms --session 1", "--session does not suit"),
        ("--start-at 1999-01-01T00:00:00Z", "within the next 24 hours"),
        ("--part 3/3", "--part"),
        ("--pin=", "--pin"),
        ("--set serve.key_file=nothing.key", "serve.key_file (from --set)"),
        ("--set threads.shard=2", "did you mean threads.shards?"),
        ("--set affinity.shards=8000", "affinity.shards (from --set)"),
        ("127.0.0.1:99999", "HOST:PORT"),
        ("--ramp --scenario bulk", "needs a scenario with a tick"),
        ("--report missing/page.html", "cannot write missing/page.html"),
    ] {
        let ended = load(args);
        ended.assert_error(2, &[part]);
        assert_eq!(ended.stdout, "", "{args}");
    }
}

/// Its settings may be those of a real server that is running beside it.
#[test]
fn the_server_that_load_starts_takes_no_port_of_a_real_one() {
    let (_server, game) = serve("--game echo");
    let beacon = UdpSocket::bind("127.0.0.1:0").unwrap();
    let taken = beacon.local_addr().unwrap();
    let ports =
        format!("--set serve.listen={game} --set serve.beacon={taken} --set web.listen={taken}");
    let ended = load(&format!("--players 2 --seconds 0.2 --json {ports}"));
    assert_eq!(ended.json()["connected"], 2);
}
