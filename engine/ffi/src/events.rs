//! A frame as a C array. It is lent until the handle's next poll, and messages are not copied.

use std::collections::HashMap;
use std::ffi::c_char;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drumfire::{Error, Event, Frame, Join, PlayerId, Reason};

use crate::link::micros;
use crate::reason::DrumfireReason;
use crate::text::c_text;

/// Something that happened to a client or a server. Fields that its kind does not name are zero,
/// but `data` is never null.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DrumfireEvent {
    pub kind: DrumfireEventKind,
    pub channel: u32,
    /// Whom it concerns; on a client, 0. A server never uses an id twice.
    pub player: u64,
    /// The number that the send gave.
    pub receipt: u64,
    /// How long before the poll the message reached the socket, in microseconds. For DRAINING, the
    /// time that is left.
    pub age_us: u64,
    pub data: *const u8,
    pub size: usize,
    pub join: *const DrumfireJoin,
    pub reason: *const DrumfireReason,
    /// If true, the other game has the message or will be handed it. If false, it may or may not.
    pub delivered: bool,
    /// Whether either side is known to have had reliable data that was not acknowledged.
    pub data_left: bool,
}

/// The kinds of event. Each player has one CONNECTED, then the rest, then one DISCONNECTED. Skip
/// kinds that you do not know.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DrumfireEventKind {
    /// A player asks to join a server that vets: `join`, and the join data in `data` and `size`.
    /// Answer with drumfire_server_accept or drumfire_server_reject. CONNECTED or JOIN_FAILED follows.
    /// `reason` is null, unless the server is full or draining and asks only because slots are kept.
    Joining = 1,
    /// A player is in: `join`, and on a server the join data in `data` and `size`.
    Connected = 2,
    /// A message arrived: `channel`, `data`, `size`, `age_us`.
    Message = 3,
    /// The outcome of a message that asked for a receipt: `receipt`, `delivered`.
    Receipt = 4,
    /// A channel that was full has room again: `channel`.
    Writable = 5,
    /// A player is gone: `reason`, `data_left`.
    Disconnected = 6,
    /// The server has words for every player: UTF-8 in `data` and `size`, unchecked, with no zero after.
    Announcement = 7,
    /// The server takes no new players, and will shut down. `age_us` is how long players may go on,
    /// or UINT64_MAX if the server does not say.
    Draining = 8,
    /// A player who was JOINING is not let in, and nothing more is heard of them: `reason`.
    JoinFailed = 9,
    /// A player's game has not polled for 30 seconds, though its connection lives.
    Idle = 10,
    /// It polls again.
    Active = 11,
}

/// Where a player joined from, and what their ticket says.
#[repr(C)]
pub struct DrumfireJoin {
    /// The backend's id for the player, if `has_ticket`.
    pub account: u64,
    pub ticket_data: *const u8,
    pub ticket_data_size: usize,
    /// "IP:PORT"; on a client, the server's.
    pub address: [c_char; 72],
    /// The room that the ticket names, or else empty.
    pub room: [c_char; 64],
    pub has_ticket: bool,
}

/// What rare events point to. Each has an allocation of its own, which never moves.
#[derive(Default)]
pub struct Details(Vec<Arc<dyn std::any::Any>>);

impl Details {
    pub fn keep<T: 'static>(&mut self, detail: T) -> *const T {
        let detail = Arc::new(detail);
        self.0.push(detail.clone());
        Arc::as_ptr(&detail)
    }

    /// Moving a vector does not move its items.
    pub fn keep_array<T: 'static>(&mut self, items: Vec<T>) -> *const T {
        let start = items.as_ptr();
        self.keep(items);
        start
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// The last poll's events, and all that they point into.
#[derive(Default)]
pub struct Events {
    list: Vec<DrumfireEvent>,
    details: Details,
    frame: Option<Frame>,
    /// What those who are joining or have just connected brought.
    pub joins: HashMap<PlayerId, Join>,
}

impl Events {
    /// The old frame goes first: that returns its buffers and its credit before any wait.
    pub fn replace(
        &mut self,
        timeout_ms: u32,
        wait: impl FnOnce(Duration) -> Result<Frame, Error>,
    ) -> Result<&[DrumfireEvent], Error> {
        self.list.clear();
        self.details.clear();
        self.joins.clear();
        self.frame = None;
        let frame = self.frame.insert(wait(Duration::from_millis(timeout_ms.into()))?);
        let now = Instant::now();
        for event in &*frame {
            if let Event::Joining { player, join, .. } | Event::Connected { player, join, .. } =
                event
            {
                self.joins.insert(player, join.clone());
            }
            self.list.extend(convert(event, now, &mut self.details));
        }
        Ok(&self.list)
    }
}

fn convert(event: Event<'_>, now: Instant, details: &mut Details) -> Option<DrumfireEvent> {
    use DrumfireEventKind as Kind;
    let mut joined = |kind, player, join: &Join| DrumfireEvent {
        join: details.keep(DrumfireJoin::new(join)),
        ..DrumfireEvent::new(kind, player, join.data())
    };
    Some(match event {
        Event::Joining { player, join, .. } => {
            let joining = joined(Kind::Joining, player, join);
            let reason = match join.refusal() {
                Some(refusal) => details.keep(DrumfireReason::from(&Reason::Refused(refusal))),
                None => ptr::null(),
            };
            DrumfireEvent { reason, ..joining }
        }
        Event::JoinFailed { player, reason, .. } => DrumfireEvent {
            reason: details.keep(reason.into()),
            ..DrumfireEvent::new(Kind::JoinFailed, player, &[])
        },
        Event::Idle { player, idle, .. } => {
            DrumfireEvent::new(if idle { Kind::Idle } else { Kind::Active }, player, &[])
        }
        Event::Connected { player, join, .. } => joined(Kind::Connected, player, join),
        Event::Message { player, channel, data, arrived, .. } => DrumfireEvent {
            channel: channel.id().into(),
            age_us: micros(now.saturating_duration_since(arrived)),
            ..DrumfireEvent::new(Kind::Message, player, data)
        },
        Event::Receipt { player, tag, delivered, .. } => DrumfireEvent {
            receipt: tag,
            delivered,
            ..DrumfireEvent::new(Kind::Receipt, player, &[])
        },
        Event::Writable { player, channel, .. } => DrumfireEvent {
            channel: channel.id().into(),
            ..DrumfireEvent::new(Kind::Writable, player, &[])
        },
        Event::Disconnected { player, reason, data_left, .. } => DrumfireEvent {
            reason: details.keep(reason.into()),
            data_left,
            ..DrumfireEvent::new(Kind::Disconnected, player, &[])
        },
        Event::Announcement { text, .. } => {
            DrumfireEvent::new(Kind::Announcement, PlayerId::SERVER, text.as_bytes())
        }
        Event::Draining { time_left, .. } => DrumfireEvent {
            age_us: time_left.map_or(u64::MAX, micros),
            ..DrumfireEvent::new(Kind::Draining, PlayerId::SERVER, &[])
        },
        _ => return None,
    })
}

impl DrumfireEvent {
    fn new(kind: DrumfireEventKind, player: PlayerId, data: &[u8]) -> DrumfireEvent {
        DrumfireEvent {
            kind,
            channel: 0,
            player: player.to_bits(),
            receipt: 0,
            age_us: 0,
            data: start(data),
            size: data.len(),
            join: ptr::null(),
            reason: ptr::null(),
            delivered: false,
            data_left: false,
        }
    }
}

impl DrumfireJoin {
    fn new(join: &Join) -> DrumfireJoin {
        let ticket = join.ticket();
        let data = ticket.map_or(&[][..], |ticket| ticket.data());
        DrumfireJoin {
            account: ticket.map_or(0, |ticket| ticket.account()),
            ticket_data: start(data),
            ticket_data_size: data.len(),
            address: c_text(join.address()),
            room: c_text(ticket.and_then(|ticket| ticket.room()).unwrap_or("")),
            has_ticket: ticket.is_some(),
        }
    }
}

/// An empty slice may dangle and null is undefined in `memcpy`, so C gets a real address.
pub fn start(data: &[u8]) -> *const u8 {
    if data.is_empty() { c"".as_ptr().cast() } else { data.as_ptr() }
}

#[cfg(test)]
mod tests {
    use drumfire::{Client, Config, Server};

    use super::*;

    #[test]
    fn an_announcement_has_its_text_and_a_drain_its_time() {
        let server = Server::bind("127.0.0.1:0", Config::default()).unwrap();
        let mut client = Client::connect(server.local_addr(), Config::default()).unwrap();
        server.announce("später");
        server.set_drain_deadline(Duration::from_secs(3600));
        server.drain();
        let (mut events, mut seen) = (Events::default(), Vec::new());
        while seen.len() < 3 {
            let list = events.replace(60_000, |timeout| client.wait(timeout)).unwrap();
            assert!(!list.is_empty(), "only {seen:?} came");
            for event in list {
                seen.push((event.kind, event.size, event.age_us.div_ceil(600_000_000)));
            }
        }
        use DrumfireEventKind::*;
        assert_eq!(seen, [(Connected, 0, 0), (Announcement, 7, 0), (Draining, 0, 6)]);
    }
}
