//! A web player is an ordinary player.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use drumfire::admin::Admin;
use drumfire::{Channel, Reason, Refusal, Ticket, TicketKey};
use drumfire_tests::browser::{Browser, Dial, Transport};
use drumfire_tests::harness::*;
use drumfire_web::Gateway;

use crate::site::{Player, Site, each_transport, web_config};

fn failure(site: &Site, dial: Dial) -> Reason {
    let browser = Browser::start(dial);
    refusal(browser.address, site.config.clone())
}

#[test]
fn web_and_native_players_share_a_server_on_every_channel() {
    for (shards, layout, threads) in [("1", "dedicated", 1), ("3", "compact", 2)] {
        let settings = [("threads.shards", shards), ("threads.layout", layout)];
        let mut site =
            Site::with(with(&config("auto"), &settings), web_config().with_threads(threads));
        let mut web = Transport::BOTH.map(|transport| site.join(site.dial(transport)));
        let (mut native, native_id) = join(&mut site.server, &site.config);
        let channels = (0..5).map(|id| Channel::from_id(id).unwrap());
        for channel in channels {
            let len = if channel == Channel::ORDERED { 1 << 20 } else { 3000 };
            let players = web.iter_mut().map(|it| (&mut it.client, it.id));
            assert!(site.server.broadcast(channel, &numbered(7, len)).unwrap().is_empty());
            site.server.flush();
            for (client, id) in players.chain([(&mut native, native_id)]) {
                assert_eq!(numbers(&client.take(1), channel), [7]);
                client.send(channel, &numbered(8, len)).unwrap();
                client.flush();
                assert!(site.server.take(1) == [Seen::Message(id, channel, numbered(8, len))]);
            }
        }
        assert!(Transport::BOTH.iter().all(|it| site.metric("sessions", it.name()) == 1));
    }
}

#[test]
fn datagrams_begin_at_a_size_that_quic_always_carries_and_grow_to_what_it_does() {
    each_transport(|transport| {
        let mut site = Site::start(web_config());
        let mut player = site.join(site.dial(transport));
        let size = |site: &mut Site| site.server.sender().link(player.id).unwrap().datagram_size();
        assert_eq!(size(&mut site), 1144);
        let fitting = if transport == Transport::WebSocket { 1452..=1452 } else { 1250..=1350 };
        eventually("the size has grown", || {
            exchange(&mut site.server, player.id, &mut player.client);
            !cfg!(target_os = "linux") || fitting.contains(&size(&mut site))
        });
    });
}

#[test]
fn a_web_player_is_heard_while_the_server_follows_its_tick() {
    each_transport(|transport| {
        let mut site = Site::start(web_config());
        let mut player = site.join(site.dial(transport));
        let (mut ticker, mut heard) = (site.server.ticker(60), Vec::new());
        for tick in 0..90 {
            player.client.send(Channel::UNRELIABLE, &numbered(tick, 20)).unwrap();
            player.client.flush();
            heard.extend(seen(&site.server.poll().unwrap()));
            site.server.send(player.id, Channel::UNRELIABLE, &[0; 100]).unwrap();
            site.server.flush();
            ticker.wait();
        }
        heard.extend(site.server.take(90 - heard.len()));
        assert!(numbers(&heard, Channel::UNRELIABLE).into_iter().eq(0..90));
    });
}

#[test]
fn tickets_are_required_and_spent_as_for_any_player() {
    each_transport(|transport| {
        let key = TicketKey::generate();
        let server = with(&config("auto"), &[("tickets.required", "true")]);
        let mut site = Site::with(server.with_ticket_key(key.clone()), web_config());
        assert_eq!(failure(&site, site.dial(transport)), Reason::Refused(Refusal::TicketRequired));
        let ticket = Ticket::new(5, "", SystemTime::now() + Duration::from_secs(600));
        site.config = site.config.clone().with_pass(key.mint(&ticket).unwrap());
        let _player = site.join(site.dial(transport));
        assert_eq!(failure(&site, site.dial(transport)), Reason::Refused(Refusal::TicketUsed));
    });
}

#[cfg(target_os = "linux")]
#[test]
fn the_game_and_its_bans_see_the_real_address() {
    each_transport(|transport| {
        let (mut site, from) = (Site::start(web_config()), IpAddr::from([127, 0, 0, 9]));
        let dial = Dial { from, ..site.dial(transport) };
        let mut player = site.join(dial.clone());
        assert_eq!(site.server.sender().address(player.id).unwrap().ip(), from);
        let admin = Admin::new(&mut site.server);
        admin.ban(admin.target_of(player.id).unwrap(), None, "rude").unwrap();
        assert!(matches!(
            player.client.take(1)[..],
            [Seen::Disconnected(_, Reason::ClosedByPeer { code: Reason::BANNED, .. })]
        ));
        assert!(matches!(site.server.take(1)[..], [Seen::Disconnected(..)]));
        assert!(matches!(failure(&site, dial), Reason::Rejected { code: Reason::BANNED, .. }));
        site.join(site.dial(transport));
    });
}

#[test]
fn a_closed_session_ends_its_player_long_before_a_timeout_would() {
    each_transport(|transport| {
        let patient = with(&config("auto"), &[("connection.timeout", "1h")]);
        let mut site = Site::with(patient, web_config());
        site.config = with(
            &site.config,
            &[("connection.timeout", "1h"), ("connection.close_deadline", "100ms")],
        );
        let player = site.join(site.dial(transport));
        player.browser.close_sessions();
        assert_eq!(site.server.take(1), [Seen::Disconnected(player.id, Reason::TimedOut)]);
        eventually("the connection is gone", || site.connections() == 0);
    });
}

#[test]
fn a_player_who_leaves_is_heard_to_the_end_and_their_session_is_closed() {
    each_transport(|transport| {
        let mut site = Site::start(web_config());
        let mut player = site.join(site.dial(transport));
        player.client.send(Channel::ORDERED, &numbered(1, 4)).unwrap();
        player.client.close(3, "bye");
        let (id, reason) = (player.id, Reason::ClosedByPeer { code: 3, text: "bye".into() });
        let last =
            [Seen::Message(id, Channel::ORDERED, numbered(1, 4)), Seen::Disconnected(id, reason)];
        assert_eq!(site.server.take(2), last);
        eventually("the connection is gone", || site.connections() == 0);
        assert_eq!(site.metric("sessions_opened_total", transport.name()), 1);
    });
}

#[test]
fn a_drain_and_a_shutdown_reach_web_players_and_then_the_port_is_free() {
    each_transport(|transport| {
        let mut site = Site::start(web_config());
        let Player { mut client, browser: _browser, id } = site.join(site.dial(transport));
        site.server.drain();
        assert!(matches!(client.take(1)[..], [Seen::Draining(_)]));
        assert_eq!(failure(&site, site.dial(transport)), Reason::Refused(Refusal::Draining));
        site.server.send(id, Channel::ORDERED, &numbered(1, 100_000)).unwrap();
        let address = site.address;
        drop(site);
        let last = client.take(2);
        assert_eq!(numbers(&last, Channel::ORDERED), [1]);
        assert!(matches!(last[1], Seen::Disconnected(_, Reason::Shutdown)));
        let server = serve(&config("auto"));
        eventually("the port is free", || Gateway::start(&server, address, web_config()).is_ok());
    });
}
