//! A simulated server's threads. Each runs its real [`Runner`], and only when it was woken or is due,
//! so that a missing wake-up fails a test and does not merely delay a real server.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::time::{Time, nanos};

use crate::plan::{Plan, Role, ThreadPlan};
use crate::runtime::Next;
use crate::runtime::builder::ThreadStages;
use crate::runtime::runner::Runner;
use crate::runtime::shared::ServerShared;

/// Threads are idle and busy by turns of this length, so that they lend their stages and take them back.
const LOAD_PHASE: Duration = Duration::from_millis(730);

pub(crate) struct SimulatedThreads {
    runners: Arc<[Runner]>,
    threads: Vec<Sleeper>,
    /// The thread whose wake-ups are lost on purpose.
    pub deaf: Option<String>,
    pub steps: u64,
}

struct Sleeper {
    plan: ThreadPlan,
    woken: Arc<AtomicBool>,
    next: Next,
}

impl Sleeper {
    fn is_due(&self, next: Next, has_unread: &impl Fn(usize) -> bool, now: Time) -> bool {
        let has_datagram = matches!(self.plan.roles[0], Role::Receive(n) if has_unread(n));
        next.at <= now || (next.on_datagram && has_datagram)
    }
}

impl SimulatedThreads {
    pub fn new(plan: &Plan, stages: Vec<ThreadStages>, flags: Vec<Arc<AtomicBool>>) -> Self {
        let sleeper = |(plan, woken)| Sleeper { plan, woken, next: Next::NOW };
        let threads = plan.threads.iter().cloned().zip(flags).map(sleeper).collect();
        SimulatedThreads {
            runners: Runner::all(plan, false, stages),
            threads,
            deaf: None,
            steps: 0,
        }
    }

    /// Steps each thread that has reason to run, and returns when one next has, by the server's clock.
    /// `has_unread` says whether a receive stage's socket holds a datagram.
    pub fn step(
        &mut self,
        shared: &ServerShared,
        has_unread: impl Fn(usize) -> bool,
        controller_stalled: bool,
    ) -> Time {
        let now = shared.clock.now();
        let is_busy = (now.0 / nanos(LOAD_PHASE)) % 2 == 1;
        let running = self.threads.len() - usize::from(controller_stalled);
        let threads = &mut self.threads[..running];
        for (thread, runner) in threads.iter_mut().zip(&*self.runners) {
            let woken =
                thread.woken.swap(false, Relaxed) && self.deaf.as_ref() != Some(&thread.plan.name);
            if woken || thread.is_due(thread.next, &has_unread, now) {
                self.runners.iter().filter(|_| is_busy).for_each(Runner::keep_busy);
                self.steps += 1;
                thread.next = runner.step(&self.runners, shared).0;
            }
        }
        if threads.iter().any(|thread| {
            thread.woken.load(Relaxed) || thread.is_due(thread.next, &has_unread, now)
        }) {
            return now;
        }
        for (thread, runner) in threads.iter().zip(&*self.runners) {
            let has_work = thread.is_due(runner.next(now), &has_unread, now);
            assert!(
                !has_work,
                "a bug in drumfire: {} has work and was not woken",
                thread.plan.name
            );
        }
        threads.iter().map(|thread| thread.next.at).fold(Time::NEVER, Time::min)
    }
}
