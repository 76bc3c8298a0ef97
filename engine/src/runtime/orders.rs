//! A batch of what the game wants done, on its way to a shard or into a client's connection.

use std::sync::Arc;

use bytes::Bytes;

use super::post::Post;
use crate::message::{Message, Toll};
use crate::protocol::channel::Channel;
use crate::protocol::mail::Place;
use crate::protocol::outgoing::Parcel;
use crate::protocol::player::PlayerId;
use crate::protocol::reason::Reason;
use crate::protocol::slab::{Slab, is_bloated};
use crate::protocol::time::Time;

#[derive(Debug, Default)]
pub struct Orders {
    pub list: Vec<(PlayerId, Order)>,
    pub slab: Slab,
    large: Vec<Bytes>,
    pub flushed: Time,
}

#[derive(Debug)]
pub enum Order {
    Send(Letter),
    /// Tell the game when this message would fit.
    Watch(Channel, Toll),
    Accept,
    Close(Box<Reason>),
    Move(Arc<Post>),
}

/// A message whose bytes are in the batch.
#[derive(Clone, Copy, Debug)]
pub struct Letter {
    channel: Channel,
    key: u32,
    receipt: Option<u64>,
    place: Place,
    /// How many messages, if the place is [`Place::Packed`].
    packed: u32,
}

impl Orders {
    /// Adds a message for one player. A run of small reliable ones is packed into one order, so
    /// that the shard's work is per run. Returns whether it extended a run.
    #[inline]
    pub fn send(
        &mut self,
        player: PlayerId,
        message: &Message<'_>,
        toll: &Toll,
        large: Option<&Bytes>,
    ) -> bool {
        if toll.packs && self.extend(player, message) {
            return true;
        }
        let letter = if toll.packs {
            let mut span = self.slab.push(&[]);
            self.slab.push_sized(&mut span, message.data);
            let (channel, place) = (message.channel, Place::Packed(span));
            Letter { channel, key: 0, receipt: None, place, packed: 1 }
        } else {
            self.store(message, large)
        };
        self.list.push((player, Order::Send(letter)));
        false
    }

    /// Adds a message that [packs](Toll::packs) to the last order, if that is a run on its channel.
    #[inline]
    pub fn extend(&mut self, player: PlayerId, message: &Message<'_>) -> bool {
        let Some((last, Order::Send(letter))) = self.list.last_mut() else { return false };
        let Place::Packed(span) = &mut letter.place else { return false };
        let continues = (*last, letter.channel) == (player, message.channel);
        if continues {
            letter.packed += 1;
            self.slab.push_sized(span, message.data);
        }
        continues
    }

    /// Stores a message's bytes, for any number of orders to refer to. `large` is their own
    /// allocation, which a message over the inline limit must have.
    #[inline]
    pub fn store(&mut self, message: &Message<'_>, large: Option<&Bytes>) -> Letter {
        let place = match large {
            None => Place::Slab(self.slab.push(message.data)),
            Some(bytes) => {
                self.large.push(bytes.clone());
                Place::Large(self.large.len() as u32 - 1)
            }
        };
        Letter {
            channel: message.channel,
            key: message.key,
            receipt: message.receipt,
            place,
            packed: 0,
        }
    }

    /// The slab must have been sealed.
    #[inline]
    pub fn parcel(&self, letter: &Letter) -> Parcel<'_> {
        let (buffer, range) = match letter.place {
            Place::Slab(span) | Place::Packed(span) => (self.slab.sealed(), span.range()),
            Place::Large(index) => {
                (&self.large[index as usize], 0..self.large[index as usize].len())
            }
        };
        let Letter { channel, key, receipt, packed, .. } = *letter;
        Parcel { channel, key, receipt, buffer, range, packed }
    }

    /// Empties all but the slab, which is best recycled once its messages have left.
    pub fn clear(&mut self) {
        let entry = size_of::<(PlayerId, Order)>();
        if is_bloated(self.list.capacity() * entry, self.list.len() * entry) {
            self.list = Vec::new();
        }
        self.list.clear();
        self.large.clear();
    }
}
