//! A [`Client`] and its [`Room`], on the game's thread.

use std::net::ToSocketAddrs;
use std::time::{Duration, Instant};

use drumfire_proto::config::settings::Settings;

use super::{Command, MemberId, Request, Room, RoomEvent, To};
use crate::{Channel, Client, Config, Error, Event, Frame, Reason, SendError, virtual_time};

const NO_WELCOME: &str = "no welcome came; the server may not run game rooms";

/// A member of a room on a relay. Its first event is `Welcomed`. Dropping it leaves the room, once
/// its reliable messages have reached the relay.
#[derive(Debug)]
pub struct RoomClient {
    client: Client,
    room: Room,
    /// What came with the welcome, until the first poll.
    events: Vec<RoomEvent>,
    /// After `begin_join`: how long the welcome may follow the connection, and when that began.
    patience: Option<Duration>,
    connected: Option<Instant>,
}

impl RoomClient {
    /// Connects, and returns once the player is in the room. If the relay turns them down,
    /// [`Dismissal::of`](super::Dismissal::of) reads the reason in [`Error::Connect`].
    pub fn join(
        server: impl ToSocketAddrs,
        config: Config,
        request: &Request,
    ) -> Result<RoomClient, Error> {
        let patience = Settings::of(&config).connect_timeout;
        let mut client = Client::connect(server, request.apply(config)?)?;
        let (frame, deadline) = (client.poll()?, virtual_time::now() + patience);
        let Some(Event::Connected { join, .. }) = frame.iter().next() else {
            unreachable!("a client's first event is `Connected`");
        };
        let mut joining = RoomClient::new(client, None);
        joining.read(&frame);
        while joining.room.me().is_none() {
            // A large state may take longer, and the connection's own timeouts watch over that.
            let left = match joining.room.is_catching_up() {
                true => patience,
                false => deadline.saturating_duration_since(virtual_time::now()),
            };
            let reason = match joining.events.last() {
                Some(RoomEvent::Disconnected { reason, .. }) => reason.clone(),
                Some(RoomEvent::Message { .. }) => Reason::ProtocolViolation,
                _ if left.is_zero() => Reason::Rejected { code: 0, text: NO_WELCOME.into() },
                _ => {
                    let frame = joining.client.wait(left)?;
                    joining.read(&frame);
                    continue;
                }
            };
            return Err(Error::Connect { address: join.address(), reason });
        }
        Ok(joining)
    }

    /// Like [`join`](Self::join), but returns at once, as [`Client::begin_connect`] does. The first
    /// event is `Welcomed`, or `Disconnected` with the reason why not. To cancel,
    /// [`leave`](Self::leave) or drop it.
    pub fn begin_join(
        server: impl ToString,
        config: Config,
        request: &Request,
    ) -> Result<RoomClient, Error> {
        let patience = Settings::of(&config).connect_timeout;
        Ok(RoomClient::new(Client::begin_connect(server, request.apply(config)?)?, Some(patience)))
    }

    fn new(client: Client, patience: Option<Duration>) -> RoomClient {
        RoomClient { client, room: Room::new(), events: Vec::new(), patience, connected: None }
    }

    /// The time left for a welcome that is due. When none is left, it ends the connection.
    fn await_welcome(&mut self) -> Option<Duration> {
        let due = self.room.me().is_none() && !self.room.is_catching_up();
        let patience = self.patience.filter(|_| due && self.client.is_connected())?;
        let now = virtual_time::now();
        let left = patience.saturating_sub(now - *self.connected.get_or_insert(now));
        if left.is_zero() {
            self.client.abort(0, NO_WELCOME);
        }
        Some(left)
    }

    fn read(&mut self, frame: &Frame) {
        frame.iter().for_each(|event| self.events.extend(self.room.handle(event)));
    }

    /// All that has happened since the last poll. Never waits. It fails only if the network thread
    /// has panicked.
    pub fn poll(&mut self) -> Result<Vec<RoomEvent>, Error> {
        self.wait(Duration::ZERO)
    }

    /// Like [`poll`](Self::poll), but first waits up to `timeout` for something to arrive.
    pub fn wait(&mut self, mut timeout: Duration) -> Result<Vec<RoomEvent>, Error> {
        if self.room.me().is_none() {
            // The welcome may have come while the game was busy.
            let frame = self.client.poll()?;
            self.read(&frame);
            timeout = self.await_welcome().map_or(timeout, |left| left.min(timeout));
        }
        let waits = self.events.is_empty() && !timeout.is_zero();
        let frame = if waits { self.client.wait(timeout)? } else { self.client.poll()? };
        self.read(&frame);
        Ok(std::mem::take(&mut self.events))
    }

    /// Queues a message with key 0, until [`flush`](Self::flush).
    pub fn send(&mut self, to: To, channel: Channel, data: &[u8]) -> Result<(), SendError> {
        self.send_keyed(to, channel, 0, data)
    }

    /// Queues a message that supersedes only those with the same target and key, as
    /// [`Room::message`] describes.
    pub fn send_keyed(
        &mut self,
        to: To,
        channel: Channel,
        key: u16,
        data: &[u8],
    ) -> Result<(), SendError> {
        self.client.send_message(self.room.message(to, channel, key, data)?)
    }

    /// Queues a message for up to 255 members, as [`Room::message_to_many`] describes.
    pub fn send_many(
        &mut self,
        members: &[MemberId],
        channel: Channel,
        key: u16,
        data: &[u8],
    ) -> Result<(), SendError> {
        self.client.send_message(self.room.message_to_many(members, channel, key, data)?)
    }

    /// Queues a command, and returns the number that its [answer](RoomEvent::Answered) will carry.
    pub fn command(&mut self, command: &Command) -> Result<u32, SendError> {
        let (number, message) = self.room.command(command)?;
        self.client.send_message(message).map(|()| number)
    }

    /// Sends what has been queued. Call it once a tick.
    pub fn flush(&mut self) {
        self.client.flush();
    }

    /// Flushes and leaves without waiting. `Disconnected` follows.
    pub fn leave(&mut self) {
        self.client.close(0, "left the room");
    }

    /// Who is there and who is host, as of the last poll.
    pub fn room(&self) -> &Room {
        &self.room
    }

    /// The connection to the relay, for the state of its link and the server's clock.
    pub fn connection(&self) -> &Client {
        &self.client
    }
}
