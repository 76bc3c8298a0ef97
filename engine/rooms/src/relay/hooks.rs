//! Where a game that embeds the relay has its say.

use std::fmt;

use drumfire_core::{Channel, Join, PlayerId};

use crate::{Command, Member};

/// Set as [`RelayConfig::hooks`](super::RelayConfig::hooks). Each method allows everything unless
/// it is overridden. Other players wait while one runs, so none should block.
pub trait RelayHooks: Send + Sync {
    /// Asked in [`Relay::step`](super::Relay::step) about each join that the relay would allow,
    /// returns included. `room` is the one that the player would enter, and `None` for the lobby.
    /// An error turns them down as [`Refused`](crate::Dismissal::Refused), with its text.
    fn vet_join(&self, join: &Join, room: Option<&str>, profile: &[u8]) -> Result<(), String> {
        let _ = (join, room, profile);
        Ok(())
    }

    /// Sees each message once, on the thread of its room, in the order of its sender's channel.
    /// Returning false drops it, and nobody is told.
    fn vet_message(&self, from: Origin<'_>, channel: Channel, key: u16, data: &[u8]) -> bool {
        let _ = (from, channel, key, data);
        true
    }

    /// Sees each command, and so each write of state, in order with its sender's ordered messages.
    /// Returning false denies it as [`Forbidden`](crate::Denial::Forbidden). A
    /// `SetListedProperty` is shown a second time, as the `Write` that it makes.
    fn vet_command(&self, from: Origin<'_>, command: &Command) -> bool {
        let _ = (from, command);
        true
    }
}

/// Who sent a message or a command.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Origin<'a> {
    /// Their connection, which any [`Sender`](drumfire_core::Sender) can close.
    pub player: PlayerId,
    /// Their room's name, which is empty in the lobby.
    pub room: &'a str,
    /// Their id, account and profile.
    pub member: &'a Member,
}

impl fmt::Debug for dyn RelayHooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("RelayHooks")
    }
}
