//! When each of some numbered things is next due.

use std::collections::BTreeSet;

use drumfire_proto::time::Time;

#[derive(Debug, Default)]
pub struct Agenda {
    by_time: BTreeSet<(Time, usize)>,
    by_number: Vec<Time>,
}

impl Agenda {
    pub fn set(&mut self, number: usize, due: Time) {
        self.by_number.resize(self.by_number.len().max(number + 1), Time::NEVER);
        let old = std::mem::replace(&mut self.by_number[number], due);
        if old != due {
            self.by_time.remove(&(old, number));
            self.by_time.insert((due, number));
        }
    }

    pub fn next(&self) -> Time {
        self.by_time.first().map_or(Time::NEVER, |(due, _)| *due)
    }

    pub fn first_due(&self, now: Time) -> Option<usize> {
        self.by_time.first().filter(|(due, _)| *due <= now).map(|(_, number)| *number)
    }
}
