//! What waits for one receiver on one channel.
//!
//! A receiver who is behind skips superseded values. That goes in rounds: the *sealed* items are being
//! sent, and stay as they are, while newer ones collect in the *open* part and replace each other.
//! So a value that keeps changing is still sent once a round, and each round ends in a state that the
//! room really had.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use drumfire_proto::time::Time;

use super::item::{Item, Kind};

/// A receiver is behind once their queue has not been empty for so long. A shorter burst arrives whole.
const BEHIND_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
pub struct Queue {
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

impl Queue {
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
        (self.first_version, self.open_bytes, self.compacted_bytes) = (None, 0, 0);
    }

    /// Drops what is superseded in the open part. The remaining changes move up to the place of the
    /// first that is dropped, so that no message finds older state than its sender had written.
    fn compact(&mut self, now: Time) {
        if now - self.since < BEHIND_AFTER {
            return;
        }
        let subjects = self.open.iter().enumerate();
        let newest: HashMap<u64, usize> =
            subjects.filter_map(|(index, item)| Some((item.subject()?, index))).collect();
        let (mut later, mut has_dropped) = (Vec::new(), false);
        for (index, item) in std::mem::take(&mut self.open).into_iter().enumerate() {
            match item.subject() {
                Some(subject) if newest[&subject] != index || self.removes_unsent(&item) => {
                    self.bytes -= item.weight();
                    self.open_bytes -= item.weight();
                    self.superseded += 1;
                    has_dropped = true;
                }
                None if has_dropped => later.push(item),
                _ => self.open.push(item),
            }
        }
        self.open.append(&mut later);
        self.compacted_bytes = self.open_bytes;
    }

    /// Whether it removes an entry that the receiver will never have heard of.
    fn removes_unsent(&self, item: &Item) -> bool {
        let Kind::Change { entry, removes, .. } = item.kind else { return false };
        removes && self.first_version.is_some_and(|first| entry >= first)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use drumfire_proto::message::MessageParts;

    use super::*;
    use crate::rooms::MemberId;
    use crate::runtime::usage::Usage;
    use crate::{Channel, Message};

    /// By key: the entry and its version.
    type State = BTreeMap<u8, (u64, u64)>;

    #[test]
    fn whatever_is_skipped_a_message_finds_state_as_new_as_its_sender_left_it() {
        let (memory, mut skipped) = (Arc::new(Usage::default()), 0);
        for seed in 0..200 {
            let (mut rng, mut queue) = (fastrand::Rng::with_seed(seed), Queue::default());
            let (mut state, mut version, mut now) = (State::new(), 0, Time::ZERO);
            // The room's state after each version, and the version at each message and notice.
            let (mut history, mut marks) = (vec![State::new()], VecDeque::new());
            let (mut view, mut seen) = (State::new(), 0);
            for step in (0..500).rev() {
                let key = rng.u8(..5);
                let kind = match rng.u8(..20) {
                    0 => Kind::Notice,
                    1..6 => Kind::Message { from: MemberId::from_bits(1) },
                    choice => {
                        version += 1;
                        let old = state.remove(&key);
                        let entry = old.map_or(version, |(entry, _)| entry);
                        let removes = old.is_some() && choice < 10;
                        state.extend((!removes).then_some((key, (entry, version))));
                        history.push(state.clone());
                        Kind::Change { entry, version, removes }
                    }
                };
                marks.extend((!matches!(kind, Kind::Change { .. })).then_some(version));
                now += Duration::from_millis(20);
                queue
                    .push(Item::new(Message::new(Channel::ORDERED, &[key]), kind, &memory, 1), now);

                let mut room = if step == 0 { usize::MAX } else { usize::from(rng.u8(..3) == 0) };
                queue.pop_while(now, |item| {
                    let Some(left) = room.checked_sub(1) else { return false };
                    room = left;
                    let key = MessageParts::of(item.message()).data[0];
                    if let Kind::Change { entry, version, removes } = item.kind {
                        assert!(std::mem::replace(&mut seen, version) < version);
                        assert!(view.remove(&key).is_some() || !removes);
                        view.extend((!removes).then_some((key, (entry, version))));
                    } else {
                        let mark = marks.pop_front().unwrap() as usize;
                        let last = if item.is_barrier() { mark } else { history.len() - 1 };
                        assert!(history[mark..=last].contains(&view), "seed {seed}");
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
