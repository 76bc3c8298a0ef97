//! Scenario `rooms`: in rooms of eight, a player sends the others a sequenced message each tick and
//! a reliable one each second, and checks all of theirs.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use bytes::{Buf, BufMut};
use drumfire::rooms::{MemberId, Request, Room, RoomEvent, To};
use drumfire::{Channel, Config, Event, Ticket};
use drumfire_load::{Bot, Damage, Role, Traffic, Turn};

use super::checks::{EachSecond, InOrder, STALE};
use crate::payload;

const ROOM_SIZE: usize = 8;
const SEQUENCED_SIZE: usize = 64;
const RELIABLE_SIZE: usize = 32;

/// Keeps this process's rooms apart from those of any other that loads the same server.
static RUN: LazyLock<u32> = LazyLock::new(|| fastrand::u32(..));
/// Senders and receivers are in one process, so they share a clock.
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Players are dealt to the rooms in turn, so that each room's phases are spread over the tick.
#[derive(Clone, Copy, Debug)]
struct Layout {
    players: usize,
}

impl Layout {
    fn rooms(self) -> usize {
        self.players.div_ceil(ROOM_SIZE)
    }

    /// The number of players keeps a ramp's step apart from any who linger from the last.
    fn room_name(self, player: usize) -> String {
        format!("load-{:08x}-{}-{}", *RUN, self.players, player % self.rooms())
    }

    fn request(self, player: usize) -> Request {
        Request::new(&self.room_name(player)).with_profile(&(player as u32).to_le_bytes())
    }

    fn others(self, player: usize) -> u64 {
        (self.players - player % self.rooms()).div_ceil(self.rooms()) as u64 - 1
    }

    /// Which of the members of `player`'s room `other` is, if they are another member of it.
    fn peer(self, player: usize, other: usize) -> Option<usize> {
        let together = other != player
            && other < self.players
            && other % self.rooms() == player % self.rooms();
        together.then_some(other / self.rooms())
    }
}

/// What a payload says, before its filling and checksum.
#[derive(Clone, Copy, Debug)]
struct Note {
    run: u32,
    sender: u32,
    number: u32,
    due: Duration,
}

impl Note {
    fn to_bytes<const SIZE: usize>(self) -> [u8; SIZE] {
        let mut bytes = [self.number as u8; SIZE];
        let mut out = &mut bytes[..];
        [self.run, self.sender, self.number].into_iter().for_each(|word| out.put_u32_le(word));
        out.put_u64_le(self.due.as_micros() as u64);
        payload::seal(&mut bytes);
        bytes
    }

    fn read(channel: Channel, data: &[u8]) -> Option<Note> {
        let mut body = match channel {
            Channel::SEQUENCED => payload::open(data, SEQUENCED_SIZE)?,
            Channel::ORDERED => payload::open(data, RELIABLE_SIZE)?,
            _ => return None,
        };
        let [run, sender, number] = [(); 3].map(|()| body.get_u32_le());
        Some(Note { run, sender, number, due: Duration::from_micros(body.get_u64_le()) })
    }
}

#[derive(Debug)]
pub struct Rooms {
    room: Room,
    reliable: EachSecond,
    reliable_sent: u32,
    listener: Listener,
    events: Vec<RoomEvent>,
}

/// Checks what one player hears.
#[derive(Debug)]
struct Listener {
    layout: Layout,
    player: usize,
    peers: [Peer; ROOM_SIZE],
}

#[derive(Clone, Copy, Debug, Default)]
struct Peer {
    member: Option<MemberId>,
    last_sequenced: Option<u32>,
    reliable: InOrder,
}

impl Rooms {
    pub fn new(role: Role) -> Rooms {
        LazyLock::force(&EPOCH);
        Rooms {
            room: Room::new(),
            reliable: EachSecond::of(role),
            reliable_sent: 0,
            listener: Listener::new(Layout { players: role.local_players }, role.local_number),
            events: Vec::new(),
        }
    }

    /// A message that the channel refuses never arrives, and so counts as lost.
    fn send(&mut self, channel: Channel, data: &[u8], turn: &mut Turn<'_>) -> bool {
        let message = self.room.message(To::Others, channel, 0, data);
        message.and_then(|message| turn.client().send_message(message)).is_ok()
    }
}

impl Bot for Rooms {
    fn join(&mut self, config: Config) -> Result<Config, drumfire::Error> {
        Ok(self.listener.layout.request(self.listener.player).apply(config)?)
    }

    fn ticket(&mut self, ticket: Ticket) -> Ticket {
        ticket.with_room(&self.listener.layout.room_name(self.listener.player))
    }

    fn start(&mut self, turn: &mut Turn<'_>) {
        let others = self.listener.layout.others(self.listener.player);
        turn.expect(Traffic::Snapshots, others * u64::from(turn.ticks()));
        turn.expect(Traffic::Reliable, others * self.reliable.count(turn));
    }

    fn tick(&mut self, turn: &mut Turn<'_>) {
        let (sender, due) = (self.listener.player as u32, turn.due());
        let note = |number| Note { run: *RUN, sender, number, due: due - *EPOCH };
        if self.reliable.is_due(turn) {
            let bytes = note(self.reliable_sent).to_bytes::<RELIABLE_SIZE>();
            if self.send(Channel::ORDERED, &bytes, turn) {
                self.reliable_sent += 1;
            }
        }
        if turn.now() - due < STALE {
            self.send(Channel::SEQUENCED, &note(turn.tick()).to_bytes::<SEQUENCED_SIZE>(), turn);
        }
    }

    fn event(&mut self, event: Event<'_>, turn: &mut Turn<'_>) {
        let unreadable = self.room.unreadable();
        self.events.extend(self.room.handle(event));
        turn.damaged(Damage::Corrupt, self.room.unreadable() - unreadable);
        for event in self.events.drain(..) {
            let report = |damage| turn.damaged(damage, 1);
            match event {
                RoomEvent::Joined { member, .. } => {
                    self.listener.meet(member.id(), member.profile(), report);
                }
                RoomEvent::Message { from, channel, data, .. } => {
                    if let Some(note) = self.listener.hear(from, channel, &data, report) {
                        count_delivery(channel, *EPOCH + note.due, turn);
                    }
                }
                _ => {}
            }
        }
    }
}

fn count_delivery(channel: Channel, due: Instant, turn: &mut Turn<'_>) {
    if channel == Channel::SEQUENCED {
        turn.delivered(Traffic::Snapshots, 1);
        return turn.snapshot_age(due);
    }
    turn.delivered(Traffic::Reliable, 1);
    turn.round_trip(due);
    if turn.in_window(turn.now()) {
        turn.goodput(RELIABLE_SIZE);
    }
}

impl Listener {
    fn new(layout: Layout, player: usize) -> Listener {
        Listener { layout, player, peers: Default::default() }
    }

    fn meet(&mut self, member: MemberId, profile: &[u8], mut report: impl FnMut(Damage)) {
        let other = profile.try_into().ok().map(|bytes| u32::from_le_bytes(bytes) as usize);
        match other.and_then(|other| self.layout.peer(self.player, other)) {
            Some(peer) => self.peers[peer].member = Some(member),
            None => report(Damage::Crossed),
        }
    }

    /// Returns a message that is new, and reports what is wrong with it.
    fn hear(
        &mut self,
        from: MemberId,
        channel: Channel,
        data: &[u8],
        mut report: impl FnMut(Damage),
    ) -> Option<Note> {
        let Some(note) = Note::read(channel, data) else {
            report(Damage::Corrupt);
            return None;
        };
        let peer = self.layout.peer(self.player, note.sender as usize).filter(|_| note.run == *RUN);
        match peer.map(|peer| &mut self.peers[peer]) {
            None => report(Damage::Crossed),
            Some(peer) if peer.member != Some(from) => report(Damage::Corrupt),
            Some(peer) if channel == Channel::ORDERED => {
                return peer.reliable.check(note.number, report).then_some(note);
            }
            Some(peer) if peer.last_sequenced == Some(note.number) => report(Damage::Duplicated),
            Some(peer) if peer.last_sequenced > Some(note.number) => report(Damage::Misordered),
            Some(peer) => {
                peer.last_sequenced = Some(note.number);
                return Some(note);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rooms_have_at_most_eight_and_each_player_is_due_from_all_the_others() {
        for players in [1, 2, 8, 9, 100, 1000] {
            let layout = Layout { players };
            for player in 0..players {
                let peers: Vec<_> =
                    (0..players).filter_map(|other| layout.peer(player, other)).collect();
                assert_eq!(peers.len() as u64, layout.others(player));
                assert!(peers.iter().all(|peer| *peer < ROOM_SIZE));
            }
        }
        assert_eq!(Layout { players: 1000 }.others(999), 7);
    }

    #[test]
    fn a_faulty_relay_is_caught() {
        use Damage::{Corrupt, Crossed, Duplicated, Misordered};
        let mut listener = Listener::new(Layout { players: 16 }, 0);
        let (mut found, mut heard) = (Vec::new(), 0);
        let (friend, nobody) = (MemberId::from_bits(2), MemberId::from_bits(3));
        listener.meet(friend, &2u32.to_le_bytes(), |damage| found.push(damage));
        let note = |sender, number| {
            Note { run: *RUN, sender, number, due: Duration::ZERO }.to_bytes::<64>()
        };
        let (good, other_room, older) = (note(2, 5), note(1, 6), note(2, 4));
        for (from, data) in [
            (friend, good),
            (friend, good),
            (friend, older),
            (friend, other_room),
            (nobody, note(2, 7)),
            (friend, [1; 64]),
        ] {
            let note = listener.hear(from, Channel::SEQUENCED, &data, |damage| found.push(damage));
            if note.is_some() {
                heard += 1;
            }
        }
        assert_eq!(heard, 1);
        assert_eq!(found, [Duplicated, Misordered, Crossed, Corrupt, Corrupt]);
    }
}
