//! One random long session from one number. Where the swarm is short and varied, here the two ends
//! differ in their settings and keep to the same traffic for longer than most timeouts.

use drumfire::Config;
use fastrand::Rng;

use super::swarm::{CHANNELS, Party, converge, poll_server};
use super::{Steps, config, ms, server_on};

const TICK_MS: u64 = 25;

/// So many bytes on one channel, every so many ticks.
struct Habit {
    up: bool,
    channel: usize,
    len: usize,
    period: u64,
}

fn random_config(rng: &mut Rng) -> Config {
    let mut pick = |key, values: &[&'static str]| (key, *rng.choice(values).unwrap());
    config(&[
        pick("congestion.algorithm", &["udt", "udt", "udt", "udt-classic"]),
        pick("network.max_datagram", &["508", "1200", "auto", "1452"]),
        pick("sorting.hold", &["0", "0", "5ms"]),
        pick("limits.receive_window", &["16KiB", "4MiB"]),
        pick("limits.reliable_queue", &["8KiB", "256KiB"]),
        pick("connection.timeout", &["5s", "10s", "1h"]),
        pick("connection.connect_timeout", &["30s"]),
    ])
}

fn random_habit(rng: &mut Rng) -> Habit {
    // Most are near the room of a datagram.
    let sizes = rng.choice([8..100, 460..490, 1150..1180, 1400..1430, 100..4000]).unwrap();
    let period = rng.choice([1, 1, 2, 10, 100, 700]).unwrap();
    Habit { up: rng.bool(), channel: rng.usize(..5), len: rng.usize(sizes), period }
}

/// Panics if anybody is disconnected or a guarantee is broken.
pub fn run(seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let configs = [(); 2].map(|()| random_config(rng));
    let (mut sim, path) = server_on(seed, &configs[0], "rtt=20ms");
    let mut parties = [Party::join(&mut sim, path, &configs[1])];
    for _ in 0..3 {
        let link = format!(
            "rtt={}ms,jitter={}ms,loss={}%,rate={}kbit,queue=30000",
            rng.choice([0, 2, 30, 150, 700]).unwrap(),
            rng.choice([0, 0, 20]).unwrap(),
            rng.choice([0, 0, 1, 5]).unwrap(),
            rng.choice([300, 3000, 30_000]).unwrap(),
        );
        sim.network.change_path(path, &link);
        let habits: Vec<_> = (0..rng.u32(..4)).map(|_| random_habit(rng)).collect();
        for tick in 0..25_000 / TICK_MS {
            let [party] = &mut parties;
            for habit in habits.iter().filter(|habit| tick % habit.period == 0) {
                let (channel, how) = (CHANNELS[habit.channel], (0, habit.len, tick % 7 == 0));
                party.send(&mut sim, habit.up, channel, how);
            }
            sim.flush_client(party.client);
            sim.server.flush();
            sim.run(ms(TICK_MS));
            party.poll_client(&mut sim);
            poll_server(&mut sim, &mut parties);
        }
    }
    sim.network.change_path(path, "rtt=20ms");
    converge(&mut sim, &mut parties);
}
