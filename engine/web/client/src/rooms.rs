//! The client of game `rooms`, the relay that `drumfire serve` runs by default.

use std::time::Duration;

use drumfire_proto::config::settings::Settings;
pub use drumfire_proto::rooms::{
    Command, Denial, Departure, Dismissal, Entry, Key, Listing, Member, MemberId, Owner, Page,
    Query, Request, Room, RoomEvent, RoomLimit, Scope, Secret, To,
};
use drumfire_proto::time::Instant;
use drumfire_proto::{Channel, Config, ConfigError, SendError};

use crate::client::Client;
use crate::link::Gateway;

/// A member of a room on a relay. Dropping it leaves the room, once its reliable messages have
/// reached the relay.
#[derive(Debug)]
pub struct RoomClient {
    client: Client,
    room: Room,
    /// How long the welcome may follow the connection, and when that began.
    patience: Duration,
    connected: Option<Instant>,
}

impl RoomClient {
    /// Begins to join. The first event is `Welcomed`, or `Disconnected` with the reason why not. To
    /// cancel, [`leave`](Self::leave) or drop it.
    pub fn begin_join(
        server: impl Into<Gateway>,
        config: Config,
        request: &Request,
    ) -> Result<RoomClient, ConfigError> {
        let patience = Settings::of(&config).connect_timeout;
        let client = Client::begin_connect(server, request.apply(config)?)?;
        Ok(RoomClient { client, room: Room::new(), patience, connected: None })
    }

    /// All that has happened since the last poll.
    pub fn poll(&mut self) -> Vec<RoomEvent> {
        let mut events = Vec::new();
        self.client.poll().iter().for_each(|event| events.extend(self.room.handle(event)));
        let is_due = self.room.me().is_none() && !self.room.is_catching_up();
        if is_due
            && self.client.is_connected()
            && self.connected.get_or_insert_with(Instant::now).elapsed() > self.patience
        {
            self.client.abort(0, "no welcome came; the server may not run game rooms");
        }
        events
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
