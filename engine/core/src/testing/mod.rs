//! Tests of a game in virtual time, on modelled links. `docs/guide/testing-a-game.md` is the guide.
//!
//! A [`Server`](crate::Server), [`Client`](crate::Client) or [`Ticker`](crate::Ticker) that is made in a
//! [`World`] uses its clock and network, so a game's loops run unchanged. Keep each on the world's threads.
//! Time passes only while every thread of the world waits, and a run replays exactly from its seed.
//!
//! ```
//! use std::time::Duration;
//!
//! use drumfire::testing::World;
//! use drumfire::{Client, Config, Server};
//!
//! let world = World::new(1);
//! let _server = Server::bind("[::]:7777", Config::default())?;
//! let link = world.link("rtt=120ms,loss=3%");
//! let client = Client::connect("127.0.0.1:7777", Config::default())?;
//! link.set("loss=100%");
//! world.sleep(Duration::from_secs(15));
//! assert!(!client.is_connected());
//! # Ok::<(), drumfire::Error>(())
//! ```

mod turns;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::bounded;
use parking_lot::Mutex;

use self::turns::Member;
use crate::environment::{Environment, Scheduler, Thread};
use crate::simulator::network::{Fate, parse_path};

const TIME_LIMIT: Duration = Duration::from_secs(3600);

/// A virtual clock and network, for the thread that made it and those that it
/// [`spawn`](Self::spawn)s. No socket is opened, and a server is known by its port alone.
///
/// A panic on any of its threads fails the test. Dropping it unwinds those that are still running,
/// so a server's loop need not end.
#[derive(Debug)]
pub struct World {
    seed: u64,
    root: Member,
    fingerprint: Arc<Mutex<DefaultHasher>>,
    /// It changes the thread that made it, so it must stay there.
    _not_send: PhantomData<*const ()>,
}

impl World {
    /// Puts this thread on virtual time.
    ///
    /// # Panics
    /// If it is already in a world.
    #[must_use = "the world ends when this is dropped"]
    #[track_caller]
    pub fn new(seed: u64) -> World {
        assert!(!Environment::current().is_virtual(), "this thread is already in a world");
        let root = Member::root(seed, TIME_LIMIT);
        let fingerprint = Arc::<Mutex<DefaultHasher>>::default();
        let hasher = fingerprint.clone();
        root.state.lock().simulator.network.tap = Some(Box::new(move |sent| {
            (sent.at, sent.address, sent.datagram).hash(&mut *hasher.lock());
            Fate::Pass
        }));
        root.enter();
        World { seed, root, fingerprint, _not_send: PhantomData }
    }

    /// Runs a server's or a client's loop on a thread of the world, and returns when that first waits.
    pub fn spawn<T: Send + 'static>(&self, body: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        let (started, start) = bounded(1);
        let thread = self.root.environment().spawn("", move || {
            _ = started.send(());
            body()
        });
        self.root.wait(Duration::MAX, Some(Box::new(move || !start.is_empty())));
        Task(thread.expect("a world's threads start without the system's say"))
    }

    /// Gives each client that this thread connects or spawns from now on a link of its own like this
    /// one, as in `lte` or `rtt=120ms,loss=3%`. Before the first call, links are perfect.
    ///
    /// # Panics
    /// If the text does not describe a link.
    #[track_caller]
    pub fn link(&self, spec: &str) -> Link {
        let (spec, number) = (parse_path(spec), self.root.state.lock().links.len());
        self.root.state.lock().links.push((spec, Vec::new()));
        self.root.use_link(number);
        Link { world: self.root.clone(), number }
    }

    /// Lets so much time pass for the others.
    pub fn sleep(&self, duration: Duration) {
        self.root.wait(duration, None);
    }

    /// The time since the world began.
    pub fn elapsed(&self) -> Duration {
        self.root.state.lock().simulator.elapsed()
    }

    /// The present, on the clock that [`Event::Message`](crate::Event::Message) gives arrivals by.
    pub fn now(&self) -> Instant {
        self.root.environment().now()
    }

    /// A test that is still waiting when this much time has passed fails. It is an hour unless set.
    pub fn set_time_limit(&self, limit: Duration) {
        self.root.state.lock().time_limit = limit;
    }

    /// A hash of every datagram so far and when it was sent. Two runs of one build with one seed
    /// have the same, unless the game itself varies.
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint.lock().finish()
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let (elapsed, failure) = (self.elapsed(), self.root.end());
        self.root.leave();
        if std::thread::panicking() {
            eprintln!("the world had the seed {}, and had run for {elapsed:?}", self.seed);
        } else if let Some(panic) = failure {
            std::panic::resume_unwind(panic);
        }
    }
}

/// A thread of a world. Dropping this lets it run on.
#[derive(Debug)]
pub struct Task<T>(Thread<T>);

impl<T: Send + 'static> Task<T> {
    /// Lets time pass until the thread has returned.
    ///
    /// # Panics
    /// If its world ended first.
    pub fn join(self) -> T {
        self.0.join().expect("the world ended before this thread did")
    }

    /// Whether the thread has returned.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

/// The links of the clients that connected under one call of [`World::link`].
#[derive(Clone, Debug)]
pub struct Link {
    world: Member,
    number: usize,
}

impl Link {
    /// Changes them from now on. `loss=100%` is an outage.
    ///
    /// # Panics
    /// If the text does not describe a link.
    #[track_caller]
    pub fn set(&self, spec: &str) {
        let (new, state) = (parse_path(spec), &mut *self.world.state.lock());
        let (spec, paths) = &mut state.links[self.number];
        paths.iter().for_each(|path| state.simulator.network.set_path(*path, new.clone()));
        *spec = new;
    }
}
