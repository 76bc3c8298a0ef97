//! One of the relay's workers, on the thread `rooms-N`: it owns some of the rooms.
//!
//! A message within its sender's allowance is passed on at once. Any other waits in the sender's
//! backlog, and the senders who have one take [`turns`] in the time that is left.

mod commands;
mod entering;
mod leaving;
mod turns;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use drumfire_proto::rooms::format::{Numbered, Relayed, Submission};
use drumfire_proto::time::Time;

use self::commands::Cost;
use super::admission::RoomId;
use super::allowance::Allowance;
use super::backlog::{Backlog, Held, Unfinished};
use super::fan_out::{FanOut, Patience, is_reliable};
use super::mailbox::Task;
use super::room::{NOBODY, Room};
use super::shared::Shared;
use crate::rooms::{Departure, Dismissal, MemberId};
use crate::{Channel, Error, Event, Frame, Inbox, PlayerId, Sender};

/// A worker that holds no message is woken for all that concerns it, so this only has to be finite.
const IDLE_WAIT: Duration = Duration::from_secs(60);
/// How soon held messages are tried again: while the shards are busy, and while receivers are.
const BUSY_WAIT: Duration = Duration::from_micros(500);
const BLOCKED_WAIT: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub struct Worker {
    number: usize,
    shared: Arc<Shared>,
    rooms: HashMap<RoomId, Room>,
    /// When each room that holds a place, or is empty, must next be looked at.
    timers: BTreeSet<(Time, RoomId)>,
    members: HashMap<PlayerId, Membership>,
    fan_out: FanOut,
    /// The members who have a backlog, in the order of their next turns.
    turns: VecDeque<PlayerId>,
    /// Whether every one of them waited for its receivers at its last turn.
    blocked: bool,
    /// When held messages get their next turns, however busy the shards are.
    next_turns: Time,
}

#[derive(Debug)]
struct Membership {
    room: RoomId,
    /// [`NOBODY`] until they have entered the room.
    id: MemberId,
    /// Whether their ticket names a room.
    invited: bool,
    allowance: Allowance,
    backlog: Option<Box<Backlog>>,
    /// A member who has gone keeps their place until their backlog has been passed on.
    gone: Option<Departure>,
}

impl Membership {
    fn has_entered(&self) -> bool {
        self.id.to_bits() != NOBODY
    }
}

impl Worker {
    pub fn new(number: usize, sender: Sender, shared: Arc<Shared>) -> Worker {
        let fan_out = FanOut::new(sender, shared.config.backlog);
        let (rooms, timers, members, turns, blocked, next_turns) = Default::default();
        Worker { number, shared, rooms, timers, members, fan_out, turns, blocked, next_turns }
    }

    /// What arrives after a quiet spell goes on at once. What arrives within the gathering time of
    /// that waits for its end, so that each member gets it in one datagram. A busy worker so polls on
    /// a steady tick, which the engine's threads follow.
    pub fn run(mut self, mut inbox: Inbox) -> Result<(), Error> {
        let mut busy = false;
        loop {
            let finishing = self.shared.finish_by.get().is_some();
            let idle = finishing && !self.holds_messages();
            let frame = if idle || busy { inbox.poll()? } else { inbox.wait(self.patience())? };
            let gather = if frame.is_empty() { Duration::ZERO } else { self.shared.config.gather };
            busy = !gather.is_zero();
            let next = Instant::now() + gather;
            self.take(&frame);
            drop(frame);
            if finishing && !self.holds_messages() {
                return Ok(());
            }
            while let Some(left) = next.checked_duration_since(Instant::now()) {
                std::thread::sleep(left.min(self.patience()));
                self.pass_on_held();
            }
        }
    }

    pub fn holds_messages(&self) -> bool {
        !self.turns.is_empty() || self.fan_out.holds_notices()
    }

    /// How long the worker may sleep if nothing arrives.
    pub fn patience(&self) -> Duration {
        let wait = match (self.holds_messages(), self.blocked) {
            (false, _) => IDLE_WAIT,
            (true, false) => BUSY_WAIT,
            (true, true) => BLOCKED_WAIT,
        };
        self.timers.first().map_or(wait, |(time, _)| wait.min(*time - self.shared.now()))
    }

    /// Handles a frame, and flushes.
    pub fn take(&mut self, frame: &Frame) {
        let now = self.shared.now();
        for event in frame {
            let outcome = match event {
                Event::Connected { player, .. } => {
                    self.admit(player, now).map_err(|it| (player, it))
                }
                Event::Message { player, channel, data, .. } => {
                    self.receive(player, channel, data, frame, now).map_err(|it| (player, it))
                }
                Event::Disconnected { player, reason, .. } => {
                    self.fan_out.departed.push_back((player, leaving::departure(reason)));
                    Ok(())
                }
                _ => Ok(()),
            };
            if let Err((player, cause)) = outcome {
                self.fan_out.dismiss(player, cause);
            }
            self.announce_departures(now);
        }
        for Task::Evict(room) in self.shared.mailboxes[self.number].take() {
            self.drop_room(room);
        }
        self.pass_on_held();
    }

    fn receive(
        &mut self,
        player: PlayerId,
        channel: Channel,
        bytes: &[u8],
        frame: &Frame,
        now: Time,
    ) -> Result<(), Dismissal> {
        // The frame may hold more from a player who was turned down or put out.
        let Some(member) = self.members.get_mut(&player).filter(|it| it.gone.is_none()) else {
            return Ok(());
        };
        let reliable = is_reliable(channel);
        let queued = member.backlog.as_ref().is_some_and(|backlog| backlog.precedes(reliable));
        let room = (!queued).then(|| &self.rooms[&member.room]);
        let mut unfinished = None;
        if let Some(message) = Submission::decode(bytes) {
            let size = message.data.len() + 1;
            if let Some(room) = room
                && member.allowance.spend(size, room.fan_out(member.id, message.to), reliable, now)
            {
                let (from, patience) = ((player, member.id), Patience { now, waits: true });
                unfinished = relay(
                    &self.shared,
                    &mut self.fan_out,
                    room,
                    from,
                    (channel, message),
                    patience,
                )?;
                if unfinished.is_none() {
                    return Ok(());
                }
            }
        } else {
            let command = Numbered::decode(bytes).filter(|_| channel == Channel::ORDERED);
            let command = command.ok_or(Dismissal::BadMessage)?;
            let cost = Cost::of(&command);
            if let Some(count) = room.map(|room| cost.receivers(room, player).count())
                && !self.fan_out.holds_notices()
                && member.allowance.pay(cost.work(count), cost.size * count, now)
            {
                self.execute(player, command, now);
                return Ok(());
            }
        }
        let backlog = member.backlog.get_or_insert_with(|| {
            self.turns.push_back(player);
            Box::default()
        });
        let held = || Held { channel, data: frame.keep(bytes), since: now };
        match unfinished {
            Some(unfinished) => backlog.unfinished = Some(unfinished),
            None if reliable => backlog.reliable.push(held()),
            None => backlog.unreliable.push(held()),
        }
        Ok(())
    }
}

/// Passes on a member's message, unless the game's hook refuses it.
fn relay(
    shared: &Shared,
    fan_out: &mut FanOut,
    room: &Room,
    (player, from): (PlayerId, MemberId),
    (channel, Submission { to, key, data }): (Channel, Submission<'_>),
    patience: Patience,
) -> Result<Option<Unfinished>, Dismissal> {
    let hooks = shared.config.hooks.as_ref();
    if hooks.is_some_and(|it| !it.vet_message(room.origin(player, from), channel, key, data)) {
        return Ok(None);
    }
    let relayed = Relayed { from, via: to.via(), key, data };
    fan_out.relay(room.receivers(from, to), channel, relayed, patience)
}
