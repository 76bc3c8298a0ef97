//! The client, as the game's loop sees it.

#[allow(clippy::disallowed_methods, reason = "real sockets run on real time")]
mod dialing;
mod driver;
#[allow(clippy::disallowed_methods, reason = "real sockets run on real time")]
mod paths;
#[allow(clippy::disallowed_methods, reason = "real sockets run on real time")]
mod threaded;
mod threadless;

use std::net::ToSocketAddrs;
use std::time::Duration;

use drumfire_proto::session::POLL_INTERVAL;

use self::driver::Driver;
pub use self::threadless::ThreadlessClient;
use crate::{Config, Error, Event, Frame, Reason};

/// A connection to a server. It has a network thread of its own, so a game that is busy loading a
/// level is not timed out. Its first event is `Connected`. If the system takes its socket away, or
/// the player changes network, it carries the connection on through a new socket and any of the
/// server's addresses. It looks for a new path when the address has no route, or is silent for 1.5 s
/// or a quarter of `connection.timeout`, whichever is less. It tries up to three addresses of each IP
/// version, with the system's NAT64 translations, and keeps the first that answers.
///
/// Dropping it closes the connection with [`Reason::Shutdown`], and waits while its reliable data
/// keeps arriving. If it had reliable messages that were not polled, the server is told so.
#[derive(Debug)]
pub struct Client {
    driver: Driver,
}

impl Client {
    /// Connects, and returns once the server has let the player in. If a name has several addresses,
    /// the first to answer is used. A link-local one may name its interface: `[fe80::1%eth0]:7777`.
    /// It waits for as long as a busy server asks it to.
    pub fn connect(server: impl ToSocketAddrs, config: Config) -> Result<Client, Error> {
        let (driver, address) = Driver::connect(server, &config)?;
        let mut client = Client { driver };
        client.driver.wait_for_events(Duration::MAX)?;
        if client.driver.with(|session| session.connection.was_welcomed()) {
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
        Driver::begin_connect(server.to_string(), config).map(|driver| Client { driver })
    }

    /// All that has happened since the last poll, sorted. Never waits. It fails only if the network
    /// thread has panicked.
    pub fn poll(&mut self) -> Result<Frame, Error> {
        self.driver.poll()
    }

    /// Like [`poll`](Self::poll), but first waits up to `timeout` for something to happen.
    pub fn wait(&mut self, timeout: Duration) -> Result<Frame, Error> {
        let mut left = timeout;
        loop {
            let frame = self.poll()?;
            if left.is_zero() || !frame.is_empty() {
                return Ok(frame);
            }
            drop(frame);
            // Only a poll shows the server that the game is not idle.
            let part = left.min(POLL_INTERVAL);
            self.driver.wait_for_events(part)?;
            left -= part;
        }
    }

    drumfire_proto::client_calls!();
}
