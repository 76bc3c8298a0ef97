//! The order in which a batch of commands is carried out: player by player, and each player's as the
//! game gave them. So a player's state is fetched once, and they can be served while it is in cache.

use std::collections::VecDeque;

#[derive(Debug, Default)]
pub struct CommandOrder {
    /// The commands' places in their batch, and how many of them are done.
    indices: Vec<u32>,
    done: usize,
    /// The slots that have commands, and how many of them have had all theirs.
    slots: Vec<u32>,
    slots_done: usize,
    /// By slot. The last stands for all that do not exist.
    spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Span {
    /// Where the slot's commands end in `indices`; zero once they are done.
    end: u32,
    /// Whether the slot's turn was put off until then.
    deferred: bool,
}

impl CommandOrder {
    /// Sorts a new batch, given the slot of each command and how many slots there are. Every command
    /// of the last batch must be done.
    pub fn begin(&mut self, commands: impl Iterator<Item = usize> + Clone, slots: usize) {
        let commands = commands.map(|slot| slot.min(slots));
        self.spans.resize(slots + 1, Span::default());
        self.slots.clear();
        for slot in commands.clone() {
            self.slots.extend((self.spans[slot].end == 0).then_some(slot as u32));
            self.spans[slot].end += 1;
        }
        let mut total = 0;
        for slot in &self.slots {
            total += std::mem::replace(&mut self.spans[*slot as usize].end, total);
        }
        self.indices.resize(total as usize, 0);
        for (index, slot) in (0..).zip(commands) {
            self.indices[self.spans[slot].end as usize] = index;
            self.spans[slot].end += 1;
        }
        self.done = 0;
        self.slots_done = 0;
    }

    /// The slot whose commands come so many turns from now.
    #[inline]
    pub fn slot_ahead(&self, turns: usize) -> Option<usize> {
        self.slots.get(self.slots_done + turns).map(|slot| *slot as usize)
    }

    /// Takes up to `most` of the next slot's commands. With its last, a deferred slot is `ready` again.
    #[inline]
    pub fn take(&mut self, most: usize, ready: &mut VecDeque<usize>) -> &[u32] {
        let Some(slot) = self.slot_ahead(0) else { return &[] };
        let (start, end) = (self.done, self.spans[slot].end as usize);
        self.done += most.min(end - start);
        if self.done == end {
            self.slots_done += 1;
            ready.extend(std::mem::take(&mut self.spans[slot]).deferred.then_some(slot));
        }
        &self.indices[start..self.done]
    }

    /// Takes the slots that have commands left out of the queue, so that one datagram carries those too.
    pub fn defer(&mut self, ready: &mut VecDeque<usize>) {
        let existing = self.spans.len() - 1;
        ready.retain(|slot| match self.spans[..existing].get_mut(*slot) {
            Some(span) if span.end > 0 => {
                span.deferred = true;
                false
            }
            _ => true,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_slot_has_its_commands_together_and_in_order_and_keeps_its_turn() {
        let (mut order, mut rng) = (CommandOrder::default(), fastrand::Rng::with_seed(1));
        for slots in (0..2000).map(|round| round / 100) {
            let commands = Vec::from_iter((0..rng.usize(..50)).map(|_| rng.usize(..slots + 3)));
            order.begin(commands.iter().copied(), slots);
            let (mut ready, mut taken) = (VecDeque::from_iter(0..=slots), Vec::new());
            while order.slot_ahead(0).is_some() {
                order.defer(&mut ready);
                let has_more = |slot: &usize| {
                    (0..).zip(&commands).any(|(index, it)| it == slot && !taken.contains(&index))
                };
                assert!(!ready.iter().filter(|slot| **slot < slots).any(has_more));
                taken.extend_from_slice(order.take(rng.usize(1..4), &mut ready));
            }
            let slot_of = |index: &u32| commands[*index as usize].min(slots);
            let mut expected = Vec::from_iter(0..commands.len() as u32);
            expected.sort_by_key(|index| (0..).find(|first| slot_of(first) == slot_of(index)));
            assert_eq!(taken, expected);
            ready.make_contiguous().sort_unstable();
            assert_eq!(ready, Vec::from_iter(0..=slots));
        }
    }
}
