//! `drumfire keygen`, `drumfire ticket`, and a server that has their keys.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use drumfire::rooms::{Dismissal, Request, To};
use drumfire::{Channel, Client, Config, Reason, Refusal, ServerKey, Ticket, TicketKey};
use rustix::process::Signal;

use crate::harness::{Ended, Running, drumfire, listening, run, wait_for};
use crate::rooms::{Guest, dismissal, party, patient, refusal};

/// A folder of its own, in which the program runs.
pub struct Folder(tempfile::TempDir);

impl Folder {
    /// With `server.key` and `ticket.key`; also returns the public key.
    pub fn with_keys() -> (Folder, String) {
        let folder = Folder(tempfile::tempdir().unwrap());
        assert_eq!(folder.output("keygen ticket"), "");
        let public = folder.output("keygen");
        (folder, public)
    }

    pub fn run(&self, args: &str) -> Ended {
        run(drumfire(args).current_dir(&self.0))
    }

    #[track_caller]
    pub fn output(&self, args: &str) -> String {
        self.run(args).success().stdout.trim().into()
    }

    pub fn serve(&self, args: &str) -> (Running, SocketAddr) {
        let mut command = drumfire(&format!("serve --listen 127.0.0.1:0 {args}"));
        listening(command.current_dir(&self.0))
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn ticket(&self, args: &str) -> Config {
        holding(&self.output(&format!("ticket --account 7 {args}")))
    }
}

fn holding(ticket: &str) -> Config {
    patient().with_pass(ticket.parse().unwrap())
}

pub const TICKETED: &str = "--set tickets.key_files=ticket.key --set tickets.required=true";

#[test]
fn key_files_are_private_and_never_overwritten() {
    let (folder, public) = Folder::with_keys();
    for (kind, name) in [("server", "server.key"), ("ticket", "ticket.key")] {
        let mode = fs::metadata(folder.0.path().join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
        let before = folder.read(name);
        folder.run(&format!("keygen {kind}")).assert_error(1, &[name, "never overwritten"]);
        assert_eq!(folder.read(name), before);
    }
    assert_eq!(folder.output("keygen --public server.key"), public);
    folder.run("keygen --out no/such/folder").assert_error(1, &["cannot write no/such/folder"]);
}

#[test]
fn a_pinned_key_outlasts_a_restart_and_another_server_is_refused() {
    let (folder, public) = Folder::with_keys();
    let pinned = patient().with_pinned_key(public.parse().unwrap());
    for _ in 0..2 {
        let (server, address) = folder.serve("--set serve.key_file=server.key");
        Client::connect(address, pinned.clone()).unwrap();
        server.logged(&[&public]);
    }
    let (_impostor, address) = folder.serve("");
    assert_eq!(refusal(Client::connect(address, pinned)), Reason::WrongServerKey);
}

#[test]
fn each_kind_of_bad_ticket_is_refused_with_its_reason() {
    let (folder, _) = Folder::with_keys();
    let (_server, address) =
        folder.serve(&format!("{TICKETED} --set tickets.audience=eu --set threads.shards=3"));
    let good = folder.output("ticket --account 7 --key ticket.key --audience eu");
    let (body, last) = good.split_at(good.len() - 1);
    let altered = format!("{body}{}", if last == "0" { 1 } else { 0 });
    let key: TicketKey = folder.read("ticket.key").parse().unwrap();
    let expired = key.mint(&Ticket::new(7, "eu", SystemTime::now() - Duration::from_secs(2)));
    folder.output("keygen ticket --out other.key");
    let refused = |config| refusal(Client::connect(address, config));
    for (config, cause) in [
        (patient(), Refusal::TicketRequired),
        (holding(&altered), Refusal::TicketInvalid),
        (patient().with_pass(expired.unwrap()), Refusal::TicketExpired),
        (folder.ticket("--key ticket.key --audience us"), Refusal::TicketAudience),
        (folder.ticket("--key other.key --audience eu"), Refusal::TicketInvalid),
    ] {
        assert_eq!(refused(config), Reason::Refused(cause));
    }
    let player = Client::connect(address, holding(&good)).unwrap();
    assert_eq!(refused(holding(&good)), Reason::Refused(Refusal::TicketUsed));
    drop(player);
    assert_eq!(refused(holding(&good)), Reason::Refused(Refusal::TicketUsed));
}

#[test]
fn a_ticket_expires_after_its_lifetime() {
    let (folder, _) = Folder::with_keys();
    let (_server, address) = folder.serve(TICKETED);
    let brief = folder.ticket("--key ticket.key --lifetime 1s");
    std::thread::sleep(Duration::from_millis(2100));
    assert_eq!(refusal(Client::connect(address, brief)), Reason::Refused(Refusal::TicketExpired));
}

#[test]
fn a_ticket_that_names_a_room_binds_its_player_to_it() {
    let (folder, _) = Folder::with_keys();
    let (_server, address) = folder.serve(TICKETED);
    let ticket = || folder.ticket("--key ticket.key --room final");
    assert_eq!(dismissal(address, ticket(), &Request::new("other")), Some(Dismissal::WrongRoom));
    let first = Guest::with(address, ticket(), &Request::new("").with_capacity(1));
    let second = Guest::with(address, ticket(), &Request::new("final"));
    assert_eq!(first.client.room().name(), "final");
    assert_eq!(second.client.room().member(first.id()).unwrap().account(), Some(7));
}

#[test]
fn ticket_keys_rotate_on_sighup_while_players_stay() {
    let (folder, _) = Folder::with_keys();
    folder.output("keygen ticket --out new.key");
    let (old, new) = (folder.read("ticket.key"), folder.read("new.key"));
    folder.write("old.key", &old);
    let (server, address) = folder.serve(&format!("{TICKETED} --set threads.shards=2"));
    let spent = folder.ticket("--key old.key");
    let [mut player] = party(address, "den", &spent);
    let reload = |contents: &str, log: &str| {
        folder.write("ticket.key", contents);
        server.signal(Signal::HUP);
        wait_for(log, || server.stderr().contains(log));
        ["old.key", "new.key"].map(|file| {
            let outcome = Client::connect(address, folder.ticket(&format!("--key {file}")));
            outcome.is_ok() || refusal(outcome) != Reason::Refused(Refusal::TicketInvalid)
        })
    };
    assert_eq!(reload("half a k", "keeping the old ticket keys"), [true, false]);
    assert_eq!(reload(&format!("# new\n{new}\n{old}"), "count=2"), [true, true]);
    assert_eq!(refusal(Client::connect(address, spent)), Reason::Refused(Refusal::TicketUsed));
    assert_eq!(reload(&new, "count=1"), [false, true]);
    player.say(To::Member(player.id()), Channel::ORDERED, b"still here");
    assert_eq!(player.hear().1, b"still here");
}

#[test]
fn several_files_as_editors_save_them_all_count() {
    let (folder, _) = Folder::with_keys();
    let text = format!("\u{feff} {} \r\n", TicketKey::generate().reveal().to_uppercase());
    folder.write("wide.key", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    folder.write("settings.toml", "[tickets]\nkey_files = ['wide.key', 'ticket.key']");
    let (_server, address) = folder.serve("--config settings.toml");
    for args in ["--config settings.toml", "--key ticket.key"] {
        Client::connect(address, folder.ticket(args)).unwrap();
    }
}

#[test]
fn a_bad_key_file_or_request_names_the_cause() {
    let (folder, _) = Folder::with_keys();
    folder.write("empty.key", "# nothing\n");
    folder.write("two.key", folder.read("server.key") + &ServerKey::generate().reveal());
    for (setting, parts) in [
        ("serve.key_file=absent.key", ["serve.key_file (from --set)", "cannot read absent.key"]),
        ("serve.key_file=ticket.key", ["ticket.key, line 1", "not a server key"]),
        ("serve.key_file=two.key", ["two.key", "several keys"]),
        ("tickets.key_files=empty.key", ["tickets.key_files", "holds no key"]),
        ("tickets.key_files=/dev/zero", ["/dev/zero", "no key file"]),
        ("tickets.required=true", ["tickets.required", "needs tickets.key_files"]),
    ] {
        folder.run(&format!("serve --listen 127.0.0.1:0 --set {setting}")).assert_error(2, &parts);
    }
    folder.run("ticket --account 1").assert_error(2, &["--key"]);
    let long = format!("ticket --account 1 --key ticket.key --room {}", "r".repeat(64));
    folder.run(&long).assert_error(2, &["room is at most 63 bytes"]);
}

#[test]
fn secrets_reach_neither_logs_nor_config_even_when_pasted_into_settings() {
    let (folder, _) = Folder::with_keys();
    let keys = format!("{TICKETED} --set serve.key_file=server.key --set log.level=trace");
    let (mut server, address) = folder.serve(&keys);
    let ticket = folder.output("ticket --account 7 --key ticket.key");
    drop(Client::connect(address, holding(&ticket)).unwrap());
    server.signal(Signal::TERM);
    let mut outputs = vec![server.wait(), folder.run(&format!("config {keys}"))];
    assert!(outputs[1].stdout.contains("key_file = \"server.key\""));

    let secrets = [folder.read("server.key"), folder.read("ticket.key"), ticket];
    for secret in &secrets {
        folder.write("pasted.toml", format!("{} = 1", secret.trim()));
        for args in [
            "config --set serve.key_file=",
            "config --set load.pinned_key=",
            "config --set ",
            "keygen --public ",
            "ticket --account 1 ",
            "load --players ",
        ] {
            outputs.push(folder.run(&format!("{args}{secret}")));
            assert_eq!(outputs.last().unwrap().code, Some(2));
        }
        outputs.push(folder.run("config --config pasted.toml"));
    }
    outputs.push(folder.run("config --config server.key"));
    for secret in &secrets {
        let digits = &secret.rsplit('-').next().unwrap()[..16];
        outputs.iter().for_each(|it| assert!(!format!("{it:?}").contains(digits), "{it:#?}"));
    }
}

#[test]
fn keygen_stops_at_a_bad_setting_like_every_command() {
    let (folder, _) = Folder::with_keys();
    folder.run("keygen --public server.key --set nonsense=1").assert_error(2, &["nonsense"]);
}
