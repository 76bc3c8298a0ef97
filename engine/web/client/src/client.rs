//! The client, as the game's loop sees it.

use std::fmt;
use std::rc::Rc;

use drumfire_proto::{ConfigError, Frame, Reason};

use crate::config::Config;
use crate::driver::Handle;
use crate::link::{Gateway, Transport};

/// A connection to a server. The browser's event loop runs it, so it stays up in a hidden tab whose
/// game does not poll. If its transport closes, it ends with [`Reason::Reset`].
///
/// Dropping it closes the connection with [`Reason::Shutdown`], once its reliable data has arrived.
pub struct Client {
    driver: Handle,
}

impl Client {
    /// Begins to connect. The first event is `Connected`, or `Disconnected` with the reason why not,
    /// and until then sends return `NotConnected`. To cancel, [`close`](Self::close) or drop it.
    pub fn begin_connect(
        server: impl Into<Gateway>,
        config: Config,
    ) -> Result<Client, ConfigError> {
        Handle::start(server.into(), config).map(|driver| Client { driver })
    }

    /// All that has happened since the last poll, sorted.
    pub fn poll(&mut self) -> Frame {
        let has_events = self.driver.borrow().session.has_events();
        match has_events {
            true => self.driver.drive(|driver, _| driver.poll()),
            false => self.driver.borrow().poll(),
        }
    }

    /// Has the event loop call this whenever events wait, for a game that does not poll on a tick.
    /// It is also called after ten seconds without a poll.
    pub fn on_events(&self, callback: impl Fn() + 'static) {
        self.driver.drive(|driver, _| driver.on_events = Some(Rc::new(callback)));
    }

    /// What carries the connection, while a transport is open.
    pub fn transport(&self) -> Option<Transport> {
        Transport::from_name(&self.driver.borrow().link.transport()?)
    }

    /// After [`Reason::Unreachable`]: what the browser said of each transport, if none opened.
    pub fn transport_failure(&self) -> Option<String> {
        self.driver.borrow().link.failure()
    }

    drumfire_proto::client_calls!();
}

impl Drop for Client {
    fn drop(&mut self) {
        self.driver.drive(|driver, now| {
            driver.on_events = None;
            driver.session.connection.close(Reason::Shutdown, now);
        });
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = f.debug_struct("Client");
        client.field("connected", &self.is_connected());
        client.field("transport", &self.transport()).finish_non_exhaustive()
    }
}
