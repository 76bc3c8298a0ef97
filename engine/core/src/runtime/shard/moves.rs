//! Moving players between inboxes, so that no event is lost, doubled or handled out of order,
//! whenever the player leaves and whichever inbox is dropped. Runs on the shard's thread.

use std::sync::Arc;

use drumfire_proto::event_batch::{Entry, EventBatch, Membership, Notice};
use drumfire_proto::player::PlayerId;

use super::slots::Player;
use super::{Shard, ShardContext};
use crate::runtime::inbox::InboxShared;

/// A player who is gone, while their last events are in an inbox. If the game moves them and drops
/// that inbox, it has no way to know that they were gone, so those events must follow the move.
#[derive(Debug, Default)]
pub struct Departure {
    moved_to: Option<Arc<InboxShared>>,
    /// `Entered`, and what the dropped inbox has given back so far.
    unread: Option<Box<EventBatch>>,
}

impl Shard {
    /// Completes the moves that waited for an inbox to give this event batch back.
    pub(super) fn follow_moves(&mut self, events: &EventBatch) {
        if events.unread {
            self.forward(events);
        }
        for (id, change) in &events.membership {
            match change {
                Membership::Came => {}
                Membership::MovedOn => {
                    if let Some(player) = self.slots.find(*id) {
                        self.context.finish_move(player);
                    }
                }
                Membership::Gone => self.context.conclude_departure(*id),
            }
        }
    }

    /// Lets the events in a dropped inbox follow the players who were moved out of it.
    fn forward(&mut self, unread: &EventBatch) {
        self.take_all_commands();
        for entry in &unread.entries {
            match self.slots.find(entry.player()) {
                Some(Player { pending_move: Some(pending_move), .. }) => {
                    pending_move.earlier.adopt(unread, entry)
                }
                Some(player) if !player.connection.is_finished() => {
                    self.context.close_unattended(player)
                }
                _ => self.context.forward_after_departure(unread, entry),
            }
        }
        for id in &unread.disordered {
            let moving = self.slots.find(*id).and_then(|player| player.pending_move.as_mut());
            let departed =
                self.context.departures.get_mut(id).and_then(|departure| departure.unread.as_mut());
            let events = moving.map(|pending_move| &mut pending_move.earlier).or(departed);
            events.into_iter().for_each(|events| events.disordered.push(*id));
        }
    }
}

impl ShardContext {
    /// Begins a move. The new inbox hears nothing until the old one has read `Left`, so that the
    /// player's events are handled in order even though two threads handle them.
    pub(super) fn begin_move(&mut self, player: &mut Player, inbox: &Arc<InboxShared>) {
        let id = player.connection.player();
        if player.connection.is_finished() && player.pending_move.is_none() {
            return self.redirect(id, inbox);
        }
        let to = self.writers.to(inbox);
        if to == player.writer {
            return;
        }
        if player.connection.is_welcomed() && player.pending_move.is_none() {
            self.writers.get(player.writer).events.notice(id, Notice::Left);
            player.pending_move.insert(Box::default()).earlier.notice(id, Notice::Entered);
        }
        self.writers.get(player.writer).members -= 1;
        self.writers.get(to).members += 1;
        player.writer = to;
        self.moved_to_dropped_inbox |= inbox.is_retired();
    }

    fn finish_move(&mut self, player: &mut Player) {
        if let Some(pending_move) = player.pending_move.take() {
            let writer = self.writers.get(player.writer);
            writer.append(pending_move.earlier);
            writer.append(pending_move.later);
            self.mark_ready(player);
        }
    }

    /// Notes the move of a player who is already gone.
    pub(super) fn redirect(&mut self, id: PlayerId, inbox: &Arc<InboxShared>) {
        self.departures.entry(id).and_modify(|departure| departure.moved_to = Some(inbox.clone()));
    }

    fn forward_after_departure(&mut self, unread: &EventBatch, entry: &Entry) {
        let id = entry.player();
        if let Some(departure) =
            self.departures.get_mut(&id).filter(|departure| departure.moved_to.is_some())
        {
            let events = departure.unread.get_or_insert_with(|| {
                let mut events = Box::<EventBatch>::default();
                events.notice(id, Notice::Entered);
                events
            });
            events.adopt(unread, entry);
        }
    }

    /// An inbox has given back the player's `Disconnected`, read or not.
    fn conclude_departure(&mut self, id: PlayerId) {
        if let Some(Departure { moved_to: Some(inbox), unread: Some(events) }) =
            self.departures.remove(&id)
        {
            let writer = self.writers.to(&inbox);
            self.writers.get(writer).append(events);
            self.departures.insert(id, Departure::default());
        }
    }

    /// Closes a player whose events no inbox may read.
    pub(super) fn close_unattended(&mut self, player: &mut Player) {
        self.call(player, |connection, cx| {
            connection.stop_listening(cx);
            connection.close_unattended(cx);
        });
        self.mark_ready(player);
    }
}
