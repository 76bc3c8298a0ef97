//! [`Environment`]: real or virtual time, and with it waiting, threads and randomness.
#![allow(clippy::disallowed_methods, reason = "this is where the real clock is read")]
#![cfg_attr(not(feature = "testing"), allow(dead_code, reason = "only a world calls some of it"))]

use std::cell::RefCell;
use std::fmt::Debug;
use std::io;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, bounded};
use drumfire_proto::entropy::Entropy;
use drumfire_proto::time::Time;
use parking_lot::Mutex;

/// The clock, the threads and the randomness that a server or a client runs on. They are the system's,
/// unless it was made inside a `testing::World`.
///
/// Code that takes these from [`Monitor::environment`](crate::Monitor::environment), and not from the
/// standard library, runs unchanged in a test's virtual time.
#[derive(Clone, Debug, Default)]
pub struct Environment(Option<Arc<VirtualTime>>);

#[derive(Debug)]
struct VirtualTime {
    origin: Instant,
    wall_clock_origin: SystemTime,
    nanos: AtomicU64,
    entropy: Mutex<Entropy>,
}

/// It is asked on whichever thread is moving time on, so it must not wait.
pub(crate) type Condition = Box<dyn Fn() -> bool + Send>;

/// Runs the threads of one virtual environment in turn.
pub(crate) trait Scheduler: Debug + Send + Sync {
    fn environment(&self) -> &Environment;

    /// Lets other threads and the network run, until the condition holds or the time has passed.
    fn wait(&self, timeout: Duration, until: Option<Condition>);

    fn spawn(&self, body: Box<dyn FnOnce() + Send>);
}

thread_local! {
    // With no destructor, nothing of ours is left to run when a thread outlives the C library.
    static SCHEDULER: ManuallyDrop<RefCell<Option<Arc<dyn Scheduler>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// Puts this thread on virtual time, or back on real time.
pub(crate) fn set_scheduler(scheduler: Option<Arc<dyn Scheduler>>) {
    SCHEDULER.with(|current| current.replace(scheduler));
}

impl Environment {
    /// The one that a server or a client would get if this thread made it now.
    pub fn current() -> Environment {
        let scheduler = SCHEDULER.with(|current| current.borrow().clone());
        scheduler.map(|scheduler| scheduler.environment().clone()).unwrap_or_default()
    }

    /// Its time stands still until it is [advanced](Self::advance_to).
    pub(crate) fn from_seed(seed: u64) -> Environment {
        let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Environment(Some(Arc::new(VirtualTime {
            origin: Instant::now(),
            // A whole second, so that tickets and bans expire at the same point of every replay.
            wall_clock_origin: SystemTime::UNIX_EPOCH + Duration::from_secs(today.as_secs()),
            nanos: AtomicU64::new(0),
            entropy: Mutex::new(Entropy::Seeded(fastrand::Rng::with_seed(seed))),
        })))
    }

    pub(crate) fn advance_to(&self, time: Time) {
        self.0.iter().for_each(|virtual_time| _ = virtual_time.nanos.fetch_max(time.0, Relaxed));
    }

    /// Whether time passes only while everything waits.
    pub fn is_virtual(&self) -> bool {
        self.0.is_some()
    }

    /// The monotonic clock.
    #[inline]
    pub fn now(&self) -> Instant {
        self.0.as_ref().map_or_else(Instant::now, |time| time.origin + time.elapsed())
    }

    /// The wall clock.
    pub fn system_time(&self) -> SystemTime {
        self.0.as_ref().map_or_else(SystemTime::now, |time| time.wall_clock_origin + time.elapsed())
    }

    /// Random bytes that are fit for keys. In virtual time they follow from the test's seed.
    pub fn random<const N: usize>(&self) -> [u8; N] {
        self.0.as_ref().map_or_else(|| Entropy::System.bytes(), |time| time.entropy.lock().bytes())
    }

    pub(crate) fn entropy(&self) -> Entropy {
        self.0.as_ref().map_or(Entropy::System, |time| time.entropy.lock().fork())
    }

    /// Lets so much time pass.
    pub fn sleep(&self, duration: Duration) {
        match self.scheduler() {
            Some(scheduler) => scheduler.wait(duration, None),
            None => std::thread::sleep(duration),
        }
    }

    /// Starts a named thread.
    pub fn spawn<T: Send + 'static>(
        &self,
        name: &str,
        body: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<Thread<T>> {
        let Some(scheduler) = self.scheduler() else {
            let handle = std::thread::Builder::new().name(name.into()).spawn(body)?;
            return Ok(Thread(Running::Real(handle)));
        };
        let (done, result) = bounded(1);
        scheduler.spawn(Box::new(move || _ = done.send(body())));
        Ok(Thread(Running::Virtual(result, self.clone())))
    }

    /// Whether time passes while this thread waits. It does not in a simulation that is stepped by hand,
    /// or once a world has ended.
    pub(crate) fn can_wait(&self) -> bool {
        !self.is_virtual() || self.scheduler().is_some()
    }

    /// In virtual time nothing wakes a thread, so it says what it waits for.
    pub(crate) fn wait_until(&self, timeout: Duration, until: impl Fn() -> bool + Send + 'static) {
        if let Some(scheduler) = self.scheduler() {
            scheduler.wait(timeout, Some(Box::new(until)));
        }
    }

    /// This thread's, if it belongs to this environment.
    fn scheduler(&self) -> Option<Arc<dyn Scheduler>> {
        let ours = self.0.as_ref()?;
        let scheduler = SCHEDULER.with(|current| current.borrow().clone())?;
        Arc::ptr_eq(ours, scheduler.environment().0.as_ref()?).then_some(scheduler)
    }
}

impl VirtualTime {
    fn elapsed(&self) -> Duration {
        Duration::from_nanos(self.nanos.load(Relaxed))
    }
}

/// A thread that an [`Environment`] has started.
#[derive(Debug)]
pub struct Thread<T>(Running<T>);

#[derive(Debug)]
enum Running<T> {
    Real(JoinHandle<T>),
    Virtual(Receiver<T>, Environment),
}

impl<T: Send + 'static> Thread<T> {
    /// Whether it has returned or panicked.
    pub fn is_finished(&self) -> bool {
        match &self.0 {
            Running::Real(thread) => thread.is_finished(),
            Running::Virtual(result, _) => !result.is_empty(),
        }
    }

    /// Waits for its result. There is none if it panicked, or its world ended first.
    pub fn join(self) -> Option<T> {
        match self.0 {
            Running::Real(thread) => thread.join().ok(),
            Running::Virtual(result, environment) => {
                let awaited = result.clone();
                environment.wait_until(Duration::MAX, move || !awaited.is_empty());
                result.try_recv().ok()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn virtual_seconds_turn_at_the_same_moments_in_every_run() {
        let start = Environment::from_seed(1).system_time().duration_since(SystemTime::UNIX_EPOCH);
        assert_eq!(start.unwrap().subsec_nanos(), 0);
    }
}
