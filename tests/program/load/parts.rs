//! `load --part`, `merge`, and the Job that runs the parts.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use tempfile::TempDir;
use yaml_rust2::YamlLoader;

use super::{PATIENT, load};
use crate::harness::{Ended, Running, drumfire, run, serve};

/// Far enough ahead for a busy machine.
fn soon() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 8
}

/// Runs all the commands at once, and returns what each printed.
fn play_together(commands: impl Iterator<Item = String>) -> Vec<String> {
    let start = |args| Running::start(&mut drumfire(&format!("{args} {PATIENT}")));
    let ended = commands.map(start).collect::<Vec<_>>().into_iter().map(|mut part| part.wait());
    ended.map(|part| part.success().stdout).collect()
}

/// Merges files named a, b, c and so on.
fn merge(results: &[&str], flags: &str) -> Ended {
    let (folder, mut command) = (TempDir::new().unwrap(), drumfire(&format!("merge {flags}")));
    for (name, result) in ('a'..).zip(results) {
        fs::write(folder.path().join(name.to_string()), result).unwrap();
        command.arg(name.to_string());
    }
    run(command.current_dir(&folder))
}

/// The rows of the summary that hold counts, which no noise changes.
fn counts(ended: &Ended) -> Vec<&str> {
    assert_eq!(ended.code, Some(0), "{ended:#?}");
    let is_count = |line: &&str| line.contains(" delivered (") || line.contains("corrupt");
    ended.stdout.lines().filter(is_count).collect()
}

#[test]
fn three_parts_merge_into_the_figures_of_one_process_and_a_wrong_set_is_named() {
    let (_server, address) = serve("--game echo");
    let links = "--link rtt=10ms --mix 20%:rtt=600ms";
    let args =
        format!("{address} --scenario latency --tick-rate 20 --players 20 --seconds 1 {links}");
    let start = soon();
    let part = |part, more| format!("load {args} --start-at {start} --part {part}/3 {more}");
    let commands = [part(0, ""), part(1, ""), part(2, ""), part(2, "--session 9")];
    let [a, b, c, stranger] = &play_together(commands.into_iter())[..] else { unreachable!() };

    let whole = load(&args);
    assert!(whole.stdout.contains("(400 of 400)"), "{whole:#?}");
    assert_eq!(counts(&merge(&[c, a, b], "")), counts(&whole));
    let log = format!("{b}a line of the log\n{a}");
    let merged = merge(&[&log, c], "--json").json();
    let whole = load(&format!("{args} --json")).json();
    for key in ["/players", "/connected", "/reliable_delivered", "/links/0/players", "/faults"] {
        assert_eq!(merged.pointer(key).unwrap(), whole.pointer(key).unwrap(), "{key}");
    }
    assert_eq!(merged["parts"], 3);
    for result in [&merged, &whole] {
        let at = |key: &str| result["reliable_ms"][key].as_f64().unwrap();
        assert!(at("p50") >= 10.0 && at("p90") >= 600.0, "{result:#}");
    }
    assert!(merged["timeline"][0]["unix_seconds"].as_f64().unwrap() > start as f64 - 0.01);
    assert!(merge(&[a, b, c], "--report /dev/stdout").stdout.contains("Round trip by link"));

    for (results, parts) in [
        (&[&a[..], c][..], &["no result for part 1/3"][..]),
        (&[a, &b[..b.len() / 2], c], &["b:1 is cut off"]),
        (&[a, b, c, b], &["d:1 repeats part 1", "b:1"]),
        (&[a, b, stranger], &["c:1 is not of the same run as a:1", "--session"]),
        (&[a, b, c, ""], &["d holds no result"]),
    ] {
        let ended = merge(results, "");
        ended.assert_error(1, parts);
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn players_who_are_not_in_by_the_agreed_start_give_no_result() {
    let (_server, address) = serve("--game arena");
    // The handshake takes three round trips.
    let start = soon() - 4;
    let ended = load(&format!("{address} --players 1 --link rtt=2s --start-at {start} --part 0/1"));
    ended.assert_error(1, &["after --start-at"]);
    assert_eq!(ended.stdout, "");
}

#[test]
fn the_jobs_arguments_play_one_part_in_each_pod() {
    let text = include_str!("../../../server-bin/deploy/load-job.yaml");
    let job = &YamlLoader::load_from_str(text).unwrap()[0]["spec"];
    assert_eq!(job["completionMode"].as_str(), Some("Indexed"));
    assert_eq!(job["completions"], job["parallelism"]);
    let container = &job["template"]["spec"]["containers"][0];
    let args = container["args"].as_vec().unwrap().iter().map(|arg| arg.as_str().unwrap());
    let (_server, address) = serve("--game rooms");
    let args = args.map(|arg| match arg.split('=').next().unwrap() {
        "game.example.com:7777" => address.to_string(),
        "--players" => "--players=16".into(),
        "--seconds" => "--seconds=1".into(),
        _ => arg.into(),
    });
    let args = args.collect::<Vec<_>>().join(" ").replace("START_AT", &soon().to_string());
    assert!(args.contains(&address.to_string()), "{args}");
    let index = format!("$({})", container["env"][0]["name"].as_str().unwrap());
    let pods =
        (0..job["completions"].as_i64().unwrap()).map(|n| args.replace(&index, &n.to_string()));
    assert_eq!(merge(&[&play_together(pods).concat()], "--json").json()["connected"], 16);
}
