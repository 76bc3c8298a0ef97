//! Game `rooms`: its byte format, and a member's view of their room.

mod command;
mod dismissal;
mod early;
mod event;
pub mod format;
mod listing;
mod member;
mod request;
mod room;
mod secret;
mod state;
#[cfg(test)]
mod tests;

pub use self::command::{Command, Denial, RoomLimit, Scope};
pub use self::dismissal::Dismissal;
pub use self::event::RoomEvent;
pub use self::listing::{Listing, Page, Query};
pub use self::member::{Departure, Member, MemberId, To};
pub use self::request::Request;
pub use self::room::Room;
pub use self::secret::Secret;
pub use self::state::{Entry, Key, Owner};
