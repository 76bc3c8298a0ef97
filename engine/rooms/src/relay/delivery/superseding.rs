//! Which of the items that wait for a receiver are made needless by later ones.
//!
//! Nothing is reordered, and no write is dropped that a message could depend on. So a message finds
//! the entries that there were when it was sent, and its sender's own writes.

use std::collections::HashMap;
use std::sync::Arc;

use drumfire_core::Channel;

use super::item::{Item, Kind};

/// Says of each item whether it may be dropped. The receiver has not heard of the entries that were
/// created from `first_version` on.
pub fn find_superseded(items: &[Arc<Item>], first_version: Option<u64>) -> Vec<bool> {
    let mut is_superseded = vec![false; items.len()];
    // The positions of the last reliable-latest message by key, of the last write by entry and
    // writer, and of the last message by sender and of all.
    let (mut latest, mut writes, mut messages) = (HashMap::new(), HashMap::new(), HashMap::new());
    let mut last_message = None;
    // The positions of all writes of each entry that is new to the receiver.
    let mut new_entries: HashMap<u64, Vec<usize>> = HashMap::new();
    for (position, item) in items.iter().enumerate() {
        match item.kind {
            Kind::Message { .. } if item.channel == Channel::LATEST => {
                if let Some(older) = latest.insert(item.key, position) {
                    is_superseded[older] = true;
                }
            }
            Kind::Message { from } => {
                messages.insert(from, position);
                last_message = Some(position);
            }
            Kind::Change { entry, by, removes, .. } => {
                let is_new = first_version.is_some_and(|first| entry >= first);
                // Anybody's message may speak of a new entry, and must find that it exists.
                let barrier = if is_new { last_message } else { messages.get(&by).copied() };
                if let Some(older) = writes.insert((entry, by), position) {
                    is_superseded[older] |= Some(older) > barrier;
                }
                if is_new {
                    let history = new_entries.entry(entry).or_default();
                    history.push(position);
                    if removes && Some(history[0]) > last_message {
                        history.iter().for_each(|write| is_superseded[*write] = true);
                    }
                }
            }
            _ => {}
        }
    }
    is_superseded
}
