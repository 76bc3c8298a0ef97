//! Why a connection ended or never began, as plain data.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use drumfire::{Error, Reason};

use crate::status::Failure;
use crate::text::c_text;

/// The code of a CLOSED_BY_PEER with which a server's operator removes a player.
pub const DRUMFIRE_CODE_KICKED: u32 = 4_000_000_001;
/// The code of a REJECTED or a CLOSED_BY_PEER for a banned player. The text says why.
pub const DRUMFIRE_CODE_BANNED: u32 = 4_000_000_002;
const _: () =
    assert!(DRUMFIRE_CODE_KICKED == Reason::KICKED && DRUMFIRE_CODE_BANNED == Reason::BANNED);

/// Why a connection ended or never began.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DrumfireReason {
    pub cause: DrumfireCause,
    /// The game's own code, or a DrumfireRefusal, as the cause says; or else 0. From a relay, the
    /// game's code is a DrumfireDismissal.
    pub code: u32,
    /// The game's own words, unchecked and unescaped; or else empty.
    pub text: [c_char; 256],
    /// All of it as an English sentence, fit for a log.
    pub sentence: [c_char; 512],
}

/// The kinds of reason.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrumfireCause {
    /// None of these: see the sentence.
    Other = 0,
    /// This side's game closed it, with a code and a text.
    Closed = 1,
    /// The other side's game closed it, with a code and a text.
    ClosedByPeer = 2,
    /// The server's game turned the join down, with a code and a text.
    Rejected = 3,
    /// The server refused the handshake; the code is a DrumfireRefusal.
    Refused = 4,
    /// The server or client was freed.
    Shutdown = 5,
    /// Nothing arrived for "connection.timeout".
    TimedOut = 6,
    /// One side kept sending but acknowledged nothing, or never finished joining.
    Stalled = 7,
    /// One side sent authentic data that breaks the protocol.
    ProtocolViolation = 8,
    /// Unfinished messages filled "limits.memory", at either end.
    MemoryLimit = 9,
    /// The server never answered.
    Unreachable = 10,
    /// The path drops datagrams of full size: lower "network.max_datagram".
    DatagramTooLarge = 11,
    /// The server's key is not the pinned one.
    WrongServerKey = 12,
    /// The server no longer has the connection, most likely because it has restarted.
    Reset = 13,
    /// The server's name could not be understood or looked up.
    Unresolved = 14,
}

/// Why a server refused a handshake.
#[repr(u32)]
#[allow(dead_code, reason = "these are names for the header")]
pub enum DrumfireRefusal {
    Other = 0,
    Full = 1,
    Draining = 2,
    Busy = 3,
    WireVersion = 4,
    Game = 5,
    GameVersion = 6,
    Channels = 7,
    TicketRequired = 8,
    TicketInvalid = 9,
    TicketExpired = 10,
    TicketUsed = 11,
    TicketAudience = 12,
}

/// Why a relay did not let a player into a room, or put them out.
#[repr(u32)]
#[allow(dead_code, reason = "these are names for the header")]
pub enum DrumfireDismissal {
    BadRequest = 1,
    WrongRoom = 2,
    RoomFull = 3,
    TooManyRooms = 4,
    TooSlow = 5,
    BadMessage = 6,
    TooLarge = 7,
    Overloaded = 8,
    NoSuchRoom = 9,
    RoomExists = 10,
    RoomLocked = 11,
    Kicked = 12,
    Banned = 13,
    PlaceGone = 14,
    Replaced = 15,
    TooManyGuesses = 16,
    Refused = 17,
    NotInvited = 18,
}

impl From<&Reason> for DrumfireReason {
    fn from(reason: &Reason) -> DrumfireReason {
        use DrumfireCause as Cause;
        let (cause, code, text) = match reason {
            Reason::Closed { code, text } => (Cause::Closed, *code, text.as_str()),
            Reason::ClosedByPeer { code, text } => (Cause::ClosedByPeer, *code, text.as_str()),
            Reason::Rejected { code, text } => (Cause::Rejected, *code, text.as_str()),
            Reason::Refused(refusal) => (Cause::Refused, *refusal as u32, ""),
            Reason::Shutdown => (Cause::Shutdown, 0, ""),
            Reason::TimedOut => (Cause::TimedOut, 0, ""),
            Reason::Stalled => (Cause::Stalled, 0, ""),
            Reason::ProtocolViolation => (Cause::ProtocolViolation, 0, ""),
            Reason::MemoryLimit => (Cause::MemoryLimit, 0, ""),
            Reason::Unreachable => (Cause::Unreachable, 0, ""),
            Reason::DatagramTooLarge { .. } => (Cause::DatagramTooLarge, 0, ""),
            Reason::WrongServerKey => (Cause::WrongServerKey, 0, ""),
            Reason::Unresolved => (Cause::Unresolved, 0, ""),
            Reason::Reset => (Cause::Reset, 0, ""),
            _ => (Cause::Other, 0, ""),
        };
        DrumfireReason { cause, code, text: c_text(text), sentence: c_text(reason) }
    }
}

/// Tells a caller who asked why they did not get in.
pub fn explain(error: Error, why_not: Option<&mut MaybeUninit<DrumfireReason>>) -> Failure {
    if let (Error::Connect { reason, .. }, Some(out)) = (&error, why_not) {
        out.write(reason.into());
    }
    error.into()
}
