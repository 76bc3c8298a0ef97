//! Events, and what they hold, as plain objects.

use drumfire_browser::rooms::{Dismissal, Entry, Key, Listing, Member, Owner, RoomEvent};
use drumfire_browser::{Client, Event, LinkStats, Reason};
use js_sys::Map;
use wasm_bindgen::JsValue;

use crate::output::{array, bytes, kind, milliseconds};

pub fn of_client(event: Event<'_>, client: &Client) -> Option<JsValue> {
    Some(match event {
        Event::Connected { .. } => object! { type: "connected" },
        Event::Message { channel, data, arrived, .. } => object! {
            type: "message",
            channel: channel.id(),
            data: bytes(data),
            age: milliseconds(arrived.elapsed()),
        },
        Event::Receipt { tag, delivered, .. } => {
            object! { type: "receipt", tag: tag, delivered: delivered }
        }
        Event::Writable { channel, .. } => object! { type: "writable", channel: channel.id() },
        Event::Announcement { text, .. } => object! { type: "announcement", text: text },
        Event::Draining { time_left, .. } => {
            object! { type: "draining", timeLeft: time_left.map(milliseconds) }
        }
        Event::Disconnected { reason, data_left, .. } => {
            object! { type: "disconnected", reason: why(reason, None, client), dataLeft: data_left }
        }
        _ => return None,
    })
}

pub fn of_room(event: RoomEvent, client: &Client) -> Option<JsValue> {
    Some(match event {
        RoomEvent::Welcomed { me, host, .. } => {
            object! { type: "welcomed", me: me.to_bits(), host: host.to_bits() }
        }
        RoomEvent::Joined { member: who, .. } => object! { type: "joined", member: member(&who) },
        RoomEvent::Left { member: who, departure, .. } => {
            object! { type: "left", member: member(&who), departure: kind(&departure) }
        }
        RoomEvent::Away { member, .. } => object! { type: "away", id: member.to_bits() },
        RoomEvent::Back { member, .. } => object! { type: "back", id: member.to_bits() },
        RoomEvent::HostChanged { host, .. } => {
            object! { type: "hostChanged", host: host.to_bits() }
        }
        RoomEvent::Locked { locked, .. } => object! { type: "locked", locked: locked },
        RoomEvent::Reconfigured { capacity, listed, .. } => {
            object! { type: "reconfigured", capacity: capacity, listed: listed }
        }
        RoomEvent::Message { from, direct, group, channel, key, data, arrived, .. } => object! {
            type: "message",
            from: from.to_bits(),
            direct: direct,
            group: group,
            channel: channel.id(),
            key: key,
            data: bytes(&data),
            age: milliseconds(arrived.elapsed()),
        },
        RoomEvent::Changed { owner: whose, key: which, value, by, version, .. } => object! {
            type: "changed",
            owner: owner(whose),
            key: key(&which),
            value: value.map(|it| bytes(&it)),
            by: by.to_bits(),
            version: version,
        },
        RoomEvent::Answered { command, outcome, limit, .. } => object! {
            type: "answered",
            command: command,
            denial: outcome.err().map(|denial| object! {
                kind: kind(&denial),
                message: limit.map_or_else(|| denial.to_string(), |limit| limit.to_string()),
                limit: limit.map(|limit| kind(&limit)),
            }),
        },
        RoomEvent::Listed { command, page, .. } => object! {
            type: "listed",
            command: command,
            page: object! { rooms: array(page.rooms.iter().map(listing)), next: page.next },
        },
        RoomEvent::Announcement { text, .. } => object! { type: "announcement", text: text },
        RoomEvent::Draining { time_left, .. } => {
            object! { type: "draining", timeLeft: time_left.map(milliseconds) }
        }
        RoomEvent::Writable { channel, .. } => object! { type: "writable", channel: channel.id() },
        RoomEvent::Disconnected { reason, data_left, .. } => object! {
            type: "disconnected",
            reason: why(&reason, Dismissal::of(&reason), client),
            dataLeft: data_left,
        },
        _ => return None,
    })
}

fn why(reason: &Reason, dismissal: Option<Dismissal>, client: &Client) -> JsValue {
    let (code, text) = match reason {
        Reason::Closed { code, text }
        | Reason::ClosedByPeer { code, text }
        | Reason::Rejected { code, text } => (Some(*code), Some(text.as_str())),
        _ => (None, None),
    };
    let message = match (dismissal, client.transport_failure()) {
        (Some(dismissal), _) if dismissal != Dismissal::Refused => dismissal.to_string(),
        (_, Some(failure)) if *reason == Reason::Unreachable => format!("{reason} ({failure})"),
        _ => reason.to_string(),
    };
    object! {
        kind: kind(reason),
        message: message,
        code: code,
        text: text,
        refusal: if let Reason::Refused(refusal) = reason { Some(kind(refusal)) } else { None },
        dismissal: dismissal.map(|it| kind(&it)),
    }
}

pub fn link(link: LinkStats) -> JsValue {
    object! {
        rtt: milliseconds(link.rtt()),
        jitter: milliseconds(link.jitter()),
        silence: milliseconds(link.silence()),
        loss: link.loss(),
        incomingLoss: link.incoming_loss(),
        rate: link.rate() as f64,
        datagramSize: link.datagram_size(),
        parity: link.parity(),
        repaired: link.repaired(),
    }
}

pub fn member(member: &Member) -> JsValue {
    object! {
        id: member.id().to_bits(),
        account: member.account(),
        profile: bytes(member.profile()),
    }
}

pub fn entry(whose: Owner, which: &Key, entry: &Entry) -> JsValue {
    object! {
        owner: owner(whose),
        key: key(which),
        value: bytes(&entry.value),
        by: entry.by.to_bits(),
        version: entry.version,
    }
}

fn listing(room: &Listing) -> JsValue {
    // Not an object, since other players choose the names, and could choose `__proto__`.
    let properties = Map::new();
    for (name, value) in &room.properties {
        properties.set(&JsValue::from_str(name), &bytes(value));
    }
    object! {
        name: room.name.as_str(),
        capacity: room.capacity,
        free: room.free,
        locked: room.locked,
        properties: properties,
    }
}

fn owner(owner: Owner) -> JsValue {
    match owner {
        Owner::Room => "room".into(),
        Owner::HOST => "host".into(),
        Owner::Member(id) => id.to_bits().into(),
    }
}

fn key(key: &Key) -> JsValue {
    match key {
        Key::Property(name) => name.into(),
        Key::Retained(number) => (*number).into(),
    }
}
