//! A member's view of their room. It has no I/O, and runs on whichever thread polls the client.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::command::Command;
use super::early::{Early, is_unreliable};
use super::event::RoomEvent;
use super::format::{
    Audience, Ids, MAX_TARGETS, Notice, Numbered, Relayed, Submission, Via, Welcome, list_route,
    transport_key,
};
use super::member::{Member, MemberId, To};
use super::secret::Secret;
use super::state::{Change, Entry, Key, Owner, State};
use crate::time::Instant;
use crate::{Channel, Event, Message, SendError};

/// A room's capacity has 16 bits, so only a faulty relay announces more members.
const MAX_MEMBERS: usize = u16::MAX as usize;
/// Twice what a relay allows under any settings.
const MAX_STATE: usize = 64 << 20;
/// The largest unreliable message under the default settings, assumed until the relay names its own.
pub(super) const USUAL_MAX_UNRELIABLE: u32 = 75_002;

/// Translates between a room and one connection, of either kind of client: pass each of the
/// client's events to [`handle`](Self::handle), and send what [`message`](Self::message) and
/// [`command`](Self::command) make.
#[derive(Debug, Default)]
pub struct Room {
    name: String,
    capacity: u16,
    me: Option<MemberId>,
    host: Option<MemberId>,
    secret: Option<Secret>,
    code: String,
    locked: bool,
    listed: bool,
    /// What the welcome said of the largest unreliable message.
    max_unreliable: Option<u32>,
    members: BTreeMap<MemberId, Member>,
    away: BTreeSet<MemberId>,
    state: State,
    /// A welcome that waits for so many more entries of the room's state.
    arriving: Option<(Box<Welcome>, u32)>,
    /// The highest id announced. A sender above it is new; one below it who is no member is gone.
    newest: Option<MemberId>,
    early: Early,
    unreadable: u64,
    last_command: u32,
    /// The targets of the last reliable-latest message to a list, and how often they have changed.
    last_list: Vec<[u8; 4]>,
    lists: u32,
    events: Vec<RoomEvent>,
    outgoing: Vec<u8>,
}

impl Room {
    /// The view of a player who has yet to be welcomed.
    pub fn new() -> Room {
        Room::default()
    }

    /// Takes one of the client's events, and yields what it means in the room.
    pub fn handle(&mut self, event: Event<'_>) -> impl Iterator<Item = RoomEvent> + use<'_> {
        match event {
            Event::Message { channel, data, arrived, .. } => {
                if let Some(message) = Relayed::decode(data) {
                    self.take_message(message, channel, arrived);
                } else if let Some(notice) = Notice::decode(data) {
                    let newest = self.newest;
                    self.take_notice(notice);
                    if self.newest != newest {
                        self.early.release(self.newest, arrived, &mut self.events);
                    }
                } else {
                    self.unreadable += 1;
                }
            }
            Event::Announcement { text, .. } => {
                self.events.push(RoomEvent::Announcement { text: text.into() })
            }
            Event::Draining { time_left, .. } => {
                self.events.push(RoomEvent::Draining { time_left })
            }
            Event::Writable { channel, .. } => self.events.push(RoomEvent::Writable { channel }),
            Event::Disconnected { reason, data_left, .. } => {
                self.early.release_all(&mut self.events);
                self.events.push(RoomEvent::Disconnected { reason: reason.clone(), data_left });
            }
            _ => {}
        }
        self.events.drain(..)
    }

    fn take_message(&mut self, message: Relayed<'_>, channel: Channel, arrived: Instant) {
        let Relayed { from, via, key, data } = message;
        let (data, direct) = (Bytes::copy_from_slice(data), via == Via::Direct);
        let group = if let Via::Group(group) = via { Some(group) } else { None };
        let event = RoomEvent::Message { from, direct, group, channel, key, data, arrived };
        if Some(from) > self.newest {
            self.early.push(from, event, &mut self.events);
        } else if self.members.contains_key(&from) || !is_unreliable(channel) {
            self.events.push(event);
        }
    }

    fn take_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Welcome(welcome) => {
                let entries = welcome.details.as_ref().map_or(0, |it| it.entries);
                self.arriving = Some((welcome, entries));
            }
            Notice::Joined(member) => self.add(member),
            Notice::Left { member, departure, host } => {
                self.away.remove(&member);
                self.state.forget(member);
                let gone = self.members.remove(&member);
                self.events.extend(gone.map(|member| RoomEvent::Left { member, departure }));
                if self.host != Some(host) {
                    self.host = Some(host);
                    self.events.push(RoomEvent::HostChanged { host });
                }
            }
            Notice::Changes(changes) => changes.into_iter().for_each(|change| self.change(change)),
            Notice::Away(member) => self.mark_away(member),
            Notice::Back(member) => {
                self.events.extend(self.away.remove(&member).then_some(RoomEvent::Back { member }));
            }
            Notice::Locked(locked) => self.lock(locked),
            Notice::Reconfigured { capacity, listed } => {
                self.capacity = capacity;
                self.listed = listed;
                self.events.push(RoomEvent::Reconfigured { capacity, listed });
            }
            Notice::Answer { command, outcome, limit } => {
                self.events.push(RoomEvent::Answered { command, outcome, limit });
            }
            Notice::Page { command, page } => self.events.push(RoomEvent::Listed { command, page }),
            Notice::Probe => {}
        }
        if let Some((welcome, _)) = self.arriving.take_if(|(_, missing)| *missing == 0) {
            self.enter(*welcome);
        }
    }

    fn enter(&mut self, welcome: Welcome) {
        let Welcome { room, capacity, you, host, members, max_unreliable, details } = welcome;
        self.name = room;
        self.capacity = capacity;
        self.max_unreliable = max_unreliable;
        self.me = Some(you);
        self.host = Some(host);
        self.events.push(RoomEvent::Welcomed { me: you, host });
        members.into_iter().for_each(|member| self.add(member));
        if let Some(details) = details {
            self.secret = Some(details.secret);
            self.code = details.code;
            details.away.into_iter().for_each(|member| self.mark_away(member));
            self.lock(details.locked);
            self.listed = details.listed;
        }
        let mut entries: Vec<_> = self.state.iter().collect();
        entries.sort_by_key(|(_, _, entry)| entry.version);
        self.events.extend(entries.into_iter().map(|(owner, key, entry)| {
            let Entry { value, by, version } = entry.clone();
            RoomEvent::Changed { owner, key: key.clone(), value: Some(value), by, version }
        }));
    }

    fn add(&mut self, member: Member) {
        if self.members.len() >= MAX_MEMBERS {
            self.unreadable += 1;
            return;
        }
        self.newest = self.newest.max(Some(member.id));
        if Some(member.id) != self.me {
            self.events.push(RoomEvent::Joined { member: member.clone() });
        }
        self.members.insert(member.id, member);
    }

    fn mark_away(&mut self, member: MemberId) {
        if self.members.contains_key(&member) && self.away.insert(member) {
            self.events.push(RoomEvent::Away { member });
        }
    }

    fn lock(&mut self, locked: bool) {
        if self.locked != locked {
            self.locked = locked;
            self.events.push(RoomEvent::Locked { locked });
        }
    }

    fn change(&mut self, change: Change) {
        if self.state.weight() > MAX_STATE && change.value.is_some() {
            self.unreadable += 1;
            return;
        }
        if let Some((_, missing)) = &mut self.arriving {
            *missing = missing.saturating_sub(1);
        } else {
            let Change { owner, key, by, version, value } = change.clone();
            self.events.push(RoomEvent::Changed { owner, key, value, by, version });
        }
        self.state.apply(change);
    }

    /// Makes a message for the client's `send_message`. On a sequenced or reliable-latest channel
    /// it supersedes only this member's messages with the same target and `key`.
    ///
    /// It fails with [`SendError::NotConnected`] if the target is not a member or is away, and with
    /// [`SendError::TooLarge`] if it is unreliable and more than the relay can pass on.
    ///
    /// The relay's header counts toward the size limits, so by default an unreliable message may
    /// have 74,999 bytes, or a few less with a large id or key. At the relay a message waits only
    /// behind what its own receiver has yet to get on that channel, unless its sender has filled a
    /// backlog.
    pub fn message(
        &mut self,
        to: To,
        channel: Channel,
        key: u16,
        data: &[u8],
    ) -> Result<Message<'_>, SendError> {
        if matches!(to, To::Member(id) if !self.members.contains_key(&id) || self.is_away(id)) {
            return Err(SendError::NotConnected);
        }
        self.submit(channel, Submission { to: Audience::To(to), key, data })
    }

    /// Like [`message`](Self::message), for up to 255 members. Any who have gone or are away are
    /// passed over. On a sequenced channel, all lists count as one target.
    pub fn message_to_many(
        &mut self,
        members: &[MemberId],
        channel: Channel,
        key: u16,
        data: &[u8],
    ) -> Result<Message<'_>, SendError> {
        let mut ids: Vec<_> = members.iter().map(|member| member.0.to_be_bytes()).collect();
        ids.sort_unstable();
        ids.dedup();
        if ids.len() > MAX_TARGETS {
            return Err(SendError::TooLarge { size: ids.len(), limit: MAX_TARGETS });
        }
        let submission = Submission { to: Audience::List(Ids(&ids)), key, data };
        if channel != Channel::LATEST {
            return self.submit(channel, submission);
        }
        // It must not replace a message for other members, nor go ahead of one for some of the same.
        if ids != self.last_list {
            self.last_list.clone_from(&ids);
            self.lists = self.lists.wrapping_add(1);
        }
        let transport_key = transport_key(list_route(self.lists), false, key);
        Ok(self.submit(channel, submission)?.key(transport_key))
    }

    fn submit(
        &mut self,
        channel: Channel,
        message: Submission<'_>,
    ) -> Result<Message<'_>, SendError> {
        // The relay adds the sender's id, so a message that reaches it may be too large to leave it.
        let sender = self.me.unwrap_or(MemberId(u32::MAX));
        let header = Relayed::header_len(sender, message.to.via(), message.key);
        let limit = self.max_unreliable.unwrap_or(USUAL_MAX_UNRELIABLE) as usize;
        let (size, limit) = (message.data.len(), limit.saturating_sub(header));
        if size > limit && is_unreliable(channel) {
            return Err(SendError::TooLarge { size, limit });
        }
        let key = message.encode(&mut self.outgoing);
        Ok(Message::new(channel, &self.outgoing).key(key))
    }

    /// Makes a command into a message for the client's `send_message`, and gives the number that
    /// its answer will carry. It fails with [`SendError::TooLarge`] if a part is over its limit.
    pub fn command(&mut self, command: &Command) -> Result<(u32, Message<'_>), SendError> {
        self.last_command = self.last_command.wrapping_add(1);
        Numbered::encode(self.last_command, command, &mut self.outgoing)?;
        Ok((self.last_command, Message::new(Channel::ORDERED, &self.outgoing)))
    }

    /// Whether the relay has let this player in, and `Welcomed` waits for the room's state.
    pub fn is_catching_up(&self) -> bool {
        self.arriving.is_some()
    }

    /// The room's name, once welcomed.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The most members that it takes, once welcomed.
    pub fn capacity(&self) -> u16 {
        self.capacity
    }

    /// What others [join](super::Request::by_code) a private room with.
    pub fn code(&self) -> Option<&str> {
        Some(self.code.as_str()).filter(|code| !code.is_empty())
    }

    /// This player's right to [return](super::Request::returning), once welcomed.
    pub fn secret(&self) -> Option<Secret> {
        self.secret
    }

    /// Whether the host has closed the room to newcomers.
    pub fn is_locked(&self) -> bool {
        self.locked
    }

    /// Whether the room is on the public list.
    pub fn is_listed(&self) -> bool {
        self.listed
    }

    /// This player, once welcomed.
    pub fn me(&self) -> Option<MemberId> {
        self.me
    }

    /// The host, once welcomed.
    pub fn host(&self) -> Option<MemberId> {
        self.host
    }

    /// Everyone, this player and those who are away included, in the order of joining.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &Member> {
        self.members.values()
    }

    /// One member, while they are in the room.
    pub fn member(&self, id: MemberId) -> Option<&Member> {
        self.members.get(&id)
    }

    /// Whether the room is holding this member's slot.
    pub fn is_away(&self, id: MemberId) -> bool {
        self.away.contains(&id)
    }

    /// A property if `key` is text, or a retained message if it is a number. This player's own
    /// writes show once the relay has confirmed them.
    pub fn get(&self, owner: Owner, key: impl Into<Key>) -> Option<&Entry> {
        self.state.get(owner, &key.into())
    }

    /// All properties and retained messages, by owner and key.
    pub fn entries(&self) -> impl Iterator<Item = (Owner, &Key, &Entry)> {
        self.state.iter()
    }

    /// How many of the server's messages were ignored: it is a later version, or no relay at all.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }
}
