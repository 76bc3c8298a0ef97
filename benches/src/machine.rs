//! What the kernel says about this machine and its processes.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::ClockId;
use nix::unistd::{Pid, SysconfVar, sysconf};

/// Where the parts of a trial run.
#[derive(Clone, Copy)]
pub struct Cores {
    pub server: usize,
    pub load: usize,
    /// The load's core, if there is no third.
    pub relay: usize,
}

impl Cores {
    /// The last allowed CPUs, on different physical cores where there are enough.
    pub fn choose() -> Result<Self> {
        let set = sched_getaffinity(Pid::from_raw(0))?;
        let allowed: Vec<_> =
            (0..CpuSet::count()).rev().filter(|&cpu| set.is_set(cpu) == Ok(true)).collect();
        let mut seen = std::collections::HashSet::new();
        let (apart, siblings): (Vec<_>, Vec<_>) = allowed.into_iter().partition(|cpu| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            seen.insert(fs::read_to_string(path).unwrap_or_else(|_| cpu.to_string()))
        });
        let cpus = [apart, siblings].concat();
        ensure!(
            cpus.len() >= 2,
            "the comparison needs two CPUs: one to serve and one for the load"
        );
        Ok(Self { server: cpus[0], load: cpus[1], relay: *cpus.get(2).unwrap_or(&cpus[1]) })
    }

    /// The time that the server's and the load's cores have spent idle, together.
    pub fn idle_time(self) -> Result<Duration> {
        let stat = fs::read_to_string("/proc/stat")?;
        let mut ticks = 0;
        for cpu in [self.server, self.load] {
            let line = stat.lines().find(|line| line.starts_with(&format!("cpu{cpu} ")));
            for idle_or_iowait in line.context("no such CPU")?.split(' ').skip(4).take(2) {
                ticks += idle_or_iowait.parse::<u64>()?;
            }
        }
        let per_second = sysconf(SysconfVar::CLK_TCK)?.context("no clock tick")?;
        Ok(Duration::from_secs(ticks) / per_second as u32)
    }
}

/// Confines the calling thread, and those it starts from now on, to these CPUs.
pub fn confine(cpus: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cpus.iter().try_for_each(|cpu| set.set(*cpu))?;
    Ok(sched_setaffinity(Pid::from_raw(0), &set)?)
}

/// Lets this process and its children open as many sockets as the hard limit allows.
pub fn raise_file_limit() -> Result<()> {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, hard, hard)?)
}

/// User and system time, over all the process's threads.
pub fn cpu_time(process: u32) -> Result<Duration> {
    Ok(ClockId::pid_cpu_clock_id(Pid::from_raw(process as i32))?.now()?.into())
}

pub fn resident_bytes(process: u32) -> Result<u64> {
    // Unlike the counters in `status`, this walks the page tables and is exact.
    let size = field(&format!("/proc/{process}/smaps_rollup"), "Rss").context("no Rss")?;
    Ok(size.trim_end_matches(" kB").parse::<u64>()? * 1024)
}

pub fn describe() -> String {
    let unknown = || "unknown".to_owned();
    let setting = |name| {
        let value = fs::read_to_string(format!("/proc/sys/{name}"));
        value.map_or_else(|_| unknown(), |value| value.trim().to_owned())
    };
    format!(
        "{}, {} CPUs, Linux {}, socket buffers capped at {} bytes",
        field("/proc/cpuinfo", "model name").unwrap_or_else(unknown),
        std::thread::available_parallelism().map_or_else(|_| unknown(), |n| n.to_string()),
        setting("kernel/osrelease"),
        setting("net/core/rmem_max"),
    )
}

/// The value on the first `name: value` line of a file.
fn field(path: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}
