//! `drumfire load --scenario rooms`, and `load` with tickets and a pinned key.

use drumfire::ServerKey;
use serde_json::Value;

use crate::harness::{drumfire, run, serve};
use crate::keys::{Folder, TICKETED};

const BRIEF: &str = "--seconds 1 --set connection.connect_timeout=60s";

fn passed(stdout: &str, players: u64) -> Value {
    let result: Value = serde_json::from_str(stdout).unwrap();
    assert_eq!(result["connected"], players, "{result:#}");
    assert_eq!(result["reliable_delivered"], 1.0, "{result:#}");
    assert_eq!(result["faults"], serde_json::json!([]), "{result:#}");
    result
}

#[test]
fn everything_arrives_in_its_own_room_in_few_datagrams() {
    let load = "load --scenario rooms --players 64 --seconds 3 --json --set rooms.workers=3";
    let result = passed(&run(&mut drumfire(load)).stdout, 64);
    assert_eq!(result["crossed"], 0, "{result:#}");
    assert!(result["snapshots_delivered"].as_f64() >= Some(0.999), "{result:#}");
    let datagrams = result["datagrams_per_player_tick"]["from_server"].as_f64().unwrap();
    assert!(datagrams <= 2.0, "{result:#}");
}

#[test]
fn under_loss_every_reliable_message_arrives_and_lost_sequenced_ones_show() {
    let load = "load --scenario rooms --players 21 --seconds 2 --link rtt=30ms,loss=10% --json";
    let result = passed(&run(&mut drumfire(load)).stdout, 21);
    assert!((0.1..0.95).contains(&result["snapshots_delivered"].as_f64().unwrap()), "{result:#}");
}

#[test]
fn a_relay_that_turns_players_down_or_another_game_fails_the_run() {
    let load = format!("load --scenario rooms --players 8 {BRIEF}");
    let crowded = run(&mut drumfire(&format!("{load} --set rooms.capacity=7")));
    crowded.assert_error(1, &["the room is full"]);
    let (_server, address) = serve("--game echo");
    run(&mut drumfire(&format!("{load} {address}"))).assert_error(1, &["--game rooms"]);
}

#[test]
fn load_mints_its_players_tickets() {
    let (folder, _) = Folder::with_keys();
    passed(&folder.output(&format!("load --players 10 --json {BRIEF} {TICKETED}")), 10);

    let (_server, address) = folder.serve(&format!("{TICKETED} --set tickets.audience=eu"));
    let load = format!("load {address} --scenario rooms --players 16 --json {BRIEF}");
    passed(
        &folder.output(&format!("{load} --ticket-key ticket.key --set tickets.audience=eu")),
        16,
    );
    folder.run(&load).assert_error(1, &["requires a ticket"]);
    folder.run(&format!("{load} --ticket-key ticket.key")).assert_error(1, &["another server"]);
}

#[test]
fn load_joins_only_the_pinned_server() {
    let (folder, public) = Folder::with_keys();
    let (_server, address) = folder.serve("--set serve.key_file=server.key");
    let load = format!("load {address} --scenario rooms --players 2 --json {BRIEF} --pin");
    passed(&folder.output(&format!("{load} {public}")), 2);
    let other = ServerKey::generate().public();
    folder.run(&format!("{load} {other}")).assert_error(1, &["not the pinned one"]);
    folder
        .run(&format!("{load} {public} --ticket-key ticket.key"))
        .assert_error(2, &["pinned key"]);
}
