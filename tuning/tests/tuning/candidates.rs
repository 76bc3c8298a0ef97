//! Which plans the sweep tries.

use drumfire::plan::Plan;
use drumfire_tuning::candidates;

use crate::topology::{Topology, config, pinned};

fn names(settings: &str, topology: &Topology) -> Vec<String> {
    let found = candidates(&config(settings), &topology.machine()).unwrap();
    found.into_iter().map(|it| it.name).collect()
}

#[test]
fn on_any_machine_they_are_distinct_and_their_settings_give_their_plan() {
    for (nodes, cores, siblings) in [(1, 1, 1), (1, 2, 1), (1, 3, 2), (4, 32, 2), (2, 256, 2)] {
        let machine = Topology::server(nodes, cores, siblings).machine();
        let found = candidates(&config(""), &machine).unwrap();
        assert_eq!(found[0].plan, Plan::new(&config(""), &machine).unwrap());
        assert!(found[1].name.starts_with("compact"), "the shortest sweep tries both layouts");
        for (n, candidate) in found.iter().enumerate() {
            assert!(found[..n].iter().all(|earlier| earlier.name != candidate.name), "{found:#?}");
            let mut config = config("threads.senders=7 affinity.senders=0");
            candidate.settings.iter().for_each(|(key, value)| config.set(key, value).unwrap());
            assert_eq!(Plan::new(&config, &machine).unwrap(), candidate.plan);
            assert!(!pinned(&candidate.plan).contains(&0), "{candidate:#?}");
        }
    }
}

#[test]
fn smt_and_numa_each_add_a_plan() {
    let plain = names("", &Topology::server(1, 48, 1));
    for (topology, added) in [
        (Topology::server(1, 48, 2), "compact 48, pinned to SMT pairs"),
        (Topology::server(3, 48, 1), "compact 16, pinned"),
    ] {
        let mut names = names("", &topology);
        names.retain(|name| !plain.contains(name));
        assert_eq!(names, [added]);
    }
}

#[test]
fn under_a_quota_they_are_those_of_a_small_machine_and_none_is_pinned() {
    let names = names("", &Topology::server(2, 64, 2).quota(2.0));
    assert_eq!(names, ["dedicated 1/1/1", "compact 1", "compact 2", "dedicated 1/1/2"]);
}

#[test]
fn the_users_plan_comes_first_and_does_not_leak_into_the_others() {
    let topology = Topology::server(1, 8, 1);
    let own = names("threads.shards=5 affinity.shards=1-5", &topology);
    assert_eq!(own[0], "dedicated 1/5/2, pinned");
    assert_eq!(own[1..], names("", &topology));
    assert!(candidates(&config("affinity.shards=8"), &topology.machine()).is_err());
}

#[test]
fn spinning_plans_leave_the_game_a_core() {
    let names = names("threads.idle=spin", &Topology::server(1, 2, 1));
    assert!(
        names.len() > 1 && names[1..].iter().all(|name| name.starts_with("compact 1")),
        "{names:?}"
    );
}

#[test]
fn a_steered_dedicated_plan_is_tried_and_the_back_end_is_left_alone() {
    let machine = Topology::server(1, 16, 1).machine();
    let found = candidates(&config("network.backend=xdp"), &machine).unwrap();
    let mut paired = found.iter().filter(|candidate| candidate.name.starts_with("dedicated 4/4/4"));
    assert!(paired.any(|candidate| candidate.plan.is_steered()));
    assert!(found.iter().flat_map(|it| &it.settings).all(|(key, _)| !key.starts_with("network")));
}
