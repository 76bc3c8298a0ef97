//! Random scenarios. One that fails replays with `figures swarm SEED 1`.

use rayon::prelude::*;

use crate::scenarios::habits;
use crate::scenarios::swarm::run;

#[test]
fn every_guarantee_holds_once_random_faults_are_lifted() {
    let failed =
        (0..300u64).into_par_iter().filter(|seed| std::panic::catch_unwind(|| run(*seed)).is_err());
    assert_eq!(failed.collect::<Vec<_>>(), [0u64; 0]);
}

#[test]
fn a_run_replays_from_its_seed() {
    for seed in 0..5 {
        assert_eq!(run(seed), run(seed));
    }
    assert_ne!(run(0), run(1));
}

#[test]
fn nobody_is_disconnected_in_a_long_session_of_steady_habits() {
    let fails = |seed: &u64| std::panic::catch_unwind(|| habits::run(*seed)).is_err();
    assert_eq!((0..200u64).into_par_iter().filter(fails).collect::<Vec<_>>(), [0u64; 0]);
}
