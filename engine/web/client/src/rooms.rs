//! The client of game `rooms`, the relay that `drumfire serve` runs by default.

pub use drumfire_proto::rooms::{
    Command, Denial, Departure, Dismissal, Entry, Key, Listing, Member, MemberId, Owner, Page,
    Query, Request, Room, RoomEvent, RoomLimit, Scope, Secret, To,
};
use drumfire_proto::session::RoomSession;
use drumfire_proto::{Channel, ConfigError, SendError};

use crate::client::Client;
use crate::config::Config;
use crate::link::Gateway;

/// A member of a room on a relay. Dropping it leaves the room, once its reliable messages have
/// reached the relay.
#[derive(Debug)]
pub struct RoomClient {
    client: Client,
    session: RoomSession,
}

impl RoomClient {
    /// Begins to join. The first event is `Welcomed`, or `Disconnected` with the reason why not. To
    /// cancel, [`leave`](Self::leave) or drop it.
    pub fn begin_join(
        server: impl Into<Gateway>,
        config: Config,
        request: &Request,
    ) -> Result<RoomClient, ConfigError> {
        let session = RoomSession::new(config.connect_timeout());
        Ok(RoomClient { client: Client::begin_connect(server, request.apply(config)?)?, session })
    }

    /// All that has happened since the last poll.
    pub fn poll(&mut self) -> Vec<RoomEvent> {
        self.session.read(&self.client.poll());
        self.await_welcome();
        std::mem::take(&mut self.session.events)
    }

    drumfire_proto::room_calls!();
}
