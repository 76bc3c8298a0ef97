//! Which players the rest of a flush still concerns. A player whose last command is done can be
//! served at once, while their state is in cache, and all of the flush still shares one datagram.

use std::collections::VecDeque;

#[derive(Debug, Default)]
pub struct FlushProgress {
    by_slot: Vec<Progress>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    commands_left: u32,
    /// Whether the slot's turn was put off until those are done.
    deferred: bool,
}

impl FlushProgress {
    /// Takes the slot of each command, once all of the last batch's are done.
    pub fn begin(&mut self, commands: impl Iterator<Item = usize>, slots: usize) {
        self.by_slot.resize(slots, Progress::default());
        for slot in commands {
            self.by_slot.get_mut(slot).into_iter().for_each(|it| it.commands_left += 1);
        }
    }

    /// Notes that a command is done, and returns whether it was the slot's last.
    #[inline]
    pub fn advance(&mut self, slot: usize, ready: &mut VecDeque<usize>) -> bool {
        let Some(progress) = self.by_slot.get_mut(slot) else { return false };
        progress.commands_left -= 1;
        if progress.commands_left == 0 && std::mem::take(&mut progress.deferred) {
            ready.push_back(slot);
        }
        progress.commands_left == 0
    }

    /// Takes the slots that have commands left out of the queue. Each returns with its last.
    pub fn defer(&mut self, ready: &mut VecDeque<usize>) {
        ready.retain(|slot| match self.by_slot.get_mut(*slot) {
            Some(progress) if progress.commands_left > 0 => {
                progress.deferred = true;
                false
            }
            _ => true,
        });
    }
}
