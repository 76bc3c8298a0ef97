//! A reliable download of 8 KiB messages beside 400-byte snapshots at 60 Hz, on one connection.

use std::time::Duration;

use drumfire::Config;
use drumfire::simulator::Direction;
use drumfire_proto::link_model::Capacity;
use drumfire_proto::time::Time;

use super::downloads::{Downloads, mbit};
use super::{links, ms, secs};

pub const LENGTH: Duration = secs(30);
/// A snapshot is timely if it takes no more than this over the link's own delay: 100 ms in all, where
/// the round trip is 40.
const TIMELY: Duration = ms(80);

pub struct Mixed(pub Downloads);

/// Rates are in Mbit/s.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub goodput: f64,
    /// What the link could carry, headers included.
    pub capacity: f64,
    /// In percent of the snapshots sent.
    pub timely: f64,
}

impl Outcome {
    /// Goodput in percent of the capacity. Headers and snapshots keep it under 93.
    pub fn share(&self) -> f64 {
        100.0 * self.goodput / self.capacity
    }
}

impl Mixed {
    pub fn on(seed: u64, config: &Config, link: &str) -> Mixed {
        Mixed::with_capacity(seed, config, link, None)
    }

    pub fn on_cellular(seed: u64, config: &Config) -> Mixed {
        Mixed::on_capacity(seed, config, links::cellular(seed, 40))
    }

    /// With a round trip of 40 ms and 500 kB of queue.
    pub fn on_capacity(seed: u64, config: &Config, capacity: Capacity) -> Mixed {
        let link = "rtt=40ms,down.rate=1mbit,queue=500kb";
        Mixed::with_capacity(seed, config, link, Some(capacity))
    }

    fn with_capacity(seed: u64, config: &Config, link: &str, capacity: Option<Capacity>) -> Mixed {
        let mut it = Downloads::new(seed, config, link, 8 << 10);
        if capacity.is_some() {
            it.sim.network.link(it.path, Direction::Down).spec.capacity = capacity;
        }
        it.start(usize::MAX);
        it.snapshots = true;
        Mixed(it)
    }

    /// Goodput and capacity over the next `length`.
    pub fn step(&mut self, length: Duration) -> (f64, f64) {
        let Mixed(it) = self;
        let start = Time::ZERO + it.sim.elapsed();
        let goodput = it.run(length).goodput[0];
        let bytes = it.sim.network.link(it.path, Direction::Down).capacity(start..start + length);
        (goodput, bytes.map_or(f64::INFINITY, |bytes| mbit(bytes as u64, length)))
    }

    pub fn run(mut self, length: Duration) -> Outcome {
        let ((goodput, capacity), Mixed(mut it)) = (self.step(length), self);
        let limit = it.sim.network.link(it.path, Direction::Down).spec.rtt / 2 + TIMELY;
        it.snapshots = false;
        it.run(limit);
        let timely = it.snapshot_delays.iter().filter(|delay| **delay <= limit).count();
        Outcome {
            goodput,
            capacity,
            timely: 100.0 * timely as f64 / it.snapshots_sent.len() as f64,
        }
    }
}
