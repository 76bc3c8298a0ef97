//! The plan that the engine makes for itself.

use drumfire::plan::{Machine, Plan};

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
        (0..32).fold(Topology::empty(), |host, cpu| host.core(cpu % 2, &[cpu], &cpu.to_string()));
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

#[test]
fn on_cores_that_are_probably_shared_the_plan_is_small_and_unpinned() {
    let node = || Topology::server(1, 16, 1).file("sys/devices/system/cpu/online", "0-15");
    let pod = || node().file("proc/self/cgroup", "3:cpu:/kubepods/burstable/pod1/c1");
    let docker = || node().file(".dockerenv", "");
    let most = Vec::from_iter(2..16);
    for machine in [
        pod().machine(),
        pod().allowing(&most),
        docker().machine(),
        node()
            .file("proc/self/cgroup", "0::/")
            .file("sys/fs/cgroup/cgroup.type", "domain")
            .machine(),
    ] {
        let shared = plan("", &machine);
        assert_eq!((shared.threads.len(), pinned(&shared)), (4, vec![]));
        assert!(pinned(&plan("threads.layout=compact", &machine)).is_empty());
        assert_eq!(pinned(&plan("affinity.shards=5", &machine)), [5]);
        assert_own_cores(&plan("affinity.shared=false", &machine), &machine);
    }
    let service = node().file("proc/self/cgroup", "0::/system.slice/drumfire.service");
    for machine in [service.machine(), docker().allowing(&most)] {
        assert_own_cores(&plan("", &machine), &machine);
        assert!(pinned(&plan("affinity.shared=true", &machine)).is_empty());
    }
    assert_eq!(plan("threads.layout=compact", &docker().quota(12.0).machine()).shards, 6);
}

#[test]
fn a_server_leaves_the_cores_that_another_has_pinned_until_that_one_ends() {
    let host = Topology::server(1, 16, 1);
    let start = |settings, cpus: std::ops::Range<usize>| {
        Plan::claim(&config(settings), &host.allowing(&Vec::from_iter(cpus)), host.root()).unwrap()
    };
    let first = start("", 0..16);
    assert_eq!(pinned(&first.0), Vec::from_iter(9..16));
    let second = start("", 0..16);
    assert_eq!((second.0.threads.len(), pinned(&second.0)), (4, vec![]));
    assert_eq!(pinned(&start("", 0..4).0), [1, 2, 3]);
    assert_eq!(pinned(&start("affinity.senders=15 threads.senders=1", 0..16).0), [15]);

    drop(first);
    assert_eq!(pinned(&start("", 0..16).0), Vec::from_iter(9..16));
    let _named = start("affinity.shards=12", 0..16);
    assert!(pinned(&start("", 0..16).0).is_empty());
}

#[test]
fn where_cores_cannot_be_locked_the_plan_keeps_its_size_and_is_unpinned() {
    let (machine, no_sys) = (Topology::server(1, 16, 1).machine(), Topology::empty());
    let (plan, _) = Plan::claim(&config(""), &machine, no_sys.root()).unwrap();
    assert_eq!((plan.threads.len(), pinned(&plan)), (8, vec![]));
}
