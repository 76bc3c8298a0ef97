//! A batch of the game's commands (sends, closes, moves), on its way from the game's thread to a
//! shard or to a client's connection.

use bytes::Bytes;

use crate::channel::Channel;
use crate::event_batch::Location;
use crate::message::{MessageParts, SendCost};
use crate::outgoing::MessageRef;
use crate::player::PlayerId;
use crate::slab::{Slab, recycle_list};
use crate::time::Time;
use crate::wire::bytes::Writer;
use crate::wire::item::write_message;

/// `C` is the type of the commands other than sends.
#[derive(Debug)]
pub struct CommandBatch<C> {
    pub list: Vec<(PlayerId, Command<C>)>,
    pub slab: Slab,
    large: Vec<Bytes>,
    pub flushed: Time,
}

#[derive(Debug)]
pub enum Command<C> {
    Send(SendCommand),
    Control(C),
}

impl<C> Command<C> {
    pub fn messages(&self) -> u64 {
        match self {
            Command::Send(send) => send.packed.max(1).into(),
            Command::Control(_) => 0,
        }
    }
}

/// A message whose bytes are in the batch.
#[derive(Clone, Copy, Debug)]
pub struct SendCommand {
    channel: Channel,
    key: u32,
    receipt: Option<u64>,
    location: Location,
    /// How many messages, if the location is [`Location::Packed`].
    packed: u32,
}

impl<C> Default for CommandBatch<C> {
    fn default() -> Self {
        CommandBatch {
            list: Vec::new(),
            slab: Slab::default(),
            large: Vec::new(),
            flushed: Time::ZERO,
        }
    }
}

impl<C> CommandBatch<C> {
    /// Adds a message for one player. A run of small ones is packed into one command, as they will be
    /// on the wire, so that the shard's work is per run. Returns whether it extended a run.
    #[inline]
    pub fn send(
        &mut self,
        player: PlayerId,
        message: &MessageParts<'_>,
        send_cost: &SendCost,
        large: Option<&Bytes>,
    ) -> bool {
        let channel = message.channel;
        let previous = match self.list.last() {
            Some((last, Command::Send(send))) if (*last, send.channel) == (player, channel) => {
                Some(send)
            }
            _ => None,
        };
        // Most ticks have one unreliable message for each player, which is cheaper as it is.
        if !send_cost.packs || !(send_cost.reliable || previous.is_some()) {
            let send = self.store(message, large);
            self.list.push((player, Command::Send(send)));
            return false;
        }
        let continues = previous.is_some_and(|send| send.packed > 0);
        if !continues {
            let location = Location::Packed(self.slab.push(&[]));
            let send = SendCommand { channel, key: 0, receipt: None, location, packed: 0 };
            self.list.push((player, Command::Send(send)));
        }
        self.pack(message, send_cost.reliable);
        self.extend_run(1);
        continues
    }

    /// Appends a message for [`extend_run`](Self::extend_run).
    #[inline]
    pub fn pack(&mut self, message: &MessageParts<'_>, reliable: bool) {
        match reliable {
            true => self.slab.put_sized(message.data),
            false => write_message(&mut self.slab, message.channel, message.key, message.data),
        }
    }

    /// Adds to the last command, a run, so many messages that were since packed.
    #[inline]
    pub fn extend_run(&mut self, count: u32) {
        let Some((_, Command::Send(SendCommand { location: Location::Packed(span), packed, .. }))) =
            self.list.last_mut()
        else {
            unreachable!("the caller began a run");
        };
        self.slab.stretch(span);
        *packed += count;
    }

    /// Stores a message's bytes, for any number of commands to refer to. `large` is their own
    /// allocation, which a message over the inline limit must have.
    #[inline]
    pub fn store(&mut self, message: &MessageParts<'_>, large: Option<&Bytes>) -> SendCommand {
        let location = match large {
            None => Location::Slab(self.slab.push(message.data)),
            Some(bytes) => {
                self.large.push(bytes.clone());
                Location::Large(self.large.len() as u32 - 1)
            }
        };
        SendCommand {
            channel: message.channel,
            key: message.key,
            receipt: message.receipt,
            location,
            packed: 0,
        }
    }

    /// The slab must have been sealed.
    #[inline]
    pub fn message(&self, send: &SendCommand) -> MessageRef<'_> {
        let (buffer, range) = match send.location {
            Location::Slab(span) | Location::Packed(span) => (self.slab.sealed(), span.range()),
            Location::Large(index) => {
                (&self.large[index as usize], 0..self.large[index as usize].len())
            }
        };
        let SendCommand { channel, key, receipt, packed, .. } = *send;
        MessageRef { channel, key, receipt, buffer, range, packed }
    }

    /// Empties all but the slab, which is best recycled once its messages have left.
    pub fn clear(&mut self) {
        recycle_list(&mut self.list);
        self.large.clear();
    }
}
