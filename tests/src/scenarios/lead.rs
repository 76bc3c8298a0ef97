//! Inputs that are stamped with `arrival_tick`, on links that change, lose or stall.

use std::collections::HashSet;
use std::time::Duration;

use drumfire::simulator::{ClientId, Direction, PathId, Simulation};
use drumfire::{Channel, Config, Event, PlayerId};

use super::targets::{Figure, Measure, at_most};
use super::{ms, pair_on, secs};

pub const ALL: [Measure; 2] = [changing_uplink, bad_links];

const RATE: u32 = 60;
/// Each datagram repeats the inputs before its own, as games do.
const COPIES: usize = 4;

pub struct Inputs {
    pub sim: Simulation,
    pub path: PathId,
    client: ClientId,
    player: PlayerId,
    /// The tick that each input was stamped with.
    pub stamps: Vec<u64>,
    seen: HashSet<usize>,
    tick: u32,
}

/// Of the inputs that the server first saw in some time.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub late_percent: f64,
    /// How long an input waited for its tick, on average.
    pub early_millis: f64,
}

impl Inputs {
    pub fn on(seed: u64, config: &Config, link: &str) -> Inputs {
        let (sim, path, client, player) = pair_on(seed, config, link);
        let tick = sim.server.time().div_duration_f64(secs(1) / RATE) as u32;
        Inputs { sim, path, client, player, stamps: Vec::new(), seen: HashSet::new(), tick }
    }

    pub fn slow_uplink(&mut self, delay: Duration) {
        self.sim.network.link(self.path, Direction::Up).spec.rtt += 2 * delay;
    }

    /// The client's frames drift through every phase of the server's ticks.
    pub fn run(&mut self, length: Duration) -> Outcome {
        let (period, mut early) = (secs(1) / RATE, Vec::new());
        for _ in 0..length.div_duration_f64(period) as u32 {
            self.tick += 1;
            let until_tick = period * self.tick - self.sim.server.time();
            let phase = until_tick * (self.tick % 101) / 101;
            self.sim.run(phase);
            self.send_input();
            self.sim.run(until_tick - phase);
            for event in &self.sim.server.poll().unwrap() {
                let Event::Message { data, .. } = event else { panic!("{event:?}") };
                let newest = usize::from_le_bytes(data.try_into().unwrap());
                let inputs = (newest + 1).saturating_sub(COPIES)..=newest;
                let news = inputs.filter(|input| self.seen.insert(*input));
                early.extend(news.map(|input| self.stamps[input] as f64 - f64::from(self.tick)));
            }
            self.sim.server.send(self.player, Channel::SEQUENCED, &[0; 200]).unwrap();
            self.sim.server.flush();
        }
        let count = early.len() as f64;
        Outcome {
            late_percent: 100.0 * early.iter().filter(|ticks| **ticks < 0.0).count() as f64 / count,
            early_millis: early.iter().sum::<f64>() / count * period.as_secs_f64() * 1e3,
        }
    }

    fn send_input(&mut self) {
        let now = self.sim.now();
        let client = self.sim.client(self.client);
        client.poll();
        self.stamps.push(client.arrival_tick(RATE, now).expect("it is connected"));
        let newest = (self.stamps.len() - 1).to_le_bytes();
        self.sim.client_send(self.client, Channel::UNRELIABLE, &newest).unwrap();
    }
}

fn changing_uplink(seed: u64, config: &Config) -> Vec<Figure> {
    let mut inputs = Inputs::on(seed, config, "rtt=40ms,jitter=2ms");
    inputs.run(ms(5000 + seed * 173 % 1000));
    inputs.slow_uplink(ms(40));
    inputs.run(secs(2));
    let after = inputs.run(secs(20));
    vec![
        at_most(
            "2 s after the uplink alone slows by 40 ms: inputs late, %",
            1.0,
            after.late_percent,
        ),
        at_most("and their mean wait for their tick, ms", 10.0, after.early_millis),
    ]
}

fn bad_links(seed: u64, config: &Config) -> Vec<Figure> {
    let [lossy, wifi, lte] = ["rtt=40ms,loss=2%", "wifi", "lte"].map(|link| {
        let mut inputs = Inputs::on(seed, config, link);
        inputs.run(secs(2));
        inputs.run(secs(60))
    });
    vec![
        at_most("inputs late at 2% loss, %", 1.0, lossy.late_percent),
        at_most("and their mean wait, ms", 40.0, lossy.early_millis),
        at_most("inputs late on `wifi`, %", 1.0, wifi.late_percent),
        at_most("inputs late on `lte`, %", 1.0, lte.late_percent),
    ]
}
