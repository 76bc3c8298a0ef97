//! Game `rooms`: a relay. The main thread reads each request and moves the player to the worker
//! thread that their room's name picks, so a room has one owner and needs no lock.

mod room;
mod worker;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;
use std::time::Duration;

use drumfire::internals::rooms::Application;
use drumfire::internals::settings::{Size, Syntax};
use drumfire::rooms::Dismissal;
use drumfire::{Channel, ChannelSpec, Config, Delivery, Error, Event, InboxId, Join, Server};

use self::worker::Worker;
use super::{Game, IDLE_WAIT};
use crate::settings::{Program, Settings};

const RELIABLE_CHANNELS: [(Channel, Delivery); 3] = [
    (Channel::RELIABLE, Delivery::Reliable),
    (Channel::ORDERED, Delivery::ReliableOrdered),
    (Channel::LATEST, Delivery::ReliableLatest),
];

/// Dropping it has each worker pass on what has arrived, and then close its players.
#[derive(Debug)]
pub struct Relay {
    shared: Arc<Shared>,
    workers: Vec<(InboxId, JoinHandle<Result<(), Error>>)>,
    /// Keyed at random, so that nobody can pick names that crowd one worker.
    spread: RandomState,
}

/// What all the workers go by.
#[derive(Debug)]
struct Shared {
    capacity: u16,
    max_rooms: usize,
    gather: Duration,
    backlog: usize,
    /// The reliable bytes for all members together at which the slowest have to go.
    pressure: usize,
    rooms: AtomicUsize,
    stopping: AtomicBool,
}

impl Relay {
    /// Vetting lets a player be moved before their first message.
    pub fn configure(config: Config, program: &Program) -> Config {
        RELIABLE_CHANNELS.into_iter().fold(config.with_vetting(), |config, (channel, delivery)| {
            config.with_channel(channel, ChannelSpec::new(delivery).budget(program.room_backlog))
        })
    }

    pub fn start(server: &Server, settings: &Settings) -> io::Result<Relay> {
        let program = &settings.program;
        let memory = settings.engine.get("limits.memory");
        let memory = memory.and_then(|text| Size(0, u64::MAX).parse(&text));
        let shared = Arc::new(Shared {
            capacity: program.room_capacity as u16,
            max_rooms: program.max_rooms,
            gather: program.room_gather,
            backlog: program.room_backlog,
            // Well before the engine begins to refuse reliable sends, at nine thirty-seconds.
            pressure: memory.expect("a setting reads back") / 5,
            rooms: AtomicUsize::new(0),
            stopping: AtomicBool::new(false),
        });
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let mut relay = Relay { shared, workers: Vec::new(), spread: RandomState::new() };
        for number in 0..program.room_workers.unwrap_or((cpus / 4).max(2)) {
            let inbox = server.new_inbox();
            let id = inbox.id();
            let worker = Worker::new(inbox.sender(), server.monitor(), relay.shared.clone());
            let thread = std::thread::Builder::new().name(format!("rooms-{number}"));
            relay.workers.push((id, thread.spawn(move || worker.run(inbox))?));
        }
        Ok(relay)
    }

    /// A worker never ends by itself, and without it some rooms could not be joined.
    fn check_workers(&mut self) -> Result<(), Error> {
        let Some(ended) = self.workers.iter().position(|(_, thread)| thread.is_finished()) else {
            return Ok(());
        };
        let failure = self.workers.swap_remove(ended).1.join().ok().and_then(Result::err);
        Err(failure.unwrap_or_else(|| io::Error::other("a thread of the relay failed").into()))
    }
}

impl Game for Relay {
    fn step(&mut self, server: &mut Server) -> Result<(), Error> {
        self.check_workers()?;
        for event in &server.wait(IDLE_WAIT)? {
            let Event::Joining { player, join, .. } = event else { continue };
            match application(join) {
                Ok(Application { room, .. }) => {
                    let worker = self.spread.hash_one(room) as usize % self.workers.len();
                    server.sender().move_to(player, &self.workers[worker].0);
                    server.sender().accept(player);
                }
                Err(cause) => server.sender().reject(player, cause.code(), &cause.to_string()),
            }
        }
        server.flush();
        Ok(())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.stopping.store(true, Relaxed);
        self.workers.iter().for_each(|(inbox, _)| inbox.wake());
        // A worker that failed this late has printed its panic, and its players are closed anyway.
        self.workers.drain(..).for_each(|(_, thread)| drop(thread.join()));
    }
}

/// What a player asks for, as far as their ticket allows it.
fn application(join: &Join) -> Result<Application<'_>, Dismissal> {
    let asked = Application::decode(join.data()).ok_or(Dismissal::BadRequest)?;
    match join.ticket().and_then(|ticket| ticket.room()) {
        None => Ok(asked),
        // The first to arrive must not be able to shut out the rest of their match.
        Some(room) if asked.room.is_empty() || asked.room == room => {
            Ok(Application { room, capacity: 0, ..asked })
        }
        Some(_) => Err(Dismissal::WrongRoom),
    }
}
