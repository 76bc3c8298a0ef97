//! Runs that pass, and what they print.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::load;
use crate::harness::serve;

const PLANS: [&str; 2] = [
    "--set threads.receivers=2 --set threads.shards=3 --set threads.senders=2",
    "--set threads.layout=compact",
];

pub fn number(result: &Value, pointer: &str) -> f64 {
    let found = result.pointer(pointer).and_then(Value::as_f64);
    found.unwrap_or_else(|| panic!("no {pointer} in {result:#}"))
}

/// Plays in both layouts, and checks the keys that only some scenarios have.
fn play(scenario: &str, players: u64, keys: &[&str]) -> [Value; 2] {
    let optional = [
        "tick_rate",
        "inputs_delivered",
        "snapshots_delivered",
        "snapshot_ms",
        "one_way_ms",
        "datagrams_per_player_tick",
        "crossed",
    ];
    PLANS.map(|plan| {
        let args = format!("--scenario {scenario} --players {players} --seconds 1 --json {plan}");
        let result = load(&args).json();
        let expected = json!({
            "scenario": scenario, "players": players, "connected": players, "dropped": 0,
            "corrupt": 0, "duplicated": 0, "misordered": 0, "reliable_delivered": 1.0, "faults": [],
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(result[key], *value, "{key} in {result:#}");
        }
        let times = ["p50", "p99", "max"].map(|it| number(&result, &format!("/reliable_ms/{it}")));
        assert!(times[0] > 0.0 && times.is_sorted(), "{result:#}");
        let timeline = result["timeline"].as_array().unwrap();
        for key in ["/unix_seconds", "/delivered", "/late"] {
            assert!(timeline.iter().map(|it| number(it, key)).is_sorted(), "{key} in {result:#}");
        }
        assert!(number(timeline.last().unwrap(), "/delivered") > 0.0, "{result:#}");
        for key in optional {
            assert_eq!(result.get(key).is_some(), keys.contains(&key), "{key} in {result:#}");
        }
        result
    })
}

const PACED: [&str; 4] =
    ["tick_rate", "datagrams_per_player_tick", "snapshots_delivered", "snapshot_ms"];

#[test]
fn arena_plays_in_both_layouts_on_the_stages_asked_for() {
    let [dedicated, compact] = play("arena", 50, &[&PACED[..], &["inputs_delivered"]].concat());
    for result in [&dedicated, &compact] {
        assert!(number(result, "/inputs_delivered") > 0.5, "{result:#}");
        assert!(number(result, "/snapshots_delivered") > 0.5, "{result:#}");
    }
    let stages: Vec<_> = dedicated["server"]["busy"].as_object().unwrap().keys().collect();
    let asked =
        ["control", "recv-0", "recv-1", "send-0", "send-1", "shard-0", "shard-1", "shard-2"];
    assert_eq!(stages, asked);
}

#[test]
fn rooms_plays_in_both_layouts() {
    play("rooms", 24, &[&PACED[..], &["crossed"]].concat());
}

#[test]
fn messages_and_bulk_play_in_both_layouts_and_count_their_bytes() {
    for (scenario, size, keys) in [("messages", 32, &[][..]), ("bulk", 65536, &["one_way_ms"])] {
        for result in play(scenario, 2, keys) {
            let mbit = number(&result, "/messages_per_second") * f64::from(size) * 8e-6;
            assert!((number(&result, "/goodput_mbit") - mbit).abs() < 1e-6, "{result:#}");
        }
    }
}

#[test]
fn latency_plays_in_both_layouts_at_sixty_ticks() {
    for result in play("latency", 1, &["tick_rate", "datagrams_per_player_tick", "one_way_ms"]) {
        assert_eq!(result["tick_rate"], 60);
    }
}

#[test]
fn a_link_delays_and_loses_but_no_reliable_message_suffers() {
    let link = "rtt=80ms,jitter=5ms,loss=10%,reorder=5%,duplicate=5%,rate=20mbit";
    let result = load(&format!("--players 20 --seconds 2 --json --link {link}")).json();
    assert!(number(&result, "/reliable_ms/p50") >= 80.0, "{result:#}");
    assert_eq!(result["reliable_delivered"], 1.0, "{result:#}");
    for key in ["/inputs_delivered", "/snapshots_delivered"] {
        assert!((0.1..0.96).contains(&number(&result, key)), "{result:#}");
    }
}

#[test]
fn a_links_rate_bounds_the_goodput() {
    let result = load("--scenario bulk --seconds 1 --json --link rtt=10ms,rate=8mbit").json();
    assert!(number(&result, "/goodput_mbit") <= 8.0, "{result:#}");
}

#[test]
fn the_summary_is_for_a_running_server_too_and_goes_to_stdout() {
    let (_server, address) = serve("--game arena");
    let ended = load(&format!("{address} --players 5 --seconds 1")).success();
    for part in [&format!("5 players at 30 Hz for 1 s on {address}"), "5 of 5 joined", "passed"] {
        assert!(ended.stdout.contains(part), "no {part:?}: {ended:#?}");
    }
    assert!(!ended.stdout.contains("server CPU"), "{ended:#?}");
}

#[test]
fn the_manual_lists_exactly_the_keys_of_the_json() {
    let manual = include_str!("../../../docs/operate/load.md");
    let section = manual.split("\n## ").find(|it| it.starts_with("JSON")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| ")?.split(" | ").next());
    let listed = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));

    let mut printed = BTreeSet::new();
    for scenario in ["arena --link rtt=1ms --session 0.2", "rooms --mix 50%:rtt=1ms", "latency"] {
        let result = load(&format!("--players 2 --seconds 1 --json --scenario {scenario}")).json();
        for (key, value) in result.as_object().unwrap() {
            match value.as_object().filter(|_| key == "server" || key == "generator") {
                Some(inner) => printed.extend(inner.keys().map(|it| format!("{key}.{it}"))),
                None => printed.extend([key.clone()]),
            }
        }
    }
    // Only a merge, a game's own bots and a broken bot give these, and each has its own test.
    let others = ["parts", "timings_ms", "counters", "checks", "generator.fault"];
    printed.extend(others.map(String::from));
    assert_eq!(listed.map(String::from).collect::<BTreeSet<_>>(), printed);
}

#[test]
fn latency_has_its_own_tick_rate_only_until_one_is_set() {
    for (setting, rate) in [("", 60), ("--set arena.tick_rate=30", 30), ("--tick-rate 20", 20)] {
        let result = load(&format!("--scenario latency --seconds 0.2 --json {setting}")).json();
        assert_eq!(result["tick_rate"], rate);
    }
}
