//! A batch of events on its way from connections to the game. A shard fills it, the game's thread
//! reads it as part of a frame, and it then returns to the shard with the credit to give back.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::channel::Channel;
use super::player::{Join, PlayerId};
use super::reason::Reason;
use super::slab::{Slab, Span, recycle_list};
use super::time::Time;

/// Events of any number of players, in the order they happened.
#[derive(Debug, Default)]
pub struct EventBatch {
    pub entries: Vec<Entry>,
    /// Reliable bytes that peers may send again once the game is done with this event batch.
    pub credits: Vec<Credit>,
    /// The epochs of players' datagrams that may be confirmed once the game is done with this event batch.
    pub confirmations: Vec<(PlayerId, u64)>,
    /// Players with a message that belongs before an earlier entry.
    pub disordered: Vec<PlayerId>,
    /// Players who came to or went from the inbox, in order.
    pub membership: Vec<(PlayerId, Membership)>,
    /// Identifies the batch when it comes back: the number of the shard that wrote it, and that
    /// shard's index for the inbox.
    pub sender: usize,
    pub inbox: usize,
    /// Whether it came back from an inbox that was dropped before reading it.
    pub unread: bool,
    slab: Slab,
    large: Vec<Bytes>,
    weight: usize,
}

#[derive(Debug)]
pub enum Entry {
    Message(MessageInfo, Location),
    Notice(PlayerId, Notice),
}

impl Entry {
    pub fn player(&self) -> PlayerId {
        let (Entry::Message(MessageInfo { player, .. }, _) | Entry::Notice(player, _)) = self;
        *player
    }
}

/// Everything about a message but its bytes.
#[derive(Clone, Copy, Debug)]
pub struct MessageInfo {
    pub player: PlayerId,
    pub arrived: Time,
    /// Its position in the order of sending: the datagram's number, then the item's index in it.
    pub order: u64,
    /// For a sequenced message, the newest order that its key had before it.
    pub previous: u64,
    pub key: u32,
    pub channel: Channel,
    pub sequenced: bool,
}

/// Where in its batch a message's bytes are.
#[derive(Clone, Copy, Debug)]
pub enum Location {
    Slab(Span),
    /// One or more small reliable messages in the slab, each after its size as on the wire.
    Packed(Span),
    Large(u32),
}

#[derive(Clone, Debug)]
pub enum Notice {
    Joining(Arc<Join>),
    JoinFailed(Box<Reason>),
    Connected(Arc<Join>),
    Idle(bool),
    ReceivingStopped,
    Receipt {
        tag: u64,
        delivered: bool,
    },
    Writable(Channel),
    /// These two are a client's alone.
    Announcement(Box<str>),
    Draining(Option<Duration>),
    Entered,
    Left,
    Disconnected {
        reason: Box<Reason>,
        data_left: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Membership {
    Came,
    MovedOn,
    Gone,
}

#[derive(Clone, Copy, Debug)]
pub struct Credit {
    pub player: PlayerId,
    pub channel: Channel,
    pub bytes: u64,
    pub messages: u32,
}

impl EventBatch {
    #[inline]
    pub fn message(&mut self, info: MessageInfo, data: &[u8]) {
        self.weight += size_of::<Entry>() + data.len();
        self.entries.push(Entry::Message(info, Location::Slab(self.slab.push(data))));
    }

    /// Adds a segment's whole messages as one entry, so that the shard's work is per segment.
    pub(crate) fn packed_messages(&mut self, info: MessageInfo, data: &[u8]) {
        self.weight += size_of::<Entry>() + data.len();
        self.entries.push(Entry::Message(info, Location::Packed(self.slab.push(data))));
    }

    /// Adds a message that already has an allocation of its own.
    pub(crate) fn large_message(&mut self, info: MessageInfo, data: Bytes) {
        self.weight += size_of::<Entry>() + data.len();
        self.entries.push(Entry::Message(info, Location::Large(self.large.len() as u32)));
        self.large.push(data);
    }

    pub fn notice(&mut self, player: PlayerId, notice: Notice) {
        self.weight += size_of::<Entry>();
        match &notice {
            Notice::Joining(join) => self.weight += weight_of(join),
            Notice::Connected(join) => {
                self.weight += weight_of(join);
                self.membership.push((player, Membership::Came));
            }
            Notice::Entered => self.membership.push((player, Membership::Came)),
            Notice::Left => self.membership.push((player, Membership::MovedOn)),
            Notice::Disconnected { .. } => self.membership.push((player, Membership::Gone)),
            Notice::Announcement(text) => self.weight += text.len(),
            _ => {}
        }
        self.entries.push(Entry::Notice(player, notice));
    }

    /// Copies an entry of a sealed event batch into one that begins with its player's `Entered`. Of
    /// the membership events, only `Connected`, which replaces that `Entered`, and `Disconnected`
    /// are kept.
    pub fn adopt(&mut self, from: &EventBatch, entry: &Entry) {
        match *entry {
            Entry::Message(info, location @ Location::Slab(_)) => {
                self.message(info, from.data(location))
            }
            Entry::Message(info, location @ Location::Packed(_)) => {
                self.packed_messages(info, from.data(location))
            }
            Entry::Message(info, Location::Large(index)) => {
                self.large_message(info, from.large[index as usize].clone())
            }
            Entry::Notice(player, Notice::Connected(ref join)) => {
                self.weight += weight_of(join);
                self.entries[0] = Entry::Notice(player, Notice::Connected(join.clone()));
            }
            Entry::Notice(_, Notice::Entered | Notice::Left) => {}
            Entry::Notice(_, Notice::Joining(_) | Notice::JoinFailed(_)) => {}
            Entry::Notice(_, Notice::Announcement(_) | Notice::Draining(_)) => {}
            Entry::Notice(player, ref notice) => self.notice(player, notice.clone()),
        }
    }

    /// Settles a message's receipt, if it asked for one.
    pub fn receipt(&mut self, player: PlayerId, tag: Option<u64>, delivered: bool) {
        if let Some(tag) = tag {
            self.notice(player, Notice::Receipt { tag, delivered });
        }
    }

    pub fn credit(&mut self, credit: Credit) {
        match self.credits.last_mut() {
            Some(last) if (last.player, last.channel) == (credit.player, credit.channel) => {
                last.bytes += credit.bytes;
                last.messages += credit.messages;
            }
            _ => self.credits.push(credit),
        }
    }

    pub fn confirmation(&mut self, player: PlayerId, epoch: u64) {
        self.weight += size_of::<(PlayerId, u64)>();
        self.confirmations.push((player, epoch));
    }

    /// Amends the `Disconnected` that was just written.
    pub fn report_data_left(&mut self) {
        if let Some(Entry::Notice(_, Notice::Disconnected { data_left, .. })) =
            self.entries.last_mut()
        {
            *data_left = true;
        }
    }

    /// The memory that the events take, in bytes.
    pub fn weight(&self) -> usize {
        self.weight
    }

    /// Ends writing; the messages can be read from here on.
    pub fn seal(&mut self) {
        self.slab.seal();
    }

    #[inline]
    pub fn data(&self, location: Location) -> &[u8] {
        match location {
            Location::Slab(span) | Location::Packed(span) => &self.slab.sealed()[span.range()],
            Location::Large(index) => &self.large[index as usize],
        }
    }

    /// Each message of an entry.
    pub fn messages(&self, location: Location) -> impl Iterator<Item = &[u8]> {
        let (data, packed) = (self.data(location), matches!(location, Location::Packed(_)));
        let mut reader = super::wire::bytes::Reader(if packed { data } else { &[] });
        std::iter::from_fn(move || reader.sized()).chain((!packed).then_some(data))
    }

    /// The allocations that hold the messages of a sealed event batch.
    pub fn buffers(&self) -> impl Iterator<Item = &Bytes> {
        std::iter::once(self.slab.sealed()).chain(&self.large)
    }

    /// Takes out the large messages, once the game is done with the event batch.
    pub fn drain_large(&mut self) -> impl Iterator<Item = Bytes> {
        self.large.drain(..)
    }

    /// Before [`recycle`](Self::recycle): lets go of the buffers if they are more than `slack` bytes
    /// larger than this use would have made them.
    pub fn limit_slack(&mut self, slack: usize) {
        let entries = self.entries.capacity() * size_of::<Entry>();
        let credits = self.credits.capacity() * size_of::<Credit>();
        if entries + credits + self.slab.capacity() > 2 * self.weight + slack {
            *self = EventBatch::default();
        }
    }

    pub fn recycle(&mut self) {
        recycle_list(&mut self.entries);
        self.credits.clear();
        self.confirmations.clear();
        self.disordered.clear();
        self.membership.clear();
        self.large.clear();
        self.slab.recycle();
        self.weight = 0;
        self.unread = false;
    }
}

fn weight_of(join: &Join) -> usize {
    size_of::<Join>() + join.data.len()
}
