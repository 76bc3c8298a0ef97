//! Settings and messages in short form, and events that can be compared.

use std::time::Duration;

use drumfire::{Channel, Config, Event, Frame, Join, PlayerId, Reason};

pub fn with(config: &Config, settings: &[(&str, &str)]) -> Config {
    settings.iter().fold(config.clone(), |config, (key, value)| config.with(key, value).unwrap())
}

/// A message that shows its number in every part of it.
pub fn numbered(number: u32, len: usize) -> Vec<u8> {
    number.to_le_bytes().into_iter().cycle().take(len.max(4)).collect()
}

/// The numbers of a channel's messages, each checked to be whole.
pub fn numbers(seen: &[Seen], wanted: Channel) -> Vec<u32> {
    let number = |seen: &Seen| match seen {
        Seen::Message(_, channel, data) if *channel == wanted => {
            let number = u32::from_le_bytes(*data.first_chunk().unwrap());
            assert!(*data == numbered(number, data.len()), "message {number} is corrupt");
            Some(number)
        }
        _ => None,
    };
    seen.iter().filter_map(number).collect()
}

/// An event that outlives its frame.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Joining(PlayerId, Join),
    JoinFailed(PlayerId, Reason),
    Connected(PlayerId, Join),
    ReceivingStopped(PlayerId),
    Message(PlayerId, Channel, Vec<u8>),
    Receipt(u64, bool),
    Writable(Channel),
    Entered(PlayerId),
    Left(PlayerId),
    Disconnected(PlayerId, Reason),
    Announcement(String),
    Draining(Option<Duration>),
}

/// Leaves out `Idle`, since many tests never poll their clients.
pub fn seen(frame: &Frame) -> Vec<Seen> {
    let own = |event| match event {
        Event::Joining { player, join, .. } => Seen::Joining(player, join.clone()),
        Event::JoinFailed { player, reason, .. } => Seen::JoinFailed(player, reason.clone()),
        Event::ReceivingStopped { player, .. } => Seen::ReceivingStopped(player),
        Event::Connected { player, join, .. } => Seen::Connected(player, join.clone()),
        Event::Message { player, channel, data, .. } => Seen::Message(player, channel, data.into()),
        Event::Receipt { tag, delivered, .. } => Seen::Receipt(tag, delivered),
        Event::Writable { channel, .. } => Seen::Writable(channel),
        Event::Entered { player, .. } => Seen::Entered(player),
        Event::Left { player, .. } => Seen::Left(player),
        Event::Disconnected { player, reason, .. } => Seen::Disconnected(player, reason.clone()),
        Event::Announcement { text, .. } => Seen::Announcement(text.into()),
        Event::Draining { time_left, .. } => Seen::Draining(time_left),
        other => panic!("an event that the tests do not know: {other:?}"),
    };
    frame.iter().filter(|event| !matches!(event, Event::Idle { .. })).map(own).collect()
}
