//! Each profile, on the machine that it describes.

use drumfire::plan::{Machine, Plan};
use drumfire::settings::Layers;
use drumfire::{Config, ConfigError};
use drumfire_proto::connection::Side;
use drumfire_proto::context::ProtocolConfig;

use crate::topology::{Topology, assert_own_cores, pinned};

fn plan(profile: &str, machine: &Machine) -> Result<Plan, ConfigError> {
    let path = format!("{}/profiles/{profile}.toml", env!("CARGO_MANIFEST_DIR"));
    let layers = Layers { config: vec![path.into()], set: Vec::new() };
    let config = layers.load(Config::default()).unwrap().engine;
    ProtocolConfig::new(&config, Side::Server).unwrap();
    Plan::new(&config, machine)
}

/// Asserts that no send stage serves more of the players than another.
fn assert_even_senders(plan: &Plan) {
    let mut shares = vec![0.0; plan.senders];
    for senders in (0..plan.shards).map(|shard| plan.senders_of(shard)) {
        senders.iter().for_each(|sender| shares[*sender] += 1.0 / senders.len() as f64);
    }
    assert!(shares.iter().all(|share| *share == shares[0]), "{shares:?}");
}

#[test]
fn small_vm_has_one_hot_thread_that_is_free_to_move() {
    let shared = Topology::server(1, 64, 1).quota(1.5);
    for topology in [Topology::server(1, 1, 1), Topology::server(1, 2, 1), shared] {
        let plan = plan("small-vm", &topology.machine()).unwrap();
        assert_eq!((plan.threads.len(), plan.spin, pinned(&plan)), (2, false, vec![]));
        assert_eq!(plan.threads[0].roles.len(), 3);
    }
}

#[test]
fn eight_cores_leaves_three_to_the_game_and_the_interrupts() {
    for siblings in [1, 2] {
        let machine = Topology::server(1, 8, siblings).machine();
        let plan = plan("8-cores", &machine).unwrap();
        assert_own_cores(&plan, &machine);
        assert_even_senders(&plan);
        assert_eq!(pinned(&plan), [3, 4, 5, 6, 7]);
    }
}

#[test]
fn thirty_two_cores_keeps_the_engine_on_the_second_node() {
    let machine = Topology::server(2, 32, 2).machine();
    let plan = plan("32-cores", &machine).unwrap();
    assert_eq!(assert_own_cores(&plan, &machine), [1]);
    assert_even_senders(&plan);
    assert_eq!(pinned(&plan), Vec::from_iter(18..32));
}

#[test]
fn a_profile_that_names_cores_is_refused_on_a_smaller_machine() {
    for profile in ["8-cores", "32-cores"] {
        let error = plan(profile, &Topology::server(1, 4, 1).machine()).unwrap_err();
        assert!(error.key().starts_with("affinity."), "{error}");
    }
}

#[test]
fn lowest_latency_spins_on_two_cores_of_its_own_but_not_under_a_quota() {
    let topology = Topology::server(1, 4, 2);
    let free = plan("lowest-latency", &topology.machine()).unwrap();
    assert_eq!((free.spin, pinned(&free)), (true, vec![2, 3]));
    let limited = plan("lowest-latency", &topology.quota(4.0).machine()).unwrap();
    assert_eq!((limited.spin, pinned(&limited)), (false, vec![]));
}
