//! Which of drumfire's channels carries each of replicon's.
//!
//! The client's channels come first among drumfire's custom ones, and the server's follow. The only
//! sequenced one is the server's second, so the handshake's list of delivery modes also tells where
//! the two meet, and ends that differ in either direction are refused.
//!
//! Each mutation message of a tick has a key of its own, so on a slow link newer ones replace queued
//! ones. Their size, `ConnectedClient::max_size`, follows the path's datagram size.

use bevy_replicon::prelude::{Channel as Guarantee, RepliconChannels};
use bevy_replicon::shared::backend::channels::{ClientChannel, ServerChannel};
use bytes::Bytes;
use drumfire::{Channel, ChannelSpec, Config, Delivery, Frame};

use crate::code::{Close, PROTOCOL_MISMATCH};
use crate::error::Error;

const CUSTOM_CHANNELS: usize = 64;
/// Carries the unreliable messages that are too large to arrive whole, each after its channel's id.
pub const OVERSIZED: Channel = Channel::RELIABLE;
/// A message that is kept without a copy keeps its whole batch, so smaller ones are copied.
const COPY_LIMIT: usize = 16 << 10;

/// The channels of both directions.
#[derive(Debug)]
pub struct ChannelMap {
    pub to_server: Routes,
    pub to_client: Routes,
}

/// The channels of one direction, by replicon's id.
#[derive(Debug)]
pub struct Routes {
    first: usize,
    modes: Vec<Delivery>,
}

/// A message for replicon's channel `id`.
#[derive(Debug)]
pub struct Received<'a> {
    pub id: usize,
    pub reliable: bool,
    pub data: &'a [u8],
}

impl ChannelMap {
    pub fn new(channels: &RepliconChannels) -> Result<ChannelMap, Error> {
        let (client, server) = (channels.client_channels(), channels.server_channels());
        let needed = client.len() + server.len();
        if needed > CUSTOM_CHANNELS {
            return Err(Error::TooManyChannels { needed, limit: CUSTOM_CHANNELS });
        }
        let mut to_client = Routes::new(client.len(), server);
        // Replicon lists entities in the same order each tick. On a link that is too slow, a plain
        // queue would carry the first of them for ever; sequenced keys take turns.
        to_client.modes[usize::from(ServerChannel::Mutations)] = Delivery::Sequenced;
        Ok(ChannelMap { to_server: Routes::new(0, client), to_client })
    }

    /// Updates go first since mutations and events wait for them at the client, and
    /// acknowledgements since mutations are repeated until they come.
    pub fn define(&self, config: Config) -> Config {
        let config = self.to_server.define(config, ClientChannel::MutationAcks.into());
        self.to_client.define(config, ServerChannel::Updates.into())
    }
}

impl Routes {
    fn new(first: usize, guarantees: &[Guarantee]) -> Routes {
        let mode = |guarantee: &Guarantee| match guarantee {
            Guarantee::Unreliable => Delivery::Unreliable,
            Guarantee::Unordered => Delivery::Reliable,
            Guarantee::Ordered => Delivery::ReliableOrdered,
        };
        Routes { first, modes: guarantees.iter().map(mode).collect() }
    }

    fn define(&self, config: Config, urgent: usize) -> Config {
        self.modes.iter().enumerate().fold(config, |config, (id, mode)| {
            config.with_channel(
                self.channel(id),
                ChannelSpec::new(*mode).priority((id == urgent).into()),
            )
        })
    }

    fn channel(&self, id: usize) -> Channel {
        Channel::custom((self.first + id) as u8)
    }

    /// Where a message of replicon's goes.
    pub fn route(&self, id: usize) -> Result<(Channel, Delivery), Close> {
        let late = || Close::new(PROTOCOL_MISMATCH, "a message was registered after the start");
        self.modes.get(id).map(|mode| (self.channel(id), *mode)).ok_or_else(late)
    }

    /// Whose a peer's message is. Replicon panics at an id that it does not have.
    pub fn receive<'a>(&self, channel: Channel, data: &'a [u8]) -> Result<Received<'a>, Close> {
        let found = if channel == OVERSIZED {
            data.split_first().map(|(id, data)| (usize::from(*id), data))
        } else {
            channel.id().checked_sub(self.channel(0).id()).map(|id| (usize::from(id), data))
        };
        let Some((id, data)) = found.filter(|(id, _)| *id < self.modes.len()) else {
            let text = format!("a message on channel {} is not replicon's", channel.id());
            return Err(Close::new(PROTOCOL_MISMATCH, text));
        };
        Ok(Received { id, reliable: self.modes[id].is_reliable(), data })
    }
}

impl Received<'_> {
    /// Takes the bytes out of their frame.
    pub fn keep(&self, frame: &Frame) -> Bytes {
        if self.data.len() > COPY_LIMIT {
            frame.keep(self.data)
        } else {
            Bytes::copy_from_slice(self.data)
        }
    }
}
