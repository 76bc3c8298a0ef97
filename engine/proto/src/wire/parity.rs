//! The parity item: the XOR of some fragments of one message, from which any one of them can be
//! rebuilt.

use super::bytes::{Reader, Writer, varint_len};
use super::item::{MAX_DISTANCE, MAX_FRAGMENTS, PARITY};
use crate::channel::Channel;

/// The most that the item takes besides its members and its data.
pub(crate) const MAX_HEADER: usize = 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parity<'a> {
    /// The number of its own datagram less the message's anchor.
    pub distance: u8,
    /// These three repeat the first fragment's, which may be the one that is lost.
    pub count: u8,
    pub channel: Channel,
    pub key: u32,
    /// The distances of the fragments that it covers, rising.
    pub members: &'a [u8],
    /// The XOR of their lengths.
    pub lengths: u16,
    /// The XOR of their data, each padded with zeros to the longest.
    pub data: &'a [u8],
}

impl<'a> Parity<'a> {
    /// Reads the contents of the extension item.
    pub fn read(contents: &'a [u8]) -> Option<Parity<'a>> {
        let mut reader = Reader(contents);
        let parity = Parity {
            distance: reader.u8().filter(|distance| u64::from(*distance) <= MAX_DISTANCE)?,
            count: reader.u8().filter(|count| (2..=MAX_FRAGMENTS).contains(&(*count).into()))?,
            channel: Channel(reader.u8()?),
            key: reader.varint32()?,
            members: reader.sized()?,
            lengths: reader.u16()?,
            data: reader.0,
        };
        let sound = parity.members.len() <= parity.count.into()
            && parity.members.is_sorted_by(|a, b| a < b)
            && *parity.members.last()? < parity.distance;
        sound.then_some(parity)
    }

    /// Appends the whole item.
    pub fn write(&self, out: &mut Vec<u8>) {
        let fields = 6 + varint_len(self.key.into()) + self.members.len();
        out.push(PARITY);
        out.put_varint((fields + self.data.len()) as u64);
        out.extend_from_slice(&[self.distance, self.count, self.channel.0]);
        out.put_varint(self.key.into());
        out.put_sized(self.members);
        out.extend_from_slice(&self.lengths.to_be_bytes());
        out.extend_from_slice(self.data);
    }
}

/// XORs `data` into the front of `sum`.
pub(crate) fn xor_into(sum: &mut [u8], data: &[u8]) {
    sum.iter_mut().zip(data).for_each(|(sum, byte)| *sum ^= byte);
}
