//! A message to send, with its options.

use bytes::Bytes;

use crate::channel::Channels;
use crate::connection::SizeLimits;
use crate::outgoing::{INLINE_LIMIT, ceiling, charge};
use crate::{Channel, Delivery, SendError};

/// A message with a key or a receipt, or one to send without a copy.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a>(MessageParts<'a>);

/// What a [`Message`] holds, for whoever queues it.
#[derive(Clone, Copy, Debug)]
pub struct MessageParts<'a> {
    pub channel: Channel,
    pub data: &'a [u8],
    pub shared: Option<&'a Bytes>,
    pub key: u32,
    pub receipt: Option<u64>,
}

impl<'a> Message<'a> {
    /// A message that is copied once when sent, to however many players.
    pub fn new(channel: Channel, data: &'a [u8]) -> Message<'a> {
        Message(MessageParts { channel, data, shared: None, key: 0, receipt: None })
    }

    /// A message whose bytes are kept by reference, such as those from
    /// [`Frame::keep`](crate::Frame::keep). They count once toward `limits.memory`, however often
    /// they are queued. Up to a kilobyte is copied all the same, which is cheaper.
    pub fn shared(channel: Channel, data: &'a Bytes) -> Message<'a> {
        Message(MessageParts { shared: Some(data), ..Message::new(channel, data).0 })
    }

    /// On a sequenced or reliable-latest channel, supersedes only messages with the same key, such
    /// as an entity's id. Without one, the key is 0. Other channels ignore it.
    pub fn key(mut self, key: u32) -> Message<'a> {
        self.0.key = key;
        self
    }

    /// Asks for an [`Event::Receipt`](crate::Event::Receipt) with this tag.
    pub fn receipt(mut self, tag: u64) -> Message<'a> {
        self.0.receipt = Some(tag);
        self
    }
}

impl<'a> MessageParts<'a> {
    #[inline]
    pub fn of(message: Message<'a>) -> MessageParts<'a> {
        message.0
    }

    /// The bytes in an allocation of their own, if they are too many to travel in a batch.
    #[inline]
    pub fn large(&self) -> Option<Bytes> {
        let own = || self.shared.cloned().unwrap_or_else(|| Bytes::copy_from_slice(self.data));
        (self.data.len() > INLINE_LIMIT).then(own)
    }

    #[inline]
    pub fn send_cost(&self, channels: &Channels) -> Result<SendCost, SendError> {
        let spec = channels.get(self.channel).ok_or(SendError::UnknownChannel(self.channel))?;
        let (size, reliable) = (self.data.len(), spec.delivery.is_reliable());
        let streams = matches!(spec.delivery, Delivery::Reliable | Delivery::ReliableOrdered);
        let packs =
            (streams || !reliable) && size <= packing_limit(reliable) && self.receipt.is_none();
        let (delivery, budget) = (spec.delivery, spec.budget as usize);
        Ok(SendCost { size, reliable, packs, delivery, cost: charge(delivery, size), budget })
    }
}

/// The largest message that is packed with others. An unreliable one must fit in any datagram.
#[inline]
pub fn packing_limit(reliable: bool) -> usize {
    if reliable { INLINE_LIMIT } else { 256 }
}

/// What a message asks of its channel.
#[derive(Clone, Copy, Debug)]
pub struct SendCost {
    pub size: usize,
    pub reliable: bool,
    /// Whether it can be packed with its neighbours: small, and with no receipt.
    pub packs: bool,
    pub delivery: Delivery,
    pub cost: usize,
    pub budget: usize,
}

impl SendCost {
    #[inline]
    pub fn check_size(&self, limits: SizeLimits) -> Result<(), SendError> {
        let limit = if self.reliable { limits.reliable } else { limits.unreliable } as usize;
        if self.size <= limit {
            Ok(())
        } else {
            Err(SendError::TooLarge { size: self.size, limit })
        }
    }

    /// An empty channel takes any message, so that one over the budget still goes through.
    #[inline]
    pub fn fits(&self, queued: usize) -> bool {
        queued == 0 || queued + self.cost <= ceiling(self.delivery, self.budget, self.cost)
    }

    /// Whether to tell the game that there is room again: not before half of the budget is free, so
    /// that it is not woken for every datagram.
    pub fn has_room(&self, queued: usize) -> bool {
        self.fits(queued) && queued <= self.budget / 2
    }
}
