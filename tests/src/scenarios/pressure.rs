//! One random scenario from one number, in which some players and some of the game misbehave on a
//! server with little memory or CPU. The well-behaved must never be closed or refused, and whatever
//! is confirmed must reach the game.

use std::time::Duration;

use drumfire::simulator::Simulation;
use drumfire::{Config, Error, Event, Frame, Inbox};
use fastrand::Rng;

use super::swarm::{CHANNELS, Party, note};
use super::{config, ms, secs};

/// A well-behaved player's channel that holds less than this must take the next message.
const LITTLE_BYTES: usize = 2 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    WellBehaved,
    GreedySender,
    /// Greedy, in an inbox that the game does not poll.
    UnpolledSender,
    /// Greedy, and paused and resumed by the game.
    PausedSender,
    /// The game sends these two all that it can.
    SlowReader,
    StoppedReader,
    /// Now and then their process is stopped.
    Suspended,
}

struct Player {
    role: Role,
    party: Party,
    /// The `data_left` of the disconnection that the server's game saw, and that the client's did.
    ends: [Option<bool>; 2],
}

struct Scene {
    sim: Simulation,
    rng: Rng,
    players: Vec<Player>,
    unpolled: Inbox,
    /// Whether the game has begun to end the server.
    ending: bool,
}

/// Panics if a guarantee is broken. Returns a digest of the run.
pub fn run(seed: u64) -> (Duration, u64) {
    let mut scene = Scene::new(seed);
    for _ in 0..scene.rng.u32(1..4) {
        scene.press();
    }
    scene.relent();
    match scene.rng.u8(..3) {
        0 => scene.converge(),
        1 => scene.drain_and_drop(),
        _ => scene.shut_down(),
    }
    (scene.sim.elapsed(), scene.sim.stat("datagrams_received"))
}

fn random_config(rng: &mut Rng) -> Config {
    let mut pick = |key, values: &[&'static str]| (key, *rng.choice(values).unwrap());
    config(&[
        pick("limits.memory", &["1MiB", "1MiB", "4MiB", "1GiB"]),
        pick("limits.inbox_memory", &["128KiB", "64MiB"]),
        pick("limits.receive_window", &["32KiB", "4MiB"]),
        pick("threads.shards", &["1", "2"]),
        pick("threads.send_batch", &["8", "64"]),
        pick("sorting.hold", &["0", "0", "20ms"]),
    ])
}

impl Scene {
    fn new(seed: u64) -> Scene {
        use Role::*;
        let mut rng = Rng::with_seed(seed);
        let config = random_config(&mut rng);
        let mut sim = Simulation::new(seed, &config);
        let unpolled = sim.server.new_inbox();
        let faulty =
            [GreedySender, UnpolledSender, PausedSender, SlowReader, StoppedReader, Suspended];
        let mut roles = vec![WellBehaved; rng.usize(1..3)];
        roles.extend((0..rng.usize(1..5)).map(|_| rng.choice(faulty).unwrap()));
        let mut join = |role| {
            let rate = if role == SlowReader { ",rate=400kbit" } else { "" };
            let link = format!("rtt={}ms{rate}", rng.u32(1..60));
            let path = sim.network.add_path(&link);
            let party = Party::join(&mut sim, path, &config);
            sim.network
                .change_path(path, &format!("{link},loss={}%", rng.choice([0, 0, 3]).unwrap()));
            Player { role, party, ends: [None; 2] }
        };
        let players: Vec<_> = roles.into_iter().map(&mut join).collect();
        for player in players.iter().filter(|it| it.role == UnpolledSender) {
            sim.server.sender().move_to(player.party.player, &unpolled.id());
        }
        Scene { sim, rng, players, unpolled, ending: false }
    }

    /// A stretch of play, on a server of some speed.
    fn press(&mut self) {
        let cost = self.rng.choice([0, 0, 50, 1000]).unwrap();
        self.sim.processor.datagram_cost = Duration::from_micros(cost);
        if self.rng.u8(..4) == 0 {
            self.sim.pause_server(ms(self.rng.u64(..1500)));
        }
        for index in 0..self.players.len() {
            self.misbehave(index);
        }
        for _ in 0..self.rng.u32(5..25) {
            let length = ms(self.rng.u64(10..150));
            self.tick(length, false);
        }
    }

    fn misbehave(&mut self, index: usize) {
        let (sim, rng, Player { role, party, .. }) =
            (&mut self.sim, &mut self.rng, &mut self.players[index]);
        match role {
            Role::WellBehaved => return,
            Role::Suspended => {
                let is_frozen = rng.bool() && sim.elapsed() < secs(4);
                return sim.freeze(party.client, is_frozen);
            }
            Role::PausedSender if rng.u8(..3) == 0 => sim.server.sender().resume(party.player),
            Role::PausedSender => sim.server.sender().pause(party.player),
            _ => {}
        }
        let (count, size) = rng.choice([(600, 8), (150, 1000), (8, 50_000)]).unwrap();
        let channel = rng.choice(&CHANNELS[..5]).copied().unwrap();
        for key in 0..count {
            let how = (key, size, key % 5 == 0);
            match role {
                Role::SlowReader | Role::StoppedReader => party
                    .down
                    .send(channel, how, |it| sim.server.sender().send_message(party.player, it)),
                _ => party.up.send(channel, how, |it| sim.client(party.client).send_message(it)),
            };
        }
    }

    /// Everybody says a little, time passes, and those who are `attentive` or well-behaved poll.
    fn tick(&mut self, length: Duration, attentive: bool) {
        (0..self.players.len()).for_each(|index| self.chat(index));
        self.pass(length, attentive);
    }

    fn chat(&mut self, index: usize) {
        let (sim, rng, Player { role, party, .. }) =
            (&mut self.sim, &mut self.rng, &mut self.players[index]);
        let channel = rng.choice(&CHANNELS[..5]).copied().unwrap();
        let how = (rng.u32(..4), rng.usize(8..400), rng.bool());
        let queued = sim.server.sender().queued(party.player, channel.0).unwrap_or(0);
        let up = party.up.send(channel, how, |it| sim.client(party.client).send_message(it));
        let down =
            party.down.send(channel, how, |it| sim.server.sender().send_message(party.player, it));
        let served = up && (down || queued + 600 > LITTLE_BYTES);
        assert!(
            served || *role != Role::WellBehaved || self.ending,
            "refused with {queued} queued"
        );
    }

    fn pass(&mut self, length: Duration, attentive: bool) {
        let now = self.sim.now();
        self.players.iter().for_each(|it| self.sim.client(it.party.client).flush(now));
        self.sim.server.flush();
        self.sim.run(length);
        self.poll_server(attentive);
        self.poll_clients(attentive);
    }

    /// Returns whether both inboxes have had their last events.
    fn poll_server(&mut self, both: bool) -> bool {
        let frames = [Some(self.sim.server.poll()), both.then(|| self.unpolled.poll())];
        frames.iter().flatten().flatten().for_each(|frame| self.take(frame));
        frames.iter().all(|it| matches!(it, Some(Err(Error::Stopped))))
    }

    fn take(&mut self, frame: &Frame) {
        for event in frame {
            let (Event::Message { player, .. }
            | Event::Receipt { player, .. }
            | Event::Disconnected { player, .. }) = event
            else {
                continue;
            };
            let player = self.players.iter_mut().find(|it| it.party.player == player).unwrap();
            player.note(event, 0, self.ending);
        }
    }

    fn poll_clients(&mut self, all: bool) {
        for player in self.players.iter_mut().filter(|it| all || it.role != Role::StoppedReader) {
            let frame = self.sim.client(player.party.client).poll();
            frame.iter().for_each(|event| player.note(event, 1, self.ending));
        }
    }

    fn relent(&mut self) {
        self.sim.processor.datagram_cost = Duration::ZERO;
        self.players.iter().for_each(|it| self.sim.freeze(it.party.client, false));
    }

    /// Once everybody behaves, all arrives and nothing is held.
    fn converge(&mut self) {
        self.players.iter().for_each(|it| self.sim.server.sender().resume(it.party.player));
        let mut quiet_rounds = 0;
        while quiet_rounds < 12 {
            self.pass(ms(250), true);
            let mut queued = self.sim.stat("send_queue_bytes") as usize;
            for (player, channel) in
                self.players.iter().flat_map(|it| CHANNELS.map(|(c, _)| (it, c)))
            {
                queued += self.sim.client(player.party.client).queued(channel);
            }
            quiet_rounds = if queued == 0 { quiet_rounds + 1 } else { 0 };
            assert!(self.sim.elapsed() < secs(120), "{queued} bytes are stuck");
        }
        for Player { party, .. } in self.players.iter().filter(|it| it.ends == [None; 2]) {
            party.up.check();
            party.down.check();
        }
        self.check_endings(true);
        self.sim.run(ms(1));
        let stats = self.sim.server.monitor().stats();
        let busy = Vec::from_iter(stats.gauges().filter(|it| it.0 != "players" && it.1 > 0));
        assert_eq!(busy, []);
    }

    /// As `docs/operate/drain.md` has it. What was confirmed before the drain is polled during it.
    fn drain_and_drop(&mut self) {
        self.players.iter().for_each(|it| self.sim.server.sender().resume(it.party.player));
        self.sim.server.drain();
        self.pass(secs(2), true);
        (0..self.rng.u32(1..10)).for_each(|_| self.tick(ms(40), true));
        self.ending = true;
        (0..self.players.len()).for_each(|index| self.chat(index));
        let now = self.sim.now();
        self.players.iter().for_each(|it| self.sim.client(it.party.client).flush(now));
        self.sim.run(ms(self.rng.u64(..100)));
        self.sim.drop_server();
        self.await_clients();
        self.check_endings(false);
    }

    fn shut_down(&mut self) {
        self.ending = true;
        self.sim.server.shutdown();
        while !self.poll_server(true) {
            assert!(self.sim.elapsed() < secs(120), "the shutdown does not end");
            self.sim.run(ms(100));
            self.poll_clients(true);
        }
        self.await_clients();
        assert!(self.players.iter().all(|it| it.ends[0].is_some()), "a disconnection was not seen");
        self.check_endings(true);
    }

    fn await_clients(&mut self) {
        while self.players.iter().any(|it| it.ends[1].is_none()) {
            assert!(self.sim.elapsed() < secs(120), "a client was never closed");
            self.sim.run(ms(100));
            self.poll_clients(true);
        }
    }

    /// No receipt was false, and each end that lost reliable data was told so.
    fn check_endings(&self, server_polled: bool) {
        for Player { role, party, ends } in &self.players {
            assert_eq!(
                [party.up.false_receipt(), party.down.false_receipt()],
                [None; 2],
                "{role:?}"
            );
            assert!(!party.up.has_loss() || ends[1] == Some(true), "{role:?} was not told");
            let told = ends[0] == Some(true) || !server_polled;
            assert!(!party.down.has_loss() || told, "the game was not told of {role:?}");
        }
    }
}

impl Player {
    /// `end` is 0 on the server and 1 on the client.
    fn note(&mut self, event: Event<'_>, end: usize, ending: bool) {
        let Party { up, down, .. } = &mut self.party;
        match event {
            Event::Disconnected { reason, data_left, .. } => {
                let innocent = matches!(self.role, Role::WellBehaved | Role::Suspended);
                assert!(ending || !innocent, "{:?} was closed: {reason}", self.role);
                self.ends[end] = Some(data_left);
            }
            Event::Draining { .. } => assert_eq!(end, 1, "only clients are warned"),
            _ if end == 0 => note(event, up, down),
            _ => note(event, down, up),
        }
    }
}
