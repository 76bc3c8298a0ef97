//! Vetting, tickets and refusals, as `Client::connect` reports them.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use drumfire::{
    Channel, Client, Config, Error, Reason, Refusal, ServerKey, ThreadlessClient, Ticket, TicketKey,
};
use drumfire_tests::harness::*;

#[test]
fn the_game_sees_the_join_data_and_lets_in_or_turns_down() {
    each_backend(|config| {
        let mut server = serve(&config.clone().with_vetting());
        let address = server.local_addr();
        let ask = |server: &mut drumfire::Server, password: &[u8]| {
            let config = config.clone().with_join_data(password);
            let asking = thread::spawn(move || Client::connect(address, config));
            let [Seen::Joining(player, join)] = &server.take(1)[..] else { panic!("not vetted") };
            assert_eq!(join.data(), password);
            server.send(*player, Channel::ORDERED, &numbered(1, 4)).unwrap();
            server.flush();
            match password {
                b"wrong" => server.sender().reject(*player, 401, "no"),
                _ => server.sender().accept(*player),
            }
            server.flush();
            (*player, asking.join().unwrap())
        };
        let rejected = Reason::Rejected { code: 401, text: "no".into() };
        let (player, client) = ask(&mut server, b"wrong");
        assert!(matches!(client, Err(Error::Connect { reason, .. }) if reason == rejected));
        assert_eq!(server.take(1), [Seen::JoinFailed(player, rejected)]);
        let (player, client) = ask(&mut server, &[7; 512]);
        assert!(matches!(server.take(1)[..], [Seen::Connected(only, _)] if only == player));
        assert_eq!(numbers(&client.unwrap().take(2), Channel::ORDERED), [1]);
    });
}

#[test]
fn a_join_that_the_game_never_answers_is_refused_as_busy() {
    each_backend_at_once(|config| {
        let server = serve(&with(config, &[("connection.timeout", "2s")]).with_vetting());
        assert_eq!(refusal(server.local_addr(), config.clone()), Reason::Refused(Refusal::Busy));
        eventually("the slot is free again", || stat(&server, "players") == 0);
    });
}

#[test]
fn a_ticket_reaches_the_game_and_works_once() {
    each_backend(|config| {
        let key = TicketKey::generate();
        let settings = [("tickets.required", "true"), ("threads.shards", "3")];
        let mut server = serve(&with(config, &settings).with_ticket_key(key.clone()));
        let ticket = Ticket::new(5, "", SystemTime::now() + Duration::from_secs(600));
        let ticketed = config.clone().with_pass(key.mint(&ticket).unwrap());
        let _client = Client::connect(server.local_addr(), ticketed.clone()).unwrap();
        assert!(
            matches!(&server.take(1)[0], Seen::Connected(_, it) if it.ticket() == Some(&ticket))
        );
        let refused = |config| refusal(server.local_addr(), config);
        assert_eq!(refused(ticketed), Reason::Refused(Refusal::TicketUsed));
        assert_eq!(refused(config.clone()), Reason::Refused(Refusal::TicketRequired));
    });
}

#[test]
fn an_expired_altered_or_other_servers_ticket_is_refused_with_its_reason() {
    each_backend(|config| {
        let (key, soon) = (TicketKey::generate(), SystemTime::now() + Duration::from_secs(600));
        let server =
            serve(&with(config, &[("tickets.audience", "eu")]).with_ticket_key(key.clone()));
        let mint = |audience, expires| key.mint(&Ticket::new(5, audience, expires)).unwrap();
        let mut altered = mint("eu", soon).reveal();
        let last = altered.pop();
        altered.push(if last == Some('0') { '1' } else { '0' });
        for (pass, cause) in [
            (mint("eu", SystemTime::now()), Refusal::TicketExpired),
            (altered.parse().unwrap(), Refusal::TicketInvalid),
            (mint("us", soon), Refusal::TicketAudience),
        ] {
            let ticketed = config.clone().with_pass(pass);
            assert_eq!(refusal(server.local_addr(), ticketed), Reason::Refused(cause));
        }
    });
}

#[test]
fn a_pinned_key_admits_only_its_server_and_a_drain_only_those_who_are_in() {
    each_backend(|config| {
        let mut server = serve(config);
        let other = config.clone().with_pinned_key(ServerKey::generate().public());
        assert_eq!(refusal(server.local_addr(), other), Reason::WrongServerKey);
        let pinned = config.clone().with_pinned_key(server.public_key());
        let (mut client, _) = join(&mut server, &pinned);
        server.drain();
        assert_eq!(refusal(server.local_addr(), pinned), Reason::Refused(Refusal::Draining));
        upload(&mut server, &mut client, 1, 4);
    });
}

#[test]
fn debug_output_holds_no_password() {
    let config = Config::default().with_join_data(b"sesame");
    let mut server = serve(&config);
    let dialling = ThreadlessClient::new(server.local_addr(), &config, Instant::now()).unwrap();
    let client = Client::connect(server.local_addr(), config.clone()).unwrap();
    let joined = server.take(1);
    let text = format!("{config:?} {dialling:?} {client:?} {joined:?} {server:?}");
    assert!(!text.contains("sesame") && !text.contains("115, 101, 115, 97, 109, 101"));
}

#[test]
fn a_connect_that_does_not_block_goes_on_while_the_game_polls() {
    let mut server = serve(&Config::default().with_vetting());
    let address = format!("localhost:{}", server.local_addr().port());
    let mut client = Client::begin_connect(address, Config::default()).unwrap();
    // One thread is both ends, so a connect that blocked would never be accepted.
    let [Seen::Joining(player, _)] = server.take(1)[..] else { panic!("not vetted") };
    assert!(client.poll().unwrap().is_empty() && !client.is_connected());
    server.sender().accept(player);
    server.flush();
    assert!(matches!(client.take(1)[..], [Seen::Connected(..)]));
    client.send(Channel::ORDERED, &numbered(1, 4)).unwrap();
    client.flush();
    assert_eq!(numbers(&server.take(2), Channel::ORDERED), [1]);
}

#[test]
fn a_connect_that_does_not_block_reports_a_cancel_and_a_bad_name() {
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let config = Config::default().with_connect_timeout(Duration::from_secs(3600)).unwrap();
    let begin = |address: &str| Client::begin_connect(address, config.clone()).unwrap();
    let ending = |mut client: Client| match client.wait(Duration::MAX).unwrap().iter().next() {
        Some(drumfire::Event::Disconnected { reason, .. }) => reason.clone(),
        other => panic!("{other:?}"),
    };
    assert_eq!(ending(begin("no port")), Reason::Unresolved);
    let address = silent.local_addr().unwrap().to_string();
    for waited in [0, 50] {
        let (mut closed, dropped) = (begin(&address), begin(&address));
        assert!(closed.wait(Duration::from_millis(waited)).unwrap().is_empty());
        closed.close(1, "back");
        assert_eq!(ending(closed), Reason::Closed { code: 1, text: "back".into() });
        drop(dropped);
    }
}
