//! A server with less CPU than its players need.

use drumfire::rooms::RoomEvent;
use drumfire_tests::scenarios::relay::{Guest, Rooms};

use super::*;

const STEP: Duration = Duration::from_millis(20);

/// What a few seconds of play came to.
#[derive(Debug)]
struct Play {
    datagrams_sent: u64,
    /// The sequenced messages that each member got, from the fewest to the most.
    snapshots: Vec<u32>,
    worst_reliable_delay: Duration,
}

/// Each member sends state at 25 Hz, and a reliable message twice a second.
fn play(rooms: &mut Rooms, guests: &mut [Guest], seconds: usize) -> Play {
    let (before, mut snapshots) = (rooms.sim.stat("datagrams_sent"), vec![0; guests.len()]);
    let mut worst_reliable_delay = Duration::ZERO;
    for step in 0..seconds * 200 {
        let now = rooms.sim.elapsed();
        for (index, guest) in guests.iter_mut().enumerate().skip(step % 8).step_by(8) {
            guest.say(&mut rooms.sim, Channel::SEQUENCED, 0, &[0; 40]);
            if (step / 8 + index / 8) % 12 == 0 {
                let stamp = (now.as_micros() as u64).to_le_bytes();
                assert!(guest.say(&mut rooms.sim, Channel::ORDERED, 0, &stamp));
            }
            rooms.sim.flush_client(guest.client);
            guest.poll(&mut rooms.sim, |event| match event {
                RoomEvent::Message { channel: Channel::SEQUENCED, .. } => snapshots[index] += 1,
                RoomEvent::Message { data, .. } => {
                    let sent =
                        Duration::from_micros(u64::from_le_bytes(*data.first_chunk().unwrap()));
                    worst_reliable_delay = worst_reliable_delay.max(now - sent);
                }
                other => panic!("{other:?}"),
            });
        }
        if step % 4 == 0 { rooms.step(STEP / 4) } else { rooms.sim.run(STEP / 4) }
    }
    snapshots.sort_unstable();
    Play {
        datagrams_sent: rooms.sim.stat("datagrams_sent") - before,
        snapshots,
        worst_reliable_delay,
    }
}

#[test]
fn with_a_third_of_the_cpu_it_needs_a_relay_serves_everybody_less_and_then_recovers() {
    let mut rooms = Rooms::start(Config::default());
    let party = |number| rooms.party(&format!("room {number}"), 8, "rtt=2ms", &Config::default());
    let mut guests: Vec<_> = (0..50).flat_map(party).collect();
    play(&mut rooms, &mut guests, 1);
    let work = |sim: &Simulation| {
        let [sent, received] = sim.stats(["datagrams_sent", "datagrams_received"]);
        sent + (received * 12 + sim.stat("messages_sent") + sim.stat("messages_received")) / 32
    };
    let before = work(&rooms.sim);
    let full = play(&mut rooms, &mut guests, 4);
    let monitor = rooms.sim.server.monitor();
    assert!(!monitor.is_overloaded());

    rooms.sim.processor.datagram_cost = 3 * 4 * SECOND / (work(&rooms.sim) - before) as u32;
    play(&mut rooms, &mut guests, 2);
    let short = play(&mut rooms, &mut guests, 4);
    let ends = |play: &Play| [0, 200, 399].map(|index| play.snapshots[index]);
    let (summary, [fewest, median, _]) = (
        format!(
            "{:?}",
            [&full, &short].map(|it| (it.datagrams_sent, ends(it), it.worst_reliable_delay))
        ),
        ends(&short),
    );
    assert!(short.datagrams_sent >= full.datagrams_sent / 6, "{summary}");
    assert!(median >= full.snapshots[200] / 6 && fewest >= median / 2, "{summary}");
    assert!(short.worst_reliable_delay < 2 * SECOND, "{summary}");
    assert!(monitor.is_overloaded());

    rooms.sim.processor.datagram_cost = Duration::ZERO;
    play(&mut rooms, &mut guests, 2);
    assert!(!monitor.is_overloaded());
    assert_eq!(ends(&play(&mut rooms, &mut guests, 4)), ends(&full));
}

#[test]
fn one_pause_of_the_server_is_no_overload_and_sheds_nothing() {
    let (mut sim, path) = start(&Config::default());
    let (clients, _) = crowd(&mut sim, path, 50);
    sim.processor.datagram_cost = Duration::from_micros(3);
    sim.pause_server(SECOND);
    for tick in 0..60 {
        all_send(&mut sim, &clients, Channel::UNRELIABLE, &numbered(tick, 20));
        sim.run(STEP);
    }
    assert_eq!((poll(&mut sim).len(), sim.stat("overloaded")), (3000, 0));
}

#[test]
fn a_shard_whose_players_wait_too_long_is_not_healthy() {
    let (mut sim, path) = start(&Config::default());
    let (_, players) = crowd(&mut sim, path, 2000);
    let monitor = sim.server.monitor();
    sim.processor.datagram_cost = 4 * MS;
    players.iter().for_each(|player| sim.server.send(*player, Channel::ORDERED, b"x").unwrap());
    sim.server.flush();
    assert!(sim.run_until(9 * SECOND, |sim| {
        poll(sim);
        monitor.stalled(10 * SECOND).is_some_and(|part| part.contains("shard"))
    }));
}
