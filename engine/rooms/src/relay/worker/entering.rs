//! Lets a player into the room where the directory has reserved their slot.

use std::sync::Arc;

use drumfire_core::PlayerId;
use drumfire_proto::rooms::format::{self, Mode, Notice};

use super::super::admission::Admission;
use super::super::delivery::{Kind, Selection, Source};
use super::super::room::{Room, Slot, nobody};
use super::{Membership, Worker};
use crate::{Dismissal, MemberId, Secret};

impl Worker {
    pub(super) fn admit(&mut self, player: PlayerId) {
        // Only the relay accepts players, and it reserves a slot first.
        let Some(admission) = self.shared.directory.lock().collect(player) else { return };
        let member = Membership {
            room: admission.room,
            source: Source::new(nobody(), self.shared.usage.backlogs.part()),
            invited: admission.applicant.ticket_room.is_some(),
            is_idle: false,
            is_returning: false,
            admission: Some(Box::new(admission)),
            rate_limit: Default::default(),
            ending: None,
        };
        self.members.insert(player, member);
        self.try_to_enter(player);
    }

    /// A player who takes over a slot first waits for all that its last holder sent to be passed on,
    /// so that nothing of the old connection follows the new.
    pub(super) fn try_to_enter(&mut self, player: PlayerId) {
        let admission = self.member(player).admission.take().expect("they have not entered");
        if let Some(holder) = self.holder_to_replace(&admission) {
            self.dismiss(holder, Dismissal::Replaced);
            let ending =
                self.member(holder).ending.as_mut().expect("they have just been dismissed");
            ending.successors.push(player);
            self.member(player).admission = Some(admission);
            return;
        }
        if let Err(cause) = self.enter(player, *admission) {
            self.discard_inbound(player);
            self.mute(player, cause);
        }
        // They may have gone while they waited.
        self.leave_if_done(player);
    }

    pub(super) fn member(&mut self, player: PlayerId) -> &mut Membership {
        self.members.get_mut(&player).expect("the player is one of this worker's")
    }

    fn holder_to_replace(&self, admission: &Admission) -> Option<PlayerId> {
        let claim = admission.claim?;
        let holder = self.rooms.get(&admission.room)?.player(claim.member)?;
        let by_secret = matches!(admission.applicant.asked.mode, Mode::Return(_));
        (by_secret || Some(holder) == claim.holder).then_some(holder)
    }

    /// Uses up the reservation, whether or not it works.
    fn enter(&mut self, player: PlayerId, mut admission: Admission) -> Result<(), Dismissal> {
        let mut outcome = self.take_slot(player, &admission);
        if outcome.is_err() && admission.applicant.asked.mode == Mode::Quick {
            let redirected = self.shared.directory.lock().redirect(&mut admission, self.number);
            outcome = redirected.and_then(|()| self.take_slot(player, &admission));
        }
        let mut directory = self.shared.directory.lock();
        // Under one lock, so that no join sees the player counted both ways.
        if let Ok(id) = outcome {
            self.rooms[&admission.room].report(&mut directory, admission.room, id);
        }
        directory.release(admission.room);
        drop(directory);
        outcome?;
        self.schedule(admission.room);
        Ok(())
    }

    fn take_slot(
        &mut self,
        player: PlayerId,
        admission: &Admission,
    ) -> Result<MemberId, Dismissal> {
        let Admission { applicant, claim, inherited, own_slot, .. } = admission;
        let slot_of = |id| self.rooms.get(&admission.room)?.slots.get(&id);
        let is_held = |id: &MemberId| slot_of(*id).is_some_and(|slot| slot.held_until.is_some());
        let held = claim.map(|claim| claim.member).filter(is_held);
        // A secret leads only to the slot that it belongs to.
        let by_secret = matches!(applicant.asked.mode, Mode::Return(_));
        let kept = inherited.as_ref().or(own_slot.as_ref().filter(|_| !by_secret));
        if held.is_none() {
            kept.ok_or(Dismissal::PlaceGone)?;
            // The host may have acted since the slot was reserved.
            self.shared.directory.lock().check(admission.room, applicant, inherited.is_some())?;
        }
        let blueprint = self.shared.directory.lock().open(admission.room);
        let (fan_out, capacity) = (&mut self.fan_out, blueprint.options.capacity);
        let room = self.rooms.entry(admission.room).or_insert_with(|| Room::new(blueprint));
        if room.blueprint.options.capacity != capacity {
            // The directory has raised it for a player whose ticket names the room.
            room.blueprint.options.capacity = capacity;
            room.announce(fan_out, &room.configuration(), None);
        }
        let (id, notice, kind) = match held {
            Some(id) => {
                room.slots.entry(id).and_modify(|slot| slot.held_until = None);
                (id, Notice::Back(id), Kind::Notice)
            }
            None => {
                let id = room.new_id().ok_or(Dismissal::RoomFull)?;
                let member = format::member(id, applicant.account, &applicant.asked.profile);
                let slot = Slot {
                    member: Arc::new(member.clone()),
                    secret: Secret::from_bytes(self.shared.monitor.environment().random()),
                    identity: applicant.ban_identity(),
                    invited: applicant.ticket_room.is_some(),
                    kept: kept.expect("a new member has a slot on the server").clone(),
                    held_until: None,
                };
                room.slots.insert(id, slot);
                (id, Notice::Joined(member), Kind::Joined(id))
            }
        };
        let member = self.members.get_mut(&player).expect("the player is one of this worker's");
        member.room = admission.room;
        member.source.id = id;
        member.is_returning = held.is_some();
        room.connect(&mut member.source, player, member.is_idle);
        let others = Selection::all_but(id);
        room.notify(fan_out, others, (&notice, kind), None);
        if room.elect_host() {
            room.notify(fan_out, others, (&Notice::host(room.host), Kind::Notice), None);
        }
        let limits = self.shared.limits;
        room.welcome(fan_out, id, limits.max_unreliable as u32);
        Ok(id)
    }
}
