//! Moving players between inboxes that other threads poll.

use std::sync::Mutex;
use std::thread;

use drumfire::{Channel, Error, Inbox, InboxId, PlayerId, Reason};
use drumfire_tests::harness::*;

const MESSAGES: u32 = 600;

/// Writes what it sees in the journal, and passes the player on after each frame with a message.
fn keep_room(mut inbox: Inbox, name: usize, next: InboxId, journal: &Mutex<Vec<(usize, Seen)>>) {
    let mut sender = inbox.sender();
    eventually("the player has gone", || {
        let frame = inbox.wait(MOMENT).unwrap();
        let (news, mut journal) = (seen(&frame), journal.lock().unwrap());
        if let Some(Seen::Message(player, ..)) = news.last() {
            sender.move_to(*player, &next);
            sender.flush();
        }
        journal.extend(news.into_iter().map(|seen| (name, seen)));
        matches!(journal.last(), Some((_, Seen::Disconnected(..))))
    });
}

#[test]
fn a_player_who_is_passed_between_threads_is_heard_once_and_in_order() {
    each_backend(|config| {
        let mut server = serve(config);
        let (mut client, player) = join(&mut server, config);
        let (rooms, journal) = ([(); 2].map(|()| server.new_inbox()), &Mutex::new(Vec::new()));
        let ids = rooms.each_ref().map(Inbox::id);
        server.sender().move_to(player, &ids[0]);
        server.flush();
        assert_eq!(server.take(1), [Seen::Left(player)]);
        assert_eq!(server.players().len(), 0);
        thread::scope(|scope| {
            for (name, room) in rooms.into_iter().enumerate() {
                let next = ids[1 - name].clone();
                scope.spawn(move || keep_room(room, name, next, journal));
            }
            let visits = || {
                journal.lock().unwrap().iter().filter(|it| it.1 == Seen::Entered(player)).count()
            };
            for number in 0..MESSAGES {
                client.send(Channel::ORDERED, &numbered(number, 8)).unwrap();
                client.flush();
                eventually("the moves keep up", || visits() as u32 >= number / 30);
            }
            client.close(0, "");
        });
        let (journal, mut inside) = (journal.lock().unwrap(), None);
        for (room, seen) in journal.iter() {
            let before = match seen {
                Seen::Entered(_) => inside.replace(room).xor(Some(room)),
                Seen::Left(_) | Seen::Disconnected(..) => inside.take(),
                _ => inside,
            };
            assert_eq!(before, Some(room), "{seen:?} is out of turn");
        }
        let all: Vec<_> = journal.iter().map(|(_, seen)| seen.clone()).collect();
        assert_eq!(numbers(&all, Channel::ORDERED), Vec::from_iter(0..MESSAGES));
    });
}

#[test]
fn dropping_an_inbox_closes_its_players_and_no_others() {
    each_backend(|config| {
        let mut server = serve(config);
        let [(mut moved, player), (stays, _)] = [(); 2].map(|()| join(&mut server, config));
        let mut room = server.new_inbox();
        server.sender().move_to(player, &room.id());
        server.flush();
        assert_eq!(server.take(1), [Seen::Left(player)]);
        assert_eq!(room.take(1), [Seen::Entered(player)]);
        drop(room);
        assert_eq!(moved.take(1), [Seen::Disconnected(PlayerId::SERVER, Reason::Shutdown)]);
        eventually("nothing is held for them", || {
            stats(&server, ["players", "inbox_bytes"]) == [1, 0]
        });
        assert!(stays.is_connected());
    });
}

#[test]
fn a_wait_ends_when_it_is_woken_and_fails_once_the_server_is_gone() {
    let server = serve(&Default::default());
    let mut room = server.new_inbox();
    let (id, (woke, awake)) = (room.id(), std::sync::mpsc::channel());
    let waiter = thread::spawn(move || {
        woke.send(room.wait(10 * MAX_WAIT).unwrap().is_empty()).unwrap();
        room.wait(MAX_WAIT).map(drop)
    });
    id.wake();
    assert_eq!(awake.recv_timeout(MAX_WAIT), Ok(true));
    drop(server);
    assert!(matches!(waiter.join().unwrap(), Err(Error::Stopped)));
}
