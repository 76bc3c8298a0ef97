//! Ctrl-C and SIGTERM.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use super::start_load;
use crate::admin::Site;
use crate::harness::{Running, drumfire, wait_for};

#[test]
fn the_players_leave_and_what_was_measured_is_reported_as_cut_short() {
    let site = Site::new();
    let (server, address) = site.serve("--game arena --set connection.timeout=10m");
    for (kind, signal) in [("", Signal::INT), ("", Signal::TERM), ("--ramp", Signal::INT)] {
        let page = site.path("page.html");
        let args =
            format!("{address} {kind} --players 3 --seconds 600 --report {}", page.display());
        let mut load = start_load(&format!("{args} --json"));
        let have_played = |player: &Value| player["bytes_received"].as_u64() > Some(5000);
        wait_for("play", || site.list("players").into_iter().filter(have_played).count() == 3);
        load.signal(signal);
        let ended = load.wait();
        ended.assert_error(1, &["cut short"]);
        let result: Value = serde_json::from_str(&ended.stdout).unwrap();
        assert_eq!(result["cut_short"], true, "{result:#}");
        let run = result["steps"].get(0).unwrap_or(&result);
        for share in ["inputs_delivered", "snapshots_delivered"] {
            assert!(run[share].as_f64().unwrap() <= 1.0, "{result:#}");
        }
        assert!(fs::read_to_string(page).unwrap().contains("<b>Unfinished:"));
        wait_for("the players to be gone", || site.list("players").is_empty());
    }
    assert!(!server.stderr().contains("timed out"));
}

#[test]
fn tune_reports_the_plans_that_it_has_tried_and_writes_no_file() {
    let site = Site::new();
    let out = site.path("tuned.toml");
    let mut tune =
        Running::start(&mut drumfire(&format!("tune --seconds 10 --out {}", out.display())));
    tune.logged(&["2 of "]);
    tune.signal(Signal::INT);
    let ended = tune.wait();
    ended.assert_error(1, &["cut short"]);
    assert!(ended.stdout.contains("game") && !out.exists(), "{ended:#?}");
}
