//! Each delivery mode's guarantee, the sharing of a link among channels, and closing.

use drumfire::simulator::{PathId, Simulation, starting_at};
use drumfire::{Channel, ChannelSpec, Config, Delivery, Event, Message, Reason, SendError};
use drumfire_tests::scenarios::swarm::{CHANNELS, Party, converge, poll_server};
use drumfire_tests::scenarios::{Steps, config, ms, number_of, numbered, pair_on, secs, server_on};
use rayon::prelude::*;

fn pair(config: &Config, link: &str) -> (Simulation, PathId, Party) {
    let (mut sim, path) = server_on(1, config, link);
    let party = Party::join(&mut sim, path, config);
    (sim, path, party)
}

/// Field fault: a counter wraps. The datagram number is the only one that does, and the key changes
/// with it.
#[test]
fn every_mode_keeps_its_guarantee_over_200_000_messages_and_the_wrap() {
    CHANNELS[..5].par_iter().for_each(|mode| {
        let config = starting_at(Config::default(), (1 << 24) - 1000);
        let (mut sim, _, party) = pair(&config, "rtt=30ms,loss=5%,reorder=5%,duplicate=2%");
        let (mut parties, mut sent) = ([party], 0);
        while sent < 200_000 {
            let [party] = &mut parties;
            for n in 0..40 {
                let how = (n % 30, 8 + sent % 50, n == 0);
                if party.send(&mut sim, sent / 40 % 2 == 0, *mode, how) {
                    sent += 1;
                }
            }
            sim.flush_client(party.client);
            sim.server.flush();
            sim.run(ms(4));
            party.poll_client(&mut sim);
            poll_server(&mut sim, &mut parties);
        }
        converge(&mut sim, &mut parties);
        let delivered =
            parties[0].up.count_delivered(mode.1) + parties[0].down.count_delivered(mode.1);
        assert!(
            delivered > 130_000 && sim.stat("datagrams_received") > 2000,
            "{mode:?}: {delivered}"
        );
    });
}

/// The server's events until a `Disconnected`: the messages' numbers, the reason, and `data_left`.
fn until_gone(sim: &mut Simulation) -> (Vec<u64>, Reason, bool) {
    let (mut numbers, mut end) = (Vec::new(), None);
    sim.run_until(secs(30), |sim| {
        for event in &sim.server.poll().unwrap() {
            match event {
                Event::Message { data, .. } if end.is_none() => numbers.push(number_of(data)),
                Event::Disconnected { reason, data_left, .. } => {
                    end = Some((reason.clone(), data_left))
                }
                other => panic!("{other:?}"),
            }
        }
        end.is_some()
    });
    let (reason, data_left) = end.unwrap();
    (numbers, reason, data_left)
}

/// Field fault: a close overtakes the data queued before it.
#[test]
fn a_close_waits_for_the_reliable_data_before_it() {
    (0..10).into_par_iter().for_each(|seed| {
        let (mut sim, _, client, _) = pair_on(seed, &Config::default(), "rtt=40ms,loss=10%");
        for number in 0..=1000 {
            let len = if number == 500 { 1_000_000 } else { 100 };
            sim.client(client).send(Channel::ORDERED, &numbered(number, len)).unwrap();
        }
        let now = sim.now();
        sim.client(client).close(7, "bye", now);
        assert_eq!(
            sim.client(client).send(Channel::ORDERED, b"late"),
            Err(SendError::NotConnected)
        );
        let farewell = Reason::ClosedByPeer { code: 7, text: "bye".into() };
        assert_eq!(until_gone(&mut sim), ((0..=1000).collect(), farewell, false));
    });
}

#[test]
fn a_close_to_a_dead_peer_ends_at_its_deadline_and_says_that_data_was_left() {
    let (mut sim, _, party) = pair(&Config::default(), "rtt=40ms");
    sim.freeze(party.client, true);
    sim.server.send(party.player, Channel::ORDERED, &[0; 1_000_000]).unwrap();
    sim.server.sender().close(party.player, 7, &"é".repeat(200));
    sim.server.flush();
    let began = sim.elapsed();
    assert_eq!(
        until_gone(&mut sim),
        (vec![], Reason::Closed { code: 7, text: "é".repeat(127) }, true)
    );
    assert!((secs(5)..ms(5010)).contains(&(sim.elapsed() - began)));
    assert_eq!([sim.stat("players"), sim.stat("send_queue_bytes")], [0, 0]);
}

/// Field fault: the server's first data overtakes the last datagram of the handshake.
#[test]
fn a_join_succeeds_however_its_datagrams_are_reordered_or_lost() {
    (0..200).into_par_iter().for_each(|seed| {
        let config =
            config(&[("network.max_datagram", "508"), ("connection.connect_timeout", "20s")]);
        let link = "rtt=20ms,reorder=50%,reorder_delay=60ms,loss=15%,duplicate=20%";
        let (mut sim, path) = server_on(seed, &config, link);
        let client = sim.add_client(path, &config.with_join_data(&[5; 512]));
        let mut seen = Vec::new();
        sim.run_until(secs(20), |sim| {
            for event in &sim.server.poll().unwrap() {
                let Event::Connected { player, join, .. } = event else { panic!("{event:?}") };
                assert_eq!(join.data(), [5; 512]);
                sim.server_send(player, Channel::ORDERED, b"first");
            }
            let frame = sim.client(client).poll();
            seen.extend(frame.iter().map(|event| matches!(event, Event::Connected { .. })));
            seen.len() == 2
        });
        assert_eq!((seen, sim.stat("joins")), (vec![true, false], 1), "seed {seed}");
    });
}

/// Keeps three channels full on a slow link, and returns the bytes that each delivered.
fn shares(specs: [ChannelSpec; 3]) -> [usize; 3] {
    let channels = [0, 1, 2].map(Channel::custom);
    let config = channels
        .into_iter()
        .zip(specs)
        .fold(Config::default(), |it, (channel, spec)| it.with_channel(channel, spec));
    let (mut sim, _, party) = pair(&config, "rtt=40ms,rate=4mbit");
    let mut bytes = [0; 3];
    for _ in 0..500 {
        channels.into_iter().for_each(|channel| {
            while sim.server.send(party.player, channel, &[0; 1000]).is_ok() {}
        });
        sim.server.flush();
        sim.run(ms(10));
        for event in &sim.client(party.client).poll() {
            let Event::Message { channel, data, .. } = event else { panic!("{event:?}") };
            bytes[usize::from(channel.id() - channels[0].id())] += data.len();
        }
    }
    bytes
}

#[test]
fn channels_share_a_full_link_by_priority_and_then_by_weight() {
    let (reliable, unreliable) = (
        ChannelSpec::new(Delivery::ReliableOrdered).budget(200_000),
        ChannelSpec::new(Delivery::Unreliable),
    );
    let [heavy, light, low] = shares([reliable.weight(3), unreliable, reliable.priority(-1)]);
    assert!(
        (2.7..3.3).contains(&(heavy as f64 / light as f64)) && low < light / 2,
        "{heavy} {light} {low}"
    );
}

#[test]
fn a_full_channel_says_when_it_has_room_and_refuses_no_other() {
    let (mut sim, _, party) = pair(&config(&[("limits.reliable_queue", "64KiB")]), "rtt=40ms");
    let path = sim.network.add_path("");
    let (other, other_player) = sim.join(path, &Config::default());
    sim.server
        .send(party.player, Channel::ORDERED, &[0; 300_000])
        .expect("one large message goes through alone");
    assert_eq!(sim.server.send(party.player, Channel::ORDERED, b"x"), Err(SendError::Full));
    assert_eq!(sim.server.send(party.player, Channel::UNRELIABLE, b"x"), Ok(()));
    assert_eq!(sim.server.broadcast(Channel::ORDERED, b"all"), Ok(vec![party.player]));
    assert_eq!(sim.server.sender().queued(other_player, Channel::ORDERED), Some(4));
    sim.server.flush();
    sim.run(secs(2));
    let frame = sim.server.poll().unwrap();
    assert!(
        matches!(frame.iter().collect::<Vec<_>>()[..], [Event::Writable { player, channel: Channel::ORDERED, .. }] if player == party.player)
    );
    assert_eq!(
        [party.client, other].map(|client| sim.client(client).poll().iter().count()),
        [2, 1]
    );
}

#[test]
fn unsent_messages_expire_or_are_superseded_with_an_unconfirmed_receipt() {
    let config = Config::default().with("congestion.max_window", "32KiB").unwrap();
    let (mut sim, path, party) = pair(&config, "rtt=40ms");
    sim.network.change_path(path, "loss=100%");
    for tag in 0..200 {
        let message = Message::new(Channel::UNRELIABLE, &[0; 1000]).receipt(tag);
        sim.server_queue(party.player, message);
    }
    sim.server.flush();
    sim.run(ms(400));
    for number in 0..100 {
        sim.server_send(party.player, Channel::LATEST, &numbered(number, 4000));
        sim.run(ms(10));
    }
    sim.network.change_path(path, "rtt=40ms");
    sim.run(secs(3));
    assert!(sim.stat("messages_expired") > 100 && sim.stat("messages_superseded") > 90);
    let is_lost = |event: &Event<'_>| matches!(event, Event::Receipt { delivered: false, .. });
    assert_eq!(sim.server.poll().unwrap().iter().filter(is_lost).count(), 200);
    assert!(
        matches!(sim.client(party.client).poll().iter().last(), Some(Event::Message { data, .. }) if number_of(data) == 99)
    );
}

#[test]
fn a_tick_of_all_channels_and_its_acknowledgement_share_one_datagram() {
    let (mut sim, _, party) = pair(&Config::default(), "rtt=40ms");
    // The first large datagram brings one probe of the path.
    sim.server_send(party.player, Channel::UNRELIABLE, &[0; 1000]);
    sim.run(ms(300));
    let before = sim.stats(["datagrams_sent", "datagrams_received", "bytes_received"]);
    for _ in 0..300 {
        sim.client_send(party.client, Channel::UNRELIABLE, &[0; 64]).unwrap();
        CHANNELS[..5]
            .iter()
            .for_each(|(channel, _)| sim.server.send(party.player, *channel, &[0; 100]).unwrap());
        sim.server.flush();
        sim.run(secs(1) / 30);
    }
    assert_eq!(
        [sim.stat("datagrams_sent") - before[0], sim.stat("datagrams_received") - before[1]],
        [300, 300]
    );
    assert!((sim.stat("bytes_received") - before[2]) / 300 <= 64 + 36);
}

/// Sixteen seconds of small unreliable messages, both ways.
fn chat(sim: &mut Simulation, party: &Party) {
    for _ in 0..1000 {
        sim.server_send(party.player, Channel::UNRELIABLE, b"x");
        sim.client_send(party.client, Channel::UNRELIABLE, b"x").unwrap();
        sim.run(ms(16));
    }
}

#[test]
fn both_ends_know_the_loss_each_way_and_do_not_take_reordering_for_it() {
    for (link, up, down) in [
        ("down.loss=60%", 0.0, 0.6),
        ("up.loss=20%", 0.2, 0.0),
        ("jitter=30ms,reorder=20%", 0.0, 0.0),
    ] {
        let (mut sim, path, party) = pair(&Config::default(), "rtt=80ms");
        sim.network.change_path(path, &format!("rtt=80ms,{link}"));
        chat(&mut sim, &party);
        let at_server = sim.server.sender().link(party.player).unwrap().incoming_loss();
        let at_client = sim.client(party.client).link().unwrap().incoming_loss();
        for (measured, modelled) in [(at_server, up), (at_client, down)] {
            assert!((measured - modelled).abs() < 0.03 + modelled / 4.0, "{link}: {measured}");
        }
    }
}

#[test]
fn both_ends_know_the_link_and_the_client_knows_the_servers_clock() {
    let (mut sim, path, party) = pair(&Config::default(), "rtt=80ms");
    sim.network.change_path(path, "rtt=80ms,jitter=4ms,loss=10%");
    chat(&mut sim, &party);
    for link in
        [sim.server.sender().link(party.player).unwrap(), sim.client(party.client).link().unwrap()]
    {
        assert!((ms(81)..ms(87)).contains(&link.rtt()) && link.jitter() < ms(4), "{link:?}");
        assert!((0.03..0.2).contains(&link.loss()) && link.sendable(ms(16)) > 1000, "{link:?}");
    }
    let now = sim.now();
    assert!(sim.client(party.client).server_time(now).unwrap().abs_diff(sim.server.time()) < ms(3));
}

/// Runs of small reliable messages take a shorter way, on which the budget is paid ahead.
#[test]
fn runs_of_small_messages_keep_their_order_and_an_exact_budget() {
    const BUDGET: usize = 20_000;
    let config = config(&[("limits.reliable_queue", "20000")]);
    let (mut sim, mut rng) = (Simulation::new(1, &config), fastrand::Rng::with_seed(1));
    let path = sim.network.add_path("rtt=10ms");
    let players = [(); 2].map(|()| sim.join(path, &config));
    for _ in 0..20 {
        let (mut sent, mut queued, mut refused) = ([vec![], vec![]], [0; 2], [false; 2]);
        let mut to = 0;
        while refused != [true; 2] {
            to ^= usize::from(rng.u8(..40) == 0);
            let len = if rng.u8(..50) == 0 { rng.usize(8..1500) } else { rng.usize(8..140) };
            let (data, cost) = (numbered(rng.u64(..), len), len + 1 + usize::from(len >= 128));
            let plain = Message::new(Channel::ORDERED, &data);
            let message = if rng.u8(..60) == 0 { plain.receipt(0) } else { plain };
            let outcome = sim.server.sender().send_message(players[to].1, message);
            assert_eq!(outcome.is_ok(), queued[to] + cost <= BUDGET);
            refused[to] |= outcome.is_err();
            if outcome.is_ok() {
                queued[to] += cost;
                sent[to].push(data);
            }
            let sender = sim.server.sender();
            assert_eq!(players.map(|it| sender.queued(it.1, Channel::ORDERED).unwrap()), queued);
        }
        sim.server.flush();
        sim.run(ms(300));
        for ((client, _), sent) in players.into_iter().zip(sent) {
            let frame = sim.client(client).poll();
            let got = frame.iter().filter_map(|event| match event {
                Event::Message { data, .. } => Some(data),
                _ => None,
            });
            assert!(got.eq(sent.iter().map(Vec::as_slice)));
        }
        assert_eq!(sim.stat("send_queue_bytes"), 0);
    }
}

#[test]
fn receipts_of_what_was_given_up_during_vetting_follow_the_welcome_or_never_come() {
    for accepted in [true, false] {
        let (mut sim, path) = server_on(1, &Config::default().with_vetting(), "rtt=20ms");
        sim.add_client(path, &Config::default());
        sim.run(ms(100));
        let frame = sim.server.poll().unwrap();
        let Some(Event::Joining { player, .. }) = frame.iter().next() else { panic!("{frame:?}") };
        for (tag, channel) in (0..).zip([Channel::LATEST, Channel::LATEST, Channel::UNRELIABLE]) {
            sim.server_queue(player, Message::new(channel, b"x").receipt(tag));
        }
        sim.server.flush();
        sim.run(secs(2));
        match accepted {
            true => sim.server.sender().accept(player),
            false => sim.server.sender().reject(player, 0, ""),
        }
        sim.server.flush();
        sim.run(secs(2));
        let receipt = |event| match event {
            Event::Receipt { tag, delivered, .. } => Some((tag, delivered)),
            _ => None,
        };
        let news: Vec<_> = sim.server.poll().unwrap().iter().map(receipt).collect();
        let all = [None, Some((0, false)), Some((2, false)), Some((1, true))];
        assert_eq!(news, all[..if accepted { 4 } else { 1 }]);
    }
}
