//! The seam through which a thread runs on virtual time. Whatever in the API reads the clock, waits
//! or opens a socket asks here first. A thread has a [`Scheduler`] only inside a `testing::World`.
#![cfg_attr(not(feature = "testing"), allow(dead_code, reason = "only a world calls some of it"))]

use std::cell::RefCell;
use std::fmt::Debug;
use std::io;
use std::mem::ManuallyDrop;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, bounded};
use drumfire_proto::Config;
use drumfire_proto::entropy::Entropy;

use crate::error::Error;
use crate::runtime::builder::ServerParts;

/// Asked on whichever thread is moving time on, so it must not call the scheduler.
pub type Condition = Box<dyn Fn() -> bool + Send>;

/// One thread's view of a virtual clock and network.
pub trait Scheduler: Debug + Send + Sync {
    fn now(&self) -> Instant;

    /// Lets other threads and the network run, until the condition holds or the time has passed.
    fn wait(&self, timeout: Duration, until: Option<Condition>);

    /// Starts a server whose stages the scheduler steps, and returns its address.
    fn listen(&self, at: SocketAddr, config: &Config) -> Result<(ServerParts, SocketAddr), Error>;

    /// Starts a thread that has this scheduler's clock and network.
    fn spawn(&self, body: Box<dyn FnOnce() + Send>);

    fn entropy(&self) -> Entropy;

    /// Carries a client's datagrams from now on, and returns its number.
    fn attach(&self, client: Weak<dyn Endpoint>, server: SocketAddr) -> usize;

    /// The game has acted on this client, which may now have something to send.
    fn wake(&self, client: usize);
}

/// A client, as the network sees it.
pub trait Endpoint: Send + Sync {
    fn receive(&self, datagram: &mut [u8], now: Instant);

    /// Passes on all that is due, and returns when there will be more.
    fn transmit(&self, now: Instant, send: &mut dyn FnMut(&[u8])) -> Option<Instant>;
}

thread_local! {
    // With no destructor, nothing of ours is left to run when a thread outlives the C library.
    static CURRENT: ManuallyDrop<RefCell<Option<Arc<dyn Scheduler>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

/// This thread's scheduler, if it is on virtual time.
pub fn current() -> Option<Arc<dyn Scheduler>> {
    CURRENT.with(|current| current.borrow().clone())
}

/// Puts this thread on virtual time, or back on real time.
pub fn set_current(scheduler: Option<Arc<dyn Scheduler>>) {
    CURRENT.with(|current| current.replace(scheduler));
}

pub fn now() -> Instant {
    current().map_or_else(Instant::now, |scheduler| scheduler.now())
}

pub fn sleep(duration: Duration) {
    match current() {
        Some(scheduler) => scheduler.wait(duration, None),
        None => std::thread::sleep(duration),
    }
}

pub fn entropy() -> Entropy {
    current().map_or(Entropy::System, |scheduler| scheduler.entropy())
}

/// A thread on the time of the one that started it.
#[derive(Debug)]
pub enum Thread<T> {
    Real(JoinHandle<T>),
    Virtual(Receiver<T>),
}

impl<T: Send + 'static> Thread<T> {
    pub fn spawn(name: String, body: impl FnOnce() -> T + Send + 'static) -> io::Result<Thread<T>> {
        let Some(scheduler) = current() else {
            return std::thread::Builder::new().name(name).spawn(body).map(Thread::Real);
        };
        let (done, result) = bounded(1);
        scheduler.spawn(Box::new(move || _ = done.send(body())));
        Ok(Thread::Virtual(result))
    }

    pub fn is_finished(&self) -> bool {
        match self {
            Thread::Real(thread) => thread.is_finished(),
            Thread::Virtual(result) => !result.is_empty(),
        }
    }

    /// `None` if the thread panicked, or its world ended first.
    pub fn join(self) -> Option<T> {
        match self {
            Thread::Real(thread) => thread.join().ok(),
            Thread::Virtual(result) => {
                if let Some(scheduler) = current() {
                    let result = result.clone();
                    scheduler.wait(Duration::MAX, Some(Box::new(move || !result.is_empty())));
                }
                result.try_recv().ok()
            }
        }
    }
}
