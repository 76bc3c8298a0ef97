//! Stepping the stages of one thread, on that thread or on the one before it.
//!
//! Waking a thread costs as much as several datagrams. So while a thread has almost nothing to do,
//! whoever has work for it runs its stages instead, and it sleeps on. On a single CPU that is always
//! so, since the threads could only take turns.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use drumfire_proto::time::Time;

use super::Next;
use super::builder::ThreadStages;
use super::shared::ServerShared;
use crate::plan::{Machine, Plan, Role};

/// Even an idle thread steps this often, so that its silence means that it is stuck.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// A thread is lightly loaded while its stages work for under this part of the time.
const LIGHT_LOAD: u32 = 16;
const LOAD_PERIOD: Duration = Duration::from_millis(100);
/// After so many steps on another thread, the rest of the work is left to the stages' own.
const BORROWED_STEPS: usize = 4;

pub struct Runner {
    thread: usize,
    state: Mutex<State>,
    /// The threads that its stages pass datagrams to.
    downstream: Vec<usize>,
    /// Not if the thread spins, is pinned, or watches a socket. Nor if it is one of several shards,
    /// which could then hold up the others' datagrams.
    lends_stages: bool,
    single_cpu: bool,
}

struct State {
    stages: ThreadStages,
    /// When the stages' own thread wakes by itself.
    wakes_at: Time,
    period_began: Time,
    busy: Duration,
}

impl Runner {
    pub fn new(plan: &Plan, machine: &Machine, thread: usize, stages: ThreadStages) -> Runner {
        let own = &plan.threads[thread];
        let next_stages = own.roles.iter().flat_map(|role| match *role {
            Role::Receive(_) => (0..plan.shards).map(Role::Shard).collect(),
            Role::Shard(shard) => plan.senders_of(shard).into_iter().map(Role::Send).collect(),
            Role::Send(_) | Role::Control => Vec::new(),
        });
        let downstream = next_stages.map(|role| plan.thread_of(role)).filter(|it| *it != thread);
        let receives = own.roles.iter().any(|role| matches!(role, Role::Receive(_)));
        let one_of_several = plan.shards > 1 && matches!(own.roles[0], Role::Shard(_));
        let (wakes_at, period_began, busy) = Default::default();
        Runner {
            thread,
            state: Mutex::new(State { stages, wakes_at, period_began, busy }),
            downstream: downstream.collect(),
            lends_stages: !plan.spin && own.cpu.is_none() && !receives && !one_of_several,
            single_cpu: machine.cores.iter().flat_map(|core| &core.cpus).count() == 1,
        }
    }

    /// Whether a panic cut one of its steps short.
    pub fn has_failed(&self) -> bool {
        self.state.is_poisoned()
    }

    /// A step on the stages' own thread. Returns what to sleep for, and the time.
    pub fn step(&self, all: &[Runner], shared: &ServerShared) -> (Next, Time) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let (next, now) = self.step_stages(&mut state, all, shared);
        state.wakes_at = next.at.min(now + HEARTBEAT);
        (Next { at: state.wakes_at, ..next }, now)
    }

    fn step_stages(
        &self,
        state: &mut State,
        all: &[Runner],
        shared: &ServerShared,
    ) -> (Next, Time) {
        let (mut next, mut now) = (Next::IDLE, shared.clock.now());
        for (stage, metrics) in &mut state.stages {
            next = next.or(stage.step());
            let began = std::mem::replace(&mut now, shared.clock.now());
            metrics.stepped(began, now);
            state.busy += now - began;
        }
        let (elapsed, allowed) = (now - state.period_began, LOAD_PERIOD / LIGHT_LOAD);
        if self.lends_stages && (elapsed >= LOAD_PERIOD || state.busy > allowed) {
            let light = std::mem::take(&mut state.busy) * LIGHT_LOAD < elapsed;
            shared.handoffs[self.thread].inline.store(light || self.single_cpu, Relaxed);
            state.period_began = now;
        }
        for thread in &self.downstream {
            let pending = &shared.handoffs[*thread].pending;
            if pending.load(Relaxed) && pending.swap(false, Acquire) {
                all[*thread].step_borrowed(all, shared);
                now = shared.clock.now();
            }
        }
        (next, now)
    }

    fn step_borrowed(&self, all: &[Runner], shared: &ServerShared) {
        let on_time = self.state.try_lock().is_ok_and(|mut state| {
            let mut steps = (0..BORROWED_STEPS).map(|_| self.step_stages(&mut state, all, shared));
            let rested = steps.find(|(next, now)| next.at > *now);
            rested.is_some_and(|(next, _)| next.at >= state.wakes_at)
        });
        if !on_time {
            shared.handoffs[self.thread].thread.wake();
        }
    }
}
