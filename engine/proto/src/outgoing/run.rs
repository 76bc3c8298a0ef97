//! A run: small unreliable messages that a game sent to one player in a row, packed as on the wire.
//! It is one entry in their queue, and is taken apart only if the link falls behind.

use super::backlog::QueuedMessage;
use super::cost;
use crate::wire::bytes::Reader;
use crate::wire::item::read_message;

/// Whole messages from the front of a run.
pub struct Front {
    pub len: usize,
    /// What they take of the channel's budget, which is the same as if they were not packed.
    pub cost: usize,
}

/// As many as fit in `room`.
#[inline]
pub fn fit(run: &[u8], room: usize) -> Front {
    let room = room.min(run.len());
    let (mut reader, mut front) = (Reader(&run[..room]), Front { len: 0, cost: 0 });
    while let Some((_, data)) = read_message(&mut reader) {
        front.len = room - reader.0.len();
        front.cost += cost(false, data.len());
    }
    front
}

pub fn first_len(run: &[u8]) -> usize {
    let mut reader = Reader(run);
    read_message(&mut reader);
    run.len() - reader.0.len()
}

pub fn unpack(run: &QueuedMessage) -> impl Iterator<Item = QueuedMessage> {
    let mut reader = Reader(&run.data);
    std::iter::from_fn(move || read_message(&mut reader)).map(|(key, data)| QueuedMessage {
        data: run.data.slice_ref(data),
        key,
        run_cost: 0,
        ..*run
    })
}
