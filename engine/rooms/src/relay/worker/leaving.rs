//! Members who go or stop playing, the slots that are held for them, and the end of a room.

use std::collections::BTreeSet;
use std::time::Duration;

use drumfire_core::{PlayerId, Reason};
use drumfire_proto::rooms::format::Notice;

use super::super::admission::RoomId;
use super::super::delivery::{Kind, Lacking, STATE_RECEIPT, Selection};
use super::super::room::nobody;
use super::{Membership, Worker, receiver};
use crate::{Departure, Dismissal, MemberId};

/// An empty room that somebody is on their way to is looked at again after so long.
const AWAITED: Duration = Duration::from_secs(1);

/// A connection that is over. Its member stays in the room until all that the engine has confirmed
/// to them has been passed on.
#[derive(Debug)]
pub struct Ending {
    pub departure: Departure,
    /// Whether the engine has handed over their last message.
    has_heard_last: bool,
    /// Set once one of their messages could not be passed on, so that none follows the gap.
    is_muted: bool,
    /// Those who wait to take over the slot.
    pub successors: Vec<PlayerId>,
    /// The commands that removed the member, which are answered once the room has been told.
    pub commands: Vec<(PlayerId, u32)>,
}

impl Membership {
    pub(super) fn is_muted(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| ending.is_muted)
    }

    fn end(&mut self, departure: Departure) -> &mut Ending {
        self.ending.get_or_insert_with(|| {
            Box::new(Ending {
                departure,
                has_heard_last: false,
                is_muted: false,
                successors: Vec::new(),
                commands: Vec::new(),
            })
        })
    }
}

/// Whether a member went without choosing to, and without the host or the relay wanting them gone.
fn may_return(departure: Departure) -> bool {
    matches!(departure, Departure::Lost | Departure::TooSlow)
}

impl Worker {
    /// Closes a member. They get nothing later than what the engine holds for them, so they see no gap.
    pub(super) fn dismiss(&mut self, player: PlayerId, cause: Dismissal) {
        let receiver = receiver(&self.members, &mut self.rooms, player);
        let backlog = receiver.and_then(|receiver| receiver.backlog.take());
        if self.member(player).ending.is_none() {
            tracing::debug!(%player, %cause, "dismissed");
            self.shared.counts.dismiss(cause);
        }
        self.member(player).end(match cause {
            Dismissal::TooSlow => Departure::TooSlow,
            Dismissal::Replaced => Departure::Lost,
            _ => Departure::Removed,
        });
        let sender = &mut self.fan_out.sender;
        // The close itself may take seconds, of telling a peer that is dead.
        sender.stop_receiving(player);
        // Only an abort tells the member that data was left.
        if cause == Dismissal::Replaced || backlog.is_some_and(|backlog| backlog.holds_data()) {
            sender.abort(player, cause.code(), &cause.to_string());
        } else {
            sender.close(player, cause.code(), &cause.to_string());
        }
    }

    /// Closes a member, and drops whatever else comes from them.
    pub(super) fn mute(&mut self, player: PlayerId, cause: Dismissal) {
        self.dismiss(player, cause);
        self.member(player).end(Departure::Removed).is_muted = true;
    }

    /// No more will come from a player. Without a reason, it was the relay that ended it.
    pub(super) fn hear_last(&mut self, player: PlayerId, reason: Option<&Reason>) {
        let Some(member) = self.members.get_mut(&player) else { return };
        let departure = match reason {
            Some(Reason::ClosedByPeer { .. } | Reason::Shutdown) => Departure::Quit,
            Some(Reason::MemoryLimit) => Departure::TooSlow,
            None | Some(Reason::ProtocolViolation | Reason::Closed { .. }) => Departure::Removed,
            Some(_) => Departure::Lost,
        };
        member.end(departure).has_heard_last = true;
        self.leave_if_done(player);
    }

    /// For a relay that is ending and has read its last message. Those who have been sent all go now,
    /// and do not wait for members on slower links. They have not left, so nobody is told.
    pub(super) fn shut_down_those_served(&mut self) {
        let receivers = self.rooms.values().flat_map(|room| room.receivers.iter());
        let served = receivers.filter(|receiver| receiver.backlog.is_none());
        // Sorted, so that a run in virtual time replays.
        for player in served.map(|receiver| receiver.player).collect::<BTreeSet<_>>() {
            self.fan_out.sender.shut_down(player);
            let member = self.members.remove(&player).expect("a room's players are the worker's");
            self.rooms
                .entry(member.room)
                .and_modify(|room| room.receivers.remove(member.source.id));
        }
    }

    pub(super) fn leave_if_done(&mut self, player: PlayerId) {
        let is_done = self.members.get(&player).is_some_and(|member| {
            let has_heard_last = member.ending.as_ref().is_some_and(|it| it.has_heard_last);
            has_heard_last && member.admission.is_none() && self.inbound_of(player).next().is_none()
        });
        if !is_done {
            return;
        }
        let mut member = self.members.remove(&player).expect("they were just found");
        let ending = member.ending.take().expect("they have been heard for the last time");
        if member.source.id != nobody() {
            // Of several who came for the slot, the last is the likeliest to be still there.
            if let Some(heir) = ending.successors.last().filter(|_| may_return(ending.departure)) {
                let kept = self.rooms[&member.room].slots[&member.source.id].kept.clone();
                self.member(*heir).admission.as_mut().expect("they wait").inherited = Some(kept);
            }
            self.disconnect(&member, ending.departure);
        }
        ending.successors.into_iter().for_each(|successor| self.try_to_enter(successor));
        // Only now, so that a host who reloads keeps the role without a break.
        self.elect_host(member.room, member.source.id);
        ending.commands.into_iter().for_each(|(host, number)| self.answer(host, number, Ok(())));
    }

    fn disconnect(&mut self, member: &Membership, departure: Departure) {
        let room = self.rooms.get_mut(&member.room).expect("a room stays while it has members");
        let (id, hold) = (member.source.id, room.blueprint.options.hold);
        let is_loading =
            room.receivers.find(id).is_some_and(|receiver| receiver.lacks != Lacking::Nothing);
        // Giving up one attempt to come back does not give up the slot.
        let has_cancelled = departure == Departure::Quit && member.is_returning && is_loading;
        room.disconnect(&member.source);
        let kind = self.fan_out.fence(&mut room.receivers, &member.source);
        if !(may_return(departure) || has_cancelled) || hold.is_zero() {
            return self.remove(member.room, id, (departure, kind));
        }
        room.slots.entry(id).and_modify(|slot| slot.held_until = Some(self.fan_out.now + hold));
        room.notify(&mut self.fan_out, Selection::all_but(id), (&Notice::Away(id), kind), None);
        self.schedule(member.room);
    }

    /// Tells a member's room whether their game polls, if that has changed.
    pub(super) fn update_idle(&mut self, player: PlayerId) {
        let Some(receiver) = receiver(&self.members, &mut self.rooms, player) else { return };
        let member = &self.members[&player];
        if receiver.is_idle != member.is_idle {
            receiver.is_idle = member.is_idle;
            self.elect_host(member.room, member.source.id);
        }
    }

    pub(super) fn take_receipt(&mut self, player: PlayerId, tag: u64, is_delivered: bool) {
        let Some(receiver) = receiver(&self.members, &mut self.rooms, player) else { return };
        if tag != STATE_RECEIPT {
            self.fan_out.pass_fence(receiver, tag);
        } else if is_delivered {
            receiver.lacks = Lacking::Nothing;
            let member = &self.members[&player];
            self.elect_host(member.room, member.source.id);
        }
    }

    /// Follows a change in whether a member is playing.
    fn elect_host(&mut self, room_id: RoomId, changed: MemberId) {
        let Some(room) = self.rooms.get_mut(&room_id) else { return };
        if room.elect_host() {
            room.announce(&mut self.fan_out, &Notice::host(room.host), None);
        }
        room.report(&mut self.shared.directory.lock(), room_id, changed);
    }

    /// Frees the slot of a member who has no connection.
    pub(super) fn remove(
        &mut self,
        room_id: RoomId,
        id: MemberId,
        (departure, kind): (Departure, Kind),
    ) {
        let room = self.rooms.get_mut(&room_id).expect("a room stays while it has members");
        room.remove(&self.fan_out, id);
        room.elect_host();
        room.report(&mut self.shared.directory.lock(), room_id, id);
        let notice = Notice::Left { member: id, departure, host: room.host };
        room.notify(&mut self.fan_out, Selection::all_but(id), (&notice, kind), None);
        if room.slots.is_empty() {
            room.locked = false;
            room.ends = Some(self.fan_out.now + room.blueprint.options.linger);
            self.end_if_due(room_id);
        }
        self.schedule(room_id);
    }

    fn end_if_due(&mut self, id: RoomId) {
        let now = self.fan_out.now;
        let due = self.rooms.get_mut(&id).filter(|room| room.ends.is_some_and(|ends| ends <= now));
        let Some(room) = due else { return };
        room.ends = Some(now + AWAITED);
        if self.shared.directory.lock().close(id) {
            self.drop_room(id);
        }
    }

    pub(super) fn drop_room(&mut self, id: RoomId) {
        if let Some(time) = self.rooms.remove(&id).and_then(|room| room.timer) {
            self.timers.remove(&(time, id));
        }
    }

    /// Keeps one timer for a room, at its next deadline.
    pub(super) fn schedule(&mut self, id: RoomId) {
        let Some(room) = self.rooms.get_mut(&id) else { return };
        if let Some(time) = room.timer {
            self.timers.remove(&(time, id));
        }
        room.timer = room.deadline();
        self.timers.extend(room.timer.map(|time| (time, id)));
    }

    pub(super) fn run_timers(&mut self) {
        let now = self.fan_out.now;
        while let Some(&(time, id)) = self.timers.first()
            && time <= now
        {
            let slots = self.rooms[&id].slots.iter();
            let late = slots.filter(|(_, slot)| slot.held_until.is_some_and(|until| until <= now));
            for member in late.map(|(member, _)| *member).collect::<Vec<_>>() {
                // It follows their `Away`, which has waited for their last messages.
                self.remove(id, member, (Departure::Lost, Kind::Notice));
            }
            self.end_if_due(id);
            self.schedule(id);
        }
    }
}
