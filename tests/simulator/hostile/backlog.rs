//! Players who take data more slowly than it is sent to them.

use drumfire::{Event, SendError};

use super::*;

const TICK: Duration = Duration::from_millis(50);

/// Sends numbered messages until the channel is full or the player gone.
fn fill(sim: &mut Simulation, player: PlayerId, next: &mut u32) -> SendError {
    loop {
        if let Err(error) = sim.server.send(player, Channel::ORDERED, &numbered(*next, 1000)) {
            sim.server.flush();
            return error;
        }
        *next += 1;
    }
}

/// A client stops polling while the server sends reliably for a minute.
#[test]
fn a_client_that_stops_polling_holds_one_window_and_loses_nothing() {
    let (mut sim, _, client, player) = pair();
    let (mut sent, mut levels) = (0, Vec::new());
    for _ in 0..6 {
        for _ in 0..200 {
            assert_eq!(fill(&mut sim, player, &mut sent), SendError::Full);
            sim.run(TICK);
            poll(&mut sim);
        }
        let held = sim.client(client).counter("messages_received").unwrap();
        levels.push((sim.stat("send_queue_bytes"), held * 1000));
    }
    assert!(levels.iter().all(|level| *level == levels[0]), "{levels:?}");
    assert!(levels[0].0 <= 4 << 20 && levels[0].1 <= 4 << 20, "{levels:?}");

    let mut received = Vec::new();
    assert!(sim.run_until(30 * SECOND, |sim| {
        received.extend(numbers(&sim.client_news(client), Channel::ORDERED));
        received.len() == sent as usize
    }));
    assert_eq!(received, Vec::from_iter(0..sent));
    sim.run(SECOND);
    assert_eq!(poll(&mut sim), [Seen::Writable(Channel::ORDERED)]);
    assert_eq!(sim.stat("send_queue_bytes"), 0);
}

/// A peer keeps sending and never acknowledges.
#[test]
fn a_peer_that_never_acknowledges_is_closed_for_lack_of_progress() {
    use drumfire_proto::wire::item::Item;

    let (mut sim, _) = start(&Config::default());
    let mut rogue = Rogue::join(&mut sim, stranger(0));
    let (player, mut sent, mut heard) = (sim.server.players().next().unwrap(), 0, 0);
    let reason = loop {
        assert!(sim.elapsed() < 21 * SECOND, "the peer is still there");
        rogue.send(&mut sim, Item::Message { channel: Channel::UNRELIABLE, key: 0, data: b"x" });
        if sim.elapsed() < 10 * SECOND {
            fill(&mut sim, player, &mut sent);
        }
        assert!(sim.stat("send_queue_bytes") <= 4 << 20);
        sim.run(TICK);
        match poll(&mut sim).pop() {
            Some(Seen::Disconnected(_, reason)) => break reason,
            Some(Seen::Message(..)) => heard += 1,
            _ => {}
        }
    };
    assert_eq!(reason, Reason::Stalled);
    assert!(heard >= 200 && sim.stat("bytes_sent") < 200_000, "{}", sim.stat("bytes_sent"));
    assert_nothing_is_held(&mut sim);
}

/// Queues so many kilobytes to a slow player, and plays for four seconds with 500 others. Returns
/// the engine's work: its datagrams, resends and steps of the congestion controller.
fn beside_a_slow_download(kilobytes: u32) -> [u64; 3] {
    let (mut sim, path) = start(&config(&[("limits.reliable_queue", "64MiB")]));
    let narrow = sim.network.add_path("rtt=20ms,rate=400kbit");
    let (slow, downloader) = sim.join(narrow, &Config::default());
    let (clients, players) = crowd(&mut sim, path, 500);
    for number in 0..kilobytes {
        sim.server.send(downloader, Channel::ORDERED, &numbered(number, 1000)).unwrap();
    }
    for tick in 0..80 {
        let flushed = sim.now();
        for channel in [Channel::SEQUENCED, Channel::RELIABLE] {
            players
                .iter()
                .for_each(|it| sim.server.send(*it, channel, &numbered(tick, 200)).unwrap());
        }
        sim.server.flush();
        sim.run(TICK);
        for client in &clients {
            let frame = sim.client(*client).poll();
            let on_time = |event: &Event<'_>| matches!(event, Event::Message { arrived, .. } if *arrived - flushed <= RTT / 2 + MS);
            assert_eq!(frame.iter().filter(on_time).count(), 2, "tick {tick}");
        }
    }
    let downloaded = numbers(&sim.client_news(slow), Channel::ORDERED);
    assert!(downloaded.len() > 100 && downloaded.iter().copied().eq(0..downloaded.len() as u32));
    sim.stats(["datagrams_sent", "resends", "congestion_updates"])
}

/// 32 MB are queued to a 50 kB/s player beside 500 others.
#[test]
fn a_deep_queue_to_a_slow_player_delays_nobody_and_takes_no_more_work_than_a_shallow_one() {
    assert_eq!(beside_a_slow_download(32_000), beside_a_slow_download(1000));
}
