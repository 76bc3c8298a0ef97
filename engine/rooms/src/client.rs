//! A [`Client`] and its [`Room`], on the game's thread.

use std::net::ToSocketAddrs;
use std::time::Duration;

use drumfire_core::{Channel, Client, Config, Error, Event, Reason, SendError};
use drumfire_proto::rooms::{Command, MemberId, Request, Room, RoomEvent, To};
use drumfire_proto::session::{NO_WELCOME, RoomSession};

/// A member of a room on a relay. Its first event is `Welcomed`. Dropping it leaves the room, once
/// its reliable messages have reached the relay.
#[derive(Debug)]
pub struct RoomClient {
    client: Client,
    session: RoomSession,
}

impl RoomClient {
    /// Connects, and returns once the player is in the room. If the relay turns them down,
    /// [`Dismissal::of`](super::Dismissal::of) reads the reason in [`Error::Connect`].
    pub fn join(
        server: impl ToSocketAddrs,
        config: Config,
        request: &Request,
    ) -> Result<RoomClient, Error> {
        let session = RoomSession::new(config.connect_timeout());
        let client = Client::connect(server, request.apply(config)?)?;
        let mut joining = RoomClient { client, session };
        let frame = joining.client.poll()?;
        let Some(Event::Connected { join, .. }) = frame.iter().next() else {
            unreachable!("a client's first event is `Connected`");
        };
        joining.session.read(&frame);
        while joining.room().me().is_none() {
            let left = joining.await_welcome();
            let reason = match joining.session.events.last() {
                Some(RoomEvent::Disconnected { reason, .. }) => reason.clone(),
                Some(RoomEvent::Message { .. }) => Reason::ProtocolViolation,
                _ if left == Some(Duration::ZERO) => {
                    Reason::Rejected { code: 0, text: NO_WELCOME.into() }
                }
                _ => {
                    joining.session.read(&joining.client.wait(left.unwrap_or(Duration::MAX))?);
                    continue;
                }
            };
            return Err(Error::connect(join.address(), reason));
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
        let session = RoomSession::new(config.connect_timeout());
        Ok(RoomClient { client: Client::begin_connect(server, request.apply(config)?)?, session })
    }

    /// All that has happened since the last poll. Never waits. It fails only if the network thread
    /// has panicked.
    pub fn poll(&mut self) -> Result<Vec<RoomEvent>, Error> {
        self.wait(Duration::ZERO)
    }

    /// Like [`poll`](Self::poll), but first waits up to `timeout` for something to arrive.
    pub fn wait(&mut self, mut timeout: Duration) -> Result<Vec<RoomEvent>, Error> {
        if self.room().me().is_none() {
            // The welcome may have come while the game was busy.
            self.session.read(&self.client.poll()?);
            timeout = self.await_welcome().map_or(timeout, |left| left.min(timeout));
        }
        if !self.session.events.is_empty() {
            timeout = Duration::ZERO;
        }
        self.session.read(&self.client.wait(timeout)?);
        Ok(std::mem::take(&mut self.session.events))
    }

    drumfire_proto::room_calls!();
}
