//! Stepping the stages of one thread, on that thread or on the one before it.
//!
//! Waking a thread costs as much as several datagrams. So while a thread has almost nothing to do,
//! whoever has work for it runs its stages instead, and it sleeps on. On a single CPU that is always
//! so, since the threads could only take turns.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use drumfire_proto::time::Time;

use super::Next;
use super::builder::ThreadStages;
use super::shared::ServerShared;
use crate::plan::{Plan, Role};

/// Even an idle thread steps this often, so that its silence means that it is stuck.
pub const HEARTBEAT: Duration = Duration::from_secs(1);
/// A thread is lightly loaded while its stages work for under this part of the time.
const LIGHT_LOAD: u32 = 16;
const LOAD_PERIOD: Duration = Duration::from_millis(100);

pub struct Runner {
    thread: usize,
    state: Mutex<State>,
    /// By when a thread that borrowed the stages will step them again, or wake their own.
    borrower_due: AtomicU64,
    /// Not if the thread spins, is pinned, or watches a socket. Nor if it is one of several shards,
    /// which could then hold up the others' datagrams.
    lends_stages: bool,
    single_cpu: bool,
}

struct State {
    stages: ThreadStages,
    /// The threads that the stages pass datagrams to, and when each must next be stepped if this one
    /// has borrowed it.
    downstream: Vec<(usize, Time)>,
    period_began: Time,
    busy: Duration,
}

impl State {
    fn next(&self, now: Time) -> Next {
        self.stages.iter().fold(Next::IDLE, |next, (stage, _)| next.or(stage.next(now)))
    }
}

impl Runner {
    /// One for each of the plan's threads.
    pub fn all(plan: &Plan, single_cpu: bool, stages: Vec<ThreadStages>) -> Arc<[Runner]> {
        let new = |(thread, stages)| Runner::new(plan, single_cpu, thread, stages);
        stages.into_iter().enumerate().map(new).collect()
    }

    fn new(plan: &Plan, single_cpu: bool, thread: usize, stages: ThreadStages) -> Runner {
        let own = &plan.threads[thread];
        let next_stages = own.roles.iter().flat_map(|role| match *role {
            Role::Receive(_) => (0..plan.shards).map(Role::Shard).collect(),
            Role::Shard(shard) => plan.senders_of(shard).into_iter().map(Role::Send).collect(),
            Role::Send(_) | Role::Control => Vec::new(),
        });
        let downstream = next_stages.map(|role| plan.thread_of(role)).filter(|it| *it != thread);
        let receives = own.roles.iter().any(|role| matches!(role, Role::Receive(_)));
        let one_of_several = plan.shards > 1 && matches!(own.roles[0], Role::Shard(_));
        let downstream = downstream.map(|thread| (thread, Time::NEVER)).collect();
        let (period_began, busy) = Default::default();
        Runner {
            thread,
            state: Mutex::new(State { stages, downstream, period_began, busy }),
            borrower_due: AtomicU64::new(Time::NEVER.0),
            lends_stages: !plan.spin && own.cpu.is_none() && !receives && !one_of_several,
            single_cpu,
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
        let is_borrowed = Time(self.borrower_due.load(Relaxed)) <= next.at;
        let at = if is_borrowed { Time::NEVER } else { next.at };
        (Next { at: at.min(now + HEARTBEAT), ..next }, now)
    }

    fn step_stages(
        &self,
        state: &mut State,
        all: &[Runner],
        shared: &ServerShared,
    ) -> (Next, Time) {
        let mut now = shared.clock.now();
        for (stage, metrics) in &mut state.stages {
            stage.step();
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
        for (thread, due) in &mut state.downstream {
            let pending = &shared.handoffs[*thread].pending;
            if (pending.load(Relaxed) && pending.swap(false, Acquire)) || *due <= now {
                *due = all[*thread].step_borrowed(all, shared);
                now = shared.clock.now();
            }
        }
        state.stages.iter_mut().for_each(|(stage, _)| stage.prepare_to_sleep());
        let borrowed = state.downstream.iter().map(|(_, due)| Next::at(*due));
        let next = borrowed.fold(state.next(now), Next::or);
        (next, now)
    }

    /// Returns when the caller must do so again.
    fn step_borrowed(&self, all: &[Runner], shared: &ServerShared) -> Time {
        let handoff = &shared.handoffs[self.thread];
        if handoff.inline.load(Relaxed)
            && let Ok(mut state) = self.state.try_lock()
        {
            let due = self.step_stages(&mut state, all, shared).0.at;
            self.borrower_due.store(due.0, Relaxed);
            return due;
        }
        self.borrower_due.store(Time::NEVER.0, Relaxed);
        handoff.thread.wake();
        Time::NEVER
    }
}

/// For the simulator.
#[cfg(feature = "simulator")]
impl Runner {
    /// What the stages would answer now, whatever their thread sleeps for.
    pub fn next(&self, now: Time) -> Next {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).next(now)
    }

    /// Steps take no virtual time, so this is how a thread comes to count as busy.
    pub fn keep_busy(&self) {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).busy = LOAD_PERIOD;
    }
}
