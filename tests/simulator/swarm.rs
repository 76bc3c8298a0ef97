//! Random scenarios. One that fails replays with `figures swarm SEED 1`.

use drumfire_tests::scenarios::swarm::run;
use drumfire_tests::scenarios::{habits, pressure};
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
fn a_run_replays_from_its_seed() {
    for seed in 0..5 {
        assert_eq!(run(seed), run(seed));
        assert_eq!(pressure::run(seed), pressure::run(seed));
    }
    assert_ne!(run(0), run(1));
}

#[test]
fn nobody_is_disconnected_in_a_long_session_of_steady_habits() {
    assert_eq!(failing_seeds(200, habits::run), [0u64; 0]);
}
