//! The relay's bytes, in both directions, as `docs/reference/rooms-format.md` gives them.

mod application;
mod command;
mod fields;
mod message;
mod notice;

pub use self::application::{Application, Mode, Options, code_text, parse_code};
pub use self::command::{Filter, Numbered};
pub use self::fields::{MAX_LISTED, MAX_LISTED_VALUE, MAX_VALUE, Properties};
pub(super) use self::fields::{MAX_NAME, MAX_PROFILE};
pub use self::message::{
    Audience, Ids, MAX_TARGETS, Relayed, Submission, TAGS, Via, list_route, tag, transport_key,
};
pub use self::notice::{Notice, Welcome, WelcomeDetails, member};
pub use super::state::{Change, State};
