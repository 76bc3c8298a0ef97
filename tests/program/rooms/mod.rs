//! Game `rooms`, through `drumfire serve` and the typed client.

mod load;
mod membership;
mod messages;
mod quick;
mod slow;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use drumfire::rooms::{Dismissal, MemberId, Request, RoomClient, RoomEvent, To};
use drumfire::{Channel, Config, Error, Reason};

use crate::harness::MAX_WAIT;

/// A client's settings, with time for a busy machine.
pub fn patient() -> Config {
    let config = Config::default().with("connection.connect_timeout", "60s");
    config.and_then(|it| it.with("connection.timeout", "60s")).unwrap()
}

/// Why a client did not get in.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(outcome: Result<T, Error>) -> Reason {
    match outcome {
        Err(Error::Connect { reason, .. }) => reason,
        other => panic!("not refused: {other:?}"),
    }
}

#[track_caller]
pub fn dismissal(address: SocketAddr, config: Config, request: &Request) -> Option<Dismissal> {
    Dismissal::of(&refusal(RoomClient::join(address, config, request)))
}

/// A member whose events are taken one by one.
pub struct Guest {
    pub client: RoomClient,
    events: VecDeque<RoomEvent>,
}

impl Guest {
    pub fn join(address: SocketAddr, room: &str) -> Guest {
        Guest::with(address, patient(), &Request::new(room))
    }

    pub fn with(address: SocketAddr, config: Config, request: &Request) -> Guest {
        let client = RoomClient::join(address, config, request).unwrap();
        Guest { client, events: VecDeque::new() }
    }

    pub fn id(&self) -> MemberId {
        self.client.room().me().unwrap()
    }

    pub fn say(&mut self, to: To, channel: Channel, data: &[u8]) {
        self.client.send(to, channel, data).unwrap();
        self.client.flush();
    }

    pub fn next(&mut self) -> RoomEvent {
        let began = Instant::now();
        while self.events.is_empty() {
            assert!(began.elapsed() < MAX_WAIT, "gave up waiting for an event");
            self.events.extend(self.client.wait(Duration::from_millis(100)).unwrap());
        }
        self.events.pop_front().unwrap()
    }

    /// The next so many events, in words.
    pub fn story(&mut self, count: usize) -> Vec<String> {
        let tell = |event| match event {
            RoomEvent::Welcomed { me, host, .. } => format!("I am {me}, host {host}"),
            RoomEvent::Joined { member, .. } => format!("{} joined", member.id()),
            RoomEvent::Left { member, departure, .. } => format!("{} {departure}", member.id()),
            RoomEvent::HostChanged { host, .. } => format!("host {host}"),
            RoomEvent::Message { from, data, .. } => format!("{from}: {}", data.escape_ascii()),
            other => format!("{other:?}"),
        };
        (0..count).map(|_| tell(self.next())).collect()
    }

    /// The next message's sender and bytes, past any notices.
    pub fn hear(&mut self) -> (MemberId, Vec<u8>) {
        loop {
            match self.next() {
                RoomEvent::Message { from, data, .. } => return (from, data.into()),
                RoomEvent::Disconnected { reason, .. } => panic!("disconnected: {reason}"),
                _ => {}
            }
        }
    }

    /// Why the connection ended, past all else.
    pub fn end(&mut self) -> Reason {
        loop {
            if let RoomEvent::Disconnected { reason, .. } = self.next() {
                return reason;
            }
        }
    }
}

/// So many members of one room, who all know of each other and have no events left.
pub fn party<const N: usize>(address: SocketAddr, room: &str, config: &Config) -> [Guest; N] {
    let mut guests = [(); N].map(|()| Guest::with(address, config.clone(), &Request::new(room)));
    guests.iter_mut().for_each(|guest| drop(guest.story(N)));
    guests
}
