//! Congestion control on links that stall, vary or are lopsided.

use std::time::Duration;

use drumfire::Channel;
use drumfire::simulator::{Direction, Fate};
use drumfire_proto::link_model::{Capacity, Trace};
use drumfire_tests::scenarios::downloads::Downloads;
use drumfire_tests::scenarios::mixed::Mixed;
use drumfire_tests::scenarios::real_links::ALL;
use drumfire_tests::scenarios::state::{Sent, State};
use drumfire_tests::scenarios::targets::assert_met;
use drumfire_tests::scenarios::{law, links, ms, secs};
use rayon::prelude::*;

#[test]
fn udt_meets_every_target_on_real_links() {
    assert_met(&ALL, 1);
}

#[test]
fn seeded_links_are_mostly_filled_while_snapshots_stay_timely() {
    let run = |seed| Mixed::on(seed, &law("udt"), &links::random(seed)).run(secs(20));
    let outcomes: Vec<_> = (0..16).into_par_iter().map(run).collect();
    let share = outcomes.iter().map(|it| it.share()).sum::<f64>() / 16.0;
    let timely = outcomes.iter().map(|it| it.timely).sum::<f64>() / 16.0;
    assert!(share > 60.0 && timely > 85.0, "{outcomes:#?}");
}

#[test]
fn a_capacity_that_swings_tenfold_is_followed() {
    let it =
        Mixed::on(1, &law("udt"), "rtt=40ms,down.rate=30mbit,swing=10,queue=500kb").run(secs(20));
    assert!(it.share() > 70.0 && it.timely > 93.0, "{it:?}");
}

#[test]
fn a_slow_link_is_not_taken_for_a_competitor() {
    let it = Mixed::on(1, &law("udt"), "rtt=5ms,rate=1500kbit,queue=40000").run(secs(20));
    assert!(it.share() > 70.0 && it.timely > 97.0, "{it:?}");
}

#[test]
fn jitter_longer_than_the_round_trip_is_not_taken_for_a_queue() {
    let link = "rtt=10ms,rate=24mbit,queue=90kb,loss=1%,burst=4,jitter=23ms";
    let run = |seed| Mixed::on(seed, &law("udt"), link).run(secs(20));
    let outcomes: Vec<_> = (1..=8).into_par_iter().map(run).collect();
    let share = outcomes.iter().map(|it| it.share()).sum::<f64>() / 8.0;
    let timely = outcomes.iter().map(|it| it.timely).sum::<f64>() / 8.0;
    assert!(share > 75.0 && timely > 95.0, "{outcomes:?}");
}

/// 12 Mbit/s for 80 ms, and then a tenth of that for as long.
#[test]
fn a_link_that_serves_in_bursts_is_filled_during_them() {
    let turns = (1..=160).filter(|milli| *milli <= 80 || milli % 10 == 0);
    let text: String = turns.map(|milli| format!("{milli}\n")).collect();
    let capacity = Capacity::Trace(Trace::read(text.as_bytes()).unwrap().into());
    let it = Mixed::on_capacity(1, &law("udt"), capacity).run(secs(20));
    assert!(it.share() > 70.0 && it.timely > 95.0, "{it:?}");
}

/// The datagrams that a download sends in its first round trip after a second of this fate.
fn flight_after_silence(fate: fn(Duration) -> Fate) -> u64 {
    let mut it = Downloads::endless(1, &law("udt"), "rtt=100ms,rate=20mbit,queue=500kb", 8192);
    it.run(secs(4));
    let back = it.sim.elapsed() + secs(1);
    it.sim.network.tap(move |transit| match transit.direction {
        Direction::Down if transit.at < back => fate(back - transit.at),
        _ => Fate::Pass,
    });
    it.run(secs(1));
    let sent = it.sim.stat("datagrams_sent");
    while it.sim.stat("datagrams_sent") < sent + 4 {
        it.run(ms(1));
    }
    it.run(ms(95));
    it.sim.stat("datagrams_sent") - sent
}

#[test]
fn a_stall_keeps_the_window_and_an_outage_does_not() {
    let [stalled, lost] = [Fate::Delay, |_| Fate::Drop].map(flight_after_silence);
    assert!(stalled > 60 && lost < 50, "{stalled} and {lost} datagrams");
}

#[test]
fn a_game_that_overfills_a_deep_buffer_is_soon_held_to_its_link() {
    let state = State { channel: Channel::SEQUENCED, len: 10_000, burst: 1, hz: 60, seconds: 45 };
    let sent = state.run(1, &law("udt"), "rtt=40ms,rate=1mbit,queue=1mb");
    let worst = |sent: &[_]| sent.iter().filter_map(|it: &Sent| it.delay).max().unwrap();
    let (first, later) = sent.split_at(4 * 60);
    assert!(worst(first) < secs(2) && worst(later) < ms(300), "{:?}", (worst(first), worst(later)));
}
