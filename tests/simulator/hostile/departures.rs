//! Players who go without a word.

use drumfire::ThreadlessClient;
use drumfire::simulator::SERVER;

use super::*;

/// A new client at the same address and port.
fn restart(sim: &mut Simulation, client: ClientId, config: &Config) {
    *sim.client(client) = ThreadlessClient::new(SERVER, config, sim.now()).unwrap();
    sim.freeze(client, false);
}

/// Twenty rounds of 1,000 players vanish, each with data queued and a message half sent.
#[test]
fn players_who_vanish_time_out_once_and_leave_nothing() {
    process::alone(&[], || {
        let config = &config(&[("threads.shards", "2"), ("connection.timeout", "4s")]);
        let (mut sim, path) = start(config);
        let clients: Vec<_> = (0..1000).map(|_| sim.add_client(path, config)).collect();
        let (mut ids, mut memory) = (std::collections::BTreeSet::new(), Vec::new());
        for round in 1..=20 {
            let mut players = admit(&mut sim, clients.len());
            assert!(players.iter().all(|player| ids.insert(*player)), "an id was used twice");
            sim.network.link(path, Direction::Up).spec.mtu = Some(1100);
            all_send(&mut sim, &clients, Channel::ORDERED, &numbered(0, 1500));
            sim.run(MS);
            clients.iter().for_each(|client| sim.freeze(*client, true));
            sim.server.broadcast(Channel::ORDERED, &numbered(0, 900)).unwrap();
            sim.server.flush();
            sim.run(RTT);
            assert!(sim.stat("stream_bytes") > 0 && sim.stat("send_queue_bytes") > 0);
            sim.run(5 * SECOND);

            let timed_out = |seen| match seen {
                Seen::Disconnected(player, Reason::TimedOut) => player,
                other => panic!("{other:?} from a player who vanished"),
            };
            let mut gone: Vec<_> = poll(&mut sim).into_iter().map(timed_out).collect();
            [&mut gone, &mut players].into_iter().for_each(|list| list.sort_unstable());
            assert_eq!((gone, sim.stat("timeouts")), (players, round * 1000));
            assert_nothing_is_held(&mut sim);
            memory.extend(process::resident_kib(std::process::id()));
            sim.network.change_path(path, "rtt=20ms");
            clients.iter().for_each(|client| restart(&mut sim, *client, config));
        }
        // Cookies are remembered for six rounds. From then on, 200 bytes a player would show.
        assert!(memory.last() <= memory.get(9).map(|level| level + 2000).as_ref(), "{memory:?}");
    });
}

/// A crashed client rejoins from the same port, and its old handshake and data are replayed.
#[test]
fn a_crashed_client_rejoins_at_once_and_replays_of_its_past_do_nothing() {
    let config = &Config::default();
    let (mut sim, path) = start(config);
    let recording = Recording::start(&mut sim, Direction::Up, |_| true);
    let (client, old) = sim.join(path, config);
    for channel in [Channel::UNRELIABLE, Channel::ORDERED] {
        sim.client_send(client, channel, &numbered(1, 10)).unwrap();
        sim.run(RTT);
    }
    assert_eq!(poll(&mut sim).len(), 2);
    let past = recording.take();

    restart(&mut sim, client, config);
    assert_eq!(outcome(&mut sim, client), Ok(()));
    let [Seen::Connected(new, _)] = poll(&mut sim)[..] else { panic!("no new player") };
    assert_ne!(new, old);

    // While the old connection lives, once it has timed out, and once its cookie has expired.
    let mut events = Vec::new();
    for _ in 0..40 {
        past.iter().for_each(|(address, datagram)| sim.inject(*address, datagram));
        sim.run(SECOND);
        events.extend(poll(&mut sim).into_iter().map(|seen| (sim.elapsed().as_secs(), seen)));
    }
    assert_eq!(events, [(10, Seen::Disconnected(old, Reason::TimedOut))]);
    assert_eq!(sim.stats(["handshakes", "joins", "roams"]), [2, 2, 0]);
    sim.client_send(client, Channel::ORDERED, &numbered(2, 10)).unwrap();
    sim.run(RTT);
    assert_eq!(poll(&mut sim), [Seen::Message(new, Channel::ORDERED, numbered(2, 10))]);
    assert_eq!(sim.client_news(client), []);
}
