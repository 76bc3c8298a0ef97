//! Describes a machine by writing the `sys` and `proc` that Linux would show for it.

use std::path::Path;

use drumfire::Config;
use drumfire::plan::{Machine, Plan};
use tempfile::TempDir;

pub struct Topology {
    root: TempDir,
    cpus: Vec<usize>,
}

impl Topology {
    pub fn empty() -> Topology {
        Topology { root: TempDir::new().unwrap(), cpus: Vec::new() }
    }

    /// Numbered as most x86 servers are: every core's first CPU, node by node, then the siblings.
    pub fn server(nodes: usize, cores: usize, siblings: usize) -> Topology {
        (0..cores).fold(Topology::empty(), |topology, core| {
            let cpus: Vec<_> = (0..siblings).map(|n| core + n * cores).collect();
            let list: Vec<_> = cpus.iter().map(usize::to_string).collect();
            topology.core(core * nodes / cores, &cpus, &list.join(","))
        })
    }

    pub fn core(mut self, node: usize, cpus: &[usize], list: &str) -> Topology {
        for cpu in cpus {
            let folder = format!("sys/devices/system/cpu/cpu{cpu}");
            self = self.file(&format!("{folder}/topology/thread_siblings_list"), list);
            std::fs::create_dir(self.root().join(format!("{folder}/node{node}"))).unwrap();
        }
        self.cpus.extend(cpus);
        self.cpus.sort_unstable();
        self
    }

    /// Under cgroup v2.
    pub fn quota(self, cpus: f64) -> Topology {
        let limit = format!("{} 100000", cpus * 100_000.0);
        self.file("proc/self/cgroup", "0::/").file("sys/fs/cgroup/cpu.max", &limit)
    }

    pub fn file(self, path: &str, text: &str) -> Topology {
        let path = self.root().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
        self
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn machine(&self) -> Machine {
        self.allowing(&self.cpus)
    }

    pub fn allowing(&self, cpus: &[usize]) -> Machine {
        Machine::read(self.root(), cpus)
    }
}

/// From `key=value` pairs with spaces between them.
pub fn config(settings: &str) -> Config {
    let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    pairs.fold(Config::default(), |config, (key, value)| config.with(key, value).unwrap())
}

/// The CPUs of the threads that are pinned, the controller aside.
pub fn pinned(plan: &Plan) -> Vec<usize> {
    let hot = plan.threads.iter().filter(|thread| thread.name != "df-control");
    hot.filter_map(|thread| thread.cpu).collect()
}

/// Asserts that every thread but the controller has a physical core to itself, and returns their
/// nodes.
#[track_caller]
pub fn assert_own_cores(plan: &Plan, machine: &Machine) -> Vec<usize> {
    let cpus = pinned(plan);
    let used = machine.cores.iter().filter(|core| core.cpus.iter().any(|cpu| cpus.contains(cpu)));
    let mut nodes: Vec<_> = used.map(|core| core.node).collect();
    assert_eq!(nodes.len(), plan.threads.len() - 1, "{plan:#?}");
    nodes.dedup();
    nodes
}
