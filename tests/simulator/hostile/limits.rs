//! Each `limits.*` setting is reached, behaves as it says, and shows in its counter.
//! `limits.max_players` is with the refusals.

use drumfire::{Message, SendError};
use drumfire_proto::wire::item::{Holds, Item, Segment};

use super::*;
use crate::fragments::limit_in;

/// A server with these settings and one honest player, who has the same.
fn limited(settings: &[(&str, &str)]) -> (Simulation, ClientId, PlayerId) {
    let (sim, _, client, player) = pair_on(1, &config(settings), "rtt=20ms");
    (sim, client, player)
}

/// The honest player's message still reaches the game.
#[track_caller]
fn assert_heard(sim: &mut Simulation, client: ClientId, channel: Channel, size: usize) {
    sim.client_send(client, channel, &numbered(7, size)).unwrap();
    sim.run(10 * RTT);
    assert_eq!(numbers(&poll(sim), channel), [7]);
}

#[track_caller]
fn assert_one_is_closed(sim: &mut Simulation, expected: Reason) {
    sim.run(6 * SECOND);
    let news = poll(sim);
    assert!(
        matches!(&news[..], [Seen::Disconnected(_, reason)] if *reason == expected),
        "{news:?}"
    );
}

#[test]
fn message_to_server() {
    let (mut sim, path) = start(&config(&[("limits.message_to_server", "5000")]));
    let (client, _) = sim.join(path, &Config::default());
    assert_eq!(limit_in(sim.client_send(client, Channel::ORDERED, &[0; 5001])), 5000);
    Rogue::join(&mut sim, stranger(0)).begin_message(&mut sim, 5001, 1);
    assert_eq!(sim.stats(["protocol_violations", "stream_bytes"]), [1, 0]);
    assert_one_is_closed(&mut sim, Reason::ProtocolViolation);
    assert_heard(&mut sim, client, Channel::ORDERED, 5000);
}

#[test]
fn message_to_client() {
    let low = config(&[("limits.message_to_client", "5000")]);
    for [server, client] in [[&low, &Config::default()], [&Config::default(), &low]] {
        let (mut sim, path) = start(server);
        let (_, player) = sim.join(path, client);
        assert_eq!(limit_in(sim.server.send(player, Channel::ORDERED, &[0; 5001])), 5000);
    }
    let (mut sim, client, player) = limited(&[("limits.message_to_client", "5000")]);
    assert_eq!(limit_in(sim.server.broadcast(Channel::ORDERED, &[0; 5001]).map(drop)), 5000);
    sim.server_send(player, Channel::ORDERED, &numbered(1, 5000));
    sim.run(RTT);
    assert_eq!(numbers(&sim.client_news(client), Channel::ORDERED), [1]);
    assert_eq!(sim.stat("messages_sent"), 1);
}

#[test]
fn max_fragments() {
    let (mut sim, client, _) = limited(&[("limits.max_fragments", "3")]);
    let limit = limit_in(sim.client_send(client, Channel::UNRELIABLE, &[0; 3600]));
    assert_heard(&mut sim, client, Channel::UNRELIABLE, limit);
    assert_eq!(sim.stat("fragments_received"), 3);
}

#[test]
fn max_keys() {
    for (channel, tracks) in [(Channel::SEQUENCED, 1), (Channel::LATEST, 0)] {
        let (mut sim, client, player) = limited(&[("limits.max_keys", "4")]);
        let resets = |sim: &mut Simulation| {
            sim.stat("key_resets") + sim.client(client).counter("key_resets").unwrap()
        };
        for (keys, expected) in [(4, 0), (5, tracks)] {
            for key in 1..=keys {
                let data = numbered(key, 4);
                sim.server_queue(player, Message::new(channel, &data).key(key));
            }
            sim.server.flush();
            sim.run(RTT);
            assert_eq!(numbers(&sim.client_news(client), channel), Vec::from_iter(1..=keys));
            assert_eq!(resets(&mut sim), expected);
        }
    }
}

#[test]
fn reliable_queue() {
    let (mut sim, _, player) = limited(&[("limits.reliable_queue", "10000")]);
    let mut send = |channel| sim.server.send(player, channel, &[0; 998]);
    assert_eq!((0..12).filter(|_| send(Channel::ORDERED) == Err(SendError::Full)).count(), 2);
    assert_eq!([Channel::RELIABLE, Channel::UNRELIABLE].map(send), [Ok(()); 2]);
    sim.server.flush();
    sim.run(5 * RTT);
    assert_eq!(
        (sim.stat("sends_refused"), poll(&mut sim)),
        (2, vec![Seen::Writable(Channel::ORDERED)])
    );
}

#[test]
fn receive_window() {
    let (mut sim, client, _) = limited(&[("limits.receive_window", "20000")]);
    (0..50).for_each(|n| sim.client_send(client, Channel::ORDERED, &numbered(n, 998)).unwrap());
    sim.run(SECOND);
    assert!((18..=20).contains(&sim.stat("messages_received")));
    let mut received = Vec::new();
    assert!(sim.run_until(SECOND, |sim| {
        received.extend(numbers(&poll(sim), Channel::ORDERED));
        received.len() == 50
    }));

    let mut rogue = Rogue::join(&mut sim, stranger(0));
    for (offset, violations) in [(19_999, 0), (20_000, 1)] {
        let segment =
            Segment { channel: Channel::ORDERED, holds: Holds::Messages, offset, data: &[0] };
        rogue.send(&mut sim, Item::Segment(segment));
        sim.run(2 * MS);
        assert_eq!(sim.stat("protocol_violations"), violations);
    }
}

#[test]
fn memory_for_sending_is_never_all_taken_by_players_who_do_not_read() {
    let (mut sim, path) = start(&config(&[("limits.memory", "8MiB")]));
    let (honest, reader) = sim.join(path, &Config::default());
    let (clients, hoarders) = crowd(&mut sim, path, 8);
    clients.iter().for_each(|client| sim.freeze(*client, true));
    for (channel, share) in [(Channel::ORDERED, 3 << 20), (Channel::UNRELIABLE, 1 << 20)] {
        let (held, refused) = (sim.stat("send_queue_bytes"), sim.stat("sends_refused"));
        for hoarder in &hoarders {
            while sim.server.send(*hoarder, channel, &[0; 500]).is_ok() {}
        }
        sim.server_send(reader, channel, &numbered(1, 500));
        assert!((share / 4 * 3..=share).contains(&(sim.stat("send_queue_bytes") - held)));
        assert_eq!(sim.stat("sends_refused") - refused, 8);
        sim.run(5 * RTT);
        assert_eq!(numbers(&sim.client_news(honest), channel), [1]);
    }
    sim.freeze(honest, true);
    sim.run(11 * SECOND);
    assert_nothing_is_held(&mut sim);
}

#[test]
fn memory_for_receiving_is_taken_back_from_the_player_who_holds_most() {
    let (mut sim, client, _) = limited(&[("limits.memory", "1MiB")]);
    let mut rogues = [0, 1].map(|number| Rogue::join(&mut sim, stranger(number)));
    rogues[0].begin_message(&mut sim, 1 << 20, 100);
    rogues[1].begin_message(&mut sim, 1 << 20, 600);
    assert!(sim.stat("memory_refusals") > 0 && sim.stat("stream_bytes") <= (512 << 10) + 1000);
    sim.client_send(client, Channel::RELIABLE, &numbered(1, 100)).unwrap();
    sim.run(3 * SECOND);
    assert_eq!(sim.stats(["memory_evictions", "stream_bytes"]), [1, 100_000 - 3]);
    sim.run(5 * SECOND);
    let news = poll(&mut sim);
    assert_eq!((news.len(), numbers(&news, Channel::RELIABLE)), (2, vec![1]));
    assert!(news.iter().any(|event| matches!(event, Seen::Disconnected(_, Reason::MemoryLimit))));
}

#[test]
fn memory_that_a_message_cannot_fit_in_ends_the_connection_at_either_end() {
    for to_client in [true, false] {
        let (mut sim, client, player) = limited(&[("limits.memory", "1MiB")]);
        match to_client {
            true => sim.server.send(player, Channel::ORDERED, &[0; 600_000]).unwrap(),
            false => sim.client_send(client, Channel::ORDERED, &[0; 600_000]).unwrap(),
        }
        sim.server.flush();
        assert_one_is_closed(&mut sim, Reason::MemoryLimit);
        let news = sim.client_news(client);
        assert_eq!(news, [Seen::Disconnected(PlayerId::SERVER, Reason::MemoryLimit)]);
    }
}

#[test]
fn inbox_memory() {
    let (mut sim, path) = start(&config(&[("limits.inbox_memory", "64KiB")]));
    let (clients, _) = crowd(&mut sim, path, 10);
    for (number, client) in (0..1000).zip(clients.iter().cycle()) {
        sim.client_send(*client, Channel::UNRELIABLE, &numbered(number, 1000)).unwrap();
        sim.run(2 * MS);
    }
    sim.run(RTT);
    assert!(sim.stat("inbox_bytes") <= (64 << 10) + 1100);
    let kept = poll(&mut sim).len() as u64;
    assert!(kept < 66 && sim.stat("inbox_overflows") == 1000 - kept);
    assert_heard(&mut sim, clients[0], Channel::UNRELIABLE, 1000);

    all_send(&mut sim, &clients, Channel::ORDERED, &[0; 8000]);
    sim.run(SECOND);
    let late = sim.add_client(path, &Config::default());
    sim.run(20 * SECOND);
    assert!(sim.stat("refusals") > 10 && sim.client(late).poll().is_empty());
    let connected = |sim: &mut Simulation| matches!(poll(sim)[..], [Seen::Connected(..)]);
    assert!(sim.run_until(2 * SECOND, connected));
}

#[test]
fn fragment_memory() {
    let (mut sim, client, _) = limited(&[("limits.fragment_memory", "256KiB")]);
    Rogue::join(&mut sim, stranger(0)).begin_fragmented(&mut sim, 200);
    assert!(sim.stat("fragments_rejected") > 0 && sim.stat("fragment_bytes") <= 192 << 10);
    assert_heard(&mut sim, client, Channel::UNRELIABLE, 20_000);
    sim.run(SECOND);
    assert_eq!(sim.stat("fragment_bytes"), 0);
}

#[test]
fn player_fragment_memory() {
    let (mut sim, client, _) = limited(&[("limits.player_fragment_memory", "128KiB")]);
    Rogue::join(&mut sim, stranger(0)).begin_fragmented(&mut sim, 200);
    assert!((120 << 10..=128 << 10).contains(&sim.stat("fragment_bytes")));
    assert!(sim.stat("fragmented_expired") >= 200 - 128 && sim.stat("fragments_rejected") == 0);
    assert_heard(&mut sim, client, Channel::UNRELIABLE, 20_000);
}

/// Sends 1,000 datagrams in a second, and returns how many the game got.
fn admitted(setting: (&str, &str), size: usize) -> u64 {
    let (mut sim, client, _) = limited(&[setting]);
    let mut rogue = Rogue::join(&mut sim, stranger(0));
    for _ in 0..1000 {
        let message = Item::Message { channel: Channel::UNRELIABLE, key: 0, data: &vec![0; size] };
        rogue.send(&mut sim, message);
        sim.run(MS);
    }
    let admitted = poll(&mut sim).len() as u64;
    assert_eq!(sim.stat("dropped_rate_limit"), 1000 - admitted);
    assert_heard(&mut sim, client, Channel::UNRELIABLE, size);
    admitted
}

/// A second's worth gets through, and a burst of a quarter of a second.
#[test]
fn datagrams_per_second() {
    assert!((120..=130).contains(&admitted(("limits.datagrams_per_second", "100"), 10)));
    assert_eq!(admitted(("limits.datagrams_per_second", "100"), 600), 1000);
}

#[test]
fn bytes_per_second() {
    assert!((120..=130).contains(&admitted(("limits.bytes_per_second", "100kB"), 973)));
}

#[test]
fn handshakes_per_second() {
    let (mut sim, path) = start(&config(&[("limits.handshakes_per_second", "20")]));
    (0..60).for_each(|_| _ = sim.add_client(path, &Config::default()));
    sim.run(SECOND);
    assert!((20..=25).contains(&sim.stat("handshakes")) && sim.stat("refusals") >= 45);
    assert_eq!(admit(&mut sim, 60).len(), 60);
}

#[test]
fn pending_handshakes() {
    let (mut sim, _) = start(&config(&[("limits.pending_handshakes", "3")]));
    let mut rogues = [0, 1, 2, 3, 4].map(|number| Rogue::half_open(&mut sim, stranger(number)));
    assert_eq!(sim.stats(["pending_handshakes", "handshakes_abandoned"]), [3, 2]);
    rogues.iter_mut().for_each(|rogue| rogue.greet(&mut sim));
    sim.run(2 * MS);
    assert_eq!(sim.stats(["joins", "dropped_unknown_connection"]), [3, 2]);
}
