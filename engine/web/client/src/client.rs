//! The client, as the game's loop sees it.

use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use drumfire_proto::reason::clip;
use drumfire_proto::{Channel, Config, ConfigError, Frame, LinkStats, Message, Reason, SendError};

use crate::driver::Handle;
use crate::link::{Gateway, Transport};

/// A connection to a server. The browser's event loop runs it, so it stays up in a hidden tab whose
/// game does not poll. If its transport closes, it ends with [`Reason::Reset`].
///
/// Dropping it closes the connection with [`Reason::Shutdown`], once its reliable data has arrived.
pub struct Client(Handle);

impl Client {
    /// Begins to connect. The first event is `Connected`, or `Disconnected` with the reason why not,
    /// and until then sends return `NotConnected`. To cancel, [`close`](Self::close) or drop it.
    pub fn begin_connect(
        server: impl Into<Gateway>,
        config: Config,
    ) -> Result<Client, ConfigError> {
        Handle::start(server.into(), config).map(Client)
    }

    /// All that has happened since the last poll, sorted.
    pub fn poll(&mut self) -> Frame {
        let has_events = self.0.look().endpoint.has_events();
        match has_events {
            true => self.0.act(|driver, _| driver.poll()),
            false => self.0.with(|driver| driver.poll()),
        }
    }

    /// Has the event loop call this whenever events wait, for a game that does not poll on a tick.
    /// It is also called after ten seconds without a poll.
    pub fn on_events(&self, callback: impl Fn() + 'static) {
        self.0.act(|driver, _| driver.on_events = Some(Rc::new(callback)));
    }

    /// Queues a message, until [`flush`](Self::flush).
    pub fn send(&mut self, channel: Channel, data: &[u8]) -> Result<(), SendError> {
        self.send_message(Message::new(channel, data))
    }

    /// Queues a message with a key or a receipt.
    pub fn send_message(&mut self, message: Message<'_>) -> Result<(), SendError> {
        self.0.with(|driver| driver.endpoint.connection.send(message))
    }

    /// Sends what has been queued. Call it once a tick.
    pub fn flush(&mut self) {
        self.0.act(|driver, now| driver.endpoint.connection.flush(now));
    }

    /// Flushes, and closes once the reliable data has arrived or has made no progress for
    /// `connection.close_deadline`. The server is told the code and the first 255 bytes of the text.
    pub fn close(&mut self, code: u32, text: &str) {
        let reason = Reason::Closed { code, text: clip(text) };
        self.0.act(|driver, now| driver.endpoint.connection.close(reason, now));
    }

    /// Like [`close`](Self::close), but at once: what is still queued is dropped.
    pub fn abort(&mut self, code: u32, text: &str) {
        let reason = Reason::Closed { code, text: clip(text) };
        self.0.act(|driver, now| driver.endpoint.connection.abort(reason, now));
    }

    /// Whether messages can be sent.
    pub fn is_connected(&self) -> bool {
        self.0.look().endpoint.connection.connected().is_some()
    }

    /// What carries the connection, while a transport is open.
    pub fn transport(&self) -> Option<Transport> {
        Transport::from_name(&self.0.look().link.transport()?)
    }

    /// After [`Reason::Unreachable`]: what the browser said of each transport, if none opened.
    pub fn transport_failure(&self) -> Option<String> {
        self.0.look().link.failure()
    }

    /// The state of the link, while connected.
    pub fn link(&self) -> Option<LinkStats> {
        let driver = self.0.look();
        driver.endpoint.link(driver.now())
    }

    /// How much of a channel's budget is in use.
    pub fn queued(&self, channel: Channel) -> usize {
        self.0.look().endpoint.connection.queued(channel)
    }

    /// An estimate of the server's `Server::time`, while connected.
    pub fn server_time(&self) -> Option<Duration> {
        let driver = self.0.look();
        driver.endpoint.connection.server_time(driver.now())
    }

    /// An estimate of the tick that the server is in, with its fraction, while connected.
    pub fn server_tick(&self, rate: u32) -> Option<f64> {
        let driver = self.0.look();
        driver.endpoint.server_tick(rate, driver.now())
    }

    /// The first of those ticks that will see a message flushed now, unless it is lost or late.
    pub fn arrival_tick(&self, rate: u32) -> Option<u64> {
        let driver = self.0.look();
        driver.endpoint.arrival_tick(rate, driver.now())
    }

    /// One of the protocol's counts, by name, such as `resends`.
    pub fn counter(&self, name: &str) -> Option<u64> {
        self.0.look().endpoint.counter(name)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.act(|driver, now| {
            driver.on_events = None;
            driver.endpoint.connection.close(Reason::Shutdown, now);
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
