//! Downloads through one bottleneck, with snapshots beside them if wanted.

use std::time::{Duration, Instant};

use drumfire::simulator::{ClientId, Direction, PathId, Simulation};
use drumfire::{Bytes, Channel, Config, Event, Message, PlayerId};
use drumfire_proto::time::Time;

use super::{ms, number_of, numbered};

pub struct Downloads {
    pub sim: Simulation,
    pub path: PathId,
    pub flows: Vec<Flow>,
    /// Whether the first player also gets 400 B snapshots at 60 Hz.
    pub snapshots: bool,
    pub snapshots_sent: Vec<Instant>,
    pub snapshot_delays: Vec<Duration>,
    config: Config,
    chunk: Bytes,
    next_snapshot: Duration,
}

pub struct Flow {
    pub client: ClientId,
    pub player: PlayerId,
    /// How much the server has yet to queue.
    pub left: usize,
    pub received: usize,
}

/// What happened over some time.
pub struct Interval {
    /// Each flow's goodput in Mbit/s.
    pub goodput: Vec<f64>,
    /// The bottleneck's worst queue delay.
    pub queue: Duration,
}

impl Downloads {
    pub fn new(seed: u64, config: &Config, link: &str, message_len: usize) -> Downloads {
        let config = config.clone();
        let mut sim = Simulation::new(seed, &config);
        let (path, chunk) = (sim.network.add_path(link), vec![7; message_len].into());
        let (flows, snapshots, snapshots_sent, snapshot_delays, next_snapshot) = Default::default();
        Downloads {
            sim,
            path,
            flows,
            snapshots,
            snapshots_sent,
            snapshot_delays,
            config,
            chunk,
            next_snapshot,
        }
    }

    /// With one player, whose download never ends.
    pub fn endless(seed: u64, config: &Config, link: &str, message_len: usize) -> Downloads {
        let mut downloads = Downloads::new(seed, config, link, message_len);
        downloads.start(usize::MAX);
        downloads
    }

    /// Joins a player, while the others go on, and starts their download.
    pub fn start(&mut self, bytes: usize) {
        let client = self.sim.add_client(self.path, &self.config);
        while !self.sim.client(client).is_connected() {
            self.run(ms(1));
        }
        let known = |player: &PlayerId| self.flows.iter().any(|flow| flow.player == *player);
        let player = self.sim.server.players().find(|player| !known(player)).unwrap();
        self.flows.push(Flow { client, player, left: bytes, received: 0 });
    }

    pub fn run(&mut self, duration: Duration) -> Interval {
        let before: Vec<_> = self.flows.iter().map(|flow| flow.received).collect();
        let mut queue = Duration::ZERO;
        for _ in 0..duration.as_millis() {
            self.serve();
            self.sim.run(ms(1));
            self.receive();
            let now = Time::ZERO + self.sim.elapsed();
            queue = queue.max(self.sim.network.link(self.path, Direction::Down).queue_delay(now));
        }
        let gained = self.flows.iter().zip(before).map(|(flow, before)| flow.received - before);
        Interval { goodput: gained.map(|bytes| mbit(bytes as u64, duration)).collect(), queue }
    }

    fn serve(&mut self) {
        let (now, elapsed) = (self.sim.now(), self.sim.elapsed());
        let server = &mut self.sim.server;
        for event in &server.poll().unwrap() {
            assert!(!matches!(event, Event::Disconnected { .. }), "{event:?}");
        }
        for flow in &mut self.flows {
            let message = Message::shared(Channel::ORDERED, &self.chunk);
            while flow.left > 0 && server.sender().send_message(flow.player, message).is_ok() {
                flow.left = flow.left.saturating_sub(self.chunk.len());
            }
        }
        if let Some(first) =
            self.flows.first().filter(|_| self.snapshots && elapsed >= self.next_snapshot)
        {
            self.next_snapshot =
                self.next_snapshot.max(elapsed - ms(1)) + Duration::from_secs(1) / 60;
            // One that is refused counts as never arriving.
            let _ = server.send(
                first.player,
                Channel::SEQUENCED,
                &numbered(self.snapshots_sent.len() as u64, 400),
            );
            self.snapshots_sent.push(now);
        }
        server.flush();
    }

    fn receive(&mut self) {
        for flow in &mut self.flows {
            for event in &self.sim.client(flow.client).poll() {
                match event {
                    Event::Message { channel: Channel::ORDERED, data, .. } => {
                        flow.received += data.len()
                    }
                    Event::Message { data, arrived, .. } => {
                        self.snapshot_delays
                            .push(arrived - self.snapshots_sent[number_of(data) as usize]);
                    }
                    _ => {}
                }
            }
        }
    }

    /// The share of the datagrams sent down that the bottleneck's queue dropped, in percent.
    pub fn overflow(&mut self) -> f64 {
        let link = self.sim.network.link(self.path, Direction::Down);
        100.0 * link.overflowed as f64 / link.offered as f64
    }
}

pub fn mbit(bytes: u64, duration: Duration) -> f64 {
    bytes as f64 * 8.0 / 1e6 / duration.as_secs_f64()
}
