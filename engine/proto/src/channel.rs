//! Channels: independent queues of messages, each with a delivery mode and a share of the link.

use std::time::Duration;

/// How many channels every game has.
pub const READY_MADE: usize = 5;

/// What a channel guarantees about its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Delivery {
    /// Arrives whole or not at all, at most once.
    Unreliable,
    /// Unreliable, and never older than a message already delivered with the same key. When the link
    /// falls behind, a newer message replaces a queued one with its key, and the keys take turns.
    ///
    /// The link is behind once the queue has not been empty for 10 ms under congestion control, or
    /// for 100 ms for any cause. A message that has begun to leave is never replaced. A key keeps
    /// its turn even if its message expires or is dropped.
    Sequenced,
    /// Arrives exactly once, in any order.
    Reliable,
    /// Arrives exactly once, in the order sent.
    ReliableOrdered,
    /// The newest message of each key arrives; those that it superseded need not.
    ReliableLatest,
}

impl Delivery {
    /// Whether lost messages are sent again.
    pub const fn is_reliable(self) -> bool {
        !matches!(self, Delivery::Unreliable | Delivery::Sequenced)
    }
}

/// Names a channel: one of the five ready-made ones, or one that the game defined with
/// [`Config::with_channel`](crate::Config::with_channel).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel(pub(crate) u8);

impl Channel {
    /// The ready-made [`Delivery::Unreliable`] channel.
    pub const UNRELIABLE: Channel = Channel(0);
    /// The ready-made [`Delivery::Sequenced`] channel.
    pub const SEQUENCED: Channel = Channel(1);
    /// The ready-made [`Delivery::Reliable`] channel.
    pub const RELIABLE: Channel = Channel(2);
    /// The ready-made [`Delivery::ReliableOrdered`] channel.
    pub const ORDERED: Channel = Channel(3);
    /// The ready-made [`Delivery::ReliableLatest`] channel.
    pub const LATEST: Channel = Channel(4);

    /// Carries the client's join data and the server's welcome.
    pub(crate) const GREETING: Channel = Channel(127);
    pub(crate) const COUNT: usize = READY_MADE + 64;

    /// The game's own channel number `n`.
    ///
    /// # Panics
    /// If `n` is over 63; at compile time when used for a constant.
    pub const fn custom(n: u8) -> Channel {
        assert!(n < 64, "a game's own channels are numbered 0 to 63");
        Channel(READY_MADE as u8 + n)
    }

    /// The channel's number on the wire: 0 to 4 for the ready-made ones, 5 + `n` for the game's own.
    pub const fn id(self) -> u8 {
        self.0
    }

    /// The reverse of [`id`](Self::id).
    pub const fn from_id(id: u8) -> Option<Channel> {
        if (id as usize) < Self::COUNT { Some(Channel(id)) } else { None }
    }
}

/// A channel's delivery mode, and how its sender shares the link. Both ends must agree on the mode;
/// the rest is each sender's own affair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChannelSpec {
    pub(crate) delivery: Delivery,
    pub(crate) priority: i8,
    pub(crate) weight: u8,
    pub(crate) budget: u32,
    pub(crate) expiry: Duration,
}

impl ChannelSpec {
    /// A channel of priority 0 and weight 1. A reliable one queues 4 MiB; an unreliable one queues
    /// 256 KiB for at most half a second.
    pub const fn new(delivery: Delivery) -> ChannelSpec {
        let budget = if delivery.is_reliable() { 4 << 20 } else { 256 << 10 };
        ChannelSpec { delivery, priority: 0, weight: 1, budget, expiry: Duration::from_millis(500) }
    }

    /// A channel sends only while every channel of higher priority has nothing that can be sent
    /// now.
    ///
    /// Whatever its priority, a channel with at most 8 KiB queued may run ahead of congestion
    /// control, and so may an unreliable one that is not falling behind. If such channels fill the
    /// link by themselves, every other datagram goes by priority and weight again.
    ///
    /// On a server, a reliable channel with over 8 KiB queued yields to other players' game traffic and
    /// counts against `limits.bulk_rate`, unless its priority is above 0.
    pub const fn priority(mut self, priority: i8) -> ChannelSpec {
        self.priority = priority;
        self
    }

    /// Channels of one priority share a full link in proportion to their weights. At least 1.
    pub const fn weight(mut self, weight: u8) -> ChannelSpec {
        self.weight = if weight == 0 { 1 } else { weight };
        self
    }

    /// How many bytes may wait for one player. At most 512 MiB.
    ///
    /// Past it, a reliable or ordered channel returns [`SendError::Full`](crate::SendError::Full).
    /// The others take newer messages and give up older ones, and return `Full` only at twice the
    /// budget, or 16 times if sequenced.
    ///
    /// That room is for the flush that pushes older messages out, and always holds four messages of
    /// the size being sent. An unreliable or sequenced message counts 80 bytes more than its size,
    /// and an unsent reliable-latest one about 130 more. So by default a player can be sent 4 MiB
    /// of sequenced state each tick, or 40,000 reliable-latest keys of 24 bytes.
    pub const fn budget(mut self, bytes: usize) -> ChannelSpec {
        self.budget = if bytes > 512 << 20 { 512 << 20 } else { bytes as u32 };
        self
    }

    /// How long an unreliable message may wait for room on the link before it is dropped.
    ///
    /// Once a plain unreliable channel has been held back for half of this, each new message pushes
    /// out those that have waited a sixteenth of it.
    pub const fn expiry(mut self, expiry: Duration) -> ChannelSpec {
        self.expiry = expiry;
        self
    }
}

/// The channels that a game has, by id.
#[derive(Clone, Debug)]
pub struct Channels(Vec<Option<ChannelSpec>>);

impl Default for Channels {
    fn default() -> Channels {
        use Delivery::*;
        let modes = [Unreliable, Sequenced, Reliable, ReliableOrdered, ReliableLatest];
        Channels(modes.map(|mode| Some(ChannelSpec::new(mode))).to_vec())
    }
}

impl Channels {
    const GREETING: ChannelSpec = ChannelSpec::new(Delivery::ReliableOrdered).priority(i8::MAX);

    pub fn define(&mut self, channel: Channel, spec: ChannelSpec) {
        let index = usize::from(channel.0);
        self.0.resize(self.0.len().max(index + 1), None);
        self.0[index] = Some(spec);
    }

    pub fn get(&self, channel: Channel) -> Option<&ChannelSpec> {
        match self.0.get(usize::from(channel.0)) {
            Some(spec) => spec.as_ref(),
            None => (channel == Channel::GREETING).then_some(&Self::GREETING),
        }
    }

    /// Panics unless the channel is defined, as `send` has checked.
    pub fn delivery(&self, channel: Channel) -> Delivery {
        self.get(channel).expect("the channel is defined").delivery
    }

    pub fn is_reliable(&self, channel: Channel) -> bool {
        self.get(channel).is_some_and(|spec| spec.delivery.is_reliable())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Channel, &ChannelSpec)> {
        self.0.iter().zip(0..).filter_map(|(spec, id)| Some((Channel(id), spec.as_ref()?)))
    }

    pub fn reliable(&self) -> impl Iterator<Item = Channel> {
        (0..self.0.len() as u8).map(Channel).filter(|channel| self.is_reliable(*channel))
    }

    /// One more than the highest id in use.
    pub fn span(&self) -> usize {
        self.0.len()
    }

    /// What both ends must agree on: the id and mode of each channel.
    pub fn hash(&self) -> [u8; 8] {
        let list: Vec<u8> =
            self.iter().flat_map(|(id, spec)| [id.0, spec.delivery as u8]).collect();
        super::digest::short_hash(&list)
    }
}
