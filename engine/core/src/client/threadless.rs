//! The client without a thread or socket of its own: it runs on the caller's thread.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use drumfire_proto::session::Session;
use drumfire_proto::time::Time;
use drumfire_udp::SendQueue;

use crate::environment::Environment;
use crate::runtime::clock::{Clock, SleepWatch};
use crate::{Channel, Config, ConfigError, Frame, LinkStats, Message, Reason, SendError};

/// A client that the caller drives, for load tools and for engines with their own I/O.
///
/// Pass each datagram from the server to [`receive`](Self::receive). After that, after a
/// [`flush`](Self::flush) or a [`poll`](Self::poll), and whenever [`deadline`](Self::deadline)
/// comes, send what [`transmit`](Self::transmit) yields until it yields nothing. The first event is
/// `Connected`, or `Disconnected` with the reason why not.
///
/// Datagrams have up to 1,452 bytes. On Linux the client tries whether the path carries that much,
/// so the socket should forbid fragments (`IP_PMTUDISC_DO`), or `network.max_datagram` be set.
#[derive(Debug)]
pub struct ThreadlessClient {
    pub(super) session: Session,
    clock: Clock,
    pub(crate) sleep_watch: SleepWatch,
    /// The time of the last call of `transmit`.
    driven: Instant,
}

impl ThreadlessClient {
    /// Begins the handshake. The address only names the server in events; where datagrams go is up
    /// to the caller.
    pub fn new(
        server: SocketAddr,
        config: &Config,
        now: Instant,
    ) -> Result<ThreadlessClient, ConfigError> {
        let clock = Clock { origin: now, environment: Environment::default() };
        ThreadlessClient::on_clock(clock, server, config)
    }

    pub(crate) fn on_clock(
        clock: Clock,
        server: SocketAddr,
        config: &Config,
    ) -> Result<ThreadlessClient, ConfigError> {
        let session =
            Session::new(server, config, clock.environment.entropy(), crate::traces::load)?;
        Ok(ThreadlessClient {
            session,
            sleep_watch: SleepWatch::new(),
            driven: clock.origin,
            clock,
        })
    }

    pub(super) fn time(&self, instant: Instant) -> Time {
        self.clock.time(instant)
    }

    /// Takes a datagram, which is decrypted in place. Anything that is not the server's is ignored.
    pub fn receive(&mut self, datagram: &mut [u8], arrived: Instant) {
        self.sleep_watch.correct(&mut self.clock, arrived);
        self.session.receive(datagram, self.clock.time(arrived));
    }

    /// What the server's datagrams for this client name, so that many clients can share a socket.
    /// It changes when the handshake ends, so ask again after each [`transmit`](Self::transmit).
    pub fn recipient(&self) -> Option<crate::Recipient> {
        self.session.connection.recipient()
    }

    /// Runs the timers and appends the next datagram to `out`. Returns whether there was one.
    pub fn transmit(&mut self, now: Instant, out: &mut Vec<u8>) -> bool {
        self.sleep_watch.correct(&mut self.clock, now);
        self.driven = now;
        self.session.transmit(self.clock.time(now), out)
    }

    /// Transmits into a queue for one of drumfire's own sockets.
    #[doc(hidden)]
    #[inline]
    pub fn transmit_to(&mut self, server: SocketAddr, now: Instant, queue: &mut SendQueue) -> bool {
        let is_written = self.transmit(now, &mut queue.bytes);
        if is_written {
            let handling = self.session.handling();
            queue.commit(server, handling.may_segment, handling.may_fragment);
        }
        is_written
    }

    /// When [`transmit`](Self::transmit) must next be called; `None` once all is over.
    pub fn deadline(&self) -> Option<Instant> {
        self.session.deadline().map(|deadline| self.clock.instant(deadline))
    }

    /// All that has happened since the last poll, sorted.
    pub fn poll(&mut self) -> Frame {
        self.session.poll(self.clock.origin)
    }

    pub(super) fn has_events(&self) -> bool {
        self.session.has_events()
    }

    /// Queues a message, until [`flush`](Self::flush).
    pub fn send(&mut self, channel: Channel, data: &[u8]) -> Result<(), SendError> {
        self.send_message(Message::new(channel, data))
    }

    /// Queues a message with a key or a receipt.
    pub fn send_message(&mut self, message: Message<'_>) -> Result<(), SendError> {
        self.session.connection.send(message)
    }

    /// Releases what has been queued to [`transmit`](Self::transmit).
    pub fn flush(&mut self, now: Instant) {
        self.session.connection.flush(self.clock.time(now));
    }

    /// Flushes, and closes once the reliable data has arrived or has made no progress for
    /// `connection.close_deadline`. Keep driving the client until `Disconnected`.
    pub fn close(&mut self, code: u32, text: &str, now: Instant) {
        self.session.close(code, text, true, self.clock.time(now));
    }

    /// Like [`close`](Self::close), but drops whatever is still queued.
    pub fn abort(&mut self, code: u32, text: &str, now: Instant) {
        self.session.close(code, text, false, self.clock.time(now));
    }

    pub(super) fn end(&mut self, reason: Reason, now: Instant) {
        self.session.connection.close(reason, self.clock.time(now));
    }

    /// Whether messages can be sent.
    pub fn is_connected(&self) -> bool {
        self.session.connection.connected().is_some()
    }

    /// The state of the link as of the last [`transmit`](Self::transmit), while connected.
    pub fn link(&self) -> Option<LinkStats> {
        self.session.link(self.clock.time(self.driven))
    }

    /// How much of a channel's budget is in use.
    pub fn queued(&self, channel: Channel) -> usize {
        self.session.connection.queued(channel)
    }

    /// As [`Client::sendable`](crate::Client::sendable).
    pub fn sendable(&self, channel: Channel, tick: Duration) -> Option<usize> {
        self.session.connection.sendable(channel, tick, self.clock.time(self.driven))
    }

    /// As [`Client::cancel`](crate::Client::cancel).
    pub fn cancel(&mut self, channel: Channel) {
        self.session.connection.cancel(channel);
    }

    /// As [`Client::progress`](crate::Client::progress).
    pub fn progress(&self, channel: Channel) -> Option<crate::Progress> {
        self.session.connection.progress(channel)
    }

    /// An estimate of [`Server::time`](crate::Server::time) at `now`, while connected.
    pub fn server_time(&self, now: Instant) -> Option<Duration> {
        self.session.connection.server_time(self.clock.time(now))
    }

    /// As [`Client::server_tick`](crate::Client::server_tick), at `now`.
    pub fn server_tick(&self, rate: u32, now: Instant) -> Option<f64> {
        self.session.server_tick(rate, self.clock.time(now))
    }

    /// As [`Client::arrival_tick`](crate::Client::arrival_tick), for a flush at `now`.
    pub fn arrival_tick(&self, rate: u32, now: Instant) -> Option<u64> {
        self.session.arrival_tick(rate, self.clock.time(now))
    }

    /// One of the protocol's counts, by its name in [`Stats`](crate::Stats), such as `resends`.
    pub fn counter(&self, name: &str) -> Option<u64> {
        self.session.counter(name)
    }
}
