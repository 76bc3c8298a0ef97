//! Inboxes that are dropped while players, orders and events are on their way through them.

use drumfire::Message;

use super::*;

#[test]
fn a_dropped_inbox_waits_for_every_flush_before_it_however_far_the_shard_is_behind() {
    let (mut sim, path, client, player) = pair();
    let (_, mover) = sim.join(path, &Config::default());
    let (mut room, next_room) = (sim.server.new_inbox(), sim.server.new_inbox());
    [player, mover].into_iter().for_each(|it| sim.move_player(it, &room.id()));
    sim.run(MS);
    poll(&mut sim);
    sim.run(MS);
    room.poll().unwrap();
    for number in 0..200 {
        sim.server_send(player, Channel::ORDERED, &numbered(number, 4));
    }
    sim.move_player(mover, &next_room.id());
    drop(room);
    sim.run(SECOND);
    assert_eq!(numbers(&sim.client_news(client), Channel::ORDERED), Vec::from_iter(0..200));
    assert_eq!(sim.stat("players"), 1);
}

#[test]
fn what_a_dropped_inbox_left_unread_follows_the_players_who_were_moved_on() {
    // Without messages after the second move, the shards hear of it and of the drop together.
    for later_sizes in [&[][..], &[4, 5000]] {
        let (mut sim, path) = start(&config(&[("threads.shards", "2")]));
        let (clients, players) = crowd(&mut sim, path, 6);
        let (room, mut next_room, mut sent) = (sim.server.new_inbox(), sim.server.new_inbox(), 0);
        for (inbox, sizes) in [(room.id(), &[4, 5000, 4][..]), (next_room.id(), later_sizes)] {
            players.iter().for_each(|player| sim.move_player(*player, &inbox));
            for size in sizes {
                sim.run(MS);
                poll(&mut sim);
                let message = numbered(sent, *size);
                all_send(&mut sim, &clients, Channel::ORDERED, &message);
                sim.run(RTT);
                sent += 1;
            }
        }
        drop(room);
        sim.run(MS);
        sim.run(MS);
        let news = seen(&next_room.poll().unwrap());
        for player in players {
            let theirs = |it: &&Seen| matches!(it, Seen::Entered(id) | Seen::Message(id, ..) if *id == player);
            let news: Vec<_> = news.iter().filter(theirs).cloned().collect();
            assert_eq!(news[0], Seen::Entered(player));
            assert_eq!(
                (news.len() as u32 - 1, numbers(&news, Channel::ORDERED)),
                (sent, Vec::from_iter(0..sent))
            );
        }
    }
}

#[test]
fn a_player_whose_inbox_was_dropped_gets_no_receipt_for_what_nobody_will_read() {
    let (mut sim, path) = start(&Config::default());
    let (client, player) = sim.join(path, &config(&[("limits.receive_window", "16KiB")]));
    let room = sim.server.new_inbox();
    sim.server.sender().move_to(player, &room.id());
    (0..100).for_each(|_| sim.server.send(player, Channel::ORDERED, &[0; 1000]).unwrap());
    sim.server.flush();
    drop(room);
    sim.run(RTT);
    sim.client(client).send_message(Message::new(Channel::ORDERED, b"x").receipt(7)).unwrap();
    sim.flush_client(client);
    sim.run(6 * SECOND);
    assert!(sim.client_news(client).contains(&Seen::Receipt(7, false)));
}

/// Each bit of `pauses` says whether the shard runs after one of the game's steps.
#[test]
fn a_player_moved_on_before_a_drop_is_kept_and_connected_once_whenever_the_shard_runs() {
    for pauses in 0..8 {
        let (mut sim, path) = start(&Config::default().with_vetting());
        let client = sim.add_client(path, &Config::default());
        sim.run(5 * RTT);
        let [Seen::Joining(player, _)] = poll(&mut sim)[..] else { panic!("nobody is joining") };
        let (room, mut next_room) = (sim.server.new_inbox(), sim.server.new_inbox());
        for step in 0..3 {
            match step {
                0 => sim.server.sender().move_to(player, &room.id()),
                1 => sim.server.sender().accept(player),
                _ => sim.server.sender().move_to(player, &next_room.id()),
            }
            sim.server.flush();
            if pauses >> step & 1 == 1 {
                sim.run(RTT);
            }
        }
        drop(room);
        sim.run(RTT);
        sim.client_send(client, Channel::ORDERED, b"x").unwrap();
        sim.run(RTT);
        let news = seen(&next_room.poll().unwrap());
        assert!(matches!(news[..], [Seen::Connected(..), Seen::Message(..)]), "{pauses}: {news:?}");
    }
}

#[test]
fn a_player_moved_to_an_inbox_that_was_dropped_long_ago_is_closed() {
    let (mut sim, _, client, player) = pair();
    let room = sim.server.new_inbox().id();
    sim.run(RTT);
    sim.move_player(player, &room);
    sim.run(RTT);
    assert!(!sim.client(client).is_connected());
}
