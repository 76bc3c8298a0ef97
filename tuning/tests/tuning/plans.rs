//! The plan that the engine makes for itself.

use drumfire::internals::{Machine, Plan};

use crate::topology::{Topology, assert_own_cores, config, pinned};

fn plan(settings: &str, machine: &Machine) -> Plan {
    Plan::new(&config(settings), machine).unwrap()
}

#[test]
fn threads_are_pinned_when_each_gets_a_core_and_one_is_left_for_the_game() {
    let topology = Topology::server(1, 64, 1);
    for cores in 1..=64 {
        let machine = topology.allowing(&Vec::from_iter(0..cores));
        for (layout, least) in [("threads.layout=dedicated", 4), ("threads.layout=compact", 2)] {
            let plan = plan(layout, &machine);
            assert_eq!(pinned(&plan).is_empty(), cores < least, "{layout} on {cores}");
            if cores >= least {
                assert_own_cores(&plan, &machine);
                assert!(!pinned(&plan).contains(&0));
            }
        }
    }
}

#[test]
fn pinning_follows_gaps_in_the_cpu_numbers() {
    let machine = Topology::server(1, 16, 1).allowing(&[2, 5, 9, 14]);
    assert_eq!(pinned(&plan("", &machine)), [5, 9, 14]);
    let error = Plan::new(&config("affinity.senders=5,6"), &machine).unwrap_err();
    assert_eq!(error.key(), "affinity.senders");
    assert!(error.to_string().contains("CPU 6"), "{error}");
}

#[test]
fn smt_siblings_add_no_threads_and_are_never_shared() {
    let [plain, smt] = [1, 2].map(|siblings| Topology::server(1, 8, siblings).machine());
    assert_eq!(plan("", &smt), plan("", &plain));
    assert_own_cores(&plan("", &smt), &smt);
    assert!(pinned(&plan("", &Topology::server(1, 2, 2).machine())).is_empty());
}

#[test]
fn the_engine_keeps_to_one_numa_node_even_where_their_cpus_alternate() {
    let alternating =
        (0..32).fold(Topology::empty(), |it, cpu| it.core(cpu % 2, &[cpu], &cpu.to_string()));
    for machine in [Topology::server(2, 32, 2).machine(), alternating.machine()] {
        assert_eq!(assert_own_cores(&plan("", &machine), &machine), [1]);
    }
}

#[test]
fn a_quota_sizes_the_plan_and_stops_spinning_and_pinning() {
    let spinning = "threads.layout=compact threads.idle=spin";
    assert!(plan(spinning, &Topology::server(1, 32, 1).machine()).spin);
    for (quota, shards) in [(0.5, 1), (4.0, 2), (100.0, 16)] {
        let plan = plan(spinning, &Topology::server(1, 32, 1).quota(quota).machine());
        assert_eq!((plan.shards, plan.spin, pinned(&plan)), (shards, false, vec![]));
    }
}
