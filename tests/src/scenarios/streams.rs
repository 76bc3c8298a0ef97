//! A game's steady trickle of small messages.

use std::time::{Duration, Instant};

use drumfire::{Channel, Config, Event, Frame};
use rayon::prelude::*;

use super::{ms, number_of, numbered, pair_on, secs};

#[derive(Clone, Copy)]
pub struct Stream {
    pub channel: Channel,
    pub len: usize,
    pub hz: u32,
    /// How many go in each tick.
    pub burst: usize,
    pub seconds: u32,
    pub to_server: bool,
    /// The receiver polls at this rate, out of phase with the sender.
    pub poll_hz: u32,
}

pub struct Outcome {
    pub sent: usize,
    /// The one-way delay of each message delivered.
    pub delays: Vec<Duration>,
    /// How many the sender's congestion control kept from leaving in their own tick.
    pub throttled: usize,
}

impl Stream {
    /// The `latency` workload.
    pub const LATENCY: Stream = Stream {
        channel: Channel::ORDERED,
        len: 100,
        hz: 60,
        burst: 1,
        seconds: 60,
        to_server: true,
        poll_hz: 60,
    };

    /// Runs it, with an arena's 64 B input or 400 B snapshot going the other way if `two_way`.
    pub fn run(self, seed: u64, config: &Config, link: &str, two_way: bool) -> Outcome {
        let (mut sim, _, client, player) = pair_on(seed, config, link);
        let (mut sent, mut delays, mut throttled) = (Vec::new(), Vec::new(), 0);
        let (tick, poll) = (secs(1) / self.hz, secs(1) / self.poll_hz);
        let end = sim.elapsed() + secs(self.seconds.into());
        let mut next_tick = sim.elapsed();
        let mut next_poll = next_tick + poll.mul_f64(fastrand::Rng::with_seed(seed).f64());
        while sim.elapsed() < end + secs(2) {
            sim.run(next_tick.min(next_poll) - sim.elapsed());
            if sim.elapsed() == next_poll {
                next_poll += poll;
                let frames = [sim.server.poll().unwrap(), sim.client(client).poll()];
                record(&frames[usize::from(!self.to_server)], &sent, &mut delays);
                continue;
            }
            next_tick = if next_tick + tick < end { next_tick + tick } else { Duration::MAX };
            let forth = (0..self.burst).map(|_| {
                sent.push(sim.now());
                (self.to_server, self.channel, numbered(sent.len() as u64 - 1, self.len))
            });
            let back = (
                !self.to_server,
                Channel::UNRELIABLE,
                vec![0; if self.to_server { 400 } else { 64 }],
            );
            for (up, channel, message) in forth.chain(two_way.then_some(back)).collect::<Vec<_>>() {
                // One that is refused counts as never arriving.
                let _ = if up {
                    sim.client_send(client, channel, &message)
                } else {
                    sim.server.send(player, channel, &message)
                };
            }
            sim.server.flush();
            sim.run(ms(0));
            let waiting = sim.server.sender().queued(player, self.channel).unwrap()
                + sim.client(client).queued(self.channel);
            throttled += usize::from(waiting > 0);
        }
        Outcome { sent: sent.len(), delays, throttled }
    }
}

fn record(frame: &Frame, sent: &[Instant], delays: &mut Vec<Duration>) {
    for event in frame {
        match event {
            Event::Message { data, arrived, .. } => {
                delays.push(arrived - sent[number_of(data) as usize])
            }
            other => panic!("{other:?}"),
        }
    }
}

pub const REORDERING: &str = "rtt=40ms,reorder=5%,reorder_delay=3ms";
pub const SORTING: [(&str, &[(&str, &str)]); 3] = [
    ("sorting off", &[("sorting.enabled", "false")]),
    ("sorting, the default", &[]),
    ("sorting with a 5 ms hold", &[("sorting.hold", "5ms")]),
];

/// Sequenced, four datagrams a tick, with each of `players` polling in a phase of their own.
pub fn sequenced_share(config: &Config, players: u64) -> f64 {
    let stream = Stream {
        channel: Channel::SEQUENCED,
        len: 1000,
        hz: 30,
        burst: 4,
        seconds: 10,
        to_server: true,
        poll_hz: 30,
    };
    let share = |seed| {
        let outcome = stream.run(seed, config, REORDERING, true);
        outcome.delays.len() as f64 / outcome.sent as f64
    };
    (0..players).into_par_iter().map(share).sum::<f64>() / players as f64
}
