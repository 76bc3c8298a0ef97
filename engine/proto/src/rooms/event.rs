//! What a member learns of their room.

use bytes::Bytes;

use super::command::{Denial, RoomLimit};
use super::listing::Page;
use super::member::{Departure, Member, MemberId};
use super::state::{Key, Owner};
use crate::time::Instant;
use crate::{Channel, Reason};

/// Something that happened in a room.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RoomEvent {
    /// The relay let this player in, and their [`Room`](super::Room) holds the whole picture. It
    /// follows as events too: `Joined` for each other member, `Away` and `Locked` where they apply,
    /// and `Changed` for each piece of state, oldest first.
    #[non_exhaustive]
    Welcomed {
        /// This player.
        me: MemberId,
        /// The host, who is this player in a new room.
        host: MemberId,
    },
    /// Another member is in the room. It comes before any of their messages.
    #[non_exhaustive]
    Joined {
        /// Who.
        member: Member,
    },
    /// A member is gone, and the state that they own. All of their reliable messages came before
    /// this, and none of any kind follows it.
    #[non_exhaustive]
    Left {
        /// Who.
        member: Member,
        /// How.
        departure: Departure,
    },
    /// A member lost their connection, and the room holds their slot. They get no messages until
    /// they are `Back`. If they do not return in time, `Left` follows.
    #[non_exhaustive]
    Away {
        /// Who.
        member: MemberId,
    },
    /// A member who was away has returned, with a fresh picture of the room's state.
    #[non_exhaustive]
    Back {
        /// Who.
        member: MemberId,
    },
    /// The host has handed over; or has left, is away or is idle, and the longest-standing member who
    /// is playing takes over; or is back, and has the role again.
    #[non_exhaustive]
    HostChanged {
        /// The new host.
        host: MemberId,
    },
    /// The host has locked or unlocked the room.
    #[non_exhaustive]
    Locked {
        /// Which.
        locked: bool,
    },
    /// The room's capacity or listing has changed.
    #[non_exhaustive]
    Reconfigured {
        /// The most members that it takes.
        capacity: u16,
        /// Whether it is on the public list.
        listed: bool,
    },
    /// A member's message arrived.
    #[non_exhaustive]
    Message {
        /// From whom. The relay fills this in, so it cannot be forged.
        from: MemberId,
        /// Whether it was addressed to this member: alone, in a list, or as the host.
        direct: bool,
        /// The group that it was sent to, if any.
        group: Option<u8>,
        /// On which channel.
        channel: Channel,
        /// The sender's key.
        key: u16,
        /// Its bytes.
        data: Bytes,
        /// When the datagram that completed it reached the socket.
        arrived: Instant,
    },
    /// A property or a retained message was written. Every member, the writer too, sees these in
    /// one order. One whose link has fallen behind skips the values that have been replaced since.
    ///
    /// A link is behind after half a second. A value is not skipped if its writer sent an `ORDERED`
    /// message before replacing it, and each entry's newest value always arrives.
    #[non_exhaustive]
    Changed {
        /// Whose.
        owner: Owner,
        /// Which.
        key: Key,
        /// Its bytes, or `None` if it was removed.
        value: Option<Bytes>,
        /// The writer.
        by: MemberId,
        /// Its [version](super::Entry::version) from now on.
        version: u64,
    },
    /// The relay has carried out a [`Command`](super::Command), or denied it.
    #[non_exhaustive]
    Answered {
        /// The number that sending it returned.
        command: u32,
        /// How it went.
        outcome: Result<(), Denial>,
        /// With [`Denial::OverLimit`]: which.
        limit: Option<RoomLimit>,
    },
    /// The page that a [`List`](super::Command::List) asked for. `Answered` follows.
    #[non_exhaustive]
    Listed {
        /// The number that sending it returned.
        command: u32,
        /// The rooms.
        page: Page,
    },
    /// Whoever runs the server has something to say to all players.
    #[non_exhaustive]
    Announcement {
        /// What.
        text: String,
    },
    /// The server takes no new players, and will shut down.
    #[non_exhaustive]
    Draining {
        /// How long members may go on, if the server says.
        time_left: Option<std::time::Duration>,
    },
    /// A channel that returned [`SendError::Full`](crate::SendError::Full) has room again.
    #[non_exhaustive]
    Writable {
        /// Which.
        channel: Channel,
    },
    /// The connection has ended, or never began.
    #[non_exhaustive]
    Disconnected {
        /// Why; [`Dismissal::of`](super::Dismissal::of) reads the relay's own causes.
        reason: Reason,
        /// Whether reliable data to or from the relay was left behind.
        data_left: bool,
    },
}
