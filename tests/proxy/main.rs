//! The players of `.ci/proxy`. They reach a relay through nginx on port 443, each from an address of
//! their own, and each claims to be somebody else. The relay has 1,100 slots, and gives an address with
//! four players none of the last quarter.
//!
//!     proxied-players DRUMFIRE CERTIFICATE_HASH

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::process::Command;

use drumfire::rooms::{Dismissal, Request, RoomClient};
use drumfire::{Error, Reason, Refusal};
use drumfire_proto::rooms::format::code_text;
use drumfire_tests::browser::{Browser, Dial, Transport};
use drumfire_tests::harness::{config, eventually};

const PLAYERS: u16 = 1000;
const ROOM_SIZE: u16 = 50;

fn address_of(number: u16) -> IpAddr {
    let [high, low] = number.to_be_bytes();
    [10, 1, high, low].into()
}

fn join(browser: &Browser, request: &Request) -> Result<RoomClient, Reason> {
    RoomClient::join(browser.address, config("auto"), request).map_err(|error| match error {
        Error::Connect { reason, .. } => reason,
        other => panic!("{other}"),
    })
}

fn dismissal(browser: &Browser, code: &str) -> Option<Dismissal> {
    Dismissal::of(&join(browser, &Request::by_code(code)).err()?)
}

fn main() {
    let [_, drumfire, hash] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: proxied-players DRUMFIRE CERTIFICATE_HASH");
    };
    let admin = |words: &str| {
        let output = Command::new(drumfire).arg("admin").args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    let listed = || -> BTreeSet<IpAddr> {
        let players: Vec<serde_json::Value> =
            serde_json::from_slice(&admin("players --json")).unwrap();
        let addresses = players.iter().map(|player| player["address"].as_str().unwrap());
        addresses.map(|address| address.parse::<SocketAddr>().unwrap().ip()).collect()
    };
    let browser = |number| {
        Browser::start(Dial {
            secure: true,
            from: address_of(number),
            host: "game.example.com".into(),
            origin: Some("https://game.example.com".into()),
            forwarded_for: Some(address_of(0).to_string()),
            ..Dial::new(([127, 0, 0, 1], 443).into(), Transport::WebSocket, vec![hash.clone()])
        })
    };

    // Each mistypes a code first, which is fifty times what one address may.
    let (mut players, mut code) = (Vec::new(), String::new());
    for number in 0..PLAYERS {
        let browser = browser(number);
        assert_eq!(dismissal(&browser, &code_text(number.into())), Some(Dismissal::NoSuchRoom));
        let request = match number % ROOM_SIZE {
            0 => Request::private(),
            _ => Request::by_code(&code),
        };
        let client = join(&browser, &request).unwrap();
        code = client.room().code().unwrap().into();
        players.push((client, browser));
    }
    assert_eq!(listed(), (0..PLAYERS).map(address_of).collect());
    println!("{PLAYERS} players are listed under their own addresses");

    let (guesser, crowd, newcomer) = (browser(PLAYERS), browser(PLAYERS + 1), browser(PLAYERS + 2));
    let mut answers = (5000..5100).map(|guess| dismissal(&guesser, &code_text(guess)));
    assert!(answers.any(|answer| answer == Some(Dismissal::TooManyGuesses)));
    let mut crowded: Vec<_> = (0..10).map(|_| join(&crowd, &Request::by_code(&code))).collect();
    assert_eq!(crowded.pop().unwrap().err(), Some(Reason::Refused(Refusal::Full)));
    let newcomer = join(&newcomer, &Request::by_code(&code)).unwrap();
    println!("a guesser and a crowded address are refused, and a newcomer is not");

    let mut others = listed();
    others.remove(&address_of(0));
    admin(&format!("ban --address {}", address_of(0)));
    eventually("the ban has hit that player alone", || listed() == others);
    let again = join(&players[0].1, &Request::by_code(&code));
    assert!(matches!(again, Err(Reason::Rejected { code: Reason::BANNED, .. })));
    println!("a ban hits one player, and {} addresses play on", others.len());
    drop(newcomer);
    // A thousand goodbyes in turn would show nothing more.
    std::process::exit(0);
}
