//! Events as plain objects. After a change here, `.ci/browser types` rewrites their TypeScript.

use drumfire_browser::rooms::{Dismissal, RoomEvent};
use drumfire_browser::{Client, Event};
use wasm_bindgen::JsValue;

use crate::output::ToJs;
use crate::values::{Denied, Ending};

events! {
    type ClientEvent = fn of_client(event: &Event<'_>, client: &Client) {
        Event::Connected { .. } => "connected" {}
        Event::Message { channel, data, arrived, .. } => "message" {
            channel: channel,
            data: data,
            /// How long it had waited in the client when it was polled.
            age: arrived.elapsed(),
        }
        /// If not `delivered`, the message may or may not have arrived.
        Event::Receipt { tag, delivered, .. } => "receipt" { tag: tag, delivered: delivered }
        /// A channel that was `full` has room again.
        Event::Writable { channel, .. } => "writable" { channel: channel }
        /// Words for every player from whoever runs the server, unchecked and unescaped.
        Event::Announcement { text, .. } => "announcement" { text: text }
        /// The server takes no new players, and will shut down.
        Event::Draining { time_left, .. } => "draining" { timeLeft: time_left }
        Event::Disconnected { reason, data_left, .. } => "disconnected" {
            reason: Ending { reason, dismissal: None, client },
            /// Whether either side sent reliable data that the other's game did not get.
            dataLeft: data_left,
        }
    }

    type RoomEvent = fn of_room(event: &RoomEvent, client: &Client) {
        /// `joined` for each other member follows, and `changed` for each piece of state.
        RoomEvent::Welcomed { me, host, .. } => "welcomed" { me: me, host: host }
        RoomEvent::Joined { member, .. } => "joined" { member: member }
        RoomEvent::Left { member, departure, .. } => "left" { member: member, departure: departure }
        /// The room holds a member's slot, until they are `back` or have `left`.
        RoomEvent::Away { member, .. } => "away" { id: member }
        RoomEvent::Back { member, .. } => "back" { id: member }
        RoomEvent::HostChanged { host, .. } => "hostChanged" { host: host }
        RoomEvent::Locked { locked, .. } => "locked" { locked: locked }
        RoomEvent::Reconfigured { capacity, listed, .. } => "reconfigured" {
            capacity: capacity,
            listed: listed,
        }
        RoomEvent::Message { from, direct, group, channel, key, data, arrived, .. } => "message" {
            /// The relay fills this in, so it cannot be forged.
            from: from,
            /// Whether it was addressed to this member: alone, in a list, or as the host.
            direct: direct,
            group: group,
            channel: channel,
            key: key,
            data: &data[..],
            /// How long it had waited in the client when it was polled.
            age: arrived.elapsed(),
        }
        /// An `Entry` was written, or removed if it has no value.
        RoomEvent::Changed { owner, key, value, by, version, .. } => "changed" {
            owner: owner,
            key: key,
            value: value.as_deref(),
            by: by,
            version: version,
        }
        /// This and the rest are as in `ClientEvent`.
        RoomEvent::Writable { channel, .. } => "writable" { channel: channel }
        RoomEvent::Announcement { text, .. } => "announcement" { text: text }
        RoomEvent::Draining { time_left, .. } => "draining" { timeLeft: time_left }
        RoomEvent::Disconnected { reason, data_left, .. } => "disconnected" {
            reason: Ending { reason, dismissal: Dismissal::of(reason), client },
            dataLeft: data_left,
        }
    }

    /// The events that settle a command's promise. The game never sees them.
    type Answer = fn answer(event: &RoomEvent, _client: &Client) {
        RoomEvent::Answered { command, outcome, limit, .. } => "answered" {
            command: command,
            denial: outcome.err().map(|denial| Denied { denial, limit: *limit }),
        }
        RoomEvent::Listed { command, page, .. } => "listed" { command: command, page: page }
    }
}
