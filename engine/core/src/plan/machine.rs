//! What this process may use of the machine: which CPUs, how they share cores, whether others
//! probably use them too, and its cgroup's limits.

use std::path::{Path, PathBuf};

use drumfire_proto::config::syntax::Syntax;

use crate::config::Cores;

/// What this process may use of the machine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// The cores that it may run on.
    pub cores: Vec<Core>,
    /// The cgroup's limit, in CPUs.
    pub quota: Option<f64>,
    /// The cgroup's limit, in bytes.
    pub memory: Option<u64>,
    /// Whether programs that this one cannot see probably run on the same cores.
    pub shared: bool,
}

/// A physical core.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Core {
    /// Its allowed CPUs: more than one with SMT.
    pub cpus: Vec<usize>,
    /// Its NUMA node.
    pub node: usize,
}

impl Machine {
    /// Must be called from a thread that is not pinned, since it sees that thread's CPUs.
    pub fn detect() -> Machine {
        let allowed = core_affinity::get_core_ids().filter(|ids| !ids.is_empty());
        let count = || std::thread::available_parallelism().map_or(1, usize::from);
        let cpus: Vec<usize> = allowed
            .map_or_else(|| (0..count()).collect(), |ids| ids.iter().map(|it| it.id).collect());
        let mut machine = Machine::read(Path::new("/"), &cpus);
        // The kubelet sets it in every pod, whatever the runtime shows of its cgroup.
        machine.shared |= std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        machine
    }

    /// Reads `sys` and `proc` under `root`. What is missing there is taken to be plain.
    pub fn read(root: &Path, allowed: &[usize]) -> Machine {
        let mut cores: Vec<Core> = Vec::new();
        for &cpu in allowed {
            let folder = cpu_folder(root, cpu);
            let siblings = text(&folder.join("topology/thread_siblings_list"))
                .and_then(|list| Cores.parse(&list));
            let siblings = siblings.unwrap_or_default();
            match cores.iter_mut().find(|core| siblings.contains(&core.cpus[0])) {
                Some(core) => core.cpus.push(cpu),
                None => cores.push(Core { cpus: vec![cpu], node: node(&folder).unwrap_or(0) }),
            }
        }
        let groups = text(&root.join("proc/self/cgroup")).unwrap_or_default();
        let folders = cgroup_folders(root, &groups);
        Machine {
            cores,
            quota: folders.iter().filter_map(|folder| quota(folder)).min_by(f64::total_cmp),
            memory: folders.iter().filter_map(|folder| memory(folder)).min(),
            shared: is_shared(root, &groups, allowed),
        }
    }

    /// Every CPU that it may run on.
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

pub(super) fn cpu_folder(root: &Path, cpu: usize) -> PathBuf {
    root.join(format!("sys/devices/system/cpu/cpu{cpu}"))
}

fn text(path: &Path) -> Option<String> {
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn node(cpu_folder: &Path) -> Option<usize> {
    let mut entries = std::fs::read_dir(cpu_folder).ok()?.flatten();
    entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}

/// A container shares its cores unless it was given some of its own. A pod is never known to have
/// been: Kubernetes also confines all ordinary pods together, to the CPUs that no other has taken.
fn is_shared(root: &Path, groups: &str, allowed: &[usize]) -> bool {
    const MARKERS: [&str; 4] = [
        ".dockerenv",
        "run/.containerenv",
        "run/systemd/container",
        // The true root cgroup has no type, so this is the top of a cgroup namespace.
        "sys/fs/cgroup/cgroup.type",
    ];
    const RUNTIMES: [&str; 5] = ["/docker/", "/docker-", "/libpod-", "/lxc", "/ecs/"];
    let in_container = MARKERS.iter().any(|marker| root.join(marker).exists())
        || RUNTIMES.iter().any(|name| groups.contains(name));
    let online =
        text(&root.join("sys/devices/system/cpu/online")).and_then(|list| Cores.parse(&list));
    let has_cpuset = online.is_some_and(|online| online.len() > allowed.len());
    groups.contains("kubepods") || (in_container && !has_cpuset)
}

/// The folders of this process's cgroups and those above them, in either cgroup version.
fn cgroup_folders(root: &Path, groups: &str) -> Vec<PathBuf> {
    let (mount, mut folders) = (root.join("sys/fs/cgroup"), Vec::new());
    for line in groups.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        folders.extend(groups.map(|group| mount.join(controllers).join(group)));
    }
    folders
}

fn quota(cgroup: &Path) -> Option<f64> {
    let read = |name| text(&cgroup.join(name));
    let version_1 =
        || Some(format!("{} {}", read("cpu.cfs_quota_us")?, read("cpu.cfs_period_us")?));
    let limit = read("cpu.max").or_else(version_1)?;
    let (time, period) = limit.split_once(' ')?;
    Some(time.parse::<u64>().ok()? as f64 / period.parse::<u64>().ok()?.max(1) as f64)
}

fn memory(cgroup: &Path) -> Option<u64> {
    let read = |name| text(&cgroup.join(name));
    let limit = read("memory.max").or_else(|| read("memory.limit_in_bytes"))?;
    // Version 1 writes "no limit" as a number near 2^63.
    limit.parse().ok().filter(|bytes| *bytes < 1 << 62)
}
