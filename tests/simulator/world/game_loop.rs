//! What a game's loop leans on: connecting without blocking, players' data, and the server's tick.

use drumfire::rooms::{Relay, RelayConfig, Request, RoomClient, RoomEvent};
use drumfire::{PlayerData, SendError};

use super::*;

#[test]
fn a_connect_that_does_not_block_ends_in_an_event() {
    let world = World::new(1);
    let _server = bind(Config::default());
    world.link("rtt=100ms");
    let mut client = Client::begin_connect(ADDRESS, Config::default()).unwrap();
    assert_eq!(world.elapsed(), Duration::ZERO);
    assert_eq!(client.send(Channel::ORDERED, b"early"), Err(SendError::NotConnected));
    assert!(matches!(client.wait(SECOND).unwrap().iter().next(), Some(Event::Connected { .. })));
    for (address, reason) in [("127.0.0.1:1", Reason::Unreachable), ("no port", Reason::Unresolved)]
    {
        assert_eq!(ending(&mut Client::begin_connect(address, Config::default()).unwrap()), reason);
    }
}

#[test]
fn a_cancel_at_any_moment_of_the_handshake_leaves_no_player() {
    for millis in (0..400).step_by(25) {
        let world = World::new(millis);
        let mut server = bind(Config::default());
        world.link("rtt=100ms");
        let mut client = Client::begin_connect(ADDRESS, Config::default()).unwrap();
        world.sleep(Duration::from_millis(millis));
        client.close(4, "cancelled");
        assert_eq!(ending(&mut client), Reason::Closed { code: 4, text: "cancelled".into() });
        world.sleep(SECOND);
        server.poll().unwrap();
        assert_eq!(server.players().len(), 0, "after {millis} ms");
    }
}

fn first_event(member: &mut RoomClient) -> RoomEvent {
    std::iter::repeat_with(|| member.wait(Duration::MAX).unwrap()).flatten().next().unwrap()
}

#[test]
fn a_join_that_does_not_block_is_welcomed_or_told_why_not() {
    let world = World::new(1);
    world.spawn(|| {
        let mut config = RelayConfig::default();
        config.workers = 0;
        let mut server = bind(config.apply(Config::default()));
        let mut relay = Relay::start(&mut server, config).unwrap();
        while relay.step(&mut server, SECOND).is_ok() {}
    });
    let _no_relay = Server::bind("[::]:7778", Config::default()).unwrap();
    world.link(BAD_LINK);
    let request = Request::new("harbour").with_capacity(1);
    let join = |address| RoomClient::begin_join(address, Config::default(), &request).unwrap();
    let mut first = join(ADDRESS);
    assert!(matches!(first_event(&mut first), RoomEvent::Welcomed { .. }));
    for (address, words) in [(ADDRESS, "full"), ("127.0.0.1:7778", "no welcome")] {
        let RoomEvent::Disconnected { reason, .. } = first_event(&mut join(address)) else {
            panic!("it got in")
        };
        assert!(reason.to_string().contains(words), "{reason}");
    }
    assert!(first.poll().unwrap().is_empty() && first.connection().is_connected());
}

#[test]
fn a_players_data_follows_them_between_inboxes_and_is_there_at_the_end() {
    let world = World::new(1);
    let mut server = bind(Config::default());
    let (mut inbox, mut lobby) = (server.new_inbox(), PlayerData::<Vec<u8>>::new());
    let (room, mut in_room) = (inbox.id(), lobby.sibling());
    let last_words = world.spawn(move || {
        loop {
            for event in &inbox.wait(Duration::MAX).unwrap() {
                match (event, in_room.follow(event)) {
                    (Event::Message { data, .. }, Some(said)) => said.extend(data),
                    (Event::Disconnected { .. }, _) => {
                        return (in_room.take_departed(), in_room.len());
                    }
                    _ => {}
                }
            }
        }
    });
    let mut client = Client::connect(ADDRESS, Config::default().with_join_data(b"a")).unwrap();
    for word in [b"b", b"c", b"d"] {
        client.send(Channel::ORDERED, word).unwrap();
        client.flush();
        world.sleep(SECOND);
        for event in &server.poll().unwrap() {
            let said = lobby.follow_with(event, |join| join.unwrap().data().into());
            if let (Event::Message { player, data, .. }, Some(said)) = (event, said) {
                said.extend(data);
                server.sender().move_to(player, &room);
            }
        }
        server.flush();
    }
    drop(client);
    assert_eq!((last_words.join(), lobby.len()), ((Some(b"abcd".to_vec()), 0), 0));
}

#[test]
fn a_client_knows_the_servers_tick_and_the_one_that_its_input_will_reach() {
    let world = World::new(1);
    world.sleep(Duration::from_millis(1234));
    let mut server = bind(Config::default());
    let started = world.now();
    world.sleep(Duration::from_millis(777));
    let spare_ticks = world.spawn(move || {
        let (mut ticker, mut spare) = (server.ticker(60), Vec::new());
        while spare.len() < 600 {
            for event in &server.poll().unwrap() {
                if let Event::Message { data, .. } = event {
                    spare.push(i64::from_le_bytes(data.try_into().unwrap()) - ticker.tick() as i64);
                }
            }
            server.broadcast(Channel::SEQUENCED, b"snapshot").unwrap();
            server.flush();
            ticker.wait();
        }
        spare
    });
    world.link("rtt=120ms,jitter=10ms,loss=2%");
    let (mut client, mut ticker) = (connect(), Ticker::hz(47));
    while let Some((tick, arrival)) = client.server_tick(60).zip(client.arrival_tick(60)) {
        let truth = (world.now() - started).as_secs_f64() * 60.0;
        assert!((tick - truth).abs() < 0.6, "{tick} for {truth}");
        client.poll().unwrap();
        client.send(Channel::UNRELIABLE, &arrival.to_le_bytes()).unwrap();
        client.flush();
        ticker.wait();
    }
    let spare = spare_ticks.join();
    let count = |range: std::ops::Range<i64>| spare.iter().filter(|it| range.contains(it)).count();
    assert!(count(i64::MIN..0) <= 6 && count(0..3) >= 540, "{spare:?}");
}

#[test]
fn a_game_that_loads_for_long_at_any_moment_of_its_join_stays_connected() {
    for polls in 1..12 {
        let (world, mut rooms) = (World::new(polls), RelayConfig::default());
        rooms.workers = 0;
        let mut server = bind(rooms.apply(Config::default()));
        let mut relay = Relay::start(&mut server, rooms).unwrap();
        // A relay on a slow tick leaves time between the connection and the welcome.
        let mut pass = |ticks| {
            for _ in 0..ticks {
                relay.step(&mut server, Duration::ZERO).unwrap();
                world.sleep(Duration::from_millis(60));
            }
        };
        world.link("rtt=100ms");
        let request = Request::new("den");
        let mut client = RoomClient::begin_join(ADDRESS, Config::default(), &request).unwrap();
        for ticks in std::iter::repeat_n(1, polls as usize).chain([100]) {
            pass(ticks);
            client.poll().unwrap();
        }
        pass(10);
        assert_eq!(client.poll().unwrap(), []);
        assert!(client.room().me().is_some() && client.connection().is_connected(), "{polls}");
    }
}

#[test]
fn a_game_is_idle_while_it_does_not_poll_and_not_while_it_waits() {
    let world = World::new(1);
    let mut server = bind(Config::default());
    world.link("rtt=50ms,loss=20%");
    let mut client = Client::connect(ADDRESS, Config::default()).unwrap();
    let mut changes = || {
        let frame = server.poll().unwrap();
        let idle = |event| if let Event::Idle { idle, .. } = event { Some(idle) } else { None };
        frame.iter().filter_map(idle).collect::<Vec<_>>()
    };
    client.poll().unwrap();
    assert!(client.wait(200 * SECOND).unwrap().is_empty());
    world.sleep(29 * SECOND);
    assert_eq!(changes(), [false; 0]);
    world.sleep(10 * SECOND);
    assert_eq!(changes(), [true]);
    client.wait(10 * SECOND).unwrap();
    assert_eq!(changes(), [false]);
}

#[test]
fn every_joining_ends_in_one_event_whenever_the_player_gives_up_and_whatever_the_game_says() {
    let mut failures = 0;
    for (millis, answer) in (100..500).step_by(10).zip((0..3).cycle()) {
        let world = World::new(millis);
        let mut server = bind(Config::default().with_vetting());
        world.link("rtt=100ms");
        let mut client = Client::begin_connect(ADDRESS, Config::default()).unwrap();
        let (mut open, began) = (0, world.elapsed());
        while world.elapsed() < began + 15 * SECOND {
            for event in &server.wait(Duration::from_millis(10)).unwrap() {
                match (event, answer) {
                    (Event::Joining { player, .. }, 0) => server.sender().accept(player),
                    (Event::Joining { player, .. }, 1) => server.sender().reject(player, 0, ""),
                    (Event::Connected { .. } | Event::JoinFailed { .. }, _) => open -= 1,
                    _ => {}
                }
                open += i32::from(matches!(event, Event::Joining { .. }));
                failures += usize::from(matches!(event, Event::JoinFailed { .. }));
            }
            server.flush();
            if world.elapsed() > began + Duration::from_millis(millis) {
                client.close(0, "");
            }
        }
        assert_eq!(open, 0, "after {millis} ms");
    }
    assert!(failures > 10, "{failures}");
}
