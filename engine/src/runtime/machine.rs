//! What this process may use of the machine: which CPUs, how they share cores, and any quota.

use std::path::Path;

use crate::config::syntax::{Cores, Syntax};

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub cores: Vec<Core>,
    /// The cgroup's limit, in CPUs.
    pub quota: Option<f64>,
}

/// A physical core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Core {
    /// Its allowed CPUs: more than one with SMT.
    pub cpus: Vec<usize>,
    pub node: usize,
}

impl Machine {
    /// Must be called from a thread that is not pinned, since it sees that thread's CPUs.
    pub fn detect() -> Machine {
        let allowed = core_affinity::get_core_ids().filter(|ids| !ids.is_empty());
        let count = || std::thread::available_parallelism().map_or(1, usize::from);
        let cpus: Vec<usize> = allowed
            .map_or_else(|| (0..count()).collect(), |ids| ids.iter().map(|it| it.id).collect());
        Machine::read(Path::new("/"), &cpus)
    }

    /// Reads `sys` and `proc` under `root`. What is missing there is taken to be plain.
    pub fn read(root: &Path, allowed: &[usize]) -> Machine {
        let mut cores: Vec<Core> = Vec::new();
        for &cpu in allowed {
            let folder = root.join(format!("sys/devices/system/cpu/cpu{cpu}"));
            let siblings = text(&folder.join("topology/thread_siblings_list"))
                .and_then(|list| Cores.parse(&list));
            let siblings = siblings.unwrap_or_default();
            match cores.iter_mut().find(|core| siblings.contains(&core.cpus[0])) {
                Some(core) => core.cpus.push(cpu),
                None => cores.push(Core { cpus: vec![cpu], node: node(&folder).unwrap_or(0) }),
            }
        }
        Machine { cores, quota: quota(root) }
    }

    pub fn cpus(&self) -> Vec<usize> {
        let mut cpus: Vec<_> = self.cores.iter().flat_map(|core| core.cpus.clone()).collect();
        cpus.sort_unstable();
        cpus
    }

    /// How many threads can really run at full speed at once.
    pub fn budget(&self) -> usize {
        self.cores.len().min(self.quota.map_or(usize::MAX, |quota| quota as usize)).max(1)
    }
}

fn text(path: &Path) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn node(cpu_folder: &Path) -> Option<usize> {
    let mut entries = std::fs::read_dir(cpu_folder).ok()?.flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

/// The tightest limit of this process's cgroup and those above it, in either cgroup version.
fn quota(root: &Path) -> Option<f64> {
    let (mount, mut limits) = (root.join("sys/fs/cgroup"), Vec::new());
    for line in text(&root.join("proc/self/cgroup"))?.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = mount.join(controllers).join(group);
            let both = |names: [&str; 2]| {
                Some(format!("{} {}", text(&folder.join(names[0]))?, text(&folder.join(names[1]))?))
            };
            let limit = text(&folder.join("cpu.max"))
                .or_else(|| both(["cpu.cfs_quota_us", "cpu.cfs_period_us"]));
            limits.extend(limit.and_then(|limit| {
                let (time, period) = limit.split_once(' ')?;
                Some(time.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()?.max(1) as f64)
            }));
        }
    }
    limits.into_iter().min_by(f64::total_cmp)
}
