//! A link that dies, or all but, and comes back before the connection's timeout.

use std::time::Duration;

use drumfire::simulator::{Direction, Fate, Simulation};
use drumfire::{Channel, Event, Frame};
use drumfire_tests::scenarios::{config, ms, secs};
use rayon::prelude::*;

const TICK: Duration = ms(20);

#[derive(Clone, Copy, Debug)]
struct Outage {
    algorithm: &'static str,
    rtt_ms: u64,
    length: Duration,
    fault: Fault,
    /// Whether a transfer fills the link in both directions.
    transfers: bool,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Dead(&'static [Direction]),
    /// The link takes these parameters besides its own.
    Degraded(&'static str),
}

/// Both ends send an unreliable and a reliable message each tick. Returns how long after the link
/// is back each end has had one of each that was sent since.
fn recovery(outage: Outage) -> Duration {
    let config =
        config(&[("congestion.algorithm", outage.algorithm), ("limits.reliable_queue", "256KiB")]);
    let mut sim = Simulation::new(1, &config);
    let link = format!("rtt={}ms,rate=4mbit,queue=30000", outage.rtt_ms);
    let path = sim.network.add_path(&link);
    let (client, player) = sim.join(path, &config);
    // Which channels have brought a message that was sent `after`, to each end.
    let tick = |sim: &mut Simulation, after: bool| {
        let bulk = outage.transfers.then_some((Channel::RELIABLE, 20_000));
        for (channel, len) in
            [(Channel::UNRELIABLE, 100), (Channel::ORDERED, 20)].into_iter().chain(bulk)
        {
            let data = vec![u8::from(after); len];
            // A channel may be full.
            let _ =
                (sim.server.send(player, channel, &data), sim.client_send(client, channel, &data));
        }
        sim.server.flush();
        sim.run(TICK);
        [sim.server.poll().unwrap(), sim.client(client).poll()]
            .map(|frame| [Channel::UNRELIABLE, Channel::ORDERED].map(|it| has_news(&frame, it)))
    };
    (0..100).for_each(|_| _ = tick(&mut sim, false));
    match outage.fault {
        Fault::Dead(ways) => sim
            .network
            .tap(move |it| if ways.contains(&it.direction) { Fate::Drop } else { Fate::Pass }),
        Fault::Degraded(extra) => sim.network.change_path(path, &format!("{link},{extra}")),
    }
    (0..outage.length.div_duration_f64(TICK) as u32).for_each(|_| _ = tick(&mut sim, false));
    sim.network.tap(|_| Fate::Pass);
    sim.network.change_path(path, &link);
    let (back, mut heard) = (sim.elapsed(), [false; 4]);
    while heard != [true; 4] && sim.elapsed() - back < secs(30) {
        heard
            .iter_mut()
            .zip(tick(&mut sim, true).concat())
            .for_each(|(heard, news)| *heard |= news);
    }
    sim.elapsed() - back
}

fn has_news(frame: &Frame, wanted: Channel) -> bool {
    frame.iter().any(|event| match event {
        Event::Message { channel, data, .. } => channel == wanted && data[0] == 1,
        Event::Writable { .. } => false,
        other => panic!("{other:?}"),
    })
}

#[test]
fn traffic_resumes_soon_however_long_the_outage_was() {
    use Direction::{Down, Up};
    let mut outages = Vec::new();
    for (algorithm, transfers) in
        [("udt", false), ("udt", true), ("udt-classic", false), ("udt-classic", true)]
    {
        for rtt_ms in [1, 10, 40, 200] {
            for length in [ms(400), secs(2), secs(5), secs(8)] {
                let outage = |fault| Outage { algorithm, rtt_ms, length, fault, transfers };
                outages.extend([&[Up, Down][..], &[Up], &[Down]].map(Fault::Dead).map(outage));
                outages.extend(
                    ["rtt=2s", "loss=70%", "rate=30kbit,queue=4000"]
                        .map(Fault::Degraded)
                        .map(outage),
                );
            }
        }
    }
    outages.into_par_iter().for_each(|outage| {
        // A slow link's own queue takes a second to drain, and `udt-classic` climbs back slowly.
        let bound =
            if outage.algorithm == "udt" { ms(1600 + 15 * outage.rtt_ms) } else { secs(15) };
        let took = recovery(outage);
        assert!(took <= bound, "{took:?} after {outage:?}");
    });
}
