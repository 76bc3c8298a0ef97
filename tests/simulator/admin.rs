//! Announcements, the warning of a drain, kicks and bans, on virtual time.

use std::net::SocketAddr;
use std::time::Duration;

use drumfire::admin::{Admin, BanTarget};
use drumfire::simulator::{ClientId, Simulation};
use drumfire::{Config, Reason, TicketKey};
use drumfire_tests::harness::events::{Seen, seen, with};
use drumfire_tests::scenarios::{Steps, ticketed};

const SECOND: Duration = Duration::from_secs(1);

fn start(seed: u64, config: &Config) -> Simulation {
    Simulation::new(seed, &with(config, &[("threads.shards", "2")]))
}

fn dial(sim: &mut Simulation, link: &str, config: &Config) -> ClientId {
    let path = sim.network.add_path(link);
    sim.add_client(path, config)
}

/// A client that is in, and has no events left.
fn join(sim: &mut Simulation, link: &str, config: &Config) -> ClientId {
    let client = dial(sim, link, config);
    assert!(matches!(news(sim, client, 4)[..], [Seen::Connected(..)]));
    client
}

fn news(sim: &mut Simulation, client: ClientId, seconds: u32) -> Vec<Seen> {
    sim.run(seconds * SECOND);
    sim.client_news(client)
}

#[track_caller]
fn ending(sim: &mut Simulation, client: ClientId) -> Reason {
    match &news(sim, client, 1)[..] {
        [Seen::Disconnected(_, reason)] => reason.clone(),
        other => panic!("it came to {other:?}"),
    }
}

/// The longest that there is, with a number in front.
fn text(number: usize) -> String {
    format!("{number:<255}")
}

#[test]
fn announcements_arrive_once_and_in_order_on_a_bad_link_in_the_smallest_datagrams() {
    for (seed, algorithm) in (0..12).zip(["udt", "udt-classic"].into_iter().cycle()) {
        let settings = [("network.max_datagram", "508"), ("congestion.algorithm", algorithm)];
        let config = with(&Config::default(), &settings);
        let mut sim = start(seed, &config);
        let client = join(&mut sim, "rtt=60ms,jitter=20ms,loss=20%", &config);
        for number in 0..12 {
            sim.server.announce(&text(number));
            sim.run(Duration::from_millis(seed * 7));
        }
        let expected: Vec<_> = (0..12).map(|number| Seen::Announcement(text(number))).collect();
        assert_eq!(news(&mut sim, client, 30), expected, "seed {seed}");
    }
}

#[test]
fn a_player_who_is_far_behind_misses_old_texts_but_not_the_warning() {
    let mut sim = start(1, &Config::default());
    let client = join(&mut sim, "rtt=20ms", &Config::default());
    sim.server.drain();
    (0..1000).for_each(|number| sim.server.announce(&text(number)));
    let latest = (985..1000).map(|number| Seen::Announcement(text(number)));
    let expected: Vec<_> = [Seen::Draining(None)].into_iter().chain(latest).collect();
    assert_eq!(news(&mut sim, client, 2), expected);
}

#[test]
fn a_drain_warns_once_with_the_time_that_is_left() {
    let mut sim = start(1, &Config::default());
    let client = join(&mut sim, "rtt=20ms", &Config::default());
    sim.server.set_drain_deadline(20 * SECOND);
    sim.pause_server(2 * SECOND);
    (0..2).for_each(|_| sim.server.drain());
    let [Seen::Draining(Some(left))] = news(&mut sim, client, 4)[..] else { panic!("no warning") };
    assert!((17 * SECOND..=18 * SECOND).contains(&left), "{left:?}");
}

#[test]
fn last_words_go_ahead_of_the_close() {
    let mut sim = start(1, &Config::default());
    let client = join(&mut sim, "rtt=20ms", &Config::default());
    sim.server.announce("back soon");
    sim.server.drain();
    sim.server.shutdown();
    let [words, warning, Seen::Disconnected(_, Reason::Shutdown)] = &news(&mut sim, client, 1)[..]
    else {
        panic!("something is missing");
    };
    assert_eq!([words, warning], [&Seen::Announcement("back soon".into()), &Seen::Draining(None)]);
}

#[test]
fn a_player_who_is_being_vetted_hears_nothing_until_they_are_in() {
    let mut sim = start(1, &Config::default().with_vetting());
    let client = dial(&mut sim, "rtt=20ms", &Config::default());
    sim.run(SECOND);
    let [Seen::Joining(player, _)] = seen(&sim.server.poll().unwrap())[..] else { panic!() };
    sim.server.announce("hello");
    assert_eq!(news(&mut sim, client, 1), []);
    sim.server.sender().accept(player);
    sim.server.flush();
    assert!(matches!(news(&mut sim, client, 1)[..], [Seen::Connected(..), Seen::Announcement(_)]));
}

#[test]
fn a_banned_account_is_closed_and_kept_out_with_the_reason_until_the_ban_ends() {
    let key = TicketKey::generate();
    let bearing = |account| ticketed(&key, account);
    let mut sim = start(1, &Config::default().with_ticket_key(key.clone()));
    let [cheat, other] = [7, 8].map(|account| join(&mut sim, "rtt=20ms", &bearing(account)));
    drop(sim.server.poll());
    Admin::new(&mut sim.server).ban(BanTarget::Account(7), Some(30 * SECOND), "aimbot").unwrap();
    let (code, text) = (Reason::BANNED, "banned for 30s: aimbot".to_owned());
    assert_eq!(ending(&mut sim, cheat), Reason::ClosedByPeer { code, text: text.clone() });
    let game = seen(&sim.server.poll().unwrap());
    assert!(
        matches!(&game[..], [Seen::Disconnected(_, it)] if *it == Reason::Closed { code, text })
    );

    let pass = bearing(7);
    let again = dial(&mut sim, "rtt=20ms", &pass);
    let text = "banned for 29s: aimbot".into();
    assert_eq!(ending(&mut sim, again), Reason::Rejected { code, text });
    assert_eq!(news(&mut sim, other, 30), []);
    assert_eq!((seen(&sim.server.poll().unwrap()), sim.stat("players")), (vec![], 1));
    // The refusal did not spend the ticket.
    join(&mut sim, "rtt=20ms", &pass);
}

#[test]
fn a_ban_on_addresses_meets_those_who_move_there_and_those_being_vetted() {
    let mut sim = start(1, &Config::default());
    let admin = Admin::new(&mut sim.server);
    let target = BanTarget::Address("127.99.0.0/16".parse().unwrap());
    admin.ban(target, None, "").unwrap();
    let client = join(&mut sim, "rtt=20ms", &Config::default());
    sim.move_client(client, SocketAddr::from(([127, 99, 1, 2], 4000)));
    let (code, text) = (Reason::BANNED, "banned".to_owned());
    sim.run(2 * SECOND);
    assert_eq!(ending(&mut sim, client), Reason::ClosedByPeer { code, text: text.clone() });

    let mut sim = start(1, &Config::default().with_vetting());
    let client = dial(&mut sim, "rtt=20ms", &Config::default());
    sim.run(SECOND);
    let target = BanTarget::Address(sim.address(client).ip().into());
    Admin::new(&mut sim.server).ban(target, None, "").unwrap();
    assert_eq!(ending(&mut sim, client), Reason::Rejected { code, text });
}

#[test]
fn a_game_without_tickets_names_accounts_and_bans_hold_for_them() {
    let mut sim = start(1, &Config::default().with_vetting());
    let admin = Admin::new(&mut sim.server);
    let enter = |sim: &mut Simulation, account| {
        let client = dial(sim, "rtt=20ms", &Config::default());
        sim.run(SECOND);
        for event in seen(&sim.server.poll().unwrap()) {
            if let Seen::Joining(player, _) = event {
                sim.server.sender().accept_as(player, account);
            }
        }
        sim.server.flush();
        (client, news(sim, client, 1))
    };
    let [(cheat, _), (other, _)] = [7, 8].map(|account| enter(&mut sim, account));
    admin.ban(BanTarget::Account(7), None, "").unwrap();
    assert!(matches!(ending(&mut sim, cheat), Reason::ClosedByPeer { code: Reason::BANNED, .. }));
    let (_, again) = enter(&mut sim, 7);
    assert!(matches!(again[..], [Seen::Disconnected(_, Reason::Rejected { .. })]), "{again:?}");
    assert_eq!(news(&mut sim, other, 1), []);
}
