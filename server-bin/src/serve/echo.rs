//! Game `echo`: each message goes back to its sender on its channel, at once. One that asks for it
//! is confirmed briefly instead, so that a transfer can be measured one way.

use std::time::Instant;

use bytes::{Buf, BufMut};
use drumfire::{Error, Event, Frame, Server};

use super::replies::Replies;
use super::{Game, IDLE_WAIT};
use crate::payload::{self, Stamp};

/// A message that begins with these bytes gets a [`Confirmation`].
pub const CONFIRM: &[u8; 8] = b"\0confirm";

#[derive(Debug, Default)]
pub struct Echo {
    replies: Replies,
}

impl Game for Echo {
    fn step(&mut self, server: &mut Server) -> Result<(), Error> {
        let frame = server.wait(IDLE_WAIT)?;
        self.answer(&frame, server);
        server.flush();
        Ok(())
    }

    fn end(mut self: Box<Self>, server: &mut Server) -> Result<(), Error> {
        server.stop_receiving();
        self.answer(&server.poll()?, server);
        self.replies.finish(server)
    }
}

impl Echo {
    fn answer(&mut self, frame: &Frame, server: &mut Server) {
        for event in frame {
            match event {
                Event::Message { player, channel, data, .. } if data.starts_with(CONFIRM) => {
                    let handed = Stamp::of(Instant::now(), server);
                    let confirmation = Confirmation::of(data, handed).to_bytes();
                    self.replies.send(server.sender(), player, channel, &confirmation);
                }
                Event::Message { player, channel, data, .. } => {
                    self.replies.send(server.sender(), player, channel, data);
                }
                event => self.replies.notice(server.sender(), event),
            }
        }
    }
}

/// What the game saw of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Confirmation {
    /// The four bytes after [`CONFIRM`].
    pub number: u32,
    pub length: u32,
    /// The CRC-32 of the whole message.
    pub checksum: u32,
    /// When the game was handed it.
    pub handed: Stamp,
}

impl Confirmation {
    const SIZE: usize = 32;

    fn of(message: &[u8], handed: Stamp) -> Confirmation {
        let number =
            message[CONFIRM.len()..].first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
        let (length, checksum) = (message.len() as u32, crc32fast::hash(message));
        Confirmation { number, length, checksum, handed }
    }

    pub fn read(bytes: &[u8]) -> Option<Confirmation> {
        let mut body = payload::open(bytes, Self::SIZE)?;
        let [number, length, checksum] = [(); 3].map(|()| body.get_u32_le());
        Some(Confirmation { number, length, checksum, handed: Stamp::get(&mut body) })
    }

    fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut out = &mut bytes[..];
        [self.number, self.length, self.checksum].into_iter().for_each(|word| out.put_u32_le(word));
        self.handed.put(&mut out);
        payload::seal(&mut bytes);
        bytes
    }
}
