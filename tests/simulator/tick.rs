//! A server that follows its game's tick: it sleeps between ticks, and nobody is served later.

use std::time::{Duration, Instant};

use drumfire::simulator::{ClientId, Simulation};
use drumfire::{Channel, Config, Event, PlayerId};
use drumfire_tests::scenarios::{Steps, config, ms, pair_on, secs, server_on};

const PLAYERS: usize = 16;
const CLEAN: &str = "rtt=20ms";
const LOSSY: &str = "rtt=60ms,loss=5%,burst=2";

struct Game {
    sim: Simulation,
    players: Vec<(ClientId, PlayerId)>,
    rng: fastrand::Rng,
    /// Whether the players all send at the same moment.
    in_bursts: bool,
    last_poll: Instant,
    /// The inputs so far, and those of them that had arrived before the poll that did not have them.
    inputs: usize,
    late: usize,
}

impl Game {
    fn start(config: &Config, link: &str) -> Game {
        let (mut sim, path) = server_on(1, config, link);
        let players = (0..PLAYERS).map(|_| sim.join(path, config)).collect();
        let (rng, last_poll) = (fastrand::Rng::with_seed(1), sim.now());
        Game { sim, players, rng, in_bursts: false, last_poll, inputs: 0, late: 0 }
    }

    /// Each player sends an input during the period, and now and then a reliable message. Then the
    /// game polls, and sends a snapshot to each of the first `answered`.
    fn tick(&mut self, period: Duration, answered: usize) {
        let end = self.sim.elapsed() + period;
        self.sim.run(if self.in_bursts { period.mul_f64(self.rng.f64()) } else { Duration::ZERO });
        for (client, _) in &self.players {
            self.sim.run(if self.in_bursts { Duration::ZERO } else { period / PLAYERS as u32 });
            drop(self.sim.client(*client).poll());
            let channel =
                if self.rng.u8(..30) == 0 { Channel::ORDERED } else { Channel::UNRELIABLE };
            self.sim.client_send(*client, channel, b"input").unwrap();
        }
        self.sim.run(end - self.sim.elapsed());
        for event in &self.sim.server.poll().unwrap() {
            match event {
                Event::Message { player, channel: Channel::ORDERED, data, .. } => {
                    self.sim.server.send(player, Channel::ORDERED, data).unwrap();
                }
                Event::Message { arrived, .. } => {
                    self.inputs += 1;
                    self.late += usize::from(arrived <= self.last_poll);
                }
                _ => {}
            }
        }
        self.last_poll = self.sim.now();
        for (_, player) in &self.players[..answered] {
            self.sim.server.send(*player, Channel::SEQUENCED, &[0; 400]).unwrap();
        }
        self.sim.server.flush();
    }

    fn play(&mut self, ticks: u32, period: Duration) {
        (0..ticks).for_each(|_| self.tick(period, PLAYERS));
    }
}

#[test]
fn a_steady_game_has_its_socket_read_about_once_a_tick_with_true_round_trips() {
    for (hz, answered) in [(30, PLAYERS), (60, PLAYERS), (30, 1)] {
        let mut game = Game::start(&Config::default(), CLEAN);
        game.play(2 * hz, secs(1) / hz);
        let reads = game.sim.stat("receive_calls");
        (0..300).for_each(|_| game.tick(secs(1) / hz, answered));
        let reads = game.sim.stat("receive_calls") - reads;
        assert!(reads <= 300 * 3, "{hz} Hz: {reads} reads");
        assert_eq!(game.sim.stat("retransmission_timeouts"), 0);
        for (client, player) in game.players.clone() {
            let rtts = [game.sim.client(client).link(), game.sim.server.sender().link(player)];
            assert!(
                rtts.iter().all(|it| (ms(19)..ms(22)).contains(&it.unwrap().rtt())),
                "{rtts:?}"
            );
            assert_eq!(game.sim.client(client).counter("retransmission_timeouts"), Some(0));
        }
    }
}

#[test]
fn inputs_reach_the_same_frames_as_if_they_were_read_at_once() {
    type Period = fn(u32, &mut fastrand::Rng) -> Duration;
    let games: [(&str, Period); 6] = [
        ("30 Hz", |_, _| secs(1) / 30),
        ("60 Hz", |_, _| secs(1) / 60),
        ("128 Hz", |_, _| secs(1) / 128),
        ("jittering", |_, rng| Duration::from_micros(rng.u64(28_000..38_000))),
        ("changing", |tick, _| secs(1) / [30, 128, 60][tick as usize / 200]),
        ("stalling", |tick, _| {
            ms([33, 400, 1, 1].into_iter().nth((tick % 150) as usize).unwrap_or(33))
        }),
    ];
    let conditions = [(CLEAN, false), (CLEAN, true), (LOSSY, false), (LOSSY, true)];
    for ((name, period), (link, in_bursts)) in
        games.into_iter().flat_map(|game| conditions.map(|it| (game, it)))
    {
        let [following, prompt] = ["true", "false"].map(|follow| {
            let mut game = Game {
                in_bursts,
                ..Game::start(&config(&[("threads.follow_tick", follow)]), link)
            };
            let mut rng = fastrand::Rng::with_seed(2);
            (0..600).for_each(|tick| game.tick(period(tick, &mut rng), PLAYERS));
            100.0 * game.late as f64 / game.inputs as f64
        });
        assert!(
            following < prompt + 1.0,
            "{name}, {link}, {in_bursts}: {following}% late, not {prompt}%"
        );
    }
}

#[test]
fn losses_are_repaired_with_the_flush_and_a_player_who_moves_wakes_nobody() {
    let mut game = Game::start(&Config::default(), LOSSY);
    game.play(150, secs(1) / 30);
    // The challenge to this address is never answered.
    let (client, home) = (game.players[0].0, game.sim.address(game.players[0].0));
    game.sim.move_client(client, ([127, 9, 9, 9], 9).into());
    game.sim.client_send(client, Channel::UNRELIABLE, b"input").unwrap();
    game.sim.run(Duration::ZERO);
    game.sim.move_client(client, home);
    game.play(30, secs(1) / 30);

    let names = ["receive_calls", "datagrams_sent", "datagrams_lost"];
    let before = game.sim.stats(names);
    game.play(300, secs(1) / 30);
    let after = game.sim.stats(names);
    let [reads, sent, lost] = [0, 1, 2].map(|index| after[index] - before[index]);
    assert!(reads <= 300 * 3 && lost > 100, "{reads} reads, {lost} lost");
    assert!(sent < 300 * PLAYERS as u64 * 102 / 100, "{sent} datagrams");
}

#[test]
fn a_burst_from_every_player_between_two_ticks_does_not_overflow_a_small_socket() {
    let small = config(&[("network.receive_buffer", "208KiB")]);
    let mut game = Game::start(&small, CLEAN);
    let path = game.sim.network.add_path(CLEAN);
    let quiet = Vec::from_iter((0..100).map(|_| game.sim.join(path, &small).0));
    game.play(60, secs(1) / 30);
    for client in quiet {
        game.sim.client_send(client, Channel::RELIABLE, &[0; 8000]).unwrap();
        game.sim.run(ms(20) / 100);
    }
    game.sim.run(ms(13));
    assert_eq!(game.sim.socket_overflows, 0);
}

#[test]
fn the_simulator_notices_a_lost_wake_up_of_any_thread() {
    for thread in ["df-recv-0", "df-shard-0", "df-send-0", "df-control"] {
        let run = || {
            let mut game = Game::start(&Config::default(), "rtt=20ms,rate=5mbit");
            game.sim.lose_wake_ups(thread);
            game.sim.server.send(game.players[0].1, Channel::RELIABLE, &[0; 1_000_000]).unwrap();
            game.play(60, secs(1) / 30);
        };
        let panic = std::panic::catch_unwind(run).expect_err(thread);
        assert!(panic.downcast_ref::<String>().unwrap().contains("was not woken"), "{thread}");
    }
}

#[test]
fn transfers_and_joins_beside_a_steady_tick_take_at_most_a_tick_longer() {
    let [following, prompt] = ["true", "false"].map(|follow| {
        let mut game = Game::start(&config(&[("threads.follow_tick", follow)]), CLEAN);
        let (client, player) = game.players[0];
        let path = game.sim.network.add_path("rtt=20ms");
        ["download", "upload", "join"].map(|what| {
            game.play(150, secs(1) / 30);
            let joining = (what == "join").then(|| game.sim.add_client(path, &Config::default()));
            match what {
                "download" => {
                    game.sim.server.send(player, Channel::RELIABLE, &[0; 1_000_000]).unwrap()
                }
                "upload" => {
                    game.sim.client_send(client, Channel::RELIABLE, &[0; 1_000_000]).unwrap()
                }
                _ => {}
            }
            let mut ticks = 0;
            while game.sim.server.sender().queued(player, Channel::RELIABLE) > Some(0)
                || game.sim.client(client).queued(Channel::RELIABLE) > 0
                || joining.is_some_and(|it| !game.sim.client(it).is_connected())
            {
                game.play(1, secs(1) / 30);
                ticks += 1;
            }
            ticks
        })
    });
    assert!(
        following.iter().zip(prompt).all(|(ours, theirs)| *ours <= theirs + 1),
        "{following:?}, {prompt:?}"
    );
}

#[test]
fn losses_add_few_steps_at_any_tick_rate() {
    for hz in [10, 20, 30, 60] {
        let [clean, lossy] = ["rtt=60ms", LOSSY].map(|link| {
            let mut game = Game::start(&Config::default(), link);
            game.play(100, secs(1) / hz);
            let before = game.sim.wake_ups();
            game.play(600, secs(1) / hz);
            game.sim.wake_ups() - before
        });
        assert!(lossy < clean * 5 / 4, "{hz} Hz: {lossy} against {clean}");
    }
}

#[test]
fn a_newcomer_is_read_whenever_the_last_player_of_a_slow_game_leaves() {
    for moment in 0..30 {
        let (mut sim, path, client, player) = pair_on(1, &Config::default(), CLEAN);
        for step in 0..400 {
            _ = sim.client_send(client, Channel::UNRELIABLE, b"input");
            sim.run(ms(8));
            if step == 240 + moment {
                sim.close_client(client);
            } else if step == 244 + moment {
                sim.add_client(path, &Config::default());
            }
            if step % 12 == 11 {
                drop(sim.server.poll());
                _ = sim.server.send(player, Channel::UNRELIABLE, b"snapshot");
                sim.server.flush();
            }
        }
        assert_eq!(sim.stat("joins"), 2);
    }
}
