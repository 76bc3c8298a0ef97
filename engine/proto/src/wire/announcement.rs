//! The body of an announcement item: what a server tells a player outside the game's channels.

use super::bytes::{Reader, Writer, sized_len, varint_len};

pub(crate) const KIND: u8 = 0x7f;

const TEXT: u8 = 0;
const DRAINING: u8 = 1;
const DRAINING_WITHIN: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Announcement<'a> {
    /// Counts up from 1 on each connection.
    pub number: u32,
    pub topic: Topic<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic<'a> {
    Text(&'a [u8]),
    Draining { millis_left: Option<u32> },
}

impl<'a> Announcement<'a> {
    /// `None` for a topic of a later release and for a body that is cut short. Both are skipped.
    pub fn read(body: &'a [u8]) -> Option<Announcement<'a>> {
        let mut reader = Reader(body);
        let number = reader.varint32()?;
        let topic = match reader.u8()? {
            TEXT => Topic::Text(reader.sized()?),
            DRAINING => Topic::Draining { millis_left: None },
            DRAINING_WITHIN => Topic::Draining { millis_left: Some(reader.varint32()?) },
            _ => return None,
        };
        Some(Announcement { number, topic })
    }

    /// Appends the whole item.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (topic, len) = match self.topic {
            Topic::Text(text) => (TEXT, sized_len(text.len())),
            Topic::Draining { millis_left: None } => (DRAINING, 0),
            Topic::Draining { millis_left: Some(ms) } => (DRAINING_WITHIN, varint_len(ms.into())),
        };
        out.push(KIND);
        out.put_varint((varint_len(self.number.into()) + 1 + len) as u64);
        out.put_varint(self.number.into());
        out.push(topic);
        match self.topic {
            Topic::Text(text) => out.put_sized(text),
            Topic::Draining { millis_left } => {
                millis_left.into_iter().for_each(|ms| out.put_varint(ms.into()))
            }
        }
    }
}
