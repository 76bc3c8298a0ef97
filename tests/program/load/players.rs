//! Players who share sockets, come and go, or are on different links.

use std::process::Command;

use serde_json::Value;

use super::scenarios::number;
use super::{PATIENT, load, start_load};
use crate::harness::{Ended, Running, drumfire, run, serve, wait_for};
use crate::metrics::{endpoint_of, sample};

fn under_a_file_limit(limit: &str, args: &str) -> Ended {
    let script =
        format!("ulimit {limit} && exec \"$0\" load --seconds 0.2 --json {PATIENT} {args}");
    run(Command::new("/bin/sh").args(["-c", &script, env!("CARGO_BIN_EXE_drumfire")]).env_clear())
}

fn assert_whole(result: &Value, players: u64) {
    assert_eq!(result["connected"], players, "{result:#}");
    assert_eq!(result["reliable_delivered"], 1.0, "{result:#}");
}

#[test]
fn a_soft_file_limit_is_raised() {
    let result = under_a_file_limit("-Sn 40", "--players 60").json();
    assert_whole(&result, 60);
    assert_eq!(result["generator"]["sockets"], 60);
}

/// Root may raise the hard limit as well, and then nobody needs to share.
#[test]
fn more_players_than_open_files_all_play() {
    assert_whole(&under_a_file_limit("-n 128", "--players 200 --threads 1").json(), 200);
}

/// The arena's bots check that each snapshot and echo is their own.
#[test]
fn players_who_share_sockets_each_get_their_own_datagrams() {
    let link = "rtt=10ms,loss=3%,duplicate=3%,corrupt=3%";
    let args = format!("--players 40 --sockets 3 --threads 2 --seconds 1 --json --link {link}");
    let result = load(&args).json();
    assert_whole(&result, 40);
    assert_eq!(result["generator"]["sockets"], 3);
    assert!(number(&result, "/snapshots_delivered") > 0.5, "{result:#}");
}

#[test]
fn a_reset_finds_its_player_on_a_shared_socket() {
    let folder = tempfile::TempDir::new().unwrap();
    let key = folder.path().join("server.key");
    assert_eq!(run(drumfire("keygen --out").arg(&key)).code, Some(0));
    let game = format!("--game echo --metrics 0 --set serve.key_file={}", key.display());
    let (server, address) = serve(&game);
    let args = format!("{address} --scenario latency --players 3 --sockets 1 --seconds 600");
    let (mut playing, metrics) = (start_load(&args), endpoint_of(&server));
    wait_for("messages", || sample(metrics, "drumfire_messages_received_total") > 0.0);
    drop(server);
    let _restarted = Running::start(&mut drumfire(&format!("serve --listen {address} {game}")));
    playing.wait().assert_error(1, &["3 players dropped", &drumfire::Reason::Reset.to_string()]);
}

#[test]
fn players_come_and_go_and_lose_nothing_by_it() {
    for sockets in [10, 2] {
        let (server, address) = serve("--game arena --metrics 0");
        let args = format!("{address} --players 10 --sockets {sockets} --seconds 2 --session 0.3");
        let result = load(&format!("{args} --json")).json();
        assert_whole(&result, 10);
        let rejoined = number(&result, "/rejoined");
        assert!(rejoined >= 10.0 && number(&result, "/inputs_delivered") > 0.5, "{result:#}");
        let handshakes = sample(endpoint_of(&server), "drumfire_handshakes_total");
        assert!(handshakes >= 10.0 + rejoined, "{handshakes}: {result:#}");
    }
}

#[test]
fn each_link_of_a_mix_has_its_share_of_the_players_and_its_own_figures() {
    let mix = "--link rtt=2ms --mix 20%:rtt=400ms --mix 30%:loss=30%";
    let result = load(&format!("--players 20 --seconds 2 --json {mix}")).json();
    let players = [0, 1, 2].map(|link| number(&result, &format!("/links/{link}/players")));
    assert_eq!(players, [4.0, 6.0, 10.0]);
    assert_eq!(result["links"][2]["link"], "rtt=2ms");
    assert!(number(&result, "/links/0/reliable_ms/p50") >= 400.0, "{result:#}");
    let [lossy, clean] = [1, 2].map(|it| number(&result, &format!("/links/{it}/inputs_delivered")));
    assert!(lossy < 0.85 && lossy < clean, "{result:#}");
}
