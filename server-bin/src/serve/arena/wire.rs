//! The arena's two messages. Numbers are little-endian, and each message ends with its CRC-32.
//! The page has them too, in `engine/web/client/arena/wire.js`.

use bytes::{Buf, BufMut};

use crate::payload::{self, CHECKSUM, Stamp};

/// The join data of the page's players, who would hardly ever meet if they started anywhere.
pub const START_IN_THE_MIDDLE: &[u8] = b"middle";

/// From a player, each tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    pub number: u32,
    /// The name that the player goes by in snapshots.
    pub name: u32,
    /// How far to move on each axis, each tick.
    pub steer: [i8; 2],
}

impl Input {
    pub const SIZE: usize = 64;

    pub fn to_bytes(self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        let mut out = &mut bytes[..];
        out.put_u32_le(self.number);
        out.put_u32_le(self.name);
        self.steer.iter().for_each(|axis| out.put_i8(*axis));
        fastrand::fill(out);
        payload::seal(&mut bytes);
        bytes
    }

    pub fn read(bytes: &[u8]) -> Option<Input> {
        let mut body = payload::open(bytes, Self::SIZE)?;
        let (number, name) = (body.get_u32_le(), body.get_u32_le());
        Some(Input { number, name, steer: [body.get_i8(), body.get_i8()] })
    }
}

/// A player as others see them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Body {
    pub name: u32,
    pub position: [u16; 2],
}

impl Body {
    const SIZE: usize = 8;

    fn put(&self, out: &mut impl BufMut) {
        out.put_u32_le(self.name);
        self.position.iter().for_each(|axis| out.put_u16_le(*axis));
    }
}

/// To each player, each tick. Their neighbours' bodies follow it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Counts the ticks that an overloaded server skipped too.
    pub tick: u32,
    pub tick_rate: u16,
    /// When the tick was due.
    pub due: Stamp,
    /// How many of the player's inputs have come.
    pub inputs: u32,
    /// How many more were corrupt or came twice.
    pub bad_inputs: u32,
    pub you: Body,
}

impl Snapshot {
    pub const SIZE: usize = 400;
    /// Up to and with the number of neighbours, in two bytes.
    const HEAD: usize = 40;
    pub const MAX_NEIGHBOURS: usize = (Self::SIZE - Self::HEAD - CHECKSUM) / Body::SIZE;

    pub fn read(bytes: &[u8]) -> Option<Snapshot> {
        let mut body = payload::open(bytes, Self::SIZE)?;
        Some(Snapshot {
            tick: body.get_u32_le(),
            tick_rate: body.get_u16_le(),
            due: Stamp::get(&mut body),
            inputs: body.get_u32_le(),
            bad_inputs: body.get_u32_le(),
            you: Body { name: body.get_u32_le(), position: [body.get_u16_le(), body.get_u16_le()] },
        })
    }

    pub fn write(&self, neighbours: impl Iterator<Item = Body>, bytes: &mut [u8; Self::SIZE]) {
        bytes.fill(0);
        let (mut head, mut rest) = bytes.split_at_mut(Self::HEAD);
        let count = neighbours.take(Self::MAX_NEIGHBOURS).map(|body| body.put(&mut rest)).count();
        head.put_u32_le(self.tick);
        head.put_u16_le(self.tick_rate);
        self.due.put(&mut head);
        head.put_u32_le(self.inputs);
        head.put_u32_le(self.bad_inputs);
        self.you.put(&mut head);
        head.put_u16_le(count as u16);
        payload::seal(bytes);
    }
}
