//! What is said on the admin socket: one line of JSON that asks, and one that answers.

use std::time::Duration;

use drumfire_core::PlayerId;
use serde::{Deserialize, Serialize};
use serde_json::to_vec;

use super::error::AdminError;
use super::handle::Admin;
use super::listing::PlayerInfo;
use crate::admin::ban_list::{Ban, BanTarget};

/// A call of the [`Admin`] method of the same name, as it travels over the admin socket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the methods have them")]
pub enum Request {
    Players,
    Rooms,
    Bans,
    Top {
        interval_ms: u64,
        rows: usize,
    },
    Kick {
        id: u64,
        #[serde(default)]
        reason: String,
    },
    TargetOf {
        id: u64,
    },
    Ban {
        target: BanTarget,
        seconds: Option<u64>,
        #[serde(default)]
        reason: String,
    },
    Unban {
        target: BanTarget,
    },
    Announce {
        text: String,
    },
    Drain,
}

/// The answer to [`Request::Ban`]. It also reads as a bare [`Ban`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Banned {
    /// What was made.
    #[serde(flatten)]
    pub ban: Ban,
    /// Whom it has closed, unless the server could not list its players.
    pub players: Option<Vec<PlayerInfo>>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer<T> {
    Ok(T),
    Error(String),
}

impl Admin {
    /// Carries out a [`Request`] in JSON, and returns `{"ok": RESULT}` or `{"error": TEXT}`. It is
    /// what the socket does, for a game with a way in of its own. It trusts its caller.
    pub fn answer(&self, request: &[u8]) -> Vec<u8> {
        let player = PlayerId::from_bits;
        match serde_json::from_slice(request) {
            Ok(Request::Players) => encode(self.players()),
            Ok(Request::Rooms) => encode(Ok(self.rooms())),
            Ok(Request::Bans) => encode(Ok(self.bans())),
            Ok(Request::Top { interval_ms, rows }) => {
                encode(self.top(Duration::from_millis(interval_ms), rows))
            }
            Ok(Request::Kick { id, reason }) => encode(self.kick(player(id), &reason)),
            Ok(Request::TargetOf { id }) => encode(self.target_of(player(id))),
            Ok(Request::Ban { target, seconds, reason }) => {
                let (players, term) =
                    (self.players_of(target).ok(), seconds.map(Duration::from_secs));
                encode(self.ban(target, term, &reason).map(|ban| Banned { ban, players }))
            }
            Ok(Request::Unban { target }) => encode(self.unban(target)),
            Ok(Request::Announce { text }) => encode(self.announce(&text)),
            Ok(Request::Drain) => {
                self.drain();
                encode(Ok(()))
            }
            Err(error) => encode::<()>(Err(AdminError::Remote(format!("not a request: {error}")))),
        }
    }
}

fn encode<T: Serialize>(outcome: Result<T, AdminError>) -> Vec<u8> {
    let answer = outcome.map_or_else(|error| Answer::Error(error.to_string()), Answer::Ok);
    to_vec(&answer).expect("answers hold only text and numbers")
}
