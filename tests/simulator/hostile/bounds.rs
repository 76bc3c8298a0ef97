//! The queues and tables whose bounds are not settings: each is reached, and loses only what it may.

use drumfire::Message;
use drumfire_proto::link_model::Link;
use drumfire_proto::time::Time;
use drumfire_proto::wire::handshake::{Handshake, Step};
use drumfire_proto::wire::item::Item;

use super::*;

#[test]
fn a_full_send_queue_drops_handshake_replies_and_keeps_players_data() {
    let (mut sim, path) =
        start(&config(&[("threads.queue_depth", "1"), ("threads.send_batch", "1")]));
    let (client, player) = sim.join(path, &Config::default());
    let (answers, mut hello) = (Recording::of_answers_to_strangers(&mut sim), Vec::new());
    Handshake { nonce: [1; 16], step: Step::ForeignHello }.write(&mut hello, 64);
    (0..50).for_each(|number| sim.inject(stranger(number), &hello));
    sim.server_send(player, Channel::UNRELIABLE, &numbered(1, 5000));
    sim.run(RTT);
    let dropped = sim.stat("dropped_send_queue");
    assert!(dropped > 0 && dropped + answers.take().len() as u64 == 50, "{dropped}");
    assert_eq!(numbers(&sim.client_news(client), Channel::UNRELIABLE), [1]);
}

#[test]
fn an_inbox_with_all_its_batches_out_gets_fewer_and_larger_ones() {
    let (mut sim, _, client, _) = pair();
    // The second round passes the weight at which a batch is closed even so.
    for (numbers, batches) in [(0..2000, 1024), (2000..7000, 1025)] {
        for number in numbers {
            sim.client_send(client, Channel::UNRELIABLE, &numbered(number, 1000)).unwrap();
            sim.run(3 * MS);
        }
        assert_eq!(sim.stat("inbox_batches"), batches);
    }
    let mut received = Vec::new();
    assert!(sim.run_until(SECOND, |sim| {
        received.extend(numbers(&poll(sim), Channel::UNRELIABLE));
        received.len() == 7000
    }));
    assert!(received.into_iter().eq(0..7000));
}

#[test]
fn a_send_handle_that_is_never_flushed_flushes_itself() {
    // A receipt makes each message an order of its own; without one, each takes two bytes for its size.
    let tracked = Message::new(Channel::ORDERED, &[]).receipt(0);
    let packed = Message::new(Channel::ORDERED, &[0; 1000]);
    for (message, bound) in [(tracked, 1 << 18), (packed, (8 << 20) / 1002 + 1)] {
        let (mut sim, path) = start(&config(&[("limits.reliable_queue", "64MiB")]));
        let (_, player) = sim.join(path, &Config::default());
        for (count, queued) in [(bound - 1, 0), (2, bound)] {
            (0..count).for_each(|_| sim.server_queue(player, message));
            sim.run(MS);
            assert_eq!(sim.stat("messages_sent").min(bound), queued);
        }
    }
}

#[test]
fn a_player_between_inboxes_holds_a_mebibyte_of_unreliable_messages_and_all_reliable_ones() {
    let (mut sim, _, client, player) = pair();
    let mut room = sim.server.new_inbox();
    sim.move_player(player, &room.id());
    for number in 0..1500 {
        sim.client_send(client, Channel::UNRELIABLE, &numbered(number, 1000)).unwrap();
        sim.client_send(client, Channel::ORDERED, &numbered(number, 4)).unwrap();
        sim.run(3 * MS);
    }
    sim.run(RTT);
    assert_eq!(poll(&mut sim), [Seen::Left(player)]);
    sim.run(SECOND);
    let news = seen(&room.poll().unwrap());
    let kept = numbers(&news, Channel::UNRELIABLE).len() as u64;
    assert!((800..1050).contains(&kept) && sim.stat("inbox_overflows") == 1500 - kept, "{kept}");
    assert_eq!(numbers(&news, Channel::ORDERED), Vec::from_iter(0..1500));
}

/// One who leaves between two inboxes keeps their slot until the first has been polled.
#[test]
fn a_join_waits_for_a_slot_when_all_are_taken() {
    let (mut sim, path) =
        start(&config(&[("limits.max_players", "1"), ("limits.pending_handshakes", "1")]));
    let mut rooms = [(); 2].map(|()| sim.server.new_inbox());
    for _ in 0..3 {
        let (client, player) = sim.join(path, &Config::default());
        hand_over(&mut sim, player, &rooms[0]);
        sim.run(MS);
        sim.move_player(player, &rooms[1].id());
        sim.close_client(client);
        sim.run(2 * RTT);
    }
    let late = sim.add_client(path, &Config::default());
    // Not so long that the client tries a second cookie.
    sim.run(700 * MS);
    assert_eq!(sim.stats(["players", "handshakes", "pending_handshakes"]), [0, 3, 1]);
    rooms[0].poll().unwrap();
    assert_eq!(outcome(&mut sim, late), Ok(()));
}

#[test]
fn more_receipts_than_a_datagram_can_track_all_come() {
    let (mut sim, _, _, player) = pair();
    for tag in 0..1000 {
        let message = Message::new(Channel::UNRELIABLE, &[]).receipt(tag);
        sim.server_queue(player, message);
    }
    sim.server.flush();
    sim.run(2 * SECOND);
    assert_eq!(poll(&mut sim), Vec::from_iter((0..1000).map(|tag| Seen::Receipt(tag, true))));
}

/// A datagram that is held back is taken once while its gap is remembered, and never after.
#[test]
fn the_replay_window_remembers_1024_gaps_for_three_seconds() {
    let (mut sim, _) = start(&Config::default());
    let mut rogue = Rogue::join(&mut sim, stranger(0));
    let mut held = Vec::new();
    for number in 0..1030 {
        let data = &numbered(number, 4);
        held.push(rogue.withhold(Item::Message { channel: Channel::UNRELIABLE, key: 0, data }));
        rogue.send(&mut sim, Item::Recovered(0));
    }
    for (pause, released, taken) in
        [(MS, vec![0, 5, 6, 6, 1029], vec![6, 1029]), (4 * SECOND, vec![6, 7, 1028], vec![])]
    {
        sim.run(pause);
        released.into_iter().for_each(|index: usize| sim.inject(stranger(0), &held[index]));
        sim.run(2 * MS);
        assert_eq!(numbers(&poll(&mut sim), Channel::UNRELIABLE), taken);
    }
    assert_eq!(sim.stat("dropped_duplicate"), 6);
}

#[test]
fn a_simulated_link_without_a_rate_holds_65536_datagrams() {
    let mut link = Link::new("rtt=1s".parse().unwrap(), 1);
    (0..70_000).for_each(|_| link.send(Time::ZERO, &[0], ()));
    assert_eq!(std::iter::from_fn(|| link.receive(Time::NEVER)).count(), 1 << 16);
}
