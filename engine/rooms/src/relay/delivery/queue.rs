//! What waits for one receiver on one channel.
//!
//! A receiver who is behind skips superseded values. That goes in rounds: the *sealed* items are being
//! sent, and stay as they are, while newer ones collect in the *open* part and replace each other.
//! So a value that keeps changing is still sent once a round, and each round ends in a state that the
//! room really had.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drumfire_proto::time::Time;

use super::item::{Item, Kind};
use super::superseding::find_superseded;
use crate::MemberId;

/// A receiver is behind once their queue has not been empty for so long. A shorter burst arrives whole.
const BEHIND_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct ChannelBacklog {
    sealed: VecDeque<Arc<Item>>,
    open: Vec<Arc<Item>>,
    /// The version of the first change that came to the open part.
    first_version: Option<u64>,
    bytes: usize,
    /// The weight of the open part, and what it was after it was last compacted.
    open_bytes: usize,
    compacted_bytes: usize,
    /// When the queue was last empty.
    since: Time,
    /// Items that were dropped as superseded, and have yet to be counted.
    pub superseded: u64,
}

impl ChannelBacklog {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn push(&mut self, item: Arc<Item>, now: Time) {
        if self.is_empty() {
            self.since = now;
        }
        self.bytes += item.weight();
        if item.is_barrier() {
            self.seal(now);
            return self.sealed.push_back(item);
        }
        if let Kind::Change { version, .. } = item.kind {
            self.first_version.get_or_insert(version);
        }
        self.open_bytes += item.weight();
        self.open.push(item);
        if self.open_bytes >= 2 * self.compacted_bytes {
            self.compact(now);
        }
    }

    /// The position after a sender's last message, or 0 if there is none.
    pub fn end_of(&self, sender: MemberId) -> usize {
        let is_theirs =
            |item: &Arc<Item>| matches!(item.kind, Kind::Message { from } if from == sender);
        let in_open = self.open.iter().rposition(is_theirs).map(|index| self.sealed.len() + index);
        in_open.or_else(|| self.sealed.iter().rposition(is_theirs)).map_or(0, |index| index + 1)
    }

    pub fn insert(&mut self, position: usize, item: Arc<Item>) {
        self.bytes += item.weight();
        if position <= self.sealed.len() {
            self.sealed.insert(position, item);
        } else {
            self.open_bytes += item.weight();
            self.open.insert(position - self.sealed.len(), item);
        }
    }

    /// Removes items from the front for as long as `take` takes them.
    pub fn pop_while(&mut self, now: Time, mut take: impl FnMut(&Item) -> bool) {
        loop {
            if self.sealed.is_empty() {
                self.seal(now);
            }
            let Some(item) = self.sealed.front().filter(|item| take(item)) else { return };
            self.bytes -= item.weight();
            self.sealed.pop_front();
            if self.sealed.len() < self.sealed.capacity() / 4 {
                self.sealed.shrink_to(2 * self.sealed.len());
            }
        }
    }

    fn seal(&mut self, now: Time) {
        self.compact(now);
        self.sealed.extend(std::mem::take(&mut self.open));
        self.first_version = None;
        self.open_bytes = 0;
        self.compacted_bytes = 0;
    }

    /// Drops what is superseded in the open part. An answer must follow the write that it confirms,
    /// so those after a dropped item move to the end.
    fn compact(&mut self, now: Time) {
        if now - self.since < BEHIND_AFTER {
            return;
        }
        let superseded = find_superseded(&self.open, self.first_version);
        let (mut replies, mut has_dropped) = (Vec::new(), false);
        for (item, is_superseded) in std::mem::take(&mut self.open).into_iter().zip(superseded) {
            if is_superseded {
                self.bytes -= item.weight();
                self.open_bytes -= item.weight();
                self.superseded += 1;
                has_dropped = true;
            } else if has_dropped && matches!(item.kind, Kind::Reply) {
                replies.push(item);
            } else {
                self.open.push(item);
            }
        }
        self.open.append(&mut replies);
        self.compacted_bytes = self.open_bytes;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use drumfire_core::{Channel, MemoryAccount, Message};
    use drumfire_proto::message::MessageParts;

    use super::*;

    /// By key: the entry, its version and its writer.
    type State = BTreeMap<u8, (u64, u64, MemberId)>;

    #[test]
    fn whatever_is_skipped_a_message_finds_every_entry_and_its_senders_own_values() {
        let (memory, mut skipped) = (Arc::new(MemoryAccount::default()), 0);
        for seed in 0..200 {
            let (mut rng, mut queue) = (fastrand::Rng::with_seed(seed), ChannelBacklog::default());
            let (mut state, mut version, mut now) = (State::new(), 0, Time::ZERO);
            // The room's state at each message and notice.
            let (mut marks, mut view, mut seen) = (VecDeque::new(), State::new(), 0);
            for step in (0..500).rev() {
                let (key, by) = (rng.u8(..4), MemberId::from_bits(rng.u32(1..3)));
                let kind = match rng.u8(..40) {
                    0 => Kind::Notice,
                    1..6 => Kind::Message { from: by },
                    choice => {
                        version += 1;
                        let old = state.remove(&key);
                        let entry = old.map_or(version, |(entry, ..)| entry);
                        let removes = old.is_some() && choice < 10;
                        state.extend((!removes).then_some((key, (entry, version, by))));
                        Kind::Change { entry, version, by, removes }
                    }
                };
                marks.extend((!matches!(kind, Kind::Change { .. })).then(|| state.clone()));
                now += Duration::from_millis(20);
                queue
                    .push(Item::new(Message::new(Channel::ORDERED, &[key]), kind, &memory, 1), now);

                let mut room = if step == 0 { usize::MAX } else { usize::from(rng.u8(..3) == 0) };
                queue.pop_while(now, |item| {
                    let Some(left) = room.checked_sub(1) else { return false };
                    room = left;
                    let key = MessageParts::of(item.message()).data[0];
                    match item.kind {
                        Kind::Change { entry, version, by, removes } => {
                            assert!(seen < version);
                            seen = version;
                            assert!(view.remove(&key).is_some() || !removes);
                            view.extend((!removes).then_some((key, (entry, version, by))));
                        }
                        Kind::Message { from } => {
                            let sent_in: State = marks.pop_front().unwrap();
                            assert!(view.keys().eq(sent_in.keys()), "seed {seed}");
                            let mut own = sent_in.iter().filter(|(_, (.., by))| *by == from);
                            assert!(own.all(|(key, value)| view[key] == *value), "seed {seed}");
                        }
                        _ => assert_eq!(view, marks.pop_front().unwrap(), "seed {seed}"),
                    }
                    true
                });
            }
            assert!(view == state && marks.is_empty() && queue.is_empty(), "seed {seed}");
            skipped += queue.superseded;
        }
        assert!(skipped > 20_000 && memory.get() == 0, "{skipped}");
    }
}
