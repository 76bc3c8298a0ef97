//! What replicon sends on one connection. Replicon cannot be told to wait, so the reliable messages
//! for which the engine has no room are kept here, in order.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use drumfire::{Channel, Client, Delivery, LinkStats, Message, PlayerId, SendError, Sender};

use crate::channels::{OVERSIZED, Routes};
use crate::code::{Close, TOO_LARGE};
use crate::limits::MESSAGE_OVERHEAD;

/// About ten fragments. Past that, parity no longer saves a message on a lossy link.
const MAX_UNRELIABLE: usize = 12_000;
/// How long earlier oversized messages may keep a new one from the link.
const OVERSIZED_DELAY: Duration = Duration::from_millis(100);

/// The engine's end of one connection.
pub trait Connection {
    fn send(&mut self, message: Message<'_>) -> Result<(), SendError>;
    fn queued(&self, channel: Channel) -> usize;
    fn link(&self) -> Option<LinkStats>;
}

impl Connection for Client {
    fn send(&mut self, message: Message<'_>) -> Result<(), SendError> {
        self.send_message(message)
    }

    fn queued(&self, channel: Channel) -> usize {
        Client::queued(self, channel)
    }

    fn link(&self) -> Option<LinkStats> {
        Client::link(self)
    }
}

impl Connection for (&mut Sender, PlayerId) {
    fn send(&mut self, message: Message<'_>) -> Result<(), SendError> {
        self.0.send_message(self.1, message)
    }

    fn queued(&self, channel: Channel) -> usize {
        self.0.queued(self.1, channel).unwrap_or(0)
    }

    fn link(&self) -> Option<LinkStats> {
        self.0.link(self.1)
    }
}

/// An error from it means that a message cannot be delivered, so the connection must end.
#[derive(Debug, Default)]
pub struct Outbox {
    /// No queue is empty.
    waiting: BTreeMap<Channel, VecDeque<Bytes>>,
    backlog: usize,
    /// The key of this frame's next sequenced message.
    next_key: u32,
    /// Whether the link is behind with earlier frames' oversized messages. A frame's are taken all or
    /// none, so that they neither pile up nor keep each other out.
    oversized_busy: bool,
}

impl Outbox {
    /// The bytes that wait for the engine.
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    /// Gives the engine what it now has room for.
    pub fn begin_frame(&mut self, connection: &mut impl Connection) -> Result<(), Close> {
        for (channel, queue) in &mut self.waiting {
            while let Some(data) = queue.front()
                && try_send(connection, *channel, data)?
            {
                self.backlog -= data.len() + MESSAGE_OVERHEAD;
                queue.pop_front();
            }
        }
        self.waiting.retain(|_, queue| !queue.is_empty());
        self.next_key = 0;
        // What is queued includes a round trip's worth that has left and awaits its acknowledgement.
        let room =
            |link: LinkStats| link.rate() as f64 * (link.rtt() + OVERSIZED_DELAY).as_secs_f64();
        self.oversized_busy = self.waiting.contains_key(&OVERSIZED)
            || connection.queued(OVERSIZED) as f64 > connection.link().map_or(0.0, room);
        Ok(())
    }

    /// Sends or keeps a message on replicon's channel `id`.
    pub fn send(
        &mut self,
        connection: &mut impl Connection,
        routes: &Routes,
        id: usize,
        data: Bytes,
    ) -> Result<(), Close> {
        let (channel, mode) = routes.route(id)?;
        if mode.is_reliable() {
            return self.send_reliable(connection, channel, data);
        }
        let mut message = Message::shared(channel, &data);
        if mode == Delivery::Sequenced {
            message = message.key(self.next_key);
            self.next_key += 1;
        }
        // The engine counts the unreliable messages that it refuses as full.
        let oversized = data.len() > MAX_UNRELIABLE
            || matches!(connection.send(message), Err(SendError::TooLarge { .. }));
        if oversized && !self.oversized_busy {
            self.send_reliable(connection, OVERSIZED, [&[id as u8], &data[..]].concat().into())?;
        }
        Ok(())
    }

    fn send_reliable(
        &mut self,
        connection: &mut impl Connection,
        channel: Channel,
        data: Bytes,
    ) -> Result<(), Close> {
        if self.waiting.contains_key(&channel) || !try_send(connection, channel, &data)? {
            self.backlog += data.len() + MESSAGE_OVERHEAD;
            self.waiting.entry(channel).or_default().push_back(data);
        }
        Ok(())
    }
}

/// Returns false if the message must wait.
fn try_send(
    connection: &mut impl Connection,
    channel: Channel,
    data: &Bytes,
) -> Result<bool, Close> {
    match connection.send(Message::shared(channel, data)) {
        // A connection that has ended is about to say why.
        Ok(()) | Err(SendError::NotConnected) => Ok(true),
        Err(SendError::Full) => Ok(false),
        Err(error) => Err(Close::new(TOO_LARGE, error.to_string())),
    }
}
