//! Random scenarios. One that fails replays with `figures swarm SEED 1`, `queues-swarm` or `rooms-swarm`.

use drumfire_tests::scenarios::swarm::run;
use drumfire_tests::scenarios::{habits, pressure, queues, rooms_swarm};
use rayon::prelude::*;

/// Those of the first `count` seeds on which the scenario panics.
fn failing_seeds<T>(count: u64, scenario: fn(u64) -> T) -> Vec<u64> {
    let fails = |seed: &u64| std::panic::catch_unwind(|| scenario(*seed)).is_err();
    (0..count).into_par_iter().filter(fails).collect()
}

#[test]
fn every_guarantee_holds_once_random_faults_are_lifted() {
    assert_eq!(failing_seeds(300, run), [0u64; 0]);
}

#[test]
fn nobody_pays_for_another_players_fault_and_no_receipt_is_false() {
    assert_eq!(failing_seeds(600, pressure::run), [0u64; 0]);
}

#[test]
fn no_queue_lasts_on_a_thin_or_shared_link() {
    assert_eq!(failing_seeds(40, queues::run), [0u64; 0]);
}

#[test]
fn a_run_replays_from_its_seed() {
    for seed in 0..5 {
        assert_eq!(run(seed), run(seed));
        assert_eq!(pressure::run(seed), pressure::run(seed));
        assert_eq!(rooms_swarm::run(seed), rooms_swarm::run(seed));
    }
    assert_ne!(run(0), run(1));
}

#[test]
fn nobody_is_disconnected_in_a_long_session_of_steady_habits() {
    assert_eq!(failing_seeds(200, habits::run), [0u64; 0]);
}

#[test]
fn rooms_keep_their_promises_whoever_is_slow_lost_or_late() {
    let checked: rooms_swarm::Coverage = (0..200).into_par_iter().map(rooms_swarm::run).sum();
    let rare = [checked.members_who_skipped_writes, checked.returns, checked.refusals];
    let common = [checked.deliveries_of_the_departed, checked.timed_deliveries];
    assert!(rare.iter().all(|it| *it > 5) && common.iter().all(|it| *it > 1000), "{checked:?}");
}
