//! What a player asks of the relay as they connect.

use std::time::Duration;

use super::format::{
    Application, MAX_LISTED, MAX_LISTED_VALUE, MAX_NAME, MAX_PROFILE, Mode, parse_code,
};
use super::secret::Secret;
use crate::config::ConfigOf;
use crate::config::section::Section;
use crate::{ConfigError, Join};

/// Asks for a slot in a room. Capacity, listing, properties, hold and linger describe the room if
/// this request creates it.
///
/// Encoded, it may have at most 512 bytes. The relay reserves a slot as it answers, so players who
/// come at once never overfill a room or each start their own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request(Application);

impl Request {
    /// Joins the room of this name, and creates it if it does not exist. A name has at most 63 bytes
    /// and is compared byte for byte. The empty name stands for the room that the player's ticket
    /// names, if it names one.
    pub fn new(room: &str) -> Request {
        Request::of(Mode::JoinOrCreate, room)
    }

    /// Like [`new`](Self::new), but is refused if the room exists.
    pub fn create(room: &str) -> Request {
        Request::of(Mode::Create, room)
    }

    /// Like [`new`](Self::new), but is refused unless the room exists.
    pub fn existing(room: &str) -> Request {
        Request::of(Mode::Existing, room)
    }

    /// Joins a listed room that has a free slot, a member who is playing, all of this request's
    /// properties, and its capacity if it gives one. If there is none, creates one.
    pub fn quick() -> Request {
        Request::of(Mode::Quick, "")
    }

    /// Creates a room that others enter only with its [code](super::Room::code).
    pub fn private() -> Request {
        Request::of(Mode::Private, "")
    }

    /// Joins a private room. Case, spaces and punctuation in the code do not matter. A mistyped one is
    /// refused as [`NoSuchRoom`](super::Dismissal::NoSuchRoom), like any other wrong code.
    ///
    /// A code has nine characters, or 45 bits. An account, or else an address, may try 20 wrong
    /// codes and then one every five seconds; beyond that even its right codes are refused. All
    /// guessers together get about 1,600 tries a second: two weeks for each hit among 16,384
    /// private rooms.
    pub fn by_code(code: &str) -> Request {
        Request::of(Mode::Code, &parse_code(code).unwrap_or_default())
    }

    /// Takes back the slot of the member who was given this [secret](super::Room::secret).
    ///
    /// All that the relay had confirmed to the old connection reaches the others before they hear
    /// of the return, and nothing of it follows. In a room without a hold, they see the old member
    /// leave.
    pub fn returning(secret: Secret) -> Request {
        Request::of(Mode::Return(secret), "")
    }

    /// Meets nobody: the player is alone in a nameless room, from which to
    /// [list](super::Command::List) the others.
    ///
    /// A member of any room can list too. Where tickets are required, the lobby spends one.
    pub fn lobby() -> Request {
        Request::of(Mode::Lobby, "")
    }

    fn of(mode: Mode, room: &str) -> Request {
        Request(Application { mode, room: room.into(), ..Application::default() })
    }

    /// Limits the room to fewer members than the server's `rooms.capacity`. Zero asks for no such
    /// limit. A player whose ticket names the room is refused only by a capacity that their own
    /// request asks for too.
    pub fn with_capacity(mut self, capacity: u16) -> Request {
        self.0.options.capacity = capacity;
        self
    }

    /// Adds up to 255 bytes that every member is shown, such as a display name.
    pub fn with_profile(mut self, profile: &[u8]) -> Request {
        self.0.profile = profile.into();
        self
    }

    /// Puts the room on the public list, unless it is private or a ticket names it.
    pub fn listed(mut self) -> Request {
        self.0.options.listed = true;
        self
    }

    /// Gives the room a property that the list shows and filters by, and that only the host may
    /// change. There may be eight, with values of at most 64 bytes.
    pub fn with_property(mut self, name: &str, value: &[u8]) -> Request {
        self.0.options.properties.retain(|(other, _)| other != name);
        self.0.options.properties.push((name.into(), value.into()));
        self
    }

    /// Has the room hold the slot, id and state of a member who lost their connection for so long,
    /// up to the server's `rooms.max_hold`.
    ///
    /// It applies to a member whose connection is lost or closed as too slow. One who leaves or
    /// drops their client has `Left` at once, unless they were returning and still loading the
    /// state.
    pub fn with_hold(mut self, hold: Duration) -> Request {
        self.0.options.hold = hold;
        self
    }

    /// Has the room and its state outlive the last member by so long, up to `rooms.max_hold`.
    pub fn with_linger(mut self, linger: Duration) -> Request {
        self.0.options.linger = linger;
        self
    }

    /// Makes this request the [join data](ConfigOf::with_join_data) of a client.
    pub fn apply<R: Section>(&self, config: ConfigOf<R>) -> Result<ConfigOf<R>, ConfigError> {
        let Application { room, profile, options, .. } = &self.0;
        if options.properties.len() > MAX_LISTED {
            return Err(ConfigError::new("properties", format!("must be at most {MAX_LISTED}")));
        }
        let data = self.0.encode();
        let own = [("room name", room.len(), MAX_NAME), ("profile", profile.len(), MAX_PROFILE)];
        let listed = options.properties.iter().flat_map(|(name, value)| {
            [("property name", name.len(), MAX_NAME), ("property", value.len(), MAX_LISTED_VALUE)]
        });
        let whole = ("the whole request", data.len(), Join::MAX_DATA);
        match own.into_iter().chain(listed).chain([whole]).find(|(_, len, limit)| len > limit) {
            Some((what, _, limit)) => Err(ConfigError::too_long(what, limit)),
            None => Ok(config.with_join_data(&data)),
        }
    }
}
