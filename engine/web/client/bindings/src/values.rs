//! What events hold and calls return. After a change here, `.ci/browser types` rewrites their
//! TypeScript.

use drumfire_browser::rooms::{
    Denial, Departure, Dismissal, Entry, Key, Listing, Member, MemberId, Owner, Page, Room,
    RoomLimit,
};
use drumfire_browser::{Client, LinkStats, Progress, Reason, Refusal, SendError};
use js_sys::{Map, Uint8Array};
use wasm_bindgen::JsValue;

use crate::output::{ToJs, kind};
#[cfg(test)]
use crate::typescript::kinds;

aliases! {
    // A copy, which outlives the module's memory growing.
    type Bytes for [u8] = "Uint8Array<ArrayBuffer>", |bytes| Uint8Array::from(bytes);
    /// Names a member within one room. Ids rise from 1, and a room never uses one twice.
    type MemberId for MemberId = "number", |id| id.to_bits();
    type Owner for Owner = r#""room" | "host" | MemberId"#, |owner| match *owner {
        Owner::Room => "room".to_js(),
        Owner::HOST => "host".to_js(),
        Owner::Member(id) => id.to_js(),
    };
    /// A property's name, or a retained message's 32-bit number.
    type Key for Key = "string | number", |key| match key {
        Key::Property(name) => name.to_js(),
        Key::Retained(number) => number.to_js(),
    };

    type ReasonKind for Reason = kinds("Reason"), |reason| kind(reason);
    type Refusal for Refusal = kinds("Refusal"), |refusal| kind(refusal);
    type Departure for Departure = kinds("Departure"), |departure| kind(departure);
    /// Why a message or a command was not queued. After `full`, a `writable` event follows.
    type SendFailure for SendError = kinds("SendError"), |error| kind(error);
    /// Why the relay did not carry out a command.
    type Denial for Denial = kinds("Denial"), |denial| kind(denial);
    /// The limit behind `overLimit`.
    type RoomLimit for RoomLimit = kinds("RoomLimit"), |limit| kind(limit);
    /// Why the relay did not let a player in, or put them out.
    type Dismissal for Dismissal = kinds("Dismissal"), |dismissal| kind(dismissal);
}

interfaces! {
    /// Why a connection ended or never began.
    interface Reason for Ending<'_> as ending {
        kind: ending.reason,
        /// A sentence. It may quote the server, so show it as text and never as HTML.
        message: ending.message(),
        /// For `closed`, `closedByPeer` and `rejected`: the game's own code.
        code: ending.code_and_text().map(|(code, _)| code),
        /// The words that go with the code, unchecked and unescaped.
        text: ending.code_and_text().map(|(_, text)| text),
        /// For `refused`.
        refusal: if let Reason::Refused(refusal) = ending.reason { Some(refusal) } else { None },
        /// In a room: the relay's cause, if it was the relay that ended the connection.
        dismissal: ending.dismissal,
    }

    interface LinkStats for LinkStats as link {
        /// The smoothed round-trip time.
        rtt: link.rtt(),
        /// Its mean deviation.
        jitter: link.jitter(),
        /// The time since the server was last heard. The other figures stand still while it grows.
        silence: link.silence(),
        /// The share of the last hundred or so datagrams sent that were lost, from 0 to 1.
        loss: link.loss(),
        /// The same for the datagrams that the server sent.
        incomingLoss: link.incoming_loss(),
        /// The bytes a second that the link is taken to carry.
        rate: link.rate() as f64,
        /// The most bytes that this end now puts in a datagram.
        datagramSize: link.datagram_size(),
        /// The parity sent with the latest fragmented message, as a share of its size.
        parity: link.parity(),
        /// The share of recent fragmented messages received that needed their parity.
        repaired: link.repaired(),
    }

    /// How much has arrived of a large message, in bytes.
    interface Progress for Progress as progress {
        received: progress.received,
        total: progress.total,
    }

    interface Member for Member as member {
        id: member.id(),
        /// The account that their ticket vouches for.
        account: member.account(),
        /// What they say of themselves. Nobody has checked it.
        profile: member.profile(),
    }

    interface Entry for KeyedEntry<'_> as keyed {
        owner: keyed.owner,
        key: keyed.key,
        value: &keyed.entry.value[..],
        /// Who wrote it.
        by: keyed.entry.by,
        /// Counts the room's writes, from 1.
        version: keyed.entry.version,
    }

    interface Page for Page as page {
        /// Oldest first. Under a narrow filter there may be none although more pages follow.
        rooms: &page.rooms,
        next: page.next,
    }

    /// A room on the list. Other players chose its name and properties, and nobody has checked them.
    interface Listing for Listing as room {
        name: &room.name,
        capacity: room.capacity,
        free: room.free,
        locked: room.locked,
        properties: Properties(&room.properties),
    }

    /// What seldom changes after the welcome.
    interface RoomSummary for Room as room {
        name: room.name(),
        capacity: room.capacity(),
        listed: room.is_listed(),
        code: room.code(),
        secret: room.secret().map(|secret| secret.to_string()),
    }

    interface NotQueued for NotQueued as failure {
        kind: &failure.0,
        message: failure.0.to_string(),
    }

    interface Denied for Denied as denied {
        kind: denied.denial,
        message: denied.limit.map_or_else(|| denied.denial.to_string(), |limit| limit.to_string()),
        limit: denied.limit,
    }
}

pub struct Ending<'a> {
    pub reason: &'a Reason,
    pub dismissal: Option<Dismissal>,
    pub client: &'a Client,
}

impl Ending<'_> {
    fn message(&self) -> String {
        let reason = self.reason;
        match (self.dismissal, self.client.transport_failure()) {
            (Some(dismissal), _) if dismissal != Dismissal::Refused => dismissal.to_string(),
            (_, Some(failure)) if *reason == Reason::Unreachable => format!("{reason} ({failure})"),
            _ => reason.to_string(),
        }
    }

    fn code_and_text(&self) -> Option<(u32, &str)> {
        match self.reason {
            Reason::Closed { code, text }
            | Reason::ClosedByPeer { code, text }
            | Reason::Rejected { code, text } => Some((*code, text)),
            _ => None,
        }
    }
}

pub struct KeyedEntry<'a> {
    pub owner: Owner,
    pub key: &'a Key,
    pub entry: &'a Entry,
}

pub struct NotQueued(pub SendError);

pub struct Denied {
    pub denial: Denial,
    pub limit: Option<RoomLimit>,
}

/// A map and not an object, since other players choose the names, and could choose `__proto__`.
struct Properties<'a>(&'a [(String, Vec<u8>)]);

to_js!(for Properties<'_>: "Map<string, Bytes>", |properties| {
    let map = Map::new();
    for (name, value) in properties.0 {
        map.set(&name.to_js(), &value[..].to_js());
    }
    map
});
