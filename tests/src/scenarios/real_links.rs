//! What drumfire aims for on links that stall, vary or are lopsided, and how each figure is measured.

use drumfire::{Channel, Config};
use drumfire_proto::link_model::Periodic;
use drumfire_proto::time::Time;

use super::downloads::{Downloads, mbit};
use super::mixed::{LENGTH, Mixed};
use super::state::State;
use super::targets::{BOTTLENECK, Figure, Measure, at_least, at_most};
use super::{ms, p99, secs};

pub const ALL: [Measure; 10] = [
    short_stalls,
    long_stalls,
    heavy_loss,
    cellular,
    thin_reverse_path,
    busy_reverse_path,
    longer_route,
    state_between_stalls,
    bunched_state,
    too_much_state,
];

fn mixed_goodput(seed: u64, config: &Config, fault: &str) -> f64 {
    let link = format!("{BOTTLENECK},queue=100kb,{fault}");
    Mixed::on(seed, config, &link).run(LENGTH).goodput
}

fn short_stalls(seed: u64, config: &Config) -> Vec<Figure> {
    let mut mixed = Mixed::on(seed, config, &format!("{BOTTLENECK},queue=100kb,stall=30ms/100ms"));
    let (goodput, _) = mixed.step(LENGTH);
    vec![
        at_least("mixed, held for 30 ms in every 100: Mbit/s", 16.0, goodput),
        at_most("and lost to the queue, %", 3.0, mixed.0.overflow()),
    ]
}

fn long_stalls(seed: u64, config: &Config) -> Vec<Figure> {
    let goodput = mixed_goodput(seed, config, "stall=100ms/1s");
    vec![at_least("mixed, held for 100 ms each second: Mbit/s", 16.0, goodput)]
}

fn heavy_loss(seed: u64, config: &Config) -> Vec<Figure> {
    vec![at_least("mixed, 10% loss: Mbit/s", 16.0, mixed_goodput(seed, config, "loss=10%"))]
}

fn cellular(seed: u64, config: &Config) -> Vec<Figure> {
    let outcomes = [0, 1, 2, 3].map(|it| Mixed::on_cellular(seed * 4 + it, config).run(LENGTH));
    let [share, timely] = [outcomes.map(|it| it.share()), outcomes.map(|it| it.timely)]
        .map(|values| values.iter().sum::<f64>() / 4.0);
    vec![
        at_least("mixed, four generated cellular traces: % of capacity", 70.0, share),
        at_least("and timely snapshots, %", 85.0, timely),
    ]
}

fn thin_reverse_path(seed: u64, config: &Config) -> Vec<Figure> {
    let mut it =
        Downloads::endless(seed, config, "rtt=40ms,down.rate=10mbit,up.rate=100kbit", 8192);
    vec![at_least("10 Mbit/s with 100 kbit/s back: Mbit/s", 7.0, it.run(secs(20)).goodput[0])]
}

/// Somebody else's upload keeps a queue of up to 200 ms in front of the acknowledgements.
fn busy_reverse_path(seed: u64, config: &Config) -> Vec<Figure> {
    let link = "rtt=40ms,down.rate=10mbit,up.rate=1mbit,up.queue=25kb";
    let mut it = Downloads::endless(seed, config, link, 8192);
    it.run(ms(2000 + seed * 173 % 1000));
    it.sim.network.add_tcp_upload(it.path);
    let goodput = it.run(secs(20)).goodput[0];
    vec![at_least("10 Mbit/s while TCP fills the way back: Mbit/s", 2.5, goodput)]
}

fn longer_route(seed: u64, config: &Config) -> Vec<Figure> {
    let mut it = Downloads::endless(seed, config, BOTTLENECK, 8192);
    it.run(ms(3000 + seed * 173 % 1000));
    it.sim.network.change_path(it.path, "rtt=120ms,rate=20mbit");
    let steps: Vec<_> = (0..30).map(|_| it.run(ms(500))).collect();
    let unsettled = steps.iter().rposition(|it| it.goodput[0] < 14.0 || it.queue > ms(60));
    let took = unsettled.map_or(0.0, |last| (last + 1) as f64 / 2.0);
    vec![at_most("the round trip goes from 40 to 120 ms: relearned in, s", 6.0, took)]
}

const STATE: State =
    State { channel: Channel::UNRELIABLE, len: 1000, burst: 10, hz: 60, seconds: 20 };

fn state_between_stalls(seed: u64, config: &Config) -> Vec<Figure> {
    // A message sent up to a one-way trip before a stall is caught in it.
    let caught = Periodic { length: ms(225), period: secs(2) };
    let late = |state: State| {
        let mut sent = state.run(seed, config, "rtt=40ms,rate=100mbit,stall=200ms/2s");
        sent.retain(|it| caught.end_of(Time::ZERO + it.at).is_none());
        let late = sent.iter().filter(|it| it.delay.is_none_or(|delay| delay > ms(100)));
        100.0 * late.count() as f64 / sent.len() as f64
    };
    let worse = late(STATE).max(late(State { len: 10_000, burst: 1, ..STATE }));
    vec![at_most(
        "600 kB/s of state, held for 200 ms every 2 s: late between stalls, %",
        1.0,
        worse,
    )]
}

/// The link loses nothing, so whatever is missing was dropped by the sender.
fn bunched_state(seed: u64, config: &Config) -> Vec<Figure> {
    let games = [
        State { len: 400, burst: 1, seconds: 6, ..STATE },
        State { channel: Channel::SEQUENCED, len: 4000, burst: 1, seconds: 6, ..STATE },
        State { seconds: 6, ..STATE },
        State { burst: 50, hz: 5, seconds: 6, ..STATE },
    ];
    let mut dropped = 0;
    for rtt in [5, 150, 800] {
        for bunching in ["", "jitter=60ms", "stall=200ms/700ms", "up.stall=250ms/300ms"] {
            for game in games {
                let sent = game.run(seed, config, &format!("rtt={rtt}ms,{bunching}"));
                dropped += sent.iter().filter(|it| it.delay.is_none()).count();
            }
        }
    }
    vec![at_most(
        "48 games with no bottleneck, to 800 ms, bunched: messages dropped",
        0.0,
        dropped as f64,
    )]
}

/// 20 kB at 60 Hz is 9.6 Mbit/s. The first two seconds, in which the link is found, do not count.
fn too_much_state(seed: u64, config: &Config) -> Vec<Figure> {
    let state = State { channel: Channel::SEQUENCED, len: 20_000, burst: 1, seconds: 12, ..STATE };
    let sent = state.run(seed, config, "rtt=40ms,rate=4mbit,queue=100kb");
    let delays: Vec<_> = sent[120..].iter().filter_map(|it| it.delay).collect();
    let whole = mbit((delays.len() * state.len) as u64, secs(10));
    vec![
        at_least("9.6 Mbit/s of 20 kB states on 4 Mbit/s: arrive whole, Mbit/s", 3.4, whole),
        at_most("and their p99 age, ms", 150.0, p99(&delays, delays.len())),
    ]
}
