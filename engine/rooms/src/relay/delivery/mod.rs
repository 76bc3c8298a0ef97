//! The way from a room to its members, on a relay worker's thread.
//!
//! The engine's queue for a member is filled only to a *window*: enough to keep their link busy.
//! What does not fit waits in that member's [`backlog`], by channel, in items that all its receivers
//! share. So a message waits only for its own receiver's link.

mod backlog;
mod backpressure;
mod item;
mod progress;
mod queue;
mod receivers;
mod superseding;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drumfire_core::{Channel, Message, PlayerId, SendError, Sender};
use drumfire_proto::message::MessageParts;
use drumfire_proto::rooms::format::{Notice, transport_key};
use drumfire_proto::time::Time;

use self::backlog::Backlog;
pub use self::backlog::{CHANNELS, STATE_RECEIPT};
pub use self::backpressure::{Source, Standing, Verdict};
use self::item::Item;
pub use self::item::Kind;
pub use self::receivers::{Lacking, Receiver, Receivers, Selection};
use super::shared::Shared;
use super::store::{Name, Record, Store};
use super::work::work;
use crate::Dismissal;

/// A window of two round trips and this long keeps a link busy between the relay's looks.
const WINDOW_TIME: Duration = Duration::from_millis(100);
const SMALLEST_WINDOW: usize = 16 << 10;

#[derive(Debug)]
pub struct FanOut {
    pub sender: Sender,
    shared: Arc<Shared>,
    /// The time of the worker's present step.
    pub now: Time,
    /// The members who have a backlog, in the order of their next turns.
    pub behind: VecDeque<PlayerId>,
    /// When they get those.
    pub next_drain: Time,
    last_fence: u64,
    /// The indices of the last message's receivers: those who were sent it, and those it waits for.
    direct: Vec<usize>,
    queued: Vec<usize>,
}

pub fn is_reliable(channel: Channel) -> bool {
    CHANNELS.contains(&channel)
}

impl FanOut {
    pub fn new(sender: Sender, shared: Arc<Shared>) -> FanOut {
        FanOut {
            sender,
            shared,
            now: Time::ZERO,
            behind: VecDeque::new(),
            next_drain: Time::ZERO,
            last_fence: STATE_RECEIPT,
            direct: Vec::new(),
            queued: Vec::new(),
        }
    }

    #[inline]
    pub fn send_unreliable(
        &mut self,
        receivers: &Receivers,
        selection: Selection<'_>,
        message: Message<'_>,
    ) {
        let skipped = &self.shared.counts.unreliable_skipped;
        let players = receivers.select(selection).filter_map(|index| {
            let Receiver { player, backlog, .. } = &receivers[index];
            if backlog.as_ref().is_some_and(|backlog| !backlog.knows(selection.from)) {
                skipped.add(1);
                return None;
            }
            Some(*player)
        });
        // The engine counts what it refuses.
        let _ = self.sender.send_many(players, message);
    }

    /// Sends a message to those whose windows are open, and queues it for the others. Without a
    /// source it is the relay's own.
    pub fn send_reliable(
        &mut self,
        receivers: &mut Receivers,
        selection: Selection<'_>,
        (message, kind): (Message<'_>, Kind),
        source: Option<&mut Source>,
    ) {
        let channel = MessageParts::of(message).channel;
        self.direct.clear();
        self.queued.clear();
        for index in receivers.select(selection) {
            let Receiver { player, backlog, .. } = &receivers[index];
            match self.is_window_open(*player, channel) {
                Some(true) if backlog.is_none() => self.direct.push(index),
                Some(_) => self.queued.push(index),
                None => {}
            }
        }
        let players = self.direct.iter().map(|index| receivers[*index].player);
        // Whatever the engine refuses is tried again from the backlog, which sees why.
        let refused = self.sender.send_many(players.clone(), message);
        let mut refused = refused.unwrap_or_else(|_| players.collect()).into_iter().peekable();
        let is_refused =
            |index: &mut usize| refused.next_if_eq(&receivers[*index].player).is_some();
        self.queued.extend(self.direct.extract_if(.., is_refused));

        if !self.queued.is_empty() {
            let payer = source.as_ref().map_or(&self.shared.usage.backlogs, |source| &source.usage);
            let (item, now) = (Item::new(message, kind, payer, self.queued.len()), self.now);
            for position in 0..self.queued.len() {
                self.backlog_of(&mut receivers[self.queued[position]]).push(item.clone(), now);
            }
        }
        if let Some(source) = source {
            self.note_pressure(source, receivers, channel);
        }
    }

    /// `None` if the player has gone.
    #[inline]
    fn is_window_open(&self, player: PlayerId, channel: Channel) -> Option<bool> {
        let (queued, shared) = (self.sender.queued(player, channel)?, &self.shared);
        let largest = shared.config.backlog / 4;
        if queued < SMALLEST_WINDOW.min(largest) || shared.finish_by.get().is_some() {
            return Some(true);
        }
        let link = self.sender.link(player)?;
        let needed = link.rate() as f64 * (2 * link.rtt() + WINDOW_TIME).as_secs_f64();
        // Small messages are copied for each member, and a new connection's rate is only a guess.
        let share = shared.backlog_memory() / shared.usage.members_behind.get().max(1);
        Some(queued < (needed as usize).min(largest).min(share))
    }

    fn backlog_of<'a>(&mut self, receiver: &'a mut Receiver) -> &'a mut Backlog {
        receiver.backlog.get_or_insert_with(|| {
            self.behind.push_front(receiver.player);
            self.next_drain = self.now;
            Box::new(Backlog::new(self.now))
        })
    }

    /// Starts a newcomer off with their welcome, and then the room's state.
    pub fn welcome(&mut self, receiver: &mut Receiver, welcome: &Notice, store: &Store) {
        let (bytes, now) = (welcome.encode().into(), self.now);
        let message = Message::shared(Channel::ORDERED, &bytes);
        let item = Item::new(message, Kind::Notice, &self.shared.usage.backlogs, 1);
        self.backlog_of(receiver).load(item, store, now);
    }

    /// Keeps an entry that has left the store, for the newcomers who have yet to be sent it.
    pub fn keep_for_newcomers(&self, receivers: &mut Receivers, name: &Name, record: &Record) {
        let backlogs = receivers.iter_mut().filter_map(|receiver| receiver.backlog.as_mut());
        let newcomers: Vec<_> = backlogs.filter(|backlog| backlog.lacks(name, record)).collect();
        if !newcomers.is_empty() {
            let message = Message::shared(Channel::ORDERED, &record.notice);
            let item =
                Item::new(message, Kind::Notice, &self.shared.usage.backlogs, newcomers.len());
            newcomers.into_iter().for_each(|backlog| backlog.keep(item.clone(), self.now));
        }
    }

    /// Puts a fence after a leaver's messages on the channels that notices do not share, for each
    /// receiver who may still lack some. Returns the kind of the notice that must follow them.
    pub fn fence(&mut self, receivers: &mut Receivers, leaver: &Source) -> Kind {
        for channel in [Channel::RELIABLE, Channel::LATEST] {
            if !leaver.has_used(channel) {
                continue;
            }
            self.last_fence += 1;
            // No member has route 0, and no other fence has the key, so it supersedes nothing.
            let (probe, key) = (Notice::Probe.encode(), self.last_fence as u16);
            let message = Message::new(channel, &probe).key(transport_key(0, false, key));
            let (kind, payer) = (Kind::Fence(self.last_fence), &self.shared.usage.backlogs);
            let item = Item::new(message, kind, payer, receivers.len());
            for receiver in receivers.iter_mut() {
                let Some(in_engine) = self.sender.queued(receiver.player, channel) else {
                    continue;
                };
                let backlog = receiver.backlog.as_ref().filter(|_| leaver.usage.get() > 0);
                let position = backlog.map_or(0, |backlog| backlog.end_of(leaver.id, channel));
                if in_engine + position > 0 {
                    self.backlog_of(receiver).insert_fence(position, item.clone());
                }
            }
        }
        Kind::Departure { fence: self.last_fence }
    }

    pub fn pass_fence(&mut self, receiver: &mut Receiver, tag: u64) {
        receiver.backlog.iter_mut().for_each(|backlog| backlog.pass_fence(tag));
        self.next_drain = self.now;
    }

    /// Fills a member's windows from their backlog, with about `budget` of [`work`] at most. Returns
    /// the work done, or why the member must be closed.
    pub fn drain(
        &mut self,
        receiver: &mut Receiver,
        store: &Store,
        budget: usize,
    ) -> Result<usize, Dismissal> {
        let (player, now) = (receiver.player, self.now);
        let (Some(mut backlog), Some(queued)) = (receiver.backlog.take(), self.in_engine(player))
        else {
            return Ok(0);
        };
        backlog.progress.observe(queued, now);
        let (mut done, mut is_too_large) = (0, false);
        backlog.drain(store, (queued, now), |message| {
            let MessageParts { channel, data, .. } = MessageParts::of(message);
            if done >= budget || self.is_window_open(player, channel) != Some(true) {
                return false;
            }
            let outcome = self.sender.send_message(player, message);
            is_too_large |= matches!(outcome, Err(SendError::TooLarge { .. }));
            done += work(data.len(), outcome.is_ok().into());
            outcome.is_ok()
        });
        backlog.progress.queued = self.in_engine(player).unwrap_or(0);
        self.shared.counts.superseded.add(backlog.take_superseded());
        if !backlog.is_needed() {
            return Ok(done);
        }
        let backlog = receiver.backlog.insert(backlog);
        let close_deadline = self.shared.limits.close_deadline;
        let is_late = |finish_by: &Time| {
            now >= *finish_by || backlog.progress.stalled_for(now) >= close_deadline
        };
        if is_too_large {
            Err(Dismissal::TooLarge)
        } else if self.shared.finish_by.get().is_some_and(is_late) && backlog.holds_data() {
            Err(if queued == 0 { Dismissal::Overloaded } else { Dismissal::TooSlow })
        } else if self.is_too_slow(backlog, now) {
            Err(Dismissal::TooSlow)
        } else {
            Ok(done)
        }
    }

    /// The reliable bytes that the engine holds for a player. `None` if they have gone.
    fn in_engine(&self, player: PlayerId) -> Option<usize> {
        CHANNELS.into_iter().map(|channel| self.sender.queued(player, channel)).sum()
    }
}
