//! The threads that step the stages.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use drumfire_udp::ask_for_slices;

use super::builder::ThreadStages;
pub use super::runner::HEARTBEAT;
use super::runner::Runner;
use super::shared::ServerShared;
use super::waker::ThreadParker;
use crate::plan::{CpuLocks, Machine, Plan, Role};

/// Where threads share a core, this lets the others cut into a send stage's long flush.
const SLICE: Duration = Duration::from_micros(200);

/// Dropping it stops every thread and waits for them.
#[derive(Debug)]
pub struct Threads {
    shared: Arc<ServerShared>,
    handles: Vec<JoinHandle<()>>,
    /// Held until the threads have stopped.
    _cpu_locks: CpuLocks,
}

impl Threads {
    pub fn spawn(
        shared: &Arc<ServerShared>,
        plan: &Plan,
        machine: &Machine,
        thread_stages: Vec<ThreadStages>,
        parkers: Vec<ThreadParker>,
        cpu_locks: CpuLocks,
    ) -> io::Result<Threads> {
        let mut threads =
            Threads { shared: shared.clone(), handles: Vec::new(), _cpu_locks: cpu_locks };
        let single_cpu = machine.cores.iter().flat_map(|core| &core.cpus).count() == 1;
        let runners = Runner::all(plan, single_cpu, thread_stages);
        for (index, (thread, parker)) in plan.threads.iter().cloned().zip(parkers).enumerate() {
            let (shared, runners, spin) =
                (shared.clone(), runners.clone(), plan.spin && thread.is_hot());
            let names: Vec<_> = plan.threads.iter().map(|thread| thread.name.clone()).collect();
            let builder = std::thread::Builder::new().name(thread.name.clone());
            threads.handles.push(builder.spawn(move || {
                if let Some(id) = thread.cpu
                    && !core_affinity::set_for_current(core_affinity::CoreId { id })
                {
                    tracing::warn!(thread = thread.name, cpu = id, "could not pin the thread");
                }
                if !thread.roles.iter().any(|role| matches!(role, Role::Send(_))) {
                    ask_for_slices(SLICE);
                }
                if let Err(panic) =
                    catch_unwind(AssertUnwindSafe(|| run(&shared, &runners, index, &parker, spin)))
                {
                    // The stage that failed may be one that this thread ran for a later one.
                    let failed = runners.iter().rposition(Runner::has_failed).unwrap_or(index);
                    shared.fail(&names[failed], panic_message(&*panic));
                }
            })?);
        }
        Ok(threads)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.shared.stop();
        // A panic has already been caught and recorded.
        self.handles.drain(..).for_each(|handle| _ = handle.join());
    }
}

fn run(shared: &ServerShared, all: &[Runner], own: usize, parker: &ThreadParker, spin: bool) {
    while !shared.is_stopped() {
        let (next, now) = all[own].step(all, shared);
        if spin {
            std::hint::spin_loop();
        } else if next.at > now {
            parker.sleep(next.at - now, next.on_datagram);
        }
    }
}

pub fn panic_message(panic: &(dyn Any + Send)) -> String {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    let text = owned.or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("a panic without a message").to_owned()
}
