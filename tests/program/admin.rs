//! `drumfire admin` against `drumfire serve`, and the log of players.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use drumfire::rooms::{Command, Request, RoomEvent};
use drumfire::{Channel, Client, Config, Event, Reason, ThreadlessClient, Ticket, TicketKey};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Ended, Running, drumfire, run, serve, wait_for};
use crate::player::{end, first, say};
use crate::rooms::{Guest, patient, refusal};

/// An escape sequence in both spellings, line breaks of three kinds, and a change of direction.
const NASTY: &str = "a\x1b[2J\u{9b}31m\nINFO forged\r\u{2028}\u{202e}\x7f";

/// A folder for one server's socket, bans and ticket key.
pub struct Site {
    folder: TempDir,
    key: TicketKey,
}

impl Site {
    pub fn new() -> Site {
        let text = format!("drumfire-ticket-key-1-{}", "5".repeat(64));
        let site = Site { folder: tempfile::tempdir().unwrap(), key: text.parse().unwrap() };
        fs::write(site.path("key"), text).unwrap();
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn settings(&self) -> String {
        let [socket, key] = ["sock", "key"].map(|name| self.path(name).display().to_string());
        let keys = format!("--set tickets.key_files={key} --set tickets.required=false");
        format!("--set admin.socket={socket} {keys} --metrics off")
    }

    pub fn serve(&self, args: &str) -> (Running, SocketAddr) {
        serve(&format!("{} {args}", self.settings()))
    }

    pub fn fail_to_serve(&self, status: i32, parts: &[&str]) {
        let args = format!("serve --listen 127.0.0.1:0 {}", self.settings());
        run(&mut drumfire(&args)).assert_error(status, parts);
    }

    pub fn admin(&self, args: &str) -> Ended {
        run(drumfire(&format!("admin {args}")).env("DRUMFIRE_ADMIN__SOCKET", self.path("sock")))
    }

    #[track_caller]
    pub fn order(&self, args: &str) -> String {
        self.admin(args).success().stdout
    }

    pub fn list(&self, what: &str) -> Vec<Value> {
        self.admin(&format!("{what} --json")).json().as_array().unwrap().clone()
    }

    pub fn account(&self, account: u64) -> Config {
        let ticket = Ticket::new(account, "", SystemTime::now() + Duration::from_secs(1000));
        patient().with_pass(self.key.mint(&ticket).unwrap())
    }
}

/// Dials until the server has let the player in or refused them, and then falls silent.
fn dial_and_vanish(address: SocketAddr, config: Config) -> UdpSocket {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(Duration::from_millis(50))).unwrap();
    let (began, mut out, mut buffer) = (Instant::now(), Vec::new(), [0; 1500]);
    let mut client = ThreadlessClient::new(address, &config, began).unwrap();
    while client.poll().is_empty() {
        while client.transmit(Instant::now(), &mut out) {
            socket.send_to(&std::mem::take(&mut out), address).unwrap();
        }
        if let Ok(len) = socket.recv(&mut buffer) {
            client.receive(&mut buffer[..len], Instant::now());
        }
    }
    socket
}

#[test]
fn in_every_game_players_are_listed_told_kicked_and_warned_of_a_drain() {
    for game in ["rooms", "arena", "echo"] {
        let site = Site::new();
        let (mut server, address) =
            site.serve(&format!("--game {game} --set serve.drain_deadline=1h"));
        let mut kicked = Client::connect(address, site.account(42)).unwrap();
        let mut other = Client::connect(address, patient()).unwrap();
        let players = site.list("players");
        assert_eq!(players.len(), 2, "{game}");
        let id = &players.iter().find(|it| it["account"] == 42).unwrap()["id"];
        assert!(site.order("players").contains(&format!("{id}  42")), "{game}");

        site.order("announce back in five");
        let heard = first(&mut other, |event| match event {
            Event::Announcement { text, .. } => Some(text.to_owned()),
            _ => None,
        });
        assert_eq!(heard, "back in five");

        site.order(&format!("kick {id} --reason afk"));
        let told = Reason::ClosedByPeer { code: Reason::KICKED, text: "kicked: afk".into() };
        assert_eq!(end(&mut kicked), told);
        server.logged(&["player left", &format!("player={id} account=42"), "kicked: afk"]);
        site.admin(&format!("kick {id}")).assert_error(1, &["there is no player"]);

        site.order("drain");
        let left = first(&mut other, |event| match event {
            Event::Draining { time_left, .. } => time_left,
            _ => None,
        });
        assert!((3500..=3600).contains(&left.as_secs()), "{game}: {left:?}");
        drop(other);
        let ended = server.wait();
        assert_eq!((ended.code, ended.stderr.matches("player left").count()), (Some(0), 2));
        assert!(!site.path("sock").exists());
    }
}

#[test]
fn members_of_a_room_hear_an_announcement_and_the_warning_of_a_signal() {
    let site = Site::new();
    let (server, address) = site.serve("--set serve.drain_deadline=0");
    let mut guest = Guest::join(address, "den");
    guest.next();
    site.order("announce bye");
    server.signal(Signal::TERM);
    assert!(matches!(guest.next(), RoomEvent::Announcement { text, .. } if text == "bye"));
    assert!(matches!(guest.next(), RoomEvent::Draining { time_left: Some(Duration::ZERO), .. }));
    assert_eq!(guest.end(), Reason::Shutdown);
}

#[test]
fn the_socket_is_its_owners_alone_and_replaces_nothing_that_is_in_use() {
    let site = Site::new();
    site.admin("players").assert_error(1, &["admin socket", "sock"]);
    run(&mut drumfire("admin players")).assert_error(2, &["admin.socket"]);
    fs::write(site.path("sock"), "precious").unwrap();
    site.fail_to_serve(2, &["something else than a socket"]);
    fs::remove_file(site.path("sock")).unwrap();

    let _server = site.serve("");
    assert_eq!(fs::metadata(site.path("sock")).unwrap().permissions().mode() & 0o777, 0o600);
    site.fail_to_serve(1, &["another server is using it"]);
    let path = site.path("sock").display().to_string();
    for args in [
        format!("--set admin.socket={path} admin players --json"),
        format!("admin players --json --set admin.socket={path}"),
        format!("admin --json --socket {path} players"),
    ] {
        assert_eq!(run(&mut drumfire(&args)).json(), json!([]));
    }
}

#[test]
fn what_players_write_stays_text_in_listings_and_in_the_log() {
    let site = Site::new();
    let (server, address) = site.serve("");
    let request = Request::new(NASTY).with_profile(NASTY.as_bytes());
    let _guest = Guest::with(address, patient(), &request);
    let mut leaver = Client::connect(address, request.apply(patient()).unwrap()).unwrap();
    let named = |log: String| log.matches("room=\"a\\u{1b}[2J").count();
    wait_for("both joins in the log", || named(server.stderr()) == 2);
    leaver.close(1, NASTY);
    server.logged(&["player left", "room=\"a\\u{1b}[2J", "other side: \"a\\u{1b}[2J"]);
    site.order("ban --account 1 --reason \x1b[2J");

    let rooms = site.list("rooms");
    assert_eq!([&rooms[0]["name"], &rooms[0]["members"][0]["profile"]], [NASTY; 2]);
    assert_eq!(site.list("players")[0]["room"], NASTY);
    let listings = ["players", "rooms", "bans", "top --interval 100ms"];
    let shown = listings.map(|it| [site.order(it), site.order(&format!("{it} --json"))]);
    for text in shown.iter().flatten().chain([&server.stderr()]) {
        assert!(text.contains("[2J") && text.is_ascii(), "{text:?}");
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        assert!(!text.lines().any(|line| line.starts_with("INFO forged")), "{text:?}");
    }
}

#[test]
fn a_room_is_listed_with_its_code_host_lock_properties_and_absent_members() {
    let site = Site::new();
    let (_server, address) = site.serve("--set connection.timeout=1s --set serve.drain_deadline=0");
    let request = Request::private().with_property("map", b"bay").with_profile(b"Ada");
    let mut host = Guest::with(address, patient(), &request.with_hold(Duration::from_secs(60)));
    let code = host.client.room().code().unwrap().to_owned();
    // Nobody answers for a threadless client that is no longer driven.
    let guest = Request::by_code(&code).with_profile(b"Bo").apply(patient()).unwrap();
    let _silent = dial_and_vanish(address, guest);
    host.client.command(&Command::Lock(true)).unwrap();
    host.client.flush();
    while !matches!(host.next(), RoomEvent::Away { .. }) {}

    let room = &site.list("rooms")[0];
    let shown = ["code", "host", "locked", "listed", "properties", "absent"].map(|key| &room[key]);
    let absent = json!([{"member": 2, "account": null, "profile": "Bo"}]);
    assert_eq!(json!(shown), json!([code, 1, true, false, {"map": "bay"}, absent]));
    let table = site.order("rooms");
    let host = format!("{} \"Ada\"", room["members"][0]["id"]);
    let row = format!("2/64 {code} locked {host} \"map\"=\"bay\" #2 \"Bo\" {host}");
    assert!(Vec::from_iter(table.split_whitespace()).join(" ").ends_with(&row), "{table}");
}

#[test]
fn stuck_and_garbled_admin_clients_hold_up_neither_players_nor_other_clients_nor_the_exit() {
    let site = Site::new();
    let (mut server, address) = site.serve("--game echo --set serve.drain_deadline=0");
    let connect = || UnixStream::connect(site.path("sock")).unwrap();
    // An answer far larger than a socket's buffer, which nobody reads.
    let bans: Vec<_> = (0..20_000).map(|account| json!({"account": account})).collect();
    fs::write(site.path("sock.bans"), json!({"version": 1, "bans": bans}).to_string()).unwrap();
    site.order("unban --account 0");
    let stuck: Vec<_> = (0..60).map(|_| connect()).collect();
    for (mut stream, said) in
        stuck.iter().zip(["", "{\"comm", "{\"command\":\"bans\"}\n"].repeat(20))
    {
        // The oldest have been cut off.
        let _ = stream.write_all(said.as_bytes());
    }
    let (mut garbled, mut answer) = (connect(), String::new());
    garbled.write_all(b"\xff\x00{]\n").unwrap();
    garbled.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("{\"error\":\"not a request"), "{answer}");

    let mut client = Client::connect(address, patient()).unwrap();
    say(&mut client, Channel::ORDERED, b"hi");
    first(&mut client, |event| matches!(event, Event::Message { .. }).then_some(()));
    site.order(&format!("ban --player {}", site.list("players")[0]["id"]));
    let began = Instant::now();
    site.order("drain");
    assert_eq!(server.wait().code, Some(0));
    assert!(began.elapsed() < Duration::from_secs(25), "it waited for their timeouts");
}

#[test]
fn top_puts_the_heaviest_sender_and_the_silent_link_first() {
    let site = Site::new();
    let (_server, address) = site.serve("--game echo --set connection.timeout=60s");
    let _silent = dial_and_vanish(address, site.account(1));
    let [_idle, mut heavy] = [2, 3].map(|it| Client::connect(address, site.account(it)).unwrap());
    let mut top = drumfire("admin top --json --count 1000 --interval 200ms --rows 2");
    let top = Running::start(top.env("DRUMFIRE_ADMIN__SOCKET", site.path("sock")));
    wait_for("both to lead", || {
        heavy.send(Channel::UNRELIABLE, &[0; 1000]).unwrap();
        heavy.flush();
        let screen = top.stdout().lines().last().map(|it| it.parse::<Value>().unwrap());
        screen.is_some_and(|it| {
            let (link, sender) = (&it["worst_links"][0], &it["heaviest_senders"][0]);
            (link["account"] == 1 && link["silence_ms"].as_f64() > Some(2000.0))
                && (sender["account"] == 3 && sender["received_per_s"].as_u64() > Some(5000))
                && (it["players"] == 3 && it["worst_links"][2].is_null())
        })
    });
}

#[test]
fn the_log_says_who_timed_out_where_and_on_what_link_and_who_was_refused() {
    let site = Site::new();
    let (server, address) = site.serve("--set connection.timeout=3s");
    let config = Request::new("den").apply(site.account(9)).unwrap();
    let _silent = dial_and_vanish(address, config.clone());
    server.logged(&["player joined", "account=9", "address=127.0.0.1:", "room=\"den\""]);
    refusal(Client::connect(address, config));
    server.logged(&["player refused", "account=9", "already used"]);
    let figures = ["rtt_ms=", "loss=", "silence_ms=", "bytes_sent=", "reason=timed out"];
    server.logged(&[&["player left", "account=9", "room=\"den\""], &figures[..]].concat());
}

#[test]
fn each_of_a_rush_of_refusals_is_logged_or_counted() {
    let (mut server, address) = serve("--game echo");
    let foreign = patient().with("game.version", "2").unwrap();
    (0..150).for_each(|_| drop(dial_and_vanish(address, foreign.clone())));
    server.signal(Signal::TERM);
    let log = server.wait().stderr;
    let counts = log.split("refusals=").skip(1).map(|it| it.split(' ').next().unwrap());
    let left_out: usize = counts.map(|count| count.parse::<usize>().unwrap()).sum();
    let lines = log.matches("another version of the game").count();
    assert!(lines >= 20 && left_out > 0 && lines + left_out >= 150, "{lines} and {left_out}");
}

#[test]
fn a_client_that_is_dropped_is_logged_as_leaving() {
    let (server, address) = serve("--game echo");
    drop(Client::connect(address, patient()).unwrap());
    server.logged(&["player left", "reason=they quit"]);
}
