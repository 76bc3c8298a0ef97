//! The codes with which the relay turns a player down or closes them.

use crate::Reason;

/// Why the relay did not let a player in, or put them out. Each is the code of a close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Dismissal {
    /// The join data is not a [`Request`](super::Request).
    #[error("this server runs game rooms, and the join data is not a request for a room")]
    BadRequest = 1,
    /// The player's ticket names another room.
    #[error("the ticket is for another room")]
    WrongRoom = 2,
    /// The room is at its capacity.
    #[error("the room is full")]
    RoomFull = 3,
    /// The room does not exist, and the server has `rooms.max_rooms` already.
    #[error("the server has as many rooms as it may")]
    TooManyRooms = 4,
    /// More reliable data waited for the member than the relay holds for one.
    #[error("too slow: could not keep up with the room's reliable messages")]
    TooSlow = 5,
    /// The member sent something that is not in the relay's format.
    #[error("this server runs game rooms, and a message was not in its format")]
    BadMessage = 6,
    /// A reliable message from or for the member is over `limits.message_to_client`.
    #[error("a reliable message was too large to pass on")]
    TooLarge = 7,
    /// The server had no memory left for the member's last messages as it ended.
    #[error("the server has no memory left for reliable messages")]
    Overloaded = 8,
    /// No room has this name or code, or the room is private.
    #[error("there is no such room")]
    NoSuchRoom = 9,
    /// The request was only to create the room.
    #[error("the room exists already")]
    RoomExists = 10,
    /// The host has closed the room to newcomers.
    #[error("the room is locked")]
    RoomLocked = 11,
    /// The host removed the member.
    #[error("the host removed you from the room")]
    Kicked = 12,
    /// The host has banned this account or address.
    #[error("the host has banned you from the room")]
    Banned = 13,
    /// No slot is held for this secret and account.
    #[error("your place in the room is no longer held")]
    PlaceGone = 14,
    /// Another connection has taken the member's slot, by their secret or account.
    #[error("you have joined again from elsewhere")]
    Replaced = 15,
    /// Too many wrong join codes have come from this account or address.
    #[error("too many wrong codes: wait a few seconds")]
    TooManyGuesses = 16,
    /// The game's own hook turned the join down, and the reason has its text.
    #[error("the game refused the join")]
    Refused = 17,
    /// The room is for those whose tickets name it.
    #[error("that room takes only players whose tickets name it")]
    NotInvited = 18,
}

impl Dismissal {
    /// The relay's cause, if it was the relay that ended the connection.
    pub fn of(reason: &Reason) -> Option<Dismissal> {
        use Dismissal::*;
        let (Reason::ClosedByPeer { code, .. } | Reason::Rejected { code, .. }) = reason else {
            return None;
        };
        let joining = [BadRequest, WrongRoom, RoomFull, TooManyRooms, NotInvited];
        let finding = [NoSuchRoom, RoomExists, RoomLocked, PlaceGone, TooManyGuesses, Refused];
        let playing = [TooSlow, BadMessage, TooLarge, Overloaded, Kicked, Banned, Replaced];
        joining.into_iter().chain(finding).chain(playing).find(|known| known.code() == *code)
    }

    /// The code that the close carries.
    pub fn code(self) -> u32 {
        self as u32
    }
}
