//! Ends that do not run for a while, and paths that carry nothing.

use super::State::*;
use super::*;

/// What the server sent before it gave up waits in the client's socket, and proves nothing.
#[test]
fn a_client_stopped_past_the_servers_timeout_knows_within_two_seconds() {
    for (own_timeout, pause) in [("10s", 11), ("10s", 600), ("60s", 11)] {
        let client = config(&[("connection.timeout", own_timeout)]);
        let mut pair = Pair::new("rtt=40ms", &Config::default(), &client);
        pair.run(ms(2500));
        pair.pass(secs(pause), Running, Stopped);
        let (reason, took) = pair.until_disconnected(|_, _| {});
        assert_eq!(reason, Reason::TimedOut);
        assert!(took < secs(2), "{took:?} after {pause} s, with a timeout of {own_timeout}");
    }
}

#[test]
fn a_client_whose_host_slept_past_the_timeout_knows_within_two_seconds() {
    let mut pair = Pair::plain("rtt=40ms");
    pair.run(ms(2500));
    pair.pass(secs(11), Running, Asleep);
    drumfire::simulator::count_sleep(&mut pair.client, secs(11));
    let (reason, took) = pair.until_disconnected(|_, _| {});
    assert!(reason == Reason::TimedOut && took < secs(2), "{reason} after {took:?}");
}

/// Around the timeout, the server has either kept the player or not, and the client must agree.
#[test]
fn both_ends_agree_soon_after_a_pause_of_any_length() {
    for tenths in (75..=105).step_by(2) {
        let mut pair = Pair::plain("rtt=40ms");
        pair.run(ms(2700));
        pair.pass(ms(100 * tenths), Running, Stopped);
        pair.run(secs(2));
        assert_eq!(pair.client.is_connected(), pair.sim.stat("players") == 1, "{tenths}");
        assert!(pair.client.is_connected() || tenths >= 90, "{tenths}");
    }
}

/// The network is often slow to return after a device wakes.
#[test]
fn a_short_pause_and_an_outage_within_the_timeout_end_nothing() {
    let mut pair = Pair::plain("rtt=40ms");
    pair.set_link("loss=100%");
    pair.pass(secs(4), Running, Stopped);
    pair.run(secs(4));
    pair.set_link("rtt=40ms");
    pair.assert_alive("");
}

#[test]
fn no_pattern_of_pauses_ends_a_connection_whose_ends_pause_together() {
    for seed in 0..60 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let link = ["rtt=0ms", "rtt=40ms", "rtt=600ms", "rtt=40ms,loss=10%"][seed as usize % 4];
        let config = config(&[("connection.timeout", ["10s", "10s", "3s"][seed as usize % 3])]);
        let mut pair = Pair::new(link, &config, &config);
        for _ in 0..rng.usize(2..40) {
            pair.client_sends(Channel::ORDERED, b"input");
            pair.run(ms(rng.choice([1, 1, 5, 30, 200, 990, 1500]).unwrap()));
            let pause = rng.choice([100, 900, 1900, 9500, 11_000, 15_000]).unwrap();
            pair.pass(ms(pause), Stopped, Stopped);
        }
        pair.assert_alive(&format!("seed {seed}"));
    }
}

#[test]
fn a_join_outlasts_a_pause_of_both_ends_at_any_step() {
    for millis in (0..130).step_by(5) {
        let (mut sim, path) = server_on(1, &Config::default(), "rtt=40ms");
        let client = sim.add_client(path, &Config::default());
        sim.run(ms(millis));
        sim.skip(secs(12));
        sim.run(secs(3));
        assert!(sim.client(client).is_connected(), "{millis}: {:?}", sim.client(client).poll());
    }
}

#[test]
fn a_pause_does_not_count_against_the_time_to_vet_a_join() {
    let (mut sim, path) = server_on(1, &Config::default().with_vetting(), "rtt=40ms");
    let client = sim.add_client(path, &Config::default());
    sim.run(secs(1));
    let frame = sim.server.poll().unwrap();
    let Some(Event::Joining { player, .. }) = frame.iter().next() else { panic!("{frame:?}") };
    sim.skip(secs(30));
    sim.run(secs(3));
    sim.server.sender().accept(player);
    sim.server.flush();
    sim.run(secs(1));
    assert!(sim.client(client).is_connected());
}

#[test]
fn a_client_that_only_ever_runs_late_still_gives_up_on_a_dead_server() {
    let mut pair = Pair::plain("rtt=40ms");
    for _ in 0..40 {
        pair.pass(secs(2), Asleep, Stopped);
        pair.pass(ms(1), Asleep, Running);
    }
    assert_eq!(ending(&pair.client.poll()), Some(Reason::TimedOut));
}

#[test]
fn the_link_gives_the_time_since_the_peer_was_last_heard() {
    let mut pair = Pair::plain("rtt=40ms");
    let silences = |pair: &mut Pair| {
        [pair.client.link(), pair.sim.server.sender().link(pair.player)]
            .map(|link| link.unwrap().silence())
    };
    // The server answers none of these, so nothing but their arrival can tell its game of them.
    for _ in 0..100 {
        pair.client_sends(Channel::UNRELIABLE, b"input");
        pair.run(ms(30));
        let [client, server] = silences(&mut pair);
        assert!(client <= secs(2) && server <= ms(30), "{client:?} {server:?}");
    }
    pair.set_link("loss=100%");
    pair.run(secs(7));
    let cut = silences(&mut pair);
    assert!(cut.iter().all(|it| (ms(6950)..ms(8100)).contains(it)), "{cut:?}");
    pair.set_link("rtt=40ms");
    pair.run(ms(1100));
    assert!(silences(&mut pair).iter().all(|it| *it < ms(1100)));
}

/// Or one host could have thousands of slots each cost fifty datagrams a second.
#[test]
fn a_short_timeout_earns_a_client_answers_but_no_stream_of_keepalives() {
    let hasty = config(&[("connection.timeout", "200ms")]);
    let mut pair = Pair::new("rtt=40ms", &Config::default(), &hasty);
    pair.assert_alive("");
    pair.pass(secs(1), Running, Asleep);
    let before = pair.sim.stat("datagrams_sent");
    pair.pass(secs(5), Running, Asleep);
    let sent = pair.sim.stat("datagrams_sent") - before;
    assert!(sent <= 6, "{sent}");
}
