//! Congestion control against its targets, and without its controller.

use std::cell::Cell;
use std::rc::Rc;

use drumfire::simulator::{Direction, Fate};
use drumfire_tests::scenarios::downloads::Downloads;
use drumfire_tests::scenarios::targets::{ALL, BOTTLENECK, assert_met};
use drumfire_tests::scenarios::{law, ms, secs};
use rayon::prelude::*;

/// Covers the field faults of a map beside snapshots on a lossy link, and of small packets under jitter.
#[test]
fn udt_meets_every_target() {
    assert_met(&ALL, 2);
}

fn running(algorithm: &str, link: &str) -> Downloads {
    let mut it = Downloads::endless(1, &law(algorithm), link, 4096);
    it.run(secs(4));
    it
}

#[test]
fn udt_classic_runs_on_the_controller_and_fills_most_of_a_clean_link() {
    let mut it = running("udt-classic", BOTTLENECK);
    assert!(it.run(secs(4)).goodput[0] > 14.0);
    assert!(it.sim.stat("congestion_updates") > 500 && it.sim.stat("congestion_cuts") > 0);
}

#[test]
fn udt_keeps_most_of_awkward_links() {
    let links = [
        ("rtt=40ms,rate=20mbit,jitter=10ms,loss=1%", 13.0),
        ("rtt=40ms,rate=20mbit,queue=6000", 13.0),
        ("rtt=40ms,rate=20mbit,reorder=10%,reorder_delay=8ms", 15.0),
        ("rtt=40ms,rate=20mbit,loss=10%", 12.0),
        ("rtt=300ms,rate=1mbit", 0.7),
    ];
    links.into_par_iter().for_each(|(link, least)| {
        let goodput = running("udt", link).run(secs(6)).goodput[0];
        assert!(goodput > least, "{goodput} Mbit/s on {link}");
    });
}

#[test]
fn udt_follows_a_route_that_becomes_longer() {
    let mut it = running("udt", BOTTLENECK);
    it.sim.network.change_path(it.path, "rtt=120ms,rate=20mbit");
    it.run(secs(35));
    let settled = it.run(secs(5));
    assert!(
        settled.goodput[0] > 16.0 && settled.queue < ms(40),
        "{:?} {:?}",
        settled.goodput,
        settled.queue
    );
}

#[test]
fn traffic_goes_on_while_the_controller_is_stalled() {
    for algorithm in ["udt", "udt-classic"] {
        let mut it = running(algorithm, BOTTLENECK);
        it.sim.controller_stalled = true;
        let updates = it.sim.stat("congestion_updates");
        let goodput = it.run(secs(1)).goodput[0];
        assert!(goodput > 12.0, "{algorithm} fell to {goodput}");
        assert_eq!(it.sim.stat("congestion_updates"), updates);
    }
}

#[test]
fn a_path_that_dies_while_the_controller_is_stalled_still_backs_off() {
    for algorithm in ["udt", "udt-classic"] {
        let mut it = running(algorithm, BOTTLENECK);
        let sent = Rc::new(Cell::new(0));
        let counter = sent.clone();
        it.sim.network.tap(move |transit| {
            counter.set(counter.get() + usize::from(transit.direction == Direction::Down));
            Fate::Drop
        });
        it.sim.controller_stalled = true;
        let seconds = [(); 4].map(|()| (it.run(secs(1)), sent.take()).1);
        // A live path carries 2,000 a second.
        assert!(seconds[0] < 700 && seconds[3] <= 20, "{algorithm} sent {seconds:?}");

        it.sim.network.tap(|_| Fate::Pass);
        it.sim.controller_stalled = false;
        it.run(secs(3));
        assert!(it.run(secs(2)).goodput[0] > 0.5, "{algorithm} did not come back");
    }
}

#[test]
fn the_controller_hears_nothing_of_a_game_that_does_not_fill_its_link() {
    let mut it = Downloads::new(1, &law("udt"), BOTTLENECK, 8);
    it.start(0);
    it.snapshots = true;
    it.run(secs(5));
    assert_eq!((it.snapshot_delays.len() > 290, it.sim.stat("congestion_updates")), (true, 0));
}
