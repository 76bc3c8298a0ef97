//! A match whose players share one link, with snapshots of a fixed size or sized by the link.

use std::time::Duration;

use drumfire::simulator::{ClientId, Direction, PathId, Simulation};
use drumfire::{Bytes, Channel, ChannelSpec, Config, Delivery, Event, Message, PlayerId};
use drumfire_proto::time::Time;

use super::{number_of, numbered, secs, server_on};

const DOWNLOAD: Channel = Channel::custom(0);

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub players: usize,
    pub channel: Channel,
    pub hz: u32,
    /// The size of a snapshot, or the most if it `follows_budget`.
    pub len: usize,
    pub follows_budget: bool,
    /// A budget under this is not worth a snapshot.
    pub least_len: usize,
    /// Whether each player also has an endless download, of lower priority.
    pub download: bool,
    /// Whether the players send an input each tick, which carries their acknowledgements.
    pub inputs: bool,
}

impl Rules {
    pub const ARENA: Rules = Rules {
        players: 1,
        channel: Channel::SEQUENCED,
        hz: 30,
        len: 400,
        follows_budget: false,
        least_len: 16,
        download: false,
        inputs: true,
    };

    /// The kbit/s that the snapshots need, with all headers.
    pub fn kbit(&self) -> f64 {
        (self.players * on_the_wire(self.len)) as f64 * f64::from(self.hz) * 0.008
    }
}

pub fn on_the_wire(len: usize) -> usize {
    len + 60 * len.div_ceil(1160)
}

pub struct Game {
    pub sim: Simulation,
    pub path: PathId,
    pub rules: Rules,
    players: Vec<(ClientId, PlayerId)>,
    joining: Vec<ClientId>,
    config: Config,
    /// When each snapshot was sent.
    sent: Vec<Duration>,
    chunk: Bytes,
}

/// What happened over some time. Each list is sorted.
#[derive(Debug, Default)]
pub struct Outcome {
    pub sent: usize,
    /// How often a player had no budget for a snapshot while the link was idle.
    pub starved: usize,
    /// In milliseconds, of the snapshots that arrived.
    pub ages: Vec<f64>,
    /// The bytes of snapshots that each player got.
    pub received: Vec<f64>,
    pub downloaded: usize,
    /// What the link could carry, headers included.
    pub capacity: f64,
    /// Each player's `rate()` and budget in each tick, in bytes a second.
    pub rates: Vec<f64>,
    pub budgets: Vec<f64>,
    /// The bottleneck's queue in each tick, in milliseconds.
    pub queues: Vec<f64>,
}

impl Outcome {
    /// Snapshots and downloads, in percent of the capacity.
    pub fn payload(&self) -> f64 {
        100.0 * (self.received.iter().sum::<f64>() + self.downloaded as f64) / self.capacity
    }

    /// In percent of the snapshots sent.
    pub fn within(&self, millis: f64) -> f64 {
        100.0 * self.ages.partition_point(|age| *age <= millis) as f64 / self.sent as f64
    }
}

pub fn percentile(sorted: &[f64], percent: usize) -> f64 {
    sorted.get(sorted.len().saturating_sub(1) * percent / 100).copied().unwrap_or(f64::INFINITY)
}

impl Game {
    pub fn new(seed: u64, config: &Config, link: &str, rules: Rules) -> Game {
        let download = ChannelSpec::new(Delivery::ReliableOrdered).priority(-1).budget(1 << 20);
        let config = config.clone().with_channel(DOWNLOAD, download);
        let (mut sim, path) = server_on(seed, &config, link);
        let players = (0..rules.players).map(|_| sim.join(path, &config)).collect();
        let (joining, sent) = Default::default();
        Game { sim, path, rules, players, joining, config, sent, chunk: vec![7; 4096].into() }
    }

    /// Adds a player, who joins while the match goes on.
    pub fn begin_join(&mut self) {
        self.joining.push(self.sim.add_client(self.path, &self.config));
    }

    pub fn run(&mut self, length: Duration) -> Outcome {
        let (tick, start) = (secs(1) / self.rules.hz, Time::ZERO + self.sim.elapsed());
        let mut outcome = Outcome {
            received: vec![0.0; self.players.len() + self.joining.len()],
            ..Outcome::default()
        };
        for _ in 0..length.div_duration_f64(tick) as u32 {
            let now = Time::ZERO + self.sim.elapsed();
            let queue = self.sim.network.link(self.path, Direction::Down).queue_delay(now);
            outcome.queues.push(queue.as_secs_f64() * 1e3);
            self.serve(tick, &mut outcome);
            self.sim.run(tick / 3);
            self.play(&mut outcome);
            self.sim.run(tick - tick / 3);
        }
        let link = self.sim.network.link(self.path, Direction::Down);
        outcome.capacity = link.capacity(start..start + length).unwrap_or(f64::INFINITY);
        let Outcome { ages, received, rates, budgets, queues, .. } = &mut outcome;
        for list in [ages, received, rates, budgets, queues] {
            list.sort_by(f64::total_cmp);
        }
        outcome
    }

    fn serve(&mut self, tick: Duration, outcome: &mut Outcome) {
        let (now, rules) = (self.sim.elapsed(), self.rules);
        for event in &self.sim.server.poll().unwrap() {
            assert!(!matches!(event, Event::Disconnected { .. }), "{event:?}");
            if let Event::Connected { player, join, .. } = event {
                let is_theirs = |client: &ClientId| self.sim.address(*client) == join.address();
                let index = self.joining.iter().position(is_theirs).unwrap();
                self.players.push((self.joining.swap_remove(index), player));
            }
        }
        let sender = self.sim.server.sender();
        for &(_, player) in &self.players {
            let chunk = Message::shared(DOWNLOAD, &self.chunk);
            while rules.download && sender.send_message(player, chunk).is_ok() {}
            let budget = sender.sendable(player, rules.channel, tick).unwrap();
            outcome.rates.push(sender.link(player).unwrap().rate() as f64);
            outcome.budgets.push(budget as f64 / tick.as_secs_f64());
            let len = if rules.follows_budget { rules.len.min(budget) } else { rules.len };
            if len >= rules.least_len {
                // One that is refused counts as never arriving.
                let _ = sender.send(player, rules.channel, &numbered(self.sent.len() as u64, len));
                self.sent.push(now);
                outcome.sent += 1;
            } else if outcome.queues.last() == Some(&0.0) {
                outcome.starved += 1;
            }
        }
        sender.flush();
    }

    fn play(&mut self, outcome: &mut Outcome) {
        let origin = self.sim.now() - self.sim.elapsed();
        for (index, &(client, _)) in self.players.iter().enumerate() {
            for event in &self.sim.client(client).poll() {
                match event {
                    Event::Message { channel: DOWNLOAD, data, .. } => {
                        outcome.downloaded += data.len()
                    }
                    Event::Message { data, arrived, .. } => {
                        let age = arrived - origin - self.sent[number_of(data) as usize];
                        outcome.ages.push(age.as_secs_f64() * 1e3);
                        outcome.received[index] += data.len() as f64;
                    }
                    Event::Connected { .. } => {}
                    other => panic!("{other:?}"),
                }
            }
            if self.rules.inputs {
                let _ = self.sim.client_send(client, Channel::UNRELIABLE, &[0; 16]);
            }
        }
    }
}
