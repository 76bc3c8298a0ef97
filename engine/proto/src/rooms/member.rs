//! Who is in a room, and how they go.

use std::fmt;

/// Names a member within one room. Ids rise in the order of joining, from 1, and a room never uses
/// one twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId(pub(super) u32);

impl MemberId {
    /// No member has this id. It owns the state in [`Scope::Host`](super::Scope::Host).
    pub const HOST: MemberId = MemberId(u32::MAX);

    /// The id as a number, to store, to send or to pass to another language.
    pub fn to_bits(self) -> u32 {
        self.0
    }

    /// The reverse of [`to_bits`](Self::to_bits). Any other number names nobody.
    pub fn from_bits(bits: u32) -> MemberId {
        MemberId(bits)
    }
}

impl fmt::Display for MemberId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A player in a room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub(super) id: MemberId,
    pub(super) account: Option<u64>,
    pub(super) profile: Vec<u8>,
}

impl Member {
    /// Their id in this room.
    pub fn id(&self) -> MemberId {
        self.id
    }

    /// The account that their ticket vouches for, if they came with one.
    pub fn account(&self) -> Option<u64> {
        self.account
    }

    /// What they [say of themselves](super::Request::with_profile). Nobody has checked it.
    pub fn profile(&self) -> &[u8] {
        &self.profile
    }
}

/// Whom a message is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum To {
    /// Every member but the sender.
    Others,
    /// One member, who may be the sender.
    Member(MemberId),
    /// Whoever is host when the relay passes it on, who may be the sender.
    Host,
    /// Every member but the sender who has [subscribed](super::Command::Subscribe) to this group.
    Group(u8),
}

/// How a member came to be gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Departure {
    /// They closed their connection.
    #[error("left")]
    Quit = 0,
    /// Their connection timed out or failed.
    #[error("lost their connection")]
    Lost = 1,
    /// They could not keep up with the room's reliable messages.
    #[error("could not keep up")]
    TooSlow = 2,
    /// The relay closed them for any other cause.
    #[error("was removed")]
    Removed = 3,
    /// The host removed them.
    #[error("was kicked")]
    Kicked = 4,
    /// The host removed them for good.
    #[error("was banned")]
    Banned = 5,
}

impl Departure {
    pub(super) fn from_wire(code: u8) -> Departure {
        use Departure::*;
        let known = [Quit, Lost, TooSlow, Kicked, Banned];
        known.into_iter().find(|departure| *departure as u8 == code).unwrap_or(Removed)
    }
}
