//! The layers of settings, as `drumfire config` shows them.

use std::fs;

use tempfile::TempDir;

use crate::harness::{Ended, drumfire, run};

const FILE: &str =
    "# Größe\n[threads]\nlayout = \"compact\"\nshards = 2\n\n[limits]\nmemory = \"2GiB\"\n";

fn config_with(file: impl AsRef<[u8]>, variables: &[(&str, &str)], args: &str) -> Ended {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("a.toml"), file).unwrap();
    let mut command = drumfire(&format!("config --config a.toml {args}"));
    run(command.envs(variables.iter().copied()).current_dir(&folder))
}

/// The `name = value` lines of a settings file, without their remarks.
pub fn values_in(text: &str) -> Vec<&str> {
    let lines = text.lines().filter(|line| !line.starts_with('#') && line.contains(" = "));
    lines.map(|line| line.split("  #").next().unwrap()).collect()
}

#[track_caller]
fn values(ended: &Ended) -> Vec<String> {
    assert_eq!(ended.code, Some(0), "{ended:#?}");
    values_in(&ended.stdout).into_iter().map(String::from).collect()
}

#[test]
fn each_layer_overrides_the_one_before_and_is_named() {
    let variable = [("DRUMFIRE_THREADS__SHARDS", "3")];
    for (variables, args, line) in [
        (&[][..], "", "shards = 2  # from a.toml, line 4"),
        (&variable, "", "shards = 3  # from the variable DRUMFIRE_THREADS__SHARDS"),
        (&variable, "--set threads.shards=4", "shards = 4  # from --set"),
    ] {
        let ended = config_with(FILE, variables, args);
        assert!(ended.stdout.lines().any(|it| it == line), "no {line:?}: {ended:#?}");
    }
}

#[test]
fn what_config_prints_reads_back_the_same() {
    let first =
        config_with(FILE, &[("DRUMFIRE_GAME__ID", "a \"b\" \\ é")], "--set link.simulate=loss=2%");
    assert_eq!(values(&config_with(&first.stdout, &[], "")), values(&first));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{FILE}").encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    let expected = values(&config_with(FILE, &[], ""));
    assert_ne!(expected, values(&config_with("", &[], "")));
    for saved in [
        format!("\u{feff}{FILE}").into_bytes(),
        FILE.replace('\n', "\r\n").into(),
        FILE.replace('\n', "\r").into(),
        FILE.replace('\n', " \t\n  ").into(),
        FILE.trim_end().into(),
        FILE.to_uppercase().into(),
        FILE.replace("\"compact\"", "' Compact '").replace("2GiB", "2048 mib").into(),
        FILE.replace("= 2", "= \"2\"").into(),
        FILE.chars().map(|latin1| latin1 as u8).collect(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let text = String::from_utf8_lossy(&saved);
        assert_eq!(values(&config_with(&saved, &[], "")), expected, "{text:?}");
    }
}

#[test]
fn an_empty_file_draws_a_warning() {
    assert!(config_with("", &[], "").stderr.contains("holds no settings"));
    assert_eq!(config_with(FILE, &[], "").stderr, "");
}

#[test]
fn a_fault_in_a_file_names_its_line_and_the_way_out() {
    for (line, part) in [
        ("shard = 2", "did you mean threads.shards?"),
        ("shards = 0", "from 1 to 128"),
        ("layout = \"tight\"", "dedicated or compact"),
        ("gather = 2", "in us, ms, s, min or h"),
        ("layout = compact", "needs quotes"),
        ("layout = “compact”", "straight quotes"),
        ("shards\u{a0}= 2", "no-break"),
        ("```", "Markdown"),
        ("IDLE = \"spin\"", "already set on line 2"),
    ] {
        let ended = config_with(format!("[threads]\nidle = \"block\"\n{line}\n"), &[], "");
        ended.assert_error(2, &["a.toml, line 3", part]);
    }
    run(&mut drumfire("config --config missing.toml")).assert_error(2, &["missing.toml"]);
}

#[test]
fn an_unknown_setting_stops_serve_wherever_it_came_from() {
    let serve = |args, variable| {
        let mut command = drumfire(&format!("serve --listen 127.0.0.1:0 {args}"));
        run(command.env(variable, "9"))
    };
    // Kubernetes sets this variable for a Service named drumfire, so it is no mistake.
    serve("--set limits.players=9", "DRUMFIRE_PORT")
        .assert_error(2, &["limits.players (from --set)", "no such setting"]);
    serve("", "DRUMFIRE_LIMIT__MAX_PLAYERS")
        .assert_error(2, &["DRUMFIRE_LIMIT__MAX_PLAYERS", "did you mean limits.max_players?"]);
    serve("", "DRUMFIRE_LIMITS_MAX_PLAYERS")
        .assert_error(2, &["did you mean DRUMFIRE_LIMITS__MAX_PLAYERS?"]);
}
