//! Cancelling what a channel has queued, and watching a large message arrive.

use drumfire::simulator::{Simulation, base_protocol};
use drumfire::{Channel, Config, Message, PlayerId};
use drumfire_tests::harness::{Seen, seen};
use drumfire_tests::scenarios::swarm::{CHANNELS, Party, converge, poll_server};
use drumfire_tests::scenarios::{Steps, ms, numbered, pair_on, secs, server_on};
use rayon::prelude::*;

const LINK: &str = "rtt=40ms,rate=2mbit,loss=3%,reorder=5%";
const MAP: usize = 900_000;

fn message(channel: Channel, data: &[u8]) -> Seen {
    Seen::Message(PlayerId::SERVER, channel, data.into())
}

#[test]
fn a_half_sent_message_is_abandoned_and_the_channel_goes_on() {
    for channel in [Channel::ORDERED, Channel::RELIABLE, Channel::LATEST] {
        let (mut sim, _, client, player) = pair_on(1, &Config::default(), LINK);
        let map = numbered(1, MAP);
        sim.server_queue(player, Message::new(channel, &map).receipt(1));
        sim.server.flush();
        sim.run(secs(1));
        sim.server_queue(player, Message::new(channel, b"behind it").receipt(2));
        sim.server.sender().cancel(player, channel);
        sim.server.sender().cancel(player, channel);
        sim.server_queue(player, Message::new(channel, b"after").receipt(3));
        sim.server.flush();
        assert!(sim.client(client).progress(channel).is_some());
        sim.run(secs(1));
        assert_eq!(sim.client_news(client), [message(channel, b"after")]);
        assert_eq!(sim.client(client).progress(channel), None);
        let receipts = [(1, false), (2, false), (3, true)].map(|(tag, it)| Seen::Receipt(tag, it));
        assert_eq!(seen(&sim.server.poll().unwrap()), receipts);
        assert_eq!(sim.server.sender().queued(player, channel), Some(0));
        assert_eq!(sim.stat("send_queue_bytes"), 0);
    }
}

#[test]
fn a_peer_that_cannot_abandon_a_message_gets_the_rest_of_it() {
    let (mut sim, path) = server_on(1, &Config::default(), LINK);
    let (client, player) = sim.join(path, &base_protocol(Config::default()));
    let maps = [1, 2].map(|number| numbered(number, MAP));
    maps.iter().for_each(|map| sim.server_send(player, Channel::ORDERED, map));
    sim.run(secs(1));
    sim.server.sender().cancel(player, Channel::ORDERED);
    sim.server.flush();
    sim.run(secs(12));
    assert!(sim.client_news(client) == [message(Channel::ORDERED, &maps[0])]);
    assert_eq!(sim.stat("send_queue_bytes"), 0);
}

#[test]
fn both_ends_see_a_large_message_grow_until_it_is_there() {
    let (mut sim, _, client, player) = pair_on(1, &Config::default(), LINK);
    sim.server_send(player, Channel::ORDERED, &numbered(1, MAP));
    sim.client_send(client, Channel::ORDERED, &numbered(2, MAP)).unwrap();
    let look = |sim: &mut Simulation| {
        let at_server = sim.server.sender().progress(player, Channel::ORDERED);
        [at_server, sim.client(client).progress(Channel::ORDERED)]
    };
    let mut before = [0; 2];
    for _ in 0..5 {
        sim.run(ms(600));
        for (progress, before) in look(&mut sim).into_iter().flatten().zip(&mut before) {
            assert!(progress.total == MAP && progress.received > *before, "{progress:?}");
            *before = progress.received;
        }
    }
    assert!(before.iter().all(|received| *received > MAP / 3), "{before:?}");
    assert_eq!(sim.server.sender().progress(player, Channel::RELIABLE), None);
    sim.run(secs(8));
    assert_eq!(look(&mut sim), [None; 2]);
}

/// What is sent after the last cancel must arrive, no receipt may be false, and no memory may stay.
#[test]
fn cancels_at_any_moment_keep_every_other_guarantee() {
    (0..100).into_par_iter().for_each(|seed| {
        let (rng, config) = (&mut fastrand::Rng::with_seed(seed), Config::default());
        let (mut sim, path) = server_on(seed, &config, LINK);
        let mut parties = [Party::join(&mut sim, path, &config)];
        for _ in 0..80 {
            let ([party], up, channel) = (&mut parties, rng.bool(), CHANNELS[rng.usize(..5)]);
            if rng.u8(..4) == 0 {
                party.cancel(&mut sim, up, channel.0);
            } else {
                let longest = rng.choice([50, 1300, 60_000]).unwrap();
                party.send(
                    &mut sim,
                    up,
                    channel,
                    (rng.u32(..3), rng.usize(8..longest), rng.bool()),
                );
            }
            sim.flush_client(party.client);
            sim.server.flush();
            sim.run(ms(rng.u64(..30)));
            party.poll_client(&mut sim);
            poll_server(&mut sim, &mut parties);
        }
        converge(&mut sim, &mut parties);
    });
}

#[test]
fn a_cancel_shortens_a_close_that_waits_for_an_upload() {
    let (mut sim, _, client, _) = pair_on(1, &Config::default(), "rtt=40ms,rate=500kbit");
    sim.client_send(client, Channel::ORDERED, &numbered(1, MAP)).unwrap();
    sim.run(ms(200));
    let now = sim.now();
    sim.client(client).close(0, "", now);
    sim.client(client).cancel(Channel::ORDERED);
    sim.client(client).flush(now);
    sim.run(ms(800));
    sim.server.poll().unwrap();
    assert_eq!(sim.server.players().count(), 0);
}
