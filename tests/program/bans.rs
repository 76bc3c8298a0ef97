//! Bans, and the file that operators edit, mount and share.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use drumfire::{Client, Reason};
use serde_json::{Value, json};

use crate::admin::Site;
use crate::harness::wait_for;
use crate::player::end;
use crate::rooms::{patient, refusal};

#[test]
fn bans_outlast_a_crash_and_end_when_they_expire_or_are_lifted() {
    let site = Site::new();
    let (server, address) = site.serve("--game echo");
    let mut cheat = Client::connect(address, site.account(7)).unwrap();
    site.order(&format!("ban --player {} --reason aimbot", site.list("players")[0]["id"]));
    let (code, text) = (Reason::BANNED, "banned: aimbot".to_owned());
    assert_eq!(end(&mut cheat), Reason::ClosedByPeer { code, text: text.clone() });
    site.order("ban --account 8 --for 1s");
    drop(server);

    let (server, address) = site.serve("--game echo");
    assert_eq!(refusal(Client::connect(address, site.account(7))), Reason::Rejected { code, text });
    server.logged(&["player refused", "account=7", "banned: aimbot"]);
    let lasting = [json!({"account": 7, "reason": "aimbot", "expires": null})];
    wait_for("the short ban to end", || site.list("bans") == lasting);
    Client::connect(address, site.account(8)).unwrap();

    site.order("unban --account 7");
    site.admin("unban --account 7").assert_error(1, &["no ban on account 7"]);
    Client::connect(address, site.account(7)).unwrap();
    site.order("ban --address 127.0.0.0/8 --for 7d");
    let told = refusal(Client::connect(address, patient())).to_string();
    assert!(told.contains("banned for 7d") || told.contains("banned for 6d 23h"), "{told}");
    let file: Value = serde_json::from_slice(&fs::read(site.path("sock.bans")).unwrap()).unwrap();
    assert_eq!(file, json!({"version": 1, "bans": site.list("bans")}));
}

#[test]
fn a_damaged_ban_file_is_neither_replaced_nor_taken_for_an_empty_one() {
    let site = Site::new();
    let (server, address) = site.serve("--game echo");
    fs::write(site.path("sock.bans"), "{\"version\": 1, \"bans\": [").unwrap();
    site.admin("ban --address 127.0.0.1").assert_error(1, &["ban file"]);
    Client::connect(address, patient()).unwrap();
    drop(server);
    site.fail_to_serve(2, &["ban file", "sock.bans"]);
}

#[test]
fn servers_that_share_a_ban_file_enforce_and_lift_each_others_bans() {
    let sites = [Site::new(), Site::new()];
    let shared = format!("--game echo --set admin.ban_file={}", sites[0].path("all").display());
    let servers = sites.each_ref().map(|site| site.serve(&shared));
    let mut cheat = Client::connect(servers[1].1, sites[1].account(7)).unwrap();
    sites[0].order("ban --account 7");
    assert!(matches!(end(&mut cheat), Reason::ClosedByPeer { code: Reason::BANNED, .. }));

    sites[1].order("ban --account 8");
    sites[0].order("unban --account 8");
    sites[1].order("unban --account 7");
    wait_for("both bans to be lifted", || sites.iter().all(|site| site.list("bans").is_empty()));
}

#[test]
fn a_file_as_an_editor_saves_it_takes_effect_and_a_misspelt_one_is_named_and_kept() {
    let site = Site::new();
    fs::write(site.path("sock.bans"), "").unwrap();
    let (server, address) = site.serve("--game echo");
    let mut cheat = Client::connect(address, site.account(7)).unwrap();
    let saved =
        "\u{feff}{\"version\": 1,\r\n\"bans\": [{\"account\": 7, \"note\": \"case 88\"}]}\r\n";
    fs::write(site.path("sock.bans"), saved).unwrap();
    assert!(matches!(end(&mut cheat), Reason::ClosedByPeer { code: Reason::BANNED, .. }));
    site.order("ban --account 8");
    assert!(fs::read_to_string(site.path("sock.bans")).unwrap().contains("case 88"));

    fs::write(site.path("sock.bans"), "").unwrap();
    site.order("ban --account 9");
    assert_eq!(site.list("bans").len(), 3, "a save that failed has lifted bans");

    let misspelt = r#"{"version": 1, "bans": [{"account": 9, "expries": 5}]}"#;
    fs::write(site.path("sock.bans"), misspelt).unwrap();
    server.logged(&["expries"]);
    site.admin("ban --account 10").assert_error(1, &["expries"]);
    assert_eq!(fs::read_to_string(site.path("sock.bans")).unwrap(), misspelt);
    refusal(Client::connect(address, site.account(7)));
}

#[test]
fn a_rush_of_bans_on_a_large_file_gets_true_answers_and_survives_a_kill() {
    let site = &Site::new();
    let bans: Vec<_> = (0..99_000).map(|number| json!({"account": 1000 + number})).collect();
    fs::write(site.path("sock.bans"), json!({"version": 1, "bans": bans}).to_string()).unwrap();
    fs::set_permissions(site.path("sock.bans"), PermissionsExt::from_mode(0o640)).unwrap();
    let (server, _) = site.serve("--game echo");
    std::thread::scope(|scope| {
        for account in 0..60 {
            scope.spawn(move || site.order(&format!("ban --account {account}")));
        }
    });
    drop(server);

    let file: Value = serde_json::from_slice(&fs::read(site.path("sock.bans")).unwrap()).unwrap();
    assert_eq!(file["bans"].as_array().unwrap().len(), 99_060);
    assert_eq!(fs::metadata(site.path("sock.bans")).unwrap().permissions().mode() & 0o777, 0o640);
    let files = fs::read_dir(site.path("")).unwrap().map(|file| file.unwrap().file_name());
    let mut files: Vec<_> = files.collect();
    files.sort();
    assert_eq!(files, ["key", "sock", "sock.bans"]);
}

#[test]
fn a_ban_says_whom_it_hit_and_hits_bystanders_only_when_asked() {
    let site = Site::new();
    let (_server, address) = site.serve("--game echo");
    let _household = [(); 4].map(|()| Client::connect(address, patient()).unwrap());
    let id = site.list("players")[0]["id"].clone();
    site.admin(&format!("ban --player {id}")).assert_error(1, &["--address"]);
    assert!(site.order("ban --account 5").contains("No player"));
    assert_eq!(site.list("players").len(), 4);
    assert!(site.order("ban --address 127.0.0.1").contains("Disconnected 4"));
    wait_for("all to be gone", || site.list("players").is_empty());
}
