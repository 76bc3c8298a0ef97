//! Honest ends in conditions that last longer than a timeout.

use drumfire::{Channel, Config, Event, Frame, Message};
use drumfire_tests::scenarios::downloads::Downloads;
use drumfire_tests::scenarios::targets::BOTTLENECK;
use drumfire_tests::scenarios::{Steps, config, law, ms, pair_on, secs, server_on};
use rayon::prelude::*;

/// Counts a channel's messages. Nobody may be disconnected.
fn count(frame: Frame, wanted: Channel) -> usize {
    let is_wanted = |event: &Event<'_>| match event {
        Event::Message { channel, .. } => *channel == wanted,
        Event::Writable { .. } => false,
        other => panic!("{other:?}"),
    };
    frame.iter().filter(is_wanted).count()
}

#[test]
fn a_listener_is_acknowledged_though_messages_leave_no_room_for_it() {
    (1150..1180).into_par_iter().for_each(|size| {
        let (mut sim, _, client, player) = pair_on(1, &Config::default(), "rtt=20ms");
        for _ in 0..400 {
            sim.server_send(player, Channel::UNRELIABLE, &vec![0; size]);
            sim.run(ms(50));
            assert_eq!(count(sim.client(client).poll(), Channel::UNRELIABLE), 1, "of {size} bytes");
        }
    });
}

#[test]
fn a_round_trip_far_over_the_estimate_is_learned() {
    for algorithm in ["udt", "udt-classic"] {
        [(1, 150), (20, 2000), (400, 400), (1200, 1200)].into_par_iter().for_each(
            |(first, then)| {
                let config = config(&[("congestion.algorithm", algorithm)]);
                let (mut sim, path, client, player) =
                    pair_on(1, &config, &format!("rtt={first}ms"));
                let mut heard = 0;
                for tick in 0..600 {
                    if tick == 20 {
                        sim.network.change_path(path, &format!("rtt={then}ms"));
                    }
                    if tick < 300 {
                        sim.server_send(player, Channel::ORDERED, b"x");
                    }
                    sim.run(ms(100));
                    heard += count(sim.client(client).poll(), Channel::ORDERED);
                }
                assert_eq!(
                    (heard, sim.stat("players")),
                    (300, 1),
                    "{algorithm}, {first} to {then} ms"
                );
            },
        );
    }
}

#[test]
fn a_longer_route_is_not_taken_for_a_queue_after_a_later_outage() {
    let mut it = Downloads::new(1, &law("udt"), BOTTLENECK, 4096);
    it.start(0);
    for (link, seconds) in [("rtt=120ms", 40), ("loss=100%", 2), ("rtt=120ms", 3)] {
        it.sim.network.change_path(it.path, &format!("{link},rate=20mbit"));
        it.run(secs(seconds));
        it.flows[0].left = usize::MAX;
    }
    let goodput = it.run(secs(2)).goodput[0];
    assert!(goodput > 14.0, "{goodput}");
}

#[test]
fn every_player_comes_to_know_the_servers_clock_on_a_longer_route_whenever_they_joined() {
    let (mut sim, path) = server_on(1, &Config::default(), "rtt=100ms");
    let mut join = |_| (sim.add_client(path, &Config::default()), sim.run(ms(16))).0;
    let clients: Vec<_> = (0..64).map(&mut join).collect();
    sim.run(secs(1));
    sim.network.change_path(path, "rtt=140ms");
    sim.run(secs(120));
    let (now, time) = (sim.now(), sim.server.time());
    for client in clients {
        let error = sim.client(client).server_time(now).unwrap().abs_diff(time);
        assert!(error < ms(5), "{client:?} is off by {error:?}");
    }
}

/// Superseding keeps the latest channel's queue short, so it may always run ahead of the pacer.
#[test]
fn a_light_channel_that_fills_the_link_starves_no_other() {
    let (mut sim, _, client, player) = pair_on(1, &Config::default(), "rtt=40ms,rate=1mbit");
    let mut heard = 0;
    for tick in 0..600 {
        for key in 0..60 {
            let message = Message::new(Channel::LATEST, &[0; 100]).key(key);
            sim.server_queue(player, message);
        }
        if tick == 300 {
            sim.server.send(player, Channel::ORDERED, &[0; 100_000]).unwrap();
        }
        sim.server.flush();
        sim.run(ms(10));
        heard += count(sim.client(client).poll(), Channel::ORDERED);
    }
    assert_eq!(heard, 1);
}

#[test]
fn losses_do_not_end_a_download_whose_window_is_over_the_memory_limit() {
    let (one, two) = (&[Channel::ORDERED][..], &[Channel::ORDERED, Channel::RELIABLE][..]);
    for (channels, len) in [(one, 1000), (one, 450_000), (two, 20_000)] {
        let message = vec![0; len];
        let (mut sim, path) = server_on(1, &Config::default(), "rtt=80ms,rate=100mbit,loss=0.1%");
        let (client, player) = sim.join(path, &config(&[("limits.memory", "1MiB")]));
        let mut heard = 0;
        while heard * len < 20_000_000 {
            for channel in channels {
                while sim.server.send(player, *channel, &message).is_ok() {}
            }
            sim.server.flush();
            sim.run(ms(5));
            heard += count(sim.client(client).poll(), Channel::ORDERED);
            assert!(sim.elapsed() < secs(300), "only {heard} came");
        }
    }
}

/// As in a debugger, or a laptop's sleep with the server on it.
#[test]
fn an_end_that_was_paused_past_its_timeout_listens_before_it_gives_up() {
    for server_lives in [true, false] {
        let (mut sim, path) = server_on(1, &Config::default(), "rtt=20ms");
        let (client, _) = sim.join(path, &config(&[("connection.timeout", "2s")]));
        sim.freeze(client, true);
        sim.run(secs(5));
        sim.network.change_path(path, if server_lives { "rtt=20ms" } else { "loss=100%" });
        sim.freeze(client, false);
        sim.run(ms(300));
        assert_eq!(sim.client(client).is_connected(), server_lives);
    }
}
