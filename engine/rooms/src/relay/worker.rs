//! One of the relay's workers, on the thread `rooms-N`: it owns some of the rooms.
//!
//! A message within its sender's rate limit is passed on at once. Senders who are over theirs, and
//! receivers who have a backlog, take [`turns`] in the time that is left.

mod commands;
mod entering;
mod leaving;
mod messages;
mod turns;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drumfire_core::{Error, Event, Frame, Inbox, MemoryAccount, PlayerId, Sender};
use drumfire_proto::fairness::{FairQueue, TokenBucket};
use drumfire_proto::time::Time;
use rustc_hash::FxHashMap;

use self::leaving::Ending;
use self::turns::{Flow, Held};
use super::admission::{Admission, RoomId};
use super::delivery::{FanOut, Receiver, Source};
use super::room::Room;
use super::shared::Shared;

/// A worker that holds no message is woken for all that concerns it, so this only has to be finite.
const IDLE_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Worker {
    number: usize,
    shared: Arc<Shared>,
    /// The server chooses the keys of this and of `members`, so a fast hash is safe.
    rooms: FxHashMap<RoomId, Room>,
    /// When each room that holds a slot, or is empty, must next be looked at.
    timers: BTreeSet<(Time, RoomId)>,
    members: FxHashMap<PlayerId, Membership>,
    fan_out: FanOut,
    /// This worker's part of the count of members who have a backlog.
    members_behind: Arc<MemoryAccount>,
    /// Messages that wait to be read: their sender is over the rate limit, has filled a receiver's
    /// backlog, or is not in the room yet.
    inbound: FairQueue<Flow, Held>,
    inbound_memory: Arc<MemoryAccount>,
    /// The flows of which the engine has been told to take no more.
    paused: BTreeSet<Flow>,
    /// Whether every flow had to wait at its last turn.
    is_blocked: bool,
    /// When the next turns are given, however busy the shards are.
    next_slice: Time,
    /// The message being passed on.
    buffer: Vec<u8>,
}

/// One connection.
#[derive(Debug)]
struct Membership {
    room: RoomId,
    /// Its id is nobody's until they have entered the room.
    source: Source,
    /// Set while they wait for the last holder of their slot to leave it.
    admission: Option<Box<Admission>>,
    /// Whether their ticket names a room.
    invited: bool,
    /// Whether their game has stopped polling, as the engine last said.
    is_idle: bool,
    /// Whether they have taken a slot that was held for them.
    is_returning: bool,
    rate_limit: TokenBucket,
    ending: Option<Box<Ending>>,
}

impl Worker {
    pub fn new(number: usize, sender: Sender, shared: Arc<Shared>) -> Worker {
        Worker {
            number,
            rooms: FxHashMap::default(),
            timers: BTreeSet::new(),
            members: FxHashMap::default(),
            fan_out: FanOut::new(sender, shared.clone()),
            members_behind: shared.usage.members_behind.part(),
            inbound: FairQueue::default(),
            inbound_memory: shared.usage.inbound.part(),
            paused: BTreeSet::new(),
            is_blocked: false,
            next_slice: Time::ZERO,
            buffer: Vec::new(),
            shared,
        }
    }

    /// A busy worker polls once in each `rooms.gather`, so that a member gets that time's messages in
    /// one datagram, and the engine's threads have a steady tick to follow. After a quiet spell, a
    /// message goes on at once.
    pub fn run(mut self, mut inbox: Inbox) -> Result<(), Error> {
        let mut busy = false;
        loop {
            let finishing = self.shared.finish_by.get().is_some();
            let idle = finishing && self.may_finish();
            let frame = if idle || busy { inbox.poll()? } else { inbox.wait(self.max_sleep())? };
            let gather = if frame.is_empty() { Duration::ZERO } else { self.shared.config.gather };
            busy = !gather.is_zero();
            let next = self.shared.now() + gather;
            self.take(&frame);
            drop(frame);
            if finishing && self.finish() {
                return Ok(());
            }
            while self.shared.now() < next {
                let pause = (next - self.shared.now()).min(self.max_sleep());
                self.shared.monitor.environment().sleep(pause);
                self.pass_on_held();
            }
        }
    }

    /// Follows a frame that was polled after the server had stopped receiving. Returns whether the
    /// worker is done.
    pub fn finish(&mut self) -> bool {
        if !self.may_finish() && self.inbound.is_empty() {
            self.shut_down_those_served();
            self.fan_out.sender.flush();
        }
        self.may_finish()
    }

    /// For a relay that is ending: whether all has been passed on, or its time is up.
    fn may_finish(&self) -> bool {
        let is_late = self.shared.finish_by.get().is_some_and(|time| self.fan_out.now >= *time);
        is_late || !self.holds_messages()
    }

    /// How long the worker may sleep if nothing arrives.
    pub fn max_sleep(&self) -> Duration {
        let (now, timer) = (self.shared.now(), self.timers.first());
        let wait = self.until_next_turn(now).unwrap_or(IDLE_WAIT);
        timer.map_or(wait, |(time, _)| wait.min(*time - now))
    }

    /// Handles a frame, and flushes.
    pub fn take(&mut self, frame: &Frame) {
        self.fan_out.now = self.shared.now();
        let mut idle_changes = Vec::new();
        for event in frame {
            match event {
                Event::Message { player, channel, data, .. } => self.receive(player, channel, data),
                Event::Connected { player, .. } => self.admit(player),
                Event::JoinFailed { player, .. } => self.shared.directory.lock().cancel(player),
                Event::Idle { player, idle, .. } => {
                    self.members.entry(player).and_modify(|member| member.is_idle = idle);
                    idle_changes.push(player);
                }
                Event::Receipt { player, tag, delivered, .. } => {
                    self.take_receipt(player, tag, delivered);
                }
                Event::ReceivingStopped { player, .. } => self.hear_last(player, None),
                Event::Disconnected { player, reason, .. } => self.hear_last(player, Some(reason)),
                _ => {}
            }
        }
        // Once a frame, since each change can cost a notice to the whole room.
        idle_changes.into_iter().for_each(|player| self.update_idle(player));
        for room in self.shared.mailboxes[self.number].take_evicted() {
            self.drop_room(room);
        }
        self.pass_on_held();
    }
}

/// `None` unless the player is in their room.
fn receiver<'a>(
    members: &FxHashMap<PlayerId, Membership>,
    rooms: &'a mut FxHashMap<RoomId, Room>,
    player: PlayerId,
) -> Option<&'a mut Receiver> {
    let member = members.get(&player)?;
    rooms.get_mut(&member.room)?.receivers.find_mut(member.source.id)
}
