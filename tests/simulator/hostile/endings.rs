//! Receipts and closes tell the truth, however a connection or a server ends.

use std::collections::BTreeSet;

use drumfire::{Error, Event, Message};

use super::*;

const TICK: Duration = Duration::from_millis(33);

/// What a client has learned.
#[derive(Debug, Default)]
struct Told {
    confirmed: BTreeSet<u32>,
    messages: usize,
    data_left: Option<bool>,
}

impl Told {
    fn of(sim: &mut Simulation, client: ClientId) -> Told {
        let mut told = Told::default();
        told.update(sim, client);
        told
    }

    fn update(&mut self, sim: &mut Simulation, client: ClientId) -> &Told {
        for event in &sim.client(client).poll() {
            match event {
                Event::Receipt { tag, delivered: true, .. } => {
                    _ = self.confirmed.insert(tag as u32)
                }
                Event::Message { .. } => self.messages += 1,
                Event::Disconnected { data_left, .. } => self.data_left = Some(data_left),
                _ => {}
            }
        }
        self
    }
}

fn send_with_receipt(sim: &mut Simulation, client: ClientId, channel: Channel, number: u32) {
    let data = numbered(number, 20);
    let _ = sim.client(client).send_message(Message::new(channel, &data).receipt(number.into()));
    sim.flush_client(client);
}

#[test]
fn a_game_that_drains_ticks_and_drops_its_server_has_had_every_confirmed_message() {
    for link in ["rtt=20ms", "rtt=40ms,loss=10%,reorder=20%,reorder_delay=50ms"] {
        let (mut sim, path) = start(&Config::default());
        let (clients, _) = crowd(&mut sim, path, 100);
        sim.network.change_path(path, link);
        let (mut had, mut next) = (BTreeSet::new(), 0);
        for tick in 0..30 {
            if tick == 10 {
                sim.server.drain();
            }
            let news = poll(&mut sim);
            for channel in [Channel::ORDERED, Channel::UNRELIABLE] {
                had.extend(numbers(&news, channel));
                for client in &clients {
                    send_with_receipt(&mut sim, *client, channel, next);
                    next += 1;
                }
            }
            sim.run(TICK);
        }
        sim.drop_server();
        sim.run(20 * SECOND);
        let mut confirmed = 0;
        for client in clients {
            let told = Told::of(&mut sim, client);
            assert_eq!(Vec::from_iter(told.confirmed.difference(&had)), [&0; 0], "{link}");
            assert_eq!(told.data_left, Some(true), "{link}");
            confirmed += told.confirmed.len();
        }
        assert!(confirmed > had.len() * 2 / 3, "{link}: {confirmed} of {}", had.len());
    }
}

#[test]
fn a_long_wait_for_a_last_poll_that_never_comes_confirms_nothing_false() {
    for dropped in [true, false] {
        let (mut sim, path, client, player) = pair();
        let mut told = Told::default();
        // The flush of this keeps a dropped server's connection open for seconds.
        sim.network.change_path(path, "rtt=20ms,rate=200kbit");
        sim.server_send(player, Channel::ORDERED, &[0; 200_000]);
        sim.server.drain();
        sim.run(MS);
        send_with_receipt(&mut sim, client, Channel::UNRELIABLE, 0);
        sim.run(SECOND);
        if dropped {
            send_with_receipt(&mut sim, client, Channel::ORDERED, 1);
            sim.run(SECOND);
            sim.drop_server();
        }
        sim.run(20 * SECOND);
        assert_eq!(told.update(&mut sim, client).confirmed, BTreeSet::new(), "{dropped}");
    }
}

#[test]
fn a_game_that_stops_polling_during_a_drain_loses_no_player() {
    let (mut sim, _, client, _) = pair();
    let mut told = Told::default();
    sim.server.drain();
    for number in 0..1000 {
        send_with_receipt(&mut sim, client, Channel::ORDERED, number);
        sim.run(TICK);
    }
    assert_eq!(told.update(&mut sim, client).data_left, None);
    let mut had = Vec::new();
    assert!(
        sim.run_until(30 * SECOND, |sim| {
            had.extend(numbers(&poll(sim), Channel::ORDERED));
            told.update(sim, client).confirmed.len() == 1000
        }),
        "{told:?} {}",
        had.len()
    );
    assert_eq!(had, Vec::from_iter(0..1000));
}

#[test]
fn however_long_a_draining_game_does_not_poll_nothing_is_confirmed_that_it_never_gets() {
    for seconds in [1, 5, 30] {
        let (mut sim, _, client, _) = pair();
        let mut told = Told::default();
        sim.server.drain();
        sim.run(TICK);
        for number in 0..30 * seconds {
            send_with_receipt(&mut sim, client, Channel::ORDERED, number);
            sim.run(TICK);
        }
        assert_eq!(told.update(&mut sim, client).data_left, None);
        sim.drop_server();
        sim.run(20 * SECOND);
        told.update(&mut sim, client);
        assert_eq!((told.confirmed.len(), told.data_left), (0, Some(true)), "{seconds}");
    }
}

#[test]
fn an_upload_keeps_its_pace_in_a_drain() {
    let [usual, draining] = [false, true].map(|drains| {
        let (mut sim, _, client, _) = pair_over("rtt=20ms,rate=50Mbit");
        if drains {
            sim.server.drain();
        }
        let mut received = 0;
        for _ in 0..90 {
            while sim.client_send(client, Channel::ORDERED, &numbered(0, 10_000)).is_ok() {}
            sim.run(TICK);
            received += numbers(&poll(&mut sim), Channel::ORDERED).len();
        }
        received
    });
    assert!(draining * 10 > usual * 9, "{draining} against {usual}");
}

#[test]
fn whoever_drops_unpolled_reliable_data_tells_its_sender() {
    for (polled, by_inbox) in [(false, false), (true, false), (false, true), (true, true)] {
        let (mut sim, _, client, player) = pair();
        let mut room = sim.server.new_inbox();
        hand_over(&mut sim, player, &room);
        sim.client_send(client, Channel::ORDERED, b"last words").unwrap();
        sim.run(SECOND);
        polled.then(|| room.poll());
        if by_inbox {
            drop(room)
        } else {
            sim.drop_server()
        }
        sim.run(SECOND);
        assert_eq!(Told::of(&mut sim, client).data_left, Some(!polled));
    }
}

#[test]
fn a_shutdown_hands_every_inbox_its_last_events_and_then_stops() {
    let (mut sim, path) = start(&config(&[("threads.shards", "2")]));
    let (clients, players) = crowd(&mut sim, path, 4);
    let mut room = sim.server.new_inbox();
    sim.server.sender().move_to(players[0], &room.id());
    sim.server.sender().pause(players[1]);
    sim.server.flush();
    clients.iter().for_each(|it| send_with_receipt(&mut sim, *it, Channel::ORDERED, 7));
    sim.run(SECOND);
    sim.server.shutdown();
    let mut news = Vec::new();
    assert!(sim.run_until(SECOND, |sim| {
        let frames = [sim.server.poll(), room.poll()];
        frames.iter().flatten().for_each(|frame| news.extend(seen(frame)));
        frames.iter().all(|it| matches!(it, Err(Error::Stopped)))
    }));
    let gone = news.iter().filter(|event| matches!(event, Seen::Disconnected(_, Reason::Shutdown)));
    assert_eq!((numbers(&news, Channel::ORDERED), gone.count()), (vec![7; 4], 4));
    for client in clients {
        assert_eq!(Told::of(&mut sim, client).data_left, Some(false));
    }
}

#[test]
fn a_close_goes_on_for_as_long_as_the_link_delivers() {
    let (mut sim, path, up, _) = pair_over("rtt=20ms,rate=2Mbit");
    let (down, player) = sim.join(path, &Config::default());
    for number in 0..30 {
        sim.client(up).send(Channel::ORDERED, &numbered(number, 100_000)).unwrap();
        sim.server.send(player, Channel::ORDERED, &numbered(number, 100_000)).unwrap();
    }
    sim.close_client(up);
    sim.server.sender().close(player, 0, "");
    sim.server.flush();
    sim.run(40 * SECOND);
    assert_eq!(numbers(&poll(&mut sim), Channel::ORDERED).len(), 30);
    let told = Told::of(&mut sim, down);
    assert_eq!((told.messages, told.data_left), (30, Some(false)));
}

#[test]
fn a_pause_of_both_ends_does_not_use_up_the_time_of_a_close() {
    let (mut sim, path, client, _) = pair_over("rtt=20ms,rate=2Mbit");
    sim.client(client).send(Channel::ORDERED, &numbered(7, 500_000)).unwrap();
    sim.close_client(client);
    sim.network.change_path(path, "loss=100%");
    sim.run(SECOND);
    sim.skip(7 * SECOND);
    sim.network.change_path(path, "rtt=20ms,rate=2Mbit");
    sim.run(20 * SECOND);
    assert_eq!(numbers(&poll(&mut sim), Channel::ORDERED), [7]);
}

#[test]
fn a_player_who_reads_a_trickle_cannot_keep_a_dropped_server_alive() {
    let (mut sim, _, client, player) = pair_over("rtt=20ms,rate=100kbit");
    sim.server.send(player, Channel::ORDERED, &[0; 3_000_000]).unwrap();
    sim.drop_server();
    sim.run(62 * SECOND);
    assert_eq!(sim.stat("players"), 0);
    assert_eq!(Told::of(&mut sim, client).data_left, Some(true));
}

#[test]
fn messages_in_a_handle_that_outlives_its_players_are_reported() {
    for ending in ["server", "inbox", "close", "peer"] {
        let (mut sim, _, client, player) = pair();
        let (room, mut sender) = (sim.server.new_inbox(), sim.server.sender().clone());
        sender.send(player, Channel::ORDERED, b"never flushed").unwrap();
        match ending {
            "server" => sim.drop_server(),
            "inbox" => sim.server.sender().move_to(player, &room.id()),
            "close" => sim.server.sender().close(player, 0, ""),
            _ => sim.close_client(client),
        }
        sim.server.flush();
        drop(room);
        sim.run(SECOND);
        let frame = sim.server.poll().unwrap();
        let here =
            frame.iter().any(|event| matches!(event, Event::Disconnected { data_left: true, .. }));
        let there = Told::of(&mut sim, client).data_left.unwrap();
        assert_eq!((here, there), (ending != "inbox", ending != "peer"), "{ending}");
    }
}

#[test]
fn a_closed_player_is_heard_no_more_though_their_close_takes_long() {
    let (mut sim, _, cheater, player) = pair_over("rtt=20ms,rate=2Mbit");
    sim.server.send(player, Channel::ORDERED, &[0; 2_000_000]).unwrap();
    sim.server.sender().close(player, 1, "cheating");
    sim.server.flush();
    for number in 0..600 {
        let channel = [Channel::ORDERED, Channel::UNRELIABLE][number as usize % 2];
        send_with_receipt(&mut sim, cheater, channel, number);
        sim.run(TICK);
    }
    assert!(matches!(poll(&mut sim)[..], [Seen::Disconnected(_, Reason::Closed { .. })]));
    let told = Told::of(&mut sim, cheater);
    assert_eq!((told.confirmed.len(), told.messages, told.data_left), (0, 1, Some(true)));
}

#[test]
fn either_end_can_abort_at_once_even_during_a_close() {
    for by_server in [true, false] {
        let (mut sim, _, client, player) = pair_over("rtt=20ms,rate=2Mbit");
        sim.server.send(player, Channel::ORDERED, &[0; 2_000_000]).unwrap();
        sim.client_send(client, Channel::ORDERED, &[0; 1_000_000]).unwrap();
        sim.server.sender().close(player, 1, "first");
        sim.server.flush();
        sim.run(SECOND);
        let now = sim.now();
        match by_server {
            true => sim.server.sender().abort(player, 2, "second"),
            false => sim.client(client).abort(2, "second", now),
        }
        sim.server.flush();
        sim.run(SECOND / 2);
        assert_eq!(Told::of(&mut sim, client).data_left, Some(true));
        assert_nothing_is_held(&mut sim);
    }
}

#[test]
fn the_events_of_a_player_who_left_before_their_move_follow_it_when_the_inbox_is_dropped() {
    let (mut sim, _, client, player) = pair();
    let [mut first, second, mut third] = [(); 3].map(|()| sim.server.new_inbox());
    hand_over(&mut sim, player, &first);
    sim.run(MS);
    assert_eq!(seen(&first.poll().unwrap()), [Seen::Entered(player)]);
    sim.client(client).send(Channel::ORDERED, &numbered(7, 4)).unwrap();
    sim.close_client(client);
    sim.run(SECOND);
    for (old, new) in [(first, second.id()), (second, third.id())] {
        sim.move_player(player, &new);
        drop(old);
        sim.run(RTT);
    }
    let news = seen(&third.poll().unwrap());
    assert!(
        matches!(news[..], [Seen::Entered(_), Seen::Message(..), Seen::Disconnected(..)]),
        "{news:?}"
    );
    assert_nothing_is_held(&mut sim);
}
