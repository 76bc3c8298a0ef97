//! Rations the CPU time of a child process, by stopping and continuing it. Linux only.

use std::io;
use std::process::Child;
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

const PERIOD: Duration = Duration::from_millis(20);

/// For `span`, lets the process use at most so many `cores`, or all that it likes. Returns how many
/// it did use.
///
/// A fixed share of each period would not do: how much the process gets from that depends on how
/// many of its threads run at once. So it earns CPU time, pays for what it is measured to use, and
/// runs for as long as its balance would last on every core.
pub fn ration(child: &Child, cores: Option<f64>, span: Duration) -> io::Result<f64> {
    let (pid, all_cores) = (Pid::from_child(child), available_parallelism()?.get() as f64);
    let (began, first) = (Instant::now(), cpu_seconds(child)?);
    let (mut balance, mut used, mut then) = (0.0, first, began);
    while then < began + span {
        let run =
            cores.map_or(PERIOD, |_| Duration::from_secs_f64(f64::max(balance, 0.0) / all_cores));
        if !run.is_zero() {
            kill_process(pid, Signal::CONT)?;
            sleep(run);
        }
        if run < PERIOD {
            kill_process(pid, Signal::STOP)?;
            sleep(PERIOD.saturating_sub(then.elapsed()));
        }
        let (now, total) = (Instant::now(), cpu_seconds(child)?);
        balance += cores.unwrap_or(0.0) * (now - then).as_secs_f64() - (total - used);
        balance = balance.min(PERIOD.as_secs_f64() * all_cores);
        used = total;
        then = now;
    }
    kill_process(pid, Signal::CONT)?;
    Ok((used - first) / (then - began).as_secs_f64())
}

/// Of all its threads. `/proc/PID/stat` counts in steps of 10 ms, which is too coarse.
fn cpu_seconds(child: &Child) -> io::Result<f64> {
    let mut nanos = 0;
    for thread in std::fs::read_dir(format!("/proc/{}/task", child.id()))? {
        let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
        let running = figures.split(' ').next().unwrap_or_default();
        nanos += running.parse::<u64>().map_err(io::Error::other)?;
    }
    Ok(nanos as f64 / 1e9)
}
