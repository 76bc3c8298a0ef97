//! A server that follows its game's tick: it sleeps between ticks, and nobody is served later.

use std::time::Duration;

use drumfire::simulator::{ClientId, Simulation};
use drumfire::{Channel, Config, Event, PlayerId};
use drumfire_tests::scenarios::{config, ms, secs, server_on};

const PLAYERS: usize = 16;

struct Game {
    sim: Simulation,
    players: Vec<(ClientId, PlayerId)>,
    rng: fastrand::Rng,
    /// For each input, from its arrival at the socket to the poll that had it.
    delays: Vec<Duration>,
}

impl Game {
    fn start(config: &Config) -> Game {
        let (mut sim, path) = server_on(1, config, "rtt=20ms");
        let players = (0..PLAYERS).map(|_| sim.join(path, config)).collect();
        Game { sim, players, rng: fastrand::Rng::with_seed(1), delays: Vec::new() }
    }

    /// Each player sends an input during the period, and now and then a reliable message. Then the
    /// game polls, and sends a snapshot to each of the first `answered`.
    fn tick(&mut self, period: Duration, answered: usize) {
        for (client, _) in &self.players {
            self.sim.run(period / PLAYERS as u32);
            drop(self.sim.client(*client).poll());
            let channel =
                if self.rng.u8(..30) == 0 { Channel::ORDERED } else { Channel::UNRELIABLE };
            self.sim.client_send(*client, channel, b"input").unwrap();
        }
        for event in &self.sim.server.poll().unwrap() {
            match event {
                Event::Message { player, channel: Channel::ORDERED, data, .. } => {
                    self.sim.server.send(player, Channel::ORDERED, data).unwrap();
                }
                Event::Message { arrived, .. } => self.delays.push(self.sim.now() - arrived),
                _ => {}
            }
        }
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
        let mut game = Game::start(&Config::default());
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
    for (name, period) in games {
        let [following, prompt] = ["true", "false"].map(|follow| {
            let mut game = Game::start(&config(&[("threads.follow_tick", follow)]));
            let mut rng = fastrand::Rng::with_seed(2);
            (0..600).for_each(|tick| game.tick(period(tick, &mut rng), PLAYERS));
            game.delays
        });
        let later = following.iter().zip(&prompt).filter(|(ours, theirs)| ours > theirs).count();
        assert!(later * 100 < prompt.len(), "{name}: {later} of {} came later", prompt.len());
    }
}

#[test]
fn transfers_and_joins_beside_a_steady_tick_take_at_most_a_tick_longer() {
    let [following, prompt] = ["true", "false"].map(|follow| {
        let mut game = Game::start(&config(&[("threads.follow_tick", follow)]));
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
