//! Cutting a stream's unacknowledged segments again, when the path no longer carries them.

use bytes::{Buf, Bytes};

use super::{Segment, SegmentData, SendStream, whole_messages};
use crate::wire::bytes::{Reader, sized_len, varint_len};
use crate::wire::item;

impl SendStream {
    /// Replaces each segment that is too long for `room` with pieces that lie within it, and queues
    /// all that is unacknowledged. Every segment gets a new serial, so that news of the datagrams in
    /// flight is ignored: the peer may have dropped an old segment for overlapping a piece.
    pub fn recut(&mut self, room: usize) {
        let most = item::Segment::capacity(room, self.cut);
        let fits = |segment: &Segment| {
            segment.acknowledged
                || usize::from(segment.len) <= item::Segment::capacity(room, segment.offset)
        };
        if self.segments.iter().all(fits) {
            return;
        }
        self.first_serial += self.segments.len() as u64;
        for old in std::mem::take(&mut self.segments) {
            if fits(&old) {
                self.segments.push_back(Segment { copies: 0, ..old });
                continue;
            }
            let (mut offset, sent, segments) = (old.offset, old.sent, &mut self.segments);
            let mut push = |content, len: usize| {
                let (len, acknowledged) = (len as u16, false);
                let piece =
                    Segment { offset, sent, content, len, copies: 0, repeats: 0, acknowledged };
                segments.push_back(piece);
                offset += u64::from(len);
            };
            match old.content {
                SegmentData::Part { data, len, first } => {
                    cut_part(data, len, first, most, &mut push)
                }
                SegmentData::Abandonment => push(SegmentData::Abandonment, 1),
                SegmentData::Packed(position) => {
                    let start = (position - self.packed_base) as usize;
                    cut_packed(&self.packed[start..][..old.len.into()], position, most, &mut push);
                }
            }
        }
        let serials = (self.first_serial..).zip(&self.segments);
        let unacknowledged = serials.filter(|(_, segment)| !segment.acknowledged);
        self.lost = unacknowledged.map(|(serial, _)| serial).collect();
    }
}

fn cut_part(
    mut rest: Bytes,
    len: u32,
    mut first: bool,
    most: usize,
    push: &mut impl FnMut(SegmentData, usize),
) {
    while !rest.is_empty() {
        let prefix = if first { varint_len(len.into()) } else { 0 };
        let data = rest.slice(..rest.len().min(most - prefix));
        rest.advance(data.len());
        let size = prefix + data.len();
        push(SegmentData::Part { data, len, first: std::mem::take(&mut first) }, size);
    }
}

/// Cuts between messages, and makes parts of any that is too long by itself.
fn cut_packed(
    mut rest: &[u8],
    mut position: u64,
    most: usize,
    push: &mut impl FnMut(SegmentData, usize),
) {
    while !rest.is_empty() {
        let mut len = whole_messages(rest, most);
        if len > 0 {
            push(SegmentData::Packed(position), len);
        } else {
            let message = Reader(rest).sized().expect("a packed segment holds whole messages");
            cut_part(Bytes::copy_from_slice(message), message.len() as u32, true, most, push);
            len = sized_len(message.len());
        }
        rest = &rest[len..];
        position += len as u64;
    }
}
