//! How `drumfire serve` ends on a signal.

use std::net::SocketAddr;
use std::time::Duration;

use drumfire::rooms::{Request, RoomEvent, To};
use drumfire::{Channel, Client, Event, Reason, Refusal};
use rustix::process::Signal;

use crate::harness::{Running, serve, wait_for};
use crate::player::{end, first, say};
use crate::rooms::{party, patient, refusal};

const GAMES: [&str; 3] = ["rooms", "arena", "echo"];

fn begin_drain(server: &Running, signal: Signal, address: SocketAddr) {
    server.signal(signal);
    server.logged(&["draining"]);
    // A relay would still let a player into a room that exists.
    let newcomer = Request::new("another").apply(patient()).unwrap();
    assert_eq!(refusal(Client::connect(address, newcomer)), Reason::Refused(Refusal::Draining));
}

#[test]
fn an_empty_server_exits_without_waiting_for_the_deadline() {
    for (game, signal) in GAMES.into_iter().zip([Signal::TERM, Signal::INT, Signal::TERM]) {
        let (mut server, _) = serve(&format!("--game {game} --set serve.drain_deadline=1h"));
        server.signal(signal);
        assert_eq!(server.wait().code, Some(0), "{game}");
    }
}

#[test]
fn players_go_on_until_they_leave() {
    for game in GAMES {
        let (mut server, address) = serve(&format!("--game {game} --set serve.drain_deadline=1h"));
        let mut client = Client::connect(address, patient()).unwrap();
        begin_drain(&server, Signal::INT, address);
        // To the relay this is for member 1, the sender; the others echo anything.
        let message = b"\x02\x01\x00still here";
        say(&mut client, Channel::ORDERED, message);
        first(&mut client, |it| {
            matches!(it, Event::Message { data, .. } if data == message).then_some(())
        });
        drop(client);
        assert_eq!(server.wait().code, Some(0), "{game}");
    }
}

#[test]
fn at_the_deadline_each_player_is_closed_with_the_reason() {
    for game in GAMES {
        let (mut server, address) =
            serve(&format!("--game {game} --set serve.drain_deadline=300ms"));
        let clients = [(); 3].map(|()| Client::connect(address, patient()).unwrap());
        server.signal(Signal::TERM);
        for mut client in clients {
            assert_eq!(end(&mut client), Reason::Shutdown, "{game}");
        }
        assert_eq!(server.wait().code, Some(0), "{game}");
    }
}

#[test]
fn what_is_queued_at_the_deadline_arrives_before_the_close() {
    let (mut server, address) =
        serve("--set serve.drain_deadline=0 --set connection.close_deadline=60s");
    let narrow = patient().with("limits.receive_window", "16KiB").unwrap();
    let [mut sender, mut late] = party(address, "den", &narrow);
    (0..100).for_each(|number| sender.say(To::Others, Channel::ORDERED, &[number; 2000]));
    sender.say(To::Member(sender.id()), Channel::ORDERED, b"the relay has them all");
    sender.hear();
    server.signal(Signal::TERM);
    assert_eq!(sender.end(), Reason::Shutdown);

    (0..100).for_each(|number| assert_eq!(late.hear().1, [number; 2000]));
    assert!(matches!(late.next(), RoomEvent::Disconnected { reason: Reason::Shutdown, .. }));
    assert_eq!(server.wait().code, Some(0));
}

#[test]
fn a_player_whose_replies_found_no_room_in_the_queue_is_told_so() {
    for game in ["arena", "echo"] {
        let tight = "--set serve.drain_deadline=0 --set limits.reliable_queue=16KiB";
        let (mut server, address) = serve(&format!("--game {game} {tight}"));
        let narrow = patient().with("limits.receive_window", "16KiB").unwrap();
        let mut client = Client::connect(address, narrow).unwrap();
        (0..100).for_each(|_| client.send(Channel::ORDERED, &[0; 2000]).unwrap());
        client.flush();
        wait_for("all to arrive", || client.queued(Channel::ORDERED) == 0);
        std::thread::sleep(Duration::from_millis(200));
        server.signal(Signal::TERM);
        server.logged(&["draining"]);
        std::thread::sleep(Duration::from_millis(500));
        let mut echoes = 0;
        let reason = first(&mut client, |event| match event {
            Event::Disconnected { reason, .. } => Some(reason.clone()),
            Event::Message { channel: Channel::ORDERED, .. } => {
                echoes += 1;
                None
            }
            _ => None,
        });
        assert!(
            echoes == 100 || matches!(reason, Reason::ClosedByPeer { code: 1, .. }),
            "{game}: {reason}"
        );
        assert_eq!(server.wait().code, Some(0), "{game}");
    }
}

#[test]
fn a_second_signal_ends_it_at_once() {
    for second in [Signal::TERM, Signal::INT] {
        let (mut server, address) = serve("--set serve.drain_deadline=1h");
        let hasty = patient().with("connection.close_deadline", "0").unwrap();
        let _player = Client::connect(address, hasty).unwrap();
        begin_drain(&server, Signal::TERM, address);
        server.signal(second);
        assert_eq!(server.wait().code, Some(1));
    }
}
