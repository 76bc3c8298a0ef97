//! What a member can ask of the relay, besides passing on messages.

use bytes::Bytes;

use super::listing::Query;
use super::member::MemberId;
use super::state::Key;

/// Takes effect in order with the member's messages on [`Channel::ORDERED`](crate::Channel::ORDERED).
/// Each is [answered](super::RoomEvent::Answered), after the events that it causes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Command {
    /// Changes a property or a retained message. [`set`](Self::set), [`remove`](Self::remove) and
    /// [`compare_and_set`](Self::compare_and_set) make one.
    ///
    /// An entry counts toward the limits as its name, its value and 128 bytes. A writer is charged
    /// only for what they make it grow.
    Write {
        /// Whose.
        scope: Scope,
        /// Which.
        key: Key,
        /// At most 16 KiB; `None` removes it.
        value: Option<Bytes>,
        /// The version that the entry must have, or 0 if it must not exist.
        expected: Option<u64>,
    },
    /// Asks for a [page](super::RoomEvent::Listed) of the public rooms.
    List(Query),
    /// Starts taking what is sent to a [group](super::To::Group).
    Subscribe(u8),
    /// Stops that.
    Unsubscribe(u8),
    /// For the host: removes a member, who may join again.
    Kick(MemberId),
    /// For the host: removes a member, and refuses their account, or else their address, from now on.
    ///
    /// The ban lasts as long as the room, which has at most 256. An IPv6 address counts as its /64.
    Ban(MemberId),
    /// For the host: closes the room to newcomers, or opens it again. Members can still return.
    Lock(bool),
    /// For the host: makes another member the host, whose game must be polling. A stand-in hands
    /// over only until the host is back.
    HandOver(MemberId),
    /// For the host: changes the most members that the room takes. Zero asks for the server's
    /// `rooms.capacity`. Nobody is removed to meet it.
    SetCapacity(u16),
    /// For the host: puts the room on the public list, or takes it off. A private room, or one that a
    /// ticket names, cannot be listed.
    SetListed(bool),
    /// For the host: sets a property of the room and makes it a
    /// [listed](super::Request::with_property) one. Without a value, it removes the property and
    /// frees its slot among the eight.
    SetListedProperty {
        /// At most 63 bytes.
        name: String,
        /// At most 64 bytes.
        value: Option<Bytes>,
    },
}

/// Whose state a member writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// The room's: it stays when the writer leaves, and any member may change it.
    Room,
    /// The writer's own: it leaves with them.
    Me,
    /// The host's: only whoever is host may change it, and it stays as long as the room. Its owner is
    /// [`Owner::HOST`](super::Owner::HOST).
    ///
    /// A client older than this scope sees its entries as those of a member with the id 2^32 - 1.
    Host,
}

impl Command {
    /// Sets a property if `key` is text, and retains a message if it is a number.
    pub fn set(scope: Scope, key: impl Into<Key>, value: &[u8]) -> Command {
        let value = Some(Bytes::copy_from_slice(value));
        Command::Write { scope, key: key.into(), value, expected: None }
    }

    /// Removes a property or a retained message.
    pub fn remove(scope: Scope, key: impl Into<Key>) -> Command {
        Command::Write { scope, key: key.into(), value: None, expected: None }
    }

    /// Like [`set`](Self::set), but only if the entry still has this
    /// [version](super::Entry::version). Version 0 asks that there be no such entry.
    pub fn compare_and_set(
        scope: Scope,
        key: impl Into<Key>,
        version: u64,
        value: &[u8],
    ) -> Command {
        let value = Some(Bytes::copy_from_slice(value));
        Command::Write { scope, key: key.into(), value, expected: Some(version) }
    }
}

/// Why the relay did not carry out a [`Command`]. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Denial {
    /// The relay does not know the command, or this client does not know its answer.
    #[error("the relay does not support that")]
    Unsupported = 1,
    /// The command, the scope or the listed property is the host's alone.
    #[error("only the host may do that")]
    NotHost = 2,
    /// The target is no other member, or is away or idle and so cannot be host.
    #[error("there is no such member")]
    NoSuchMember = 3,
    /// The entry has another version than the expected one.
    #[error("somebody else changed it first")]
    Conflict = 4,
    /// It would pass a limit, which the [answer](super::RoomEvent::Answered) names.
    #[error("that is over a limit")]
    OverLimit = 5,
    /// The target's ticket names the room, or they are the host whom the sender stands in for; the
    /// room cannot be listed; or the game's hook refused.
    #[error("the server does not allow that")]
    Forbidden = 6,
}

impl Denial {
    pub(super) fn from_wire(code: u8) -> Denial {
        use Denial::*;
        let known = [NotHost, NoSuchMember, Conflict, OverLimit, Forbidden];
        known.into_iter().find(|denial| *denial as u8 == code).unwrap_or(Unsupported)
    }
}

/// The limit behind a [`Denial::OverLimit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RoomLimit {
    /// The state that one member has added to the room.
    #[error("a member's state is limited by rooms.member_state")]
    MemberState = 1,
    /// The state of one room.
    #[error("a room's state is limited by rooms.state")]
    RoomState = 2,
    /// The state of all rooms.
    #[error("the state of all rooms is limited to a quarter of limits.memory")]
    ServerState = 3,
    /// The size of a listed property.
    #[error("a listed property has at most 64 bytes")]
    ListedValue = 4,
    /// The number of listed properties.
    #[error("a room has at most 8 listed properties")]
    ListedProperties = 5,
    /// The number of bans.
    #[error("a room has at most 256 bans")]
    Bans = 6,
    /// The members of a room.
    #[error("a room's capacity is limited by rooms.capacity")]
    Capacity = 7,
}

impl RoomLimit {
    pub(super) fn from_wire(code: u8) -> Option<RoomLimit> {
        use RoomLimit::*;
        let known =
            [MemberState, RoomState, ServerState, ListedValue, ListedProperties, Bans, Capacity];
        known.into_iter().find(|limit| *limit as u8 == code)
    }
}
