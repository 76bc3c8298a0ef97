//! The relay. The caller's thread finds a room for each join in the directory, and moves the player
//! to the worker that owns it. So a room has one owner, and its messages take no lock.

mod admission;
mod config;
mod counts;
mod delivery;
mod directory;
mod group_routes;
mod guesses;
mod handle;
mod hooks;
mod joins;
mod mailbox;
mod metrics;
mod room;
mod shared;
mod store;
mod work;
mod worker;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use drumfire_core::{Error, InboxId, Server, Thread};

pub use self::config::RelayConfig;
pub use self::handle::{RelayHandle, RoomStatus};
pub use self::hooks::{Origin, RelayHooks};
use self::joins::Joins;
use self::mailbox::Mailbox;
use self::shared::Shared;
use self::worker::Worker;

/// As it ends, the relay waits so many times `connection.close_deadline` for members who make progress.
const FINISH_DEADLINES: u32 = 12;

/// Runs game `rooms` on a server.
///
/// ```no_run
/// use std::time::Duration;
///
/// use drumfire::rooms::{Relay, RelayConfig};
/// use drumfire::{Config, Server};
///
/// let rooms = RelayConfig::default();
/// let mut server = Server::bind("[::]:7777", rooms.apply(Config::default()))?;
/// let mut relay = Relay::start(&mut server, rooms)?;
/// while !server.monitor().is_draining() {
///     relay.step(&mut server, Duration::from_millis(250))?;
/// }
/// relay.finish(&mut server)?;
/// # Ok::<(), drumfire::Error>(())
/// ```
#[derive(Debug)]
pub struct Relay {
    shared: Arc<Shared>,
    threads: Vec<(InboxId, Thread<Result<(), Error>>)>,
    /// The one worker of a relay without threads.
    local: Option<Worker>,
    joins: Joins,
}

impl Relay {
    /// Starts the workers. The server's settings must have been through [`RelayConfig::apply`].
    pub fn start(server: &mut Server, config: RelayConfig) -> Result<Relay, Error> {
        let inboxes: Vec<_> = (0..config.workers).map(|_| server.new_inbox()).collect();
        let own = inboxes.is_empty().then(|| server.inbox_id());
        let ids = inboxes.iter().map(|inbox| inbox.id()).chain(own);
        let shared =
            Arc::new(Shared::new(config, server.monitor(), ids.map(Mailbox::new).collect()));
        let local =
            inboxes.is_empty().then(|| Worker::new(0, server.sender().clone(), shared.clone()));
        let mut relay =
            Relay { joins: Joins::new(shared.clone()), shared, threads: Vec::new(), local };
        for (number, inbox) in inboxes.into_iter().enumerate() {
            let (id, worker) =
                (inbox.id(), Worker::new(number, inbox.sender(), relay.shared.clone()));
            let environment = relay.shared.monitor.environment();
            let thread =
                environment.spawn(&format!("rooms-{number}"), move || worker.run(inbox))?;
            relay.threads.push((id, thread));
        }
        Ok(relay)
    }

    /// A view of the relay for other threads.
    pub fn handle(&self) -> RelayHandle {
        RelayHandle(self.shared.clone())
    }

    /// Answers those who ask to join, after waiting up to `timeout` for any. It reads the server's
    /// own inbox. It fails if one of the relay's or the engine's threads has.
    pub fn step(&mut self, server: &mut Server, timeout: Duration) -> Result<(), Error> {
        self.check_threads()?;
        let timeout = self.local.as_ref().map_or(timeout, |worker| worker.max_sleep().min(timeout));
        let frame = server.wait(timeout.min(self.joins.max_sleep()))?;
        self.joins.take(&frame, server.sender());
        server.flush();
        self.local.iter_mut().for_each(|worker| worker.take(&frame));
        Ok(())
    }

    /// Takes no more messages, and passes on all that it has confirmed. A member who takes none
    /// of theirs for `connection.close_deadline` is closed as too slow. Drop the server next.
    pub fn finish(mut self, server: &mut Server) -> Result<(), Error> {
        server.stop_receiving();
        self.finish_within(FINISH_DEADLINES);
        if self.local.is_some() {
            self.step(server, Duration::ZERO)?;
        }
        while self.local.as_mut().is_some_and(|worker| !worker.finish()) {
            self.step(server, Duration::MAX)?;
        }
        Ok(())
    }

    fn finish_within(&self, close_deadlines: u32) {
        let limit = self.shared.limits.close_deadline * close_deadlines;
        let _ = self.shared.finish_by.set(self.shared.now() + limit);
    }

    /// A worker never ends by itself, and without it some rooms could not be joined.
    fn check_threads(&mut self) -> Result<(), Error> {
        let Some(ended) = self.threads.iter().position(|(_, thread)| thread.is_finished()) else {
            return Ok(());
        };
        let failure = self.threads.swap_remove(ended).1.join().and_then(Result::err);
        Err(failure.unwrap_or_else(|| io::Error::other("a thread of the relay failed").into()))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.finish_within(1);
        self.threads.iter().for_each(|(inbox, _)| inbox.wake());
        // A worker that failed this late has printed its panic, and its players are closed anyway.
        self.threads.drain(..).for_each(|(_, thread)| drop(thread.join()));
        self.shared.directory.lock().clear();
    }
}
