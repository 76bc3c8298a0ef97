//! A member of a room, without I/O.

use std::time::Duration;

use crate::Frame;
use crate::rooms::{Room, RoomEvent};

pub const NO_WELCOME: &str = "no welcome came; the server may not run game rooms";

#[derive(Debug)]
pub struct RoomSession {
    pub room: Room,
    /// What the game has yet to be handed.
    pub events: Vec<RoomEvent>,
    /// How long the welcome may follow the connection.
    welcome_timeout: Duration,
    /// The connection's age when the welcome was first found missing.
    waiting_since: Option<Duration>,
}

impl RoomSession {
    pub fn new(welcome_timeout: Duration) -> RoomSession {
        RoomSession { room: Room::new(), events: Vec::new(), welcome_timeout, waiting_since: None }
    }

    pub fn read(&mut self, frame: &Frame) {
        frame.iter().for_each(|event| self.events.extend(self.room.handle(event)));
    }

    /// `None` unless the connection is up, as `age` tells, and nothing has come of the join. A large state
    /// may take any time to load, and the connection's own timeouts watch over that.
    pub fn time_for_welcome(&mut self, age: impl FnOnce() -> Option<Duration>) -> Option<Duration> {
        if self.room.me().is_some() || self.room.is_catching_up() {
            return None;
        }
        let age = age()?;
        let waited = age.saturating_sub(*self.waiting_since.get_or_insert(age));
        Some(self.welcome_timeout.saturating_sub(waited))
    }
}
