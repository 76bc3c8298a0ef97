//! Simulated workloads that the tests hold to their targets and the `figures` example prints.

pub mod downloads;
pub mod game;
pub mod habits;
pub mod lead;
pub mod links;
pub mod mixed;
pub mod pressure;
pub mod queues;
pub mod real_links;
pub mod relay;
pub mod room_view;
pub mod rooms_swarm;
mod simulation;
pub mod state;
pub mod streams;
pub mod swarm;
pub mod targets;
pub mod thin_links;

use std::time::Duration;

use drumfire::Config;

pub use self::simulation::{Steps, pair_on, server_on, ticketed};
use crate::harness::with;

pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The default settings, with these changed.
pub fn config(settings: &[(&str, &str)]) -> Config {
    with(&Config::default(), settings)
}

/// The default settings, with this algorithm of congestion control.
pub fn law(algorithm: &str) -> Config {
    config(&[("congestion.algorithm", algorithm)])
}

/// In milliseconds. What never arrived counts as infinitely late.
pub fn p99(delays: &[Duration], sent: usize) -> f64 {
    let mut delays = delays.to_vec();
    delays.sort_unstable();
    delays
        .get((sent * 99).div_ceil(100).max(1) - 1)
        .map_or(f64::INFINITY, |delay| delay.as_secs_f64() * 1e3)
}

/// A message of `len` bytes, at least 8, that begins with a number.
pub fn numbered(number: u64, len: usize) -> Vec<u8> {
    let mut message = vec![0; len];
    fastrand::Rng::with_seed(number).fill(&mut message);
    message[..8].copy_from_slice(&number.to_le_bytes());
    message
}

/// The number of a message from [`numbered`]. Panics if it is corrupt.
pub fn number_of(message: &[u8]) -> u64 {
    let number = u64::from_le_bytes(message[..8].try_into().unwrap());
    assert!(message == numbered(number, message.len()), "message {number} is corrupt");
    number
}
