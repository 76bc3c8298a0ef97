//! Waking a thread. A wake-up that comes before the wait is remembered, by `crossbeam`'s parker or
//! by the kernel, so none is lost.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crossbeam_utils::sync::{Parker, Unparker};
use drumfire_udp::{Interest, Socket, SocketPoller};

#[derive(Clone, Debug, Default)]
pub enum Waker {
    /// For a stage that is stepped anyway: one on the same thread.
    #[default]
    Silent,
    Parked(Unparker),
    /// For a simulated thread.
    #[cfg(feature = "simulator")]
    Flag(Arc<AtomicBool>),
    /// Weak, so that a handle which outlives the server keeps no descriptor open.
    Socket(Weak<SocketPoller>),
    /// From the stage before.
    Handoff(Arc<Handoff>),
    /// From elsewhere: while the stages are lent, it wakes their borrower.
    Lendable(Arc<Handoff>, Box<Waker>),
}

/// How a stage wakes the thread that it passes its datagrams to.
#[derive(Debug, Default)]
pub struct Handoff {
    /// Whether that thread has so little to do that the caller's runs its stages, after the step.
    pub inline: AtomicBool,
    /// Whether that is yet to be done.
    pub pending: AtomicBool,
    pub thread: Waker,
}

impl Waker {
    pub fn wake(&self) {
        match self {
            Waker::Silent => {}
            Waker::Handoff(handoff) if handoff.inline.load(Relaxed) => {
                handoff.pending.store(true, Release)
            }
            Waker::Lendable(handoff, borrower) if handoff.inline.load(Relaxed) => {
                if !handoff.pending.swap(true, Release) {
                    borrower.wake();
                }
            }
            Waker::Handoff(handoff) | Waker::Lendable(handoff, _) => handoff.thread.wake(),
            Waker::Parked(unparker) => unparker.unpark(),
            #[cfg(feature = "simulator")]
            Waker::Flag(woken) => woken.store(true, Relaxed),
            Waker::Socket(poller) => poller.upgrade().iter().for_each(|poller| poller.wake()),
        }
    }
}

/// Where a thread sleeps.
#[derive(Debug)]
pub enum ThreadParker {
    Parked(Parker),
    Socket(Arc<SocketPoller>, Arc<Socket>),
}

impl ThreadParker {
    pub fn waker(&self) -> Waker {
        match self {
            ThreadParker::Parked(parker) => Waker::Parked(parker.unparker().clone()),
            ThreadParker::Socket(poller, _) => Waker::Socket(Arc::downgrade(poller)),
        }
    }

    pub fn sleep(&self, timeout: Duration, on_datagram: bool) {
        match self {
            ThreadParker::Parked(parker) => parker.park_timeout(timeout),
            ThreadParker::Socket(poller, socket) => {
                poller.wait(on_datagram.then_some((&**socket, Interest::Read)), timeout)
            }
        }
    }
}
