//! One connection to the relay, which checks each event as it comes.

use std::collections::HashMap;
use std::time::Duration;

use drumfire::rooms::{Command, MemberId, Request, Room, RoomEvent, To};
use drumfire::testing::{Link, World};
use drumfire::{Channel, Client, Event, Reason};

use super::super::{config, number_of, numbered};
use crate::scenarios::room_view::View;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    Clean,
    Slow,
    Lossy,
}

/// Players are named by their numbers.
#[derive(Clone, Debug)]
pub enum Target {
    Others,
    One(usize),
    Some(Vec<usize>),
    Group(u8),
}

/// A message that was sent.
#[derive(Debug)]
pub struct Letter {
    pub from: usize,
    /// The member that the sender is. A return keeps it.
    sender: MemberId,
    pub channel: Channel,
    pub key: u16,
    to: Target,
    ids: Vec<MemberId>,
    /// Those who were in the room, and meant, as it was sent.
    pub owed_to: Vec<usize>,
    /// When its sender had the receipt.
    pub confirmed: Option<Duration>,
}

/// What one reliable-latest message can supersede another within, for a receiver.
pub type Stream = (MemberId, Option<Option<u8>>, u16);

pub struct Player {
    pub number: usize,
    pub room_number: usize,
    pub line: Line,
    link: Link,
    pub client: Client,
    pub room: Room,
    pub view: View,
    last_version: u64,
    /// Each letter that came, and when.
    pub heard: HashMap<usize, Duration>,
    /// The newest letter of each sender's ordered ones, and of each stream.
    last_ordered: HashMap<MemberId, usize>,
    pub latest: HashMap<Stream, usize>,
    /// Whether the last change was a write, and not part of the state that they joined.
    follows_writes: bool,
    pub skipped_versions: bool,
    unanswered: usize,
    is_subscribed: bool,
    pub cancel_at: Option<Duration>,
    pub has_left: bool,
    pub is_frozen: bool,
    pub was_frozen: bool,
    pub is_lost: bool,
    /// The lost connection whose slot this one takes, and whether another has come for this one's.
    pub succeeds: Option<usize>,
    pub is_succeeded: bool,
    /// With whether data was left.
    pub end: Option<(Reason, bool)>,
}

impl Letter {
    pub fn new(
        players: &[Player],
        from: usize,
        to: Target,
        (channel, key): (Channel, u16),
    ) -> Letter {
        let is_meant = |player: &&Player| {
            let is_other = player.number != from;
            player.room_number == players[from].room_number
                && player.id().is_some()
                && player.is_running()
                && match &to {
                    Target::Others => is_other,
                    Target::One(who) => *who == player.number,
                    Target::Some(list) => list.contains(&player.number),
                    Target::Group(group) => is_other && player.is_in_group(*group),
                }
        };
        let meant = players.iter().filter(is_meant);
        let (owed_to, ids) = meant.map(|player| (player.number, player.id().unwrap())).unzip();
        let sender = players[from].id().unwrap();
        Letter { from, sender, channel, key, to, ids, owed_to, confirmed: None }
    }

    pub fn stream(&self) -> Stream {
        let via = match self.to {
            Target::Others => Some(None),
            Target::Group(group) => Some(Some(group)),
            Target::One(_) | Target::Some(_) => None,
        };
        (self.sender, via, self.key)
    }
}

impl Player {
    pub fn new(
        world: &World,
        (number, room_number): (usize, usize),
        line: Line,
        request: &Request,
    ) -> Player {
        let link = world.link(match (line, number % 2) {
            (Line::Clean, _) => "rtt=4ms,rate=1gbit",
            (Line::Slow, 0) => "rtt=60ms,down.rate=500kbit,up.rate=10mbit",
            (Line::Slow, _) => "rtt=30ms,rate=2mbit",
            (Line::Lossy, _) => "rtt=40ms,loss=5%,reorder=5%,rate=20mbit",
        });
        // A small window lets a frozen game back up the relay with little data.
        let window = if line == Line::Clean { "4MiB" } else { "32KiB" };
        let config = request.apply(config(&[("limits.receive_window", window)])).unwrap();
        Player {
            number,
            room_number,
            line,
            link,
            client: Client::begin_connect("127.0.0.1:7777", config).unwrap(),
            room: Room::new(),
            view: View::default(),
            last_version: 0,
            heard: HashMap::new(),
            last_ordered: HashMap::new(),
            latest: HashMap::new(),
            follows_writes: false,
            skipped_versions: false,
            unanswered: 0,
            is_subscribed: false,
            cancel_at: None,
            has_left: false,
            is_frozen: false,
            was_frozen: false,
            is_lost: false,
            succeeds: None,
            is_succeeded: false,
            end: None,
        }
    }

    pub fn id(&self) -> Option<MemberId> {
        self.room.me()
    }

    pub fn is_running(&self) -> bool {
        self.end.is_none() && !self.is_lost
    }

    pub fn is_playing(&self) -> bool {
        self.id().is_some() && !self.is_frozen && !self.has_left
    }

    pub fn is_quiet(&self) -> bool {
        let channels = [Channel::ORDERED, Channel::RELIABLE, Channel::LATEST];
        let has_sent_all = channels.iter().all(|channel| self.client.queued(*channel) == 0);
        self.is_playing() && self.unanswered == 0 && has_sent_all
    }

    /// Two of three are in each group, so that some are in both.
    fn groups(&self) -> impl Iterator<Item = u8> + use<> {
        let left_out = (self.number % 3) as u8;
        (0..2).filter(move |group| *group != left_out)
    }

    fn is_in_group(&self, group: u8) -> bool {
        self.is_subscribed && self.groups().any(|own| own == group)
    }

    pub fn subscribe(&mut self) {
        self.groups().for_each(|group| self.command(&Command::Subscribe(group)));
    }

    pub fn command(&mut self, command: &Command) {
        let (_, message) = self.room.command(command).unwrap();
        self.unanswered += usize::from(self.client.send_message(message).is_ok());
    }

    pub fn send(&mut self, letter: &Letter, number: usize, size: usize) -> bool {
        let (data, &Letter { channel, key, .. }) = (numbered(number as u64, size), letter);
        let message = match (&letter.to, letter.ids.first()) {
            (Target::Others, _) => self.room.message(To::Others, channel, key, &data),
            (Target::Group(group), _) => self.room.message(To::Group(*group), channel, key, &data),
            // On the way to the relay a member and a list are different targets, which may cross.
            (Target::One(_), Some(id)) if channel != Channel::LATEST => {
                self.room.message(To::Member(*id), channel, key, &data)
            }
            _ => self.room.message_to_many(&letter.ids, channel, key, &data),
        };
        message.and_then(|message| self.client.send_message(message.receipt(number as u64))).is_ok()
    }

    pub fn leave(&mut self) {
        self.has_left = true;
        self.client.close(0, "");
    }

    pub fn freeze(&mut self) {
        self.is_frozen = true;
        self.was_frozen = true;
    }

    pub fn lose_socket(&mut self) {
        self.is_lost = true;
        self.link.set("loss=100%");
    }

    /// The game polls again.
    pub fn recover(&mut self) {
        self.is_frozen = false;
    }

    pub fn flush(&mut self, now: Duration) {
        if self.cancel_at.take_if(|time| *time <= now).is_some() {
            self.leave();
        }
        self.client.flush();
    }

    pub fn poll(&mut self, letters: &mut [Letter], now: Duration) {
        if self.is_frozen || self.end.is_some() {
            return;
        }
        for event in &self.client.poll().unwrap() {
            if let Event::Receipt { tag, delivered: true, .. } = event {
                letters[tag as usize].confirmed = Some(now);
            }
            for event in self.room.handle(event).collect::<Vec<_>>() {
                self.check(event, letters, now);
            }
        }
    }

    fn check(&mut self, event: RoomEvent, letters: &[Letter], now: Duration) {
        let version_before = self.last_version;
        self.view.apply(&event, &mut self.last_version);
        match event {
            RoomEvent::Welcomed { .. } => self.subscribe(),
            RoomEvent::Changed { version, .. } => {
                self.skipped_versions |= self.follows_writes && version > version_before + 1;
                self.follows_writes = self.is_subscribed;
            }
            RoomEvent::Answered { command, .. } => {
                self.unanswered -= 1;
                self.is_subscribed |= command as usize == self.groups().count();
            }
            RoomEvent::Message { from, data, channel, .. } => {
                // A connection that ends gives up waiting for notices, and hands over what it has.
                let is_announced = self.view.members.contains(&from) || !self.client.is_connected();
                assert!(is_announced, "{from} is no member, on {channel:?}");
                let number = number_of(&data) as usize;
                assert_eq!(letters[number].sender, from);
                self.hear(number, letters, now);
            }
            RoomEvent::Disconnected { reason, data_left, .. } => {
                self.end = Some((reason, data_left))
            }
            _ => {}
        }
    }

    fn hear(&mut self, number: usize, letters: &[Letter], now: Duration) {
        let letter = &letters[number];
        assert_eq!(self.heard.insert(number, now), None, "letter {number} came twice");
        if let (Target::One(_) | Target::Some(_), Some(id)) = (&letter.to, self.id()) {
            assert!(letter.ids.contains(&id), "letter {number} was for somebody else");
        }
        let before = match letter.channel {
            Channel::ORDERED => self.last_ordered.insert(letter.sender, number),
            Channel::LATEST => self.latest.insert(letter.stream(), number),
            _ => None,
        };
        assert!(before < Some(number), "letter {number} came after {before:?}");
    }
}
