//! Numbers the pairs of a sender and a group in one room. The transport's key has no space for both,
//! and without them a reliable-latest message for one group would supersede one for another.

use std::collections::{BTreeMap, HashSet};

use drumfire_proto::rooms::format::TAGS;

use crate::MemberId;

#[derive(Debug, Default)]
pub struct GroupRoutes {
    routes: BTreeMap<(MemberId, u8), u32>,
    taken: HashSet<u32>,
    /// They are given in rotation, so that a leaver's last messages have gone before one is reused.
    last: u32,
}

impl GroupRoutes {
    /// `None` if all are taken, which needs more than 64 members.
    pub fn get(&mut self, sender: MemberId, group: u8) -> Option<u32> {
        if let Some(route) = self.routes.get(&(sender, group)) {
            return Some(*route);
        }
        if self.taken.len() == TAGS as usize {
            return None;
        }
        let mut rotation = (1..=TAGS).map(|step| TAGS + (self.last + step) % TAGS);
        self.last = rotation.find(|route| self.taken.insert(*route))?;
        self.routes.insert((sender, group), self.last);
        Some(self.last)
    }

    pub fn forget(&mut self, sender: MemberId) {
        while let Some((&pair, route)) = self.routes.range((sender, 0)..=(sender, u8::MAX)).next() {
            self.taken.remove(route);
            self.routes.remove(&pair);
        }
    }
}
