//! `load --ramp`. A limit on the server, and not the machine's speed, decides where each one ends.

use super::load;
use crate::harness::{Running, drumfire, serve};

const RAMP: &str = "--ramp --scenario latency --seconds 0.1 --p99 60s";

#[test]
fn it_doubles_then_bisects_and_names_what_gave_out() {
    let (_server, address) = serve("--game echo --set limits.max_players=5");
    let ramp = load(&format!("{address} {RAMP} --players 2 --json")).json();
    let steps = ramp["steps"].as_array().unwrap().iter();
    let steps: Vec<_> =
        steps.map(|it| (it["players"].as_u64().unwrap(), it["held"] == true)).collect();
    assert_eq!(steps, [(2, true), (4, true), (8, false), (6, false), (5, true)], "{ramp:#}");
    assert_eq!(ramp["players"], 5);
    let why = ramp["gave_out"].as_str().unwrap();
    assert!(why.starts_with("at 6 players") && why.contains("full"), "{why}");
}

#[test]
fn it_stops_at_the_most_players_and_says_so() {
    let ended = load(&format!("{RAMP} --players 2 --set limits.max_players=3")).success();
    assert!(ended.stdout.contains("held 3 players"), "{ended:#?}");
    assert!(ended.stdout.contains("nothing gave out"), "{ended:#?}");
}

#[test]
fn a_limit_that_not_one_player_meets_is_a_failure() {
    let ended = load("--ramp --scenario latency --seconds 0.1 --p99 10ms --link rtt=30ms");
    ended.assert_error(1, &["the p99 round trip was"]);
    let lonely = load("--ramp --scenario rooms --players 1 --seconds 0.1");
    lonely.assert_error(1, &["no round trip was measured"]);
}

#[test]
fn a_server_that_dies_after_a_step_has_held_fails_the_ramp() {
    let (server, address) = serve("--game echo");
    let hasty = "--set connection.timeout=2s --set connection.connect_timeout=2s";
    let mut ramp =
        Running::start(&mut drumfire(&format!("load {address} {RAMP} --players 2 {hasty}")));
    ramp.logged(&["2 players held"]);
    drop(server);
    let ended = ramp.wait();
    ended.assert_error(1, &["cannot connect"]);
    assert!(ended.stdout.contains("The server held"), "{ended:#?}");
}
