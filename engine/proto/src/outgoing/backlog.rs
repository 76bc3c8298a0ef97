//! The queue of a sequenced channel whose link has fallen behind: one message for each key, and
//! the keys in the order in which they began to wait.
//!
//! A key keeps its turn until a message of it is sent, even if its messages expire or are shed
//! meanwhile. Otherwise a game that sends its keys in the same order each tick would lose the same
//! ones each tick.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;

use crate::time::Time;

/// A key without a message loses its turn after so many sweeps, which come about once a second.
const MAX_IDLE_SWEEPS: u8 = 16;

#[derive(Debug, Default)]
pub struct Backlog {
    /// By turn. `messages[1]` has those of the keys that were passed over, which are shed last.
    messages: [BTreeMap<u64, QueuedMessage>; 2],
    keys: HashMap<u32, Turn>,
    next_turn: u64,
}

#[derive(Clone, Copy, Debug)]
struct Turn {
    number: u64,
    /// Whether a message of the key has been dropped since it began to wait.
    passed_over: bool,
    idle_sweeps: u8,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.messages[0].len() + self.messages[1].len()
    }

    /// Whether a message with this key belongs here, whatever the state of the link: others wait
    /// before it, or it is owed a turn.
    pub fn claims(&self, key: u32) -> bool {
        self.len() > 0 || self.keys.contains_key(&key)
    }

    /// Returns the message that this one supersedes.
    pub fn put(&mut self, message: QueuedMessage) -> Option<QueuedMessage> {
        let turn = self.keys.entry(message.key).or_insert_with(|| {
            self.next_turn += 1;
            Turn { number: self.next_turn, passed_over: false, idle_sweeps: 0 }
        });
        turn.idle_sweeps = 0;
        self.messages[usize::from(turn.passed_over)].insert(turn.number, message)
    }

    /// Which of the two maps has the earliest turn.
    fn leading(&self) -> usize {
        let turn = |map: usize| self.messages[map].keys().next().unwrap_or(&u64::MAX);
        usize::from(turn(1) < turn(0))
    }

    /// The message whose turn it is.
    pub fn first(&self) -> Option<&QueuedMessage> {
        self.messages[self.leading()].values().next()
    }

    /// Takes the first message to send it, which ends its key's turn.
    pub fn take_first(&mut self) -> Option<QueuedMessage> {
        let (_, message) = self.messages[self.leading()].pop_first()?;
        self.keys.remove(&message.key);
        Some(message)
    }

    /// Takes the first message to drop it. Up to `max_idle` keys without a message keep their turns.
    pub fn skip_first(&mut self, max_idle: usize) -> Option<QueuedMessage> {
        let (_, message) = self.messages[self.leading()].pop_first()?;
        Some(self.pass_over(message, max_idle))
    }

    /// Takes a message to make room: the one that has waited longest of those whose keys were not
    /// passed over yet, or else the one that would be sent last.
    pub fn shed(&mut self, max_idle: usize) -> Option<QueuedMessage> {
        let (_, message) = self.messages[0].pop_first().or_else(|| self.messages[1].pop_last())?;
        Some(self.pass_over(message, max_idle))
    }

    fn pass_over(&mut self, message: QueuedMessage, max_idle: usize) -> QueuedMessage {
        if self.keys.len() - self.len() > max_idle {
            self.keys.remove(&message.key);
        } else if let Some(turn) = self.keys.get_mut(&message.key) {
            turn.passed_over = true;
        }
        message
    }

    /// Forgets the keys that the game no longer sends. Returns whether any key is left.
    pub fn sweep(&mut self) -> bool {
        self.keys.retain(|_, turn| {
            turn.idle_sweeps = turn.idle_sweeps.saturating_add(1);
            turn.idle_sweeps <= MAX_IDLE_SWEEPS
                || self.messages[usize::from(turn.passed_over)].contains_key(&turn.number)
        });
        self.keys.shrink_to(4 * self.keys.len());
        !self.keys.is_empty()
    }
}

/// An unreliable message that waits to be sent.
#[derive(Debug)]
pub struct QueuedMessage {
    pub data: Bytes,
    pub key: u32,
    /// If not zero, `data` is a [run](super::run) of messages, which cost so much in all.
    pub run_cost: u32,
    pub receipt: Option<u64>,
    pub deadline: Time,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_turns_of_keys_that_never_return_are_bounded_and_then_forgotten() {
        let mut backlog = Backlog::default();
        for key in 0..=1000 {
            let deadline = Time::NEVER;
            backlog.put(QueuedMessage {
                data: Bytes::new(),
                key,
                run_cost: 0,
                receipt: None,
                deadline,
            });
            if key < 1000 {
                backlog.shed(100);
            }
        }
        assert_eq!(backlog.keys.len(), 101);
        assert!((0..=MAX_IDLE_SWEEPS).all(|_| backlog.sweep()));
        assert_eq!(backlog.keys.len(), 1);
        assert_eq!(backlog.take_first().map(|it| it.key), Some(1000));
        assert!(!backlog.sweep());
    }
}
