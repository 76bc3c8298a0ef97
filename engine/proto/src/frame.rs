//! What `poll` returns: all that happened since the last poll, sorted.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;

use crate::event_batch::{Entry, EventBatch, Location, Notice};
use crate::sorting::{Position, Sorter};
use crate::time::{Instant, Time};
use crate::wire::bytes::Reader;
use crate::{Channel, Join, PlayerId, Reason};

/// Something that happened. For each player, an inbox sees `Connected` or `Entered`, then their
/// messages and receipts, then `Disconnected` or `Left`. On a client, `player` is always
/// [`PlayerId::SERVER`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A player asks to join a server that [vets joins](crate::Config::with_vetting). Answer with
    /// `accept` or `reject`. Either `Connected` or `JoinFailed` follows.
    #[non_exhaustive]
    Joining {
        /// Who.
        player: PlayerId,
        /// What they brought.
        join: &'a Join,
    },
    /// A player who was `Joining` is not let in: they gave up or were lost, the game turned them
    /// down, or it did not answer in time. Nothing more is heard of them.
    #[non_exhaustive]
    JoinFailed {
        /// Who.
        player: PlayerId,
        /// Why.
        reason: &'a Reason,
    },
    /// A player is in.
    #[non_exhaustive]
    Connected {
        /// Who.
        player: PlayerId,
        /// What they brought.
        join: &'a Join,
    },
    /// A message arrived.
    #[non_exhaustive]
    Message {
        /// From whom.
        player: PlayerId,
        /// On which channel.
        channel: Channel,
        /// Its bytes; [`Frame::keep`] makes them outlive the frame.
        data: &'a [u8],
        /// When the datagram that completed it reached the socket.
        arrived: Instant,
    },
    /// The outcome of a message that asked for a [receipt](crate::Message::receipt). There is one
    /// for each such message, unless the connection ended before its flush was taken in.
    ///
    /// A message that is replaced, dropped or expired before it is sent is unconfirmed. So is a
    /// sequenced message that came late, even if sorting saved it, and one that parity repaired.
    #[non_exhaustive]
    Receipt {
        /// To whom it was sent.
        player: PlayerId,
        /// The game's own tag.
        tag: u64,
        /// If true, the other game has it or will be handed it, so it is safe as a delta baseline.
        /// If false it is unconfirmed: it may or may not have arrived.
        delivered: bool,
    },
    /// A channel that returned [`SendError::Full`](crate::SendError::Full) has room again.
    #[non_exhaustive]
    Writable {
        /// Whose.
        player: PlayerId,
        /// Which.
        channel: Channel,
    },
    /// A player's game has not polled for 30 seconds or is in a hidden tab, though its connection
    /// lives; or it is playing again.
    #[non_exhaustive]
    Idle {
        /// Whose.
        player: PlayerId,
        /// Which.
        idle: bool,
    },
    /// The last of a player's messages has come, after the game asked to stop receiving from them.
    #[non_exhaustive]
    ReceivingStopped {
        /// From whom.
        player: PlayerId,
    },
    /// A player was moved into this inbox, and their last inbox is done with them.
    #[non_exhaustive]
    Entered {
        /// Who.
        player: PlayerId,
    },
    /// A player was moved out of this inbox.
    #[non_exhaustive]
    Left {
        /// Who.
        player: PlayerId,
    },
    /// A player is gone. On a threadless client, this also reports a failure to connect.
    #[non_exhaustive]
    Disconnected {
        /// Who.
        player: PlayerId,
        /// Why.
        reason: &'a Reason,
        /// Whether either side is known to have sent reliable data that the other's game did not get.
        data_left: bool,
    },
    /// On a client: the server, or whoever runs it, has words for every player.
    #[non_exhaustive]
    Announcement {
        /// The words, unchecked and unescaped.
        text: &'a str,
    },
    /// On a client: the server takes no new players, and will shut down.
    #[non_exhaustive]
    Draining {
        /// How long players may go on, if the server says.
        time_left: Option<Duration>,
    },
}

/// The events of one poll. It borrows nothing, so the game can send while reading it. Dropping it
/// returns its buffers, and lets the players send more reliable data.
pub struct Frame {
    buffers: FrameBuffers,
    origin: Instant,
    owner: Arc<dyn FrameOwner>,
    /// The messages' allocations by address, from the first `keep` on.
    allocations: OnceLock<Vec<Bytes>>,
}

/// A frame's reusable parts.
#[derive(Debug, Default)]
pub struct FrameBuffers {
    pub batches: Vec<Box<EventBatch>>,
    pub sorter: Sorter,
}

/// Takes a dropped frame's buffers back, to reuse them.
pub trait FrameOwner: Send + Sync {
    fn take_back(&self, buffers: FrameBuffers);
}

impl FrameBuffers {
    /// The batches have been sorted.
    pub fn into_frame(self, origin: Instant, owner: Arc<dyn FrameOwner>) -> Frame {
        Frame { buffers: self, origin, owner, allocations: OnceLock::new() }
    }
}

impl Frame {
    /// The events, in order.
    pub fn iter(&self) -> Events<'_> {
        let FrameBuffers { batches, sorter } = &self.buffers;
        let order = match sorter.sequence() {
            [] => Order::AsTheyLie { events: 0, entry: 0 },
            sequence => Order::Sorted(sequence.iter()),
        };
        let (origin, packed) = (self.origin, Reader(&[]));
        let header = MessageHeader {
            player: PlayerId::SERVER,
            channel: Channel::UNRELIABLE,
            arrived: origin,
        };
        Events { batches, order, origin, packed, header, arrived: Time::ZERO }
    }

    /// Whether nothing happened.
    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Keeps a message's data, or any part of it, past the frame and without a copy. That keeps
    /// alive the whole batch that it came in, so copy what is small and will be kept for long.
    /// Data from elsewhere is copied.
    pub fn keep(&self, data: &[u8]) -> Bytes {
        let buffers = self.allocations.get_or_init(|| {
            let all = self.buffers.batches.iter().flat_map(|events| events.buffers());
            let mut buffers: Vec<_> = all.filter(|buffer| !buffer.is_empty()).cloned().collect();
            buffers.sort_unstable_by_key(|buffer| buffer.as_ptr());
            buffers
        });
        let wanted = data.as_ptr_range();
        let before = &buffers[..buffers.partition_point(|buffer| buffer.as_ptr() <= wanted.start)];
        match before.last().filter(|buffer| wanted.end <= buffer.as_ptr_range().end) {
            Some(buffer) => buffer.slice_ref(data),
            None => Bytes::copy_from_slice(data),
        }
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        // A buffer is reused only if nothing else refers to it.
        self.allocations.take();
        self.owner.take_back(std::mem::take(&mut self.buffers));
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

impl<'a> IntoIterator for &'a Frame {
    type Item = Event<'a>;
    type IntoIter = Events<'a>;
    fn into_iter(self) -> Events<'a> {
        self.iter()
    }
}

/// Iterates over a [`Frame`].
#[derive(Clone, Debug)]
pub struct Events<'a> {
    batches: &'a [Box<EventBatch>],
    order: Order<'a>,
    origin: Instant,
    /// What is left of an entry that holds several messages.
    packed: Reader<'a>,
    /// The header of the last message. Those of one datagram share their arrival, which is costly
    /// to convert.
    header: MessageHeader,
    arrived: Time,
}

#[derive(Clone, Copy, Debug)]
struct MessageHeader {
    player: PlayerId,
    channel: Channel,
    arrived: Instant,
}

impl MessageHeader {
    #[inline]
    fn message(self, data: &[u8]) -> Event<'_> {
        Event::Message { player: self.player, channel: self.channel, data, arrived: self.arrived }
    }
}

#[derive(Clone, Debug)]
enum Order<'a> {
    AsTheyLie { events: usize, entry: usize },
    Sorted(std::slice::Iter<'a, Option<Position>>),
}

impl<'a> Events<'a> {
    #[inline]
    fn next_entry(&mut self) -> Option<(&'a EventBatch, &'a Entry)> {
        match &mut self.order {
            Order::AsTheyLie { events, entry } => loop {
                let current = self.batches.get(*events)?;
                *entry += 1;
                match current.entries.get(*entry - 1) {
                    Some(found) => return Some((current, found)),
                    None => {
                        *events += 1;
                        *entry = 0;
                    }
                }
            },
            Order::Sorted(positions) => {
                let (events, entry) = positions.find_map(|position| *position)?;
                let events = &self.batches[events as usize];
                Some((events, &events.entries[entry as usize]))
            }
        }
    }

    fn next_from_entry(&mut self) -> Option<Event<'a>> {
        Some(match self.next_entry()? {
            (events, Entry::Message(info, location)) => {
                if self.arrived != info.arrived {
                    self.arrived = info.arrived;
                    self.header.arrived = self.origin + (info.arrived - Time::ZERO);
                }
                self.header.player = info.player;
                self.header.channel = info.channel;
                let mut data = events.data(*location);
                if let Location::Packed(_) = location {
                    self.packed = Reader(data);
                    data = self.packed.sized().expect("the connection checked the sizes");
                }
                self.header.message(data)
            }
            (_, &Entry::Notice(player, ref notice)) => match *notice {
                Notice::Joining(ref join) => Event::Joining { player, join },
                Notice::JoinFailed(ref reason) => Event::JoinFailed { player, reason },
                Notice::Idle(idle) => Event::Idle { player, idle },
                Notice::ReceivingStopped => Event::ReceivingStopped { player },
                Notice::Connected(ref join) => Event::Connected { player, join },
                Notice::Receipt { tag, delivered } => Event::Receipt { player, tag, delivered },
                Notice::Writable(channel) => Event::Writable { player, channel },
                Notice::Announcement(ref text) => Event::Announcement { text },
                Notice::Draining(time_left) => Event::Draining { time_left },
                Notice::Entered => Event::Entered { player },
                Notice::Left => Event::Left { player },
                Notice::Disconnected { ref reason, data_left } => {
                    Event::Disconnected { player, reason, data_left }
                }
            },
        })
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = Event<'a>;

    #[inline]
    fn next(&mut self) -> Option<Event<'a>> {
        match self.packed.sized() {
            Some(data) => Some(self.header.message(data)),
            None => self.next_from_entry(),
        }
    }
}

/// A message from the server as a client's frame would hold it, to test what reads events.
pub fn message_event(channel: Channel, data: &[u8], arrived: Instant) -> Event<'_> {
    MessageHeader { player: PlayerId::SERVER, channel, arrived }.message(data)
}
