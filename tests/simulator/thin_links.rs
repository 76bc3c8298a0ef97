//! Games that want more than their link carries, or ask how much it does.

use drumfire::{Channel, ChannelSpec, Config, Delivery, Event};
use drumfire_tests::scenarios::game::{Game, Rules, percentile};
use drumfire_tests::scenarios::targets::assert_met;
use drumfire_tests::scenarios::thin_links::ALL;
use drumfire_tests::scenarios::{Steps, ms, pair_on, secs};

#[test]
fn games_stay_fresh_on_thin_and_shared_links() {
    assert_met(&ALL, 1);
}

#[test]
fn the_budget_counts_what_goes_first_and_leaves_out_what_would_yield() {
    let [low, high] = [Channel::custom(0), Channel::custom(1)];
    let config = Config::default()
        .with_channel(low, ChannelSpec::new(Delivery::ReliableOrdered).priority(-1))
        .with_channel(high, ChannelSpec::new(Delivery::Unreliable).priority(1));
    let (mut sim, _, client, player) = pair_on(1, &config, "rtt=40ms");
    let tick = ms(50);
    let mut budgets = |channel, len| {
        sim.server.send(player, channel, &vec![0; len]).unwrap();
        sim.client(client).send(channel, &vec![0; len]).unwrap();
        let at_server = sim.server.sender().sendable(player, Channel::SEQUENCED, tick);
        assert_eq!(at_server, sim.client(client).sendable(Channel::SEQUENCED, tick));
        at_server.unwrap()
    };
    let whole = budgets(low, 1);
    assert!(whole > 3000);
    assert_eq!(budgets(low, 500_000), whole);
    assert_eq!(budgets(high, 420), whole - 500);
    assert_eq!(budgets(Channel::ORDERED, 500_000), (whole - 500) / 2);
    assert_eq!(budgets(Channel::SEQUENCED, 120), (whole - 500) / 2 - 200);
    assert_eq!(sim.server.sender().sendable(player, Channel::custom(9), tick), Some(0));
    assert_eq!(sim.server.sender().sendable(player, high, ms(0)), Some(0));
}

/// At such a rate, what a tick carries does not cover a datagram's headers.
#[test]
fn a_budget_that_fell_to_nothing_comes_back_with_the_link() {
    for (seed, hz) in [30, 60, 120].into_iter().enumerate() {
        let rules = Rules { hz, follows_budget: true, ..Rules::ARENA };
        let thin = "rtt=150ms,down.rate=12kbit,queue=20kb";
        let mut game = Game::new(seed as u64, &Config::default(), thin, rules);
        game.run(secs(30));
        game.sim.network.change_path(game.path, "rtt=150ms,down.rate=5mbit,queue=20kb");
        game.run(secs(15));
        let wanted = f64::from(hz) * rules.len as f64 * 5.0;
        let received = game.run(secs(5)).received[0];
        assert!(received > 0.9 * wanted, "{received} of {wanted} bytes at {hz} Hz");
    }
}

#[test]
fn a_budget_grows_to_what_the_game_wants_however_short_the_path() {
    for (rtt, hz) in [(2, 60), (10, 30), (20, 120), (100, 30)] {
        let len = 600_000 / hz as usize;
        let rules = Rules { hz, len, follows_budget: true, ..Rules::ARENA };
        let link = format!("rtt={rtt}ms,rate=100mbit,queue=500kb");
        let mut game = Game::new(1, &Config::default(), &link, rules);
        game.run(secs(5));
        let received = game.run(secs(2)).received[0];
        assert!(received > 1_100_000.0, "{received} bytes at {rtt} ms and {hz} Hz");
    }
}

#[test]
fn a_game_whose_least_snapshot_is_over_a_ticks_room_skips_ticks() {
    for channel in [Channel::SEQUENCED, Channel::UNRELIABLE, Channel::LATEST] {
        for (kbit, hz, least_len, download) in [
            (256, 30, 800, false),
            (256, 30, 1500, true),
            (128, 128, 100, true),
            (50, 30, 1000, false),
        ] {
            let follower = Rules { len: 2000, follows_budget: true, ..Rules::ARENA };
            let rules = Rules { channel, hz, least_len, download, ..follower };
            let link = format!("rtt=60ms,rate={kbit}kbit,queue=1mb");
            let mut game = Game::new(1, &Config::default(), &link, rules);
            game.run(secs(10));
            let outcome = game.run(secs(10));
            let (share, age) =
                (outcome.received[0] / outcome.capacity, percentile(&outcome.ages, 95));
            assert!(
                share > 0.4 && age < 250.0 + 2.0 * (least_len * 8 / kbit) as f64,
                "{share} of {link}, {age} ms old: {rules:?}"
            );
        }
    }
}

#[test]
fn snapshots_that_overfill_a_link_leave_other_channels_their_share() {
    for channel in [Channel::SEQUENCED, Channel::UNRELIABLE] {
        for (kbit, len) in [(100, 1500), (256, 1100), (256, 2000), (2000, 20_000)] {
            let link = format!("rtt=60ms,rate={kbit}kbit,queue=1mb");
            let (mut sim, _, client, player) = pair_on(1, &Config::default(), &link);
            let mut events = 0;
            for _ in 0..600 {
                let _ = sim.server.send(player, channel, &vec![0; len]);
                sim.server_send(player, Channel::RELIABLE, &[0; 50]);
                sim.run(ms(33));
                sim.server.poll().unwrap();
                let is_event = |event: &Event| {
                    matches!(event, Event::Message { channel: Channel::RELIABLE, .. })
                };
                events += sim.client(client).poll().into_iter().filter(is_event).count();
            }
            assert!(events > 580, "{events} of 600 beside {len} bytes on {link}");
        }
    }
}

/// The queue never reaches the game's target, and every large snapshot would lose a fragment.
#[test]
fn a_game_that_overflows_a_shallow_buffer_is_held_to_the_link() {
    for (kbit, len, queue) in
        [(16_000, 70_000, 100), (4000, 20_000, 25), (4000, 40_000, 30), (4000, 30_000, 10)]
    {
        let link = format!("rtt=30ms,down.rate={kbit}kbit,queue={queue}kb");
        let mut game = Game::new(1, &Config::default(), &link, Rules { len, ..Rules::ARENA });
        game.run(secs(5));
        let payload = game.run(secs(10)).payload();
        assert!(payload > 65.0, "{payload}% of {link}");
    }
}

/// Returns how many of 600 snapshots the server dropped unsent, after the link had changed to this one.
fn dropped_by_sender(seed: u64, link: &str, len: usize) -> u64 {
    let mut game = Game::new(seed, &Config::default(), "rtt=40ms", Rules { len, ..Rules::ARENA });
    game.run(secs(5));
    game.sim.network.change_path(game.path, link);
    game.run(secs(20));
    game.sim.stats(["messages_superseded", "messages_expired", "messages_shed"]).iter().sum()
}

#[test]
fn delay_and_loss_without_a_bottleneck_hold_no_game_back() {
    let links = [
        ("rtt=240ms", 0),
        ("up.rtt=40ms,down.rtt=300ms", 0),
        ("rtt=40ms,jitter=100ms", 0),
        ("rtt=40ms,jitter=150ms", 0),
        // So much loss is taken for congestion.
        ("rtt=40ms,down.loss=25%", 60),
    ];
    for (link, most) in links {
        for (seed, len) in (0..4).flat_map(|seed| [(seed, 400), (seed, 4000)]) {
            let dropped = dropped_by_sender(seed, link, len);
            assert!(dropped <= most, "{dropped} of {len} bytes on {link}, seed {seed}");
        }
    }
}

#[test]
fn a_held_game_comes_back_although_the_way_back_stays_full() {
    for seed in 0..3 {
        let rules = Rules { len: 1000, ..Rules::ARENA };
        let link = |kbit| format!("rtt=40ms,down.rate={kbit}kbit,up.rate=2mbit,queue=15kb");
        let mut game = Game::new(seed, &Config::default(), &link(80), rules);
        game.run(secs(10));
        game.sim.network.add_tcp_upload(game.path);
        game.sim.network.change_path(game.path, &link(5000));
        game.run(secs(5));
        let arrived = game.run(secs(10)).within(f64::INFINITY);
        assert!(arrived > 95.0, "{arrived}% with seed {seed}");
    }
}

#[test]
fn a_lower_priority_does_not_ride_behind_short_fragments() {
    let high = Channel::custom(0);
    let config =
        Config::default().with_channel(high, ChannelSpec::new(Delivery::Unreliable).priority(1));
    let (mut sim, _, client, player) = pair_on(1, &config, "rtt=40ms,rate=100kbit,queue=1mb");
    let mut arrived = 0;
    for tick in 0..600 {
        if tick >= 300 && tick % 30 == 0 {
            sim.server.send(player, high, &[0; 4000]).unwrap();
        }
        sim.server_send(player, Channel::UNRELIABLE, &[0; 900]);
        sim.run(ms(33));
        sim.server.poll().unwrap();
        let is_high =
            |event: &Event| matches!(event, Event::Message { channel, .. } if *channel == high);
        arrived += sim.client(client).poll().into_iter().filter(is_high).count();
    }
    assert_eq!(arrived, 10);
}
