//! Setters for the common settings, which the compiler checks. Each fails as [`ConfigOf::with`] does
//! for a value out of range.

use std::time::Duration;

use super::section::Section;
use super::settings::Settings;
use super::{ConfigError, ConfigOf};

impl<R: Section> ConfigOf<R> {
    /// `game.id` and `game.version`. A client with another of either is refused.
    pub fn with_game(self, id: &str, version: u32) -> Result<Self, ConfigError> {
        self.changed(|settings| {
            settings.game_id = id.trim().into();
            settings.game_version = version as usize;
        })
    }

    /// `limits.max_players`: further joins are refused as full.
    pub fn with_max_players(self, players: usize) -> Result<Self, ConfigError> {
        self.changed(|settings| settings.max_players = players)
    }

    /// `connection.timeout`: the silence after which a connection ends.
    pub fn with_timeout(self, timeout: Duration) -> Result<Self, ConfigError> {
        self.changed(|settings| settings.timeout = timeout)
    }

    /// `connection.connect_timeout`: how long a client tries its handshake.
    pub fn with_connect_timeout(self, timeout: Duration) -> Result<Self, ConfigError> {
        self.changed(|settings| settings.connect_timeout = timeout)
    }

    /// `threads.shards`: the threads among which a server divides its players.
    pub fn with_shards(self, shards: usize) -> Result<Self, ConfigError> {
        // By its key, since the field is the runtime's.
        self.with("threads.shards", shards)
    }

    /// `network.max_datagram`: the most bytes in a datagram.
    pub fn with_max_datagram(self, bytes: usize) -> Result<Self, ConfigError> {
        self.changed(|settings| settings.max_datagram = Some(bytes))
    }

    /// `limits.message_to_server` and `limits.message_to_client`: the largest reliable messages.
    pub fn with_max_message(self, to_server: usize, to_client: usize) -> Result<Self, ConfigError> {
        self.changed(|settings| {
            settings.message_to_server = to_server;
            settings.message_to_client = to_client;
        })
    }

    fn changed(mut self, change: impl FnOnce(&mut Settings)) -> Result<Self, ConfigError> {
        change(&mut self.settings);
        self.settings.out_of_range().map_or(Ok(self), |entry| Err(ConfigError::out_of_range(entry)))
    }
}
