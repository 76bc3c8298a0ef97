//! Lets a world's threads run one at a time. A thread that begins to wait moves the clock on until
//! some thread can go on, and hands that one the turn, so their order depends on the seed alone.

use std::any::Any;
use std::fmt;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use drumfire_proto::link_model::PathSpec;
use drumfire_proto::time::Time;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::environment::{Condition, Environment, Scheduler, set_scheduler};
use crate::runtime::builder::ServerParts;
use crate::simulator::{ClientId, Fate, PathId, Simulator, Transit};
use crate::virtual_network::{self, SharedEndpoint, VirtualNetwork};
use crate::{Config, Error};

/// The thread that made the world.
const ROOT: usize = 0;

type SendTap = dyn FnMut(Transit<'_>) -> Fate + Send;
type Panic = Box<dyn Any + Send>;

/// Unwinds a thread that is still there when its world ends.
struct Ended;

/// One thread's handle on its world.
#[derive(Clone)]
pub struct Member {
    pub state: Arc<Mutex<State>>,
    environment: Environment,
    number: usize,
}

pub struct State {
    pub simulator: Simulator<Weak<dyn SharedEndpoint>, SendTap>,
    /// By the number of a world's link: what it is like, and the paths of the clients that have it.
    pub links: Vec<(PathSpec, Vec<PathId>)>,
    pub time_limit: Duration,
    threads: Vec<Thread>,
    /// Those of all but the root, with their numbers.
    handles: Vec<(usize, JoinHandle<()>)>,
    /// Whose turn it is.
    running: usize,
    ended: bool,
    /// The first panic of another thread, for the root to go on with.
    failure: Option<Panic>,
}

struct Thread {
    /// Until when, or for what. `None` while it runs, and once it is done.
    waiting: Option<(Time, Option<Condition>)>,
    turn: Arc<Condvar>,
    /// The link that its clients get.
    link: usize,
}

impl Member {
    pub fn root(seed: u64, time_limit: Duration) -> Member {
        let threads = vec![Thread { waiting: None, turn: Arc::default(), link: 0 }];
        let environment = Environment::from_seed(seed);
        let state = State {
            simulator: Simulator::new(environment.clone()),
            links: vec![Default::default()],
            time_limit,
            threads,
            handles: Vec::new(),
            running: ROOT,
            ended: false,
            failure: None,
        };
        Member { state: Arc::new(Mutex::new(state)), environment, number: ROOT }
    }

    /// Puts this thread in the world, until it [leaves](Self::leave).
    pub fn enter(&self) {
        let member = Arc::new(self.clone());
        set_scheduler(Some(member.clone()));
        virtual_network::set_current(Some(member));
    }

    pub fn leave(&self) {
        set_scheduler(None);
        virtual_network::set_current(None);
    }

    pub fn use_link(&self, link: usize) {
        self.state.lock().threads[self.number].link = link;
    }

    /// A member for a new thread, which is ready to run and inherits this one's link.
    fn child(&self) -> Member {
        let mut state = self.state.lock();
        let (waiting, link) = (Some((Time::ZERO, None)), state.threads[self.number].link);
        state.threads.push(Thread { waiting, turn: Arc::default(), link });
        Member { number: state.threads.len() - 1, ..self.clone() }
    }

    /// The whole life of a child's thread.
    fn run(self, body: impl FnOnce()) {
        self.enter();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            self.go_on(self.await_turn(self.state.lock()));
            body();
            let mut state = self.state.lock();
            if state.ended { state.give_turn(ROOT) } else { state.pass_turn(self.number) }
        }));
        self.leave();
        // Only a thread that has unwound still has the turn. Any other must leave the state alone.
        if let Err(panic) = outcome {
            let mut state = self.state.lock();
            if !panic.is::<Ended>() {
                state.failure.get_or_insert(panic);
            }
            state.ended = true;
            state.give_turn(ROOT);
        }
    }

    /// Unwinds the other threads one by one, and returns a panic that the root has not yet had.
    pub fn end(&self) -> Option<Panic> {
        self.state.lock().ended = true;
        let handles = std::mem::take(&mut self.state.lock().handles);
        for (number, thread) in handles {
            self.state.lock().give_turn(number);
            // `run` has caught any panic.
            _ = thread.join();
        }
        self.state.lock().failure.take()
    }

    fn await_turn<'a>(&self, mut state: MutexGuard<'a, State>) -> MutexGuard<'a, State> {
        let turn = state.threads[self.number].turn.clone();
        turn.wait_while(&mut state, |state| state.running != self.number);
        state
    }

    /// Unwinds this thread if the world has ended, unless it is unwinding already.
    fn go_on(&self, mut state: MutexGuard<'_, State>) {
        if state.ended && !std::thread::panicking() {
            let panic = state.failure.take_if(|_| self.number == ROOT);
            drop(state);
            match panic {
                Some(panic) => resume_unwind(panic),
                None if self.number == ROOT => {
                    panic!("a panic, though caught, has ended the world")
                }
                None => resume_unwind(Box::new(Ended)),
            }
        }
    }
}

impl State {
    /// Threads that can go on at one instant take turns in the order of their starts, from `after`.
    fn pass_turn(&mut self, after: usize) {
        while !self.ended {
            let (mut next, now, count) =
                (self.simulator.settle(), self.simulator.clock.now(), self.threads.len());
            for number in (1..=count).map(|offset| (after + offset) % count) {
                let Some((until, condition)) = &self.threads[number].waiting else { continue };
                if *until <= now || condition.as_ref().is_some_and(|holds| holds()) {
                    return self.give_turn(number);
                }
                next = next.min(*until);
            }
            if next - Time::ZERO > self.time_limit {
                let message = format!(
                    "the world is still waiting after its time limit of {:?}",
                    self.time_limit
                );
                eprintln!("{message}");
                self.failure = Some(Box::new(message));
                self.ended = true;
                return self.give_turn(ROOT);
            }
            self.simulator.clock.environment.advance_to(next);
        }
    }

    fn give_turn(&mut self, number: usize) {
        self.running = number;
        self.threads[number].waiting = None;
        self.threads[number].turn.notify_one();
    }
}

impl Scheduler for Member {
    fn environment(&self) -> &Environment {
        &self.environment
    }

    fn wait(&self, timeout: Duration, until: Option<Condition>) {
        let mut state = self.state.lock();
        let now = state.simulator.clock.now();
        // A thread that has panicked ends the test, and its destructors must not wait for others.
        state.ended |= std::thread::panicking();
        if state.ended {
            // Nothing runs any more, but a destructor's loop still has to see its time run out.
            self.environment.advance_to(now + Duration::from_secs(60));
        } else {
            state.threads[self.number].waiting = Some((now + timeout, until));
            state.pass_turn(self.number);
            state = self.await_turn(state);
        }
        self.go_on(state);
    }

    fn spawn(&self, body: Box<dyn FnOnce() + Send>) {
        let member = self.child();
        let handle = (member.number, std::thread::spawn(move || member.run(body)));
        self.state.lock().handles.push(handle);
    }
}

impl VirtualNetwork for Member {
    fn listen(&self, at: SocketAddr, config: &Config) -> Result<(ServerParts, SocketAddr), Error> {
        self.state.lock().simulator.listen(at, config)
    }

    fn attach(&self, client: Weak<dyn SharedEndpoint>, server: SocketAddr) -> usize {
        let State { simulator, links, threads, .. } = &mut *self.state.lock();
        let (spec, paths) = &mut links[threads[self.number].link];
        let path = simulator.network.add_parsed_path(spec.clone());
        paths.push(path);
        simulator.attach(client, server.port(), path).0
    }

    fn wake(&self, client: usize) {
        self.state.lock().simulator.client(ClientId(client));
    }
}

impl fmt::Debug for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Member").field("number", &self.number).finish_non_exhaustive()
    }
}
