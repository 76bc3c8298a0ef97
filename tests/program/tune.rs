//! `drumfire tune`, and the profiles in `tuning/`.

use std::fs;

use tempfile::TempDir;

use crate::harness::{drumfire, run, serve};
use crate::settings::values_in;

#[test]
fn tune_writes_the_winner_and_serve_takes_players_with_it() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("tuned.toml");
    let (name, earlier) = (path.display(), "[limits]\nmax_players = 20\n");
    fs::write(&path, earlier).unwrap();

    let tuned =
        run(&mut drumfire(&format!("tune --seconds 2 --config {name} --out {name}"))).success();
    let rows: Vec<_> = tuned.stdout.lines().filter(|it| it.starts_with(['1', '2'])).collect();
    for plan in ["dedicated", "(current)", "compact"] {
        assert_eq!(rows.iter().filter(|row| row.contains(plan)).count(), 1, "{tuned:#?}");
    }
    assert!(rows.iter().all(|row| !row.contains(" 0.00%")), "{tuned:#?}");
    assert_eq!(tuned.stderr.matches(" of 3: ").count(), 6, "{tuned:#?}");

    let written = fs::read_to_string(&path).unwrap();
    let winner = tuned.stdout.split("Winner: ").nth(1).unwrap().split(' ').next().unwrap();
    let layout = format!("layout = \"{winner}\"");
    assert!(values_in(&written).contains(&layout.as_str()), "{written}");
    assert!(values_in(&written).contains(&"max_players = 20"), "{written}");
    assert_eq!(fs::read_to_string(format!("{name}.1.bak")).unwrap(), earlier);

    let (_server, address) = serve(&format!("--game echo --config {name}"));
    run(&mut drumfire(&format!("load {address} --scenario latency --seconds 0.2"))).success();
}

#[test]
fn without_a_file_the_settings_are_printed_and_only_those_given_join_the_plan() {
    let tuned =
        run(&mut drumfire("tune --seconds 1 --players 3 --set threads.idle=spin")).success();
    assert!(tuned.stdout.contains("3 players at 30 Hz"), "{tuned:#?}");
    let printed = values_in(tuned.stdout.split_once("# Written by").unwrap().1);
    assert_eq!(printed.len(), drumfire_tuning::PLAN_KEYS.len() + 1, "{printed:?}");
    assert!(printed.contains(&"idle = \"spin\""), "{printed:?}");
}

#[test]
fn what_cannot_work_is_refused_before_any_trial_and_leaves_no_file() {
    let folder = TempDir::new().unwrap();
    for (args, part) in [
        ("--out missing/tuned.toml", "cannot write missing/tuned.toml"),
        ("--out .", "cannot write ."),
        ("--out tuned.toml --seconds 0", "--seconds"),
        ("--out tuned.toml --set affinity.shards=8000", "affinity.shards (from --set)"),
    ] {
        let ended = run(drumfire(&format!("tune {args}")).current_dir(&folder));
        ended.assert_error(2, &[part]);
        assert_eq!(ended.stdout, "");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn the_program_reads_every_profile() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tuning/profiles");
    let profiles: Vec<_> = fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).collect();
    assert!(!profiles.is_empty());
    for profile in profiles {
        // This machine may not have the cores that it names.
        let mut command = drumfire("config --config");
        command.arg(&profile);
        for stage in ["receivers", "shards", "senders", "controller"] {
            command.args(["--set", &format!("affinity.{stage}=[]")]);
        }
        run(&mut command).success();
    }
}
