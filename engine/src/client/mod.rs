//! The client, as the game's loop sees it.

mod dialing;
mod driver;
mod paths;
mod threaded;
mod threadless;

use std::net::ToSocketAddrs;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use drumfire_proto::endpoint::POLL_INTERVAL;

use self::dialing::{Dialing, dial};
use self::driver::Driver;
pub use self::threadless::ThreadlessClient;
use crate::address::resolve;
use crate::{
    Channel, Config, Error, Event, Frame, LinkStats, Message, Reason, SendError, virtual_time,
};

/// A connection to a server. It has a network thread of its own, so a game that is busy loading a
/// level is not timed out. Its first event is `Connected`. If the system takes its socket away, or
/// the player changes network, it carries the connection on through a new socket and any of the
/// server's addresses.
///
/// Dropping it closes the connection with [`Reason::Shutdown`], and waits while its reliable data
/// keeps arriving. If it had reliable messages that were not polled, the server is told so.
#[derive(Debug)]
pub struct Client {
    /// Idle while there is a dial.
    driver: Driver,
    dialing: Option<Dialing>,
}

impl Client {
    /// Connects, and returns once the server has let the player in. If a name has several addresses,
    /// the first to answer is used.
    pub fn connect(server: impl ToSocketAddrs, config: Config) -> Result<Client, Error> {
        let (address, driver) = if let Some(scheduler) = virtual_time::current() {
            let address = resolve(server)?[0];
            (address, Driver::on_virtual_time(scheduler, address, &config)?)
        } else {
            let threaded = dial(server, &config, &AtomicBool::new(false))?;
            (threaded.server(), Driver::Thread(threaded))
        };
        let mut client = Client { driver, dialing: None };
        client.driver.wait_for_events(Duration::MAX);
        if client.driver.with(|client| client.endpoint.connection.was_welcomed()) {
            return Ok(client);
        }
        let reason = client.poll()?.iter().find_map(|event| match event {
            Event::Disconnected { reason, .. } => Some(reason.clone()),
            _ => None,
        });
        Err(Error::Connect { address, reason: reason.unwrap_or(Reason::Unreachable) })
    }

    /// Like [`connect`](Self::connect), but returns at once, even before a name has been looked up.
    /// The first event is `Connected`, or `Disconnected` with the reason why not, and until then
    /// sends return `NotConnected`. To cancel, [`close`](Self::close) or drop the client.
    ///
    /// It fails only if the settings cannot work, or the system refuses a thread.
    pub fn begin_connect(server: impl ToString, config: Config) -> Result<Client, Error> {
        let mut client = Client { driver: Driver::idle(&config)?, dialing: None };
        match virtual_time::current() {
            Some(scheduler) => client.adopt(
                resolve(server.to_string())
                    .and_then(|it| Driver::on_virtual_time(scheduler, it[0], &config)),
            )?,
            None => client.dialing = Some(Dialing::start(server.to_string(), config)?),
        }
        Ok(client)
    }

    /// Takes over the dial's connection, if that is ready within the timeout.
    fn finish_dial(&mut self, timeout: Duration) -> Result<(), Error> {
        let Some(outcome) = self.dialing.as_mut().and_then(|it| it.wait(timeout)) else {
            return Ok(());
        };
        self.dialing = None;
        self.adopt(outcome.map(Driver::Thread))
    }

    fn adopt(&mut self, outcome: Result<Driver, Error>) -> Result<(), Error> {
        let error = match outcome {
            Ok(driver) => {
                self.driver = driver;
                return Ok(());
            }
            Err(error) => error,
        };
        tracing::debug!("cannot connect: {error}");
        let reason =
            if let Error::Resolve(_) = error { Reason::Unresolved } else { Reason::Unreachable };
        self.driver.act(|client, now| client.end(reason, now));
        if let Error::Thread { .. } = error { Err(error) } else { Ok(()) }
    }

    /// A connection that the dial has already made is kept, so that its server hears why it ends.
    fn cancel_dial(&mut self) {
        if let Some(Ok(threaded)) = self.dialing.take().and_then(|mut it| it.wait(Duration::ZERO)) {
            self.driver = Driver::Thread(threaded);
        }
    }

    /// All that has happened since the last poll, sorted. Never waits. It fails only if the network
    /// thread has panicked.
    pub fn poll(&mut self) -> Result<Frame, Error> {
        self.finish_dial(Duration::ZERO)?;
        self.driver.check()?;
        Ok(self.driver.act(|client, _| client.poll()))
    }

    /// Like [`poll`](Self::poll), but first waits up to `timeout` for something to happen.
    pub fn wait(&mut self, mut timeout: Duration) -> Result<Frame, Error> {
        if self.dialing.is_some() {
            let began = Instant::now();
            self.finish_dial(timeout)?;
            timeout = timeout.saturating_sub(began.elapsed());
        }
        loop {
            let frame = self.poll()?;
            if timeout.is_zero() || !frame.is_empty() {
                return Ok(frame);
            }
            drop(frame);
            // Only a poll shows the server that the game is not idle.
            let part = timeout.min(POLL_INTERVAL);
            self.driver.wait_for_events(part);
            timeout -= part;
        }
    }

    /// Queues a message, until [`flush`](Self::flush).
    pub fn send(&mut self, channel: Channel, data: &[u8]) -> Result<(), SendError> {
        self.send_message(Message::new(channel, data))
    }

    /// Queues a message with a key or a receipt.
    pub fn send_message(&mut self, message: Message<'_>) -> Result<(), SendError> {
        self.driver.with(|client| client.send_message(message))
    }

    /// Sends what has been queued. Call it once a tick. It never waits for the socket.
    pub fn flush(&mut self) {
        self.driver.act(ThreadlessClient::flush);
    }

    /// Flushes, and closes once the reliable data has arrived or has made no progress for
    /// `connection.close_deadline`. The server is told the code and the first 255 bytes of the text.
    pub fn close(&mut self, code: u32, text: &str) {
        self.cancel_dial();
        self.driver.act(|client, now| client.close(code, text, now));
    }

    /// Like [`close`](Self::close), but at once: what is still queued is dropped.
    pub fn abort(&mut self, code: u32, text: &str) {
        self.cancel_dial();
        self.driver.act(|client, now| client.abort(code, text, now));
    }

    /// Whether messages can be sent.
    pub fn is_connected(&self) -> bool {
        self.driver.with(|client| client.is_connected())
    }

    /// The state of the link, while connected.
    pub fn link(&self) -> Option<LinkStats> {
        let now = self.driver.now();
        self.driver.with(|client| client.link_at(now))
    }

    /// How much of a channel's budget is in use.
    pub fn queued(&self, channel: Channel) -> usize {
        self.driver.with(|client| client.queued(channel))
    }

    /// An estimate of [`Server::time`](crate::Server::time), while connected. It is off by half of
    /// the difference between the two directions' delays.
    pub fn server_time(&self) -> Option<Duration> {
        let now = self.driver.now();
        self.driver.with(|client| client.server_time(now))
    }

    /// An estimate of the tick that the server is in, with its fraction, while connected. It counts
    /// as the [`Server::ticker`](crate::Server::ticker) of this rate does.
    pub fn server_tick(&self, rate: u32) -> Option<f64> {
        let now = self.driver.now();
        self.driver.with(|client| client.server_tick(rate, now))
    }

    /// The first of those ticks that will see a message flushed now, unless it is lost or unusually
    /// late: the tick to stamp an input with, and to predict up to.
    pub fn arrival_tick(&self, rate: u32) -> Option<u64> {
        let now = self.driver.now();
        self.driver.with(|client| client.arrival_tick(rate, now))
    }

    /// One of the protocol's counts, by its name in [`Stats`](crate::Stats), such as `resends`.
    pub fn counter(&self, name: &str) -> Option<u64> {
        self.driver.with(|client| client.counter(name))
    }
}
