//! Lets a player into the room where the directory has reserved their place. A large picture, or a
//! place that its last holder has yet to leave, makes them wait in their backlog for a turn.

use std::sync::Arc;

use drumfire_proto::entropy::Entropy;
use drumfire_proto::rooms::format::{self, Audience, Mode, Notice, Options};
use drumfire_proto::time::Time;

use super::super::admission::Admission;
use super::super::allowance::Allowance;
use super::super::backlog::Backlog;
use super::super::directory::Blueprint;
use super::super::room::{NOBODY, Room, Slot};
use super::super::store::Store;
use super::{Membership, Worker};
use crate::PlayerId;
use crate::rooms::{Departure, Dismissal, MemberId, Secret, To};

impl Worker {
    pub(super) fn admit(&mut self, player: PlayerId, now: Time) -> Result<(), Dismissal> {
        // Only a worker that is many seconds behind finds the reservation lapsed.
        let mut admission = self.shared.directory().collect(player).ok_or(Dismissal::Overloaded)?;
        let mut member = Membership {
            room: admission.room,
            id: MemberId::from_bits(NOBODY),
            invited: admission.applicant.ticket_room.is_some(),
            allowance: Allowance::default(),
            backlog: None,
            gone: None,
        };
        let affordable = member.allowance.spend(self.picture_weight(&admission), 1, true, now);
        self.members.insert(player, member);
        if !affordable || !self.make_way(&mut admission) {
            let backlog = Backlog { admission: Some(admission), ..Backlog::default() };
            self.members.entry(player).and_modify(|it| it.backlog = Some(Box::new(backlog)));
            self.turns.push_back(player);
            return Ok(());
        }
        self.enter(player, admission, now)
    }

    pub(super) fn picture_weight(&self, admission: &Admission) -> usize {
        self.rooms.get(&admission.room).map_or(0, |room| room.store.weight())
    }

    /// Ends the connection that holds the claimed place. Returns false until its backlog has been
    /// passed on, so that nothing of the old connection follows the new.
    pub(super) fn make_way(&mut self, admission: &mut Admission) -> bool {
        let (Some(claim), Some(room)) = (&mut admission.claim, self.rooms.get(&admission.room))
        else {
            return true;
        };
        let by_secret = matches!(admission.applicant.asked.mode, Mode::Return(_));
        let may_end = |holder: &PlayerId| by_secret || Some(*holder) == claim.holder;
        let Some(holder) = room.player(claim.member).filter(may_end) else {
            return true;
        };
        let member = self.members.get_mut(&holder).expect("a room's players are the worker's");
        if member.gone.is_none() {
            claim.ousted = true;
            let cause = Dismissal::Replaced;
            self.fan_out.sender.abort(holder, cause.code(), &cause.to_string());
            // The engine would report it only after some seconds of telling a peer that is dead.
            self.fan_out.departed.push_back((holder, *member.gone.insert(Departure::Lost)));
        }
        false
    }

    /// Uses up the reservation, whether or not it works.
    pub(super) fn enter(
        &mut self,
        player: PlayerId,
        mut admission: Admission,
        now: Time,
    ) -> Result<(), Dismissal> {
        let mut outcome = self.take_place(player, &admission, now);
        if outcome.is_err() && admission.applicant.asked.mode == Mode::Quick {
            let redirected = self.shared.directory().redirect(&mut admission, self.number);
            outcome = redirected.and_then(|()| self.take_place(player, &admission, now));
        }
        let mut directory = self.shared.directory();
        // Under one lock, so that no join sees the player counted both ways.
        if let Ok(id) = outcome {
            directory.assign(admission.room, id, self.rooms[&admission.room].place(id));
        }
        directory.release(admission.room);
        drop(directory);
        let id = outcome?;
        self.members.entry(player).and_modify(|it| (it.room, it.id) = (admission.room, id));
        self.schedule(admission.room);
        Ok(())
    }

    fn take_place(
        &mut self,
        player: PlayerId,
        admission: &Admission,
        now: Time,
    ) -> Result<MemberId, Dismissal> {
        let Admission { applicant, claim, .. } = admission;
        let slot_of = |id| self.rooms.get(&admission.room)?.slots.get(&id);
        let is_held = |id: &MemberId| slot_of(*id).is_some_and(|slot| slot.held_until.is_some());
        let held = claim.map(|claim| claim.member).filter(is_held);
        if held.is_none() {
            let ousted = claim.is_some_and(|claim| claim.ousted);
            if matches!(applicant.asked.mode, Mode::Return(_)) && !ousted {
                return Err(Dismissal::PlaceGone);
            }
            // The host may have acted since the place was reserved.
            self.shared.directory().check(admission.room, applicant, ousted)?;
        }
        let room = self.rooms.entry(admission.room).or_insert_with(|| {
            let options = Options { capacity: 1, ..Options::default() };
            let lobby = Blueprint { options, ..Blueprint::default() };
            let blueprint = self.shared.directory().open(admission.room).unwrap_or(lobby);
            let store = Store::new(&self.shared, blueprint.options.capacity);
            Room::new(blueprint, store)
        });
        let (id, notice) = match held {
            Some(id) => {
                room.slots.entry(id).and_modify(|slot| slot.held_until = None);
                (id, Notice::Back(id))
            }
            None => {
                let id = room.new_id().ok_or(Dismissal::RoomFull)?;
                let member = format::member(id, applicant.account, &applicant.asked.profile);
                let slot = Slot {
                    member: Arc::new(member.clone()),
                    secret: Secret::from_bytes(Entropy::System.bytes()),
                    identity: applicant.ban_identity(),
                    invited: applicant.ticket_room.is_some(),
                    held_until: None,
                };
                room.slots.insert(id, slot);
                (id, Notice::Joined(member))
            }
        };
        // The host changes here only if nobody else is present, so there is nobody to tell.
        room.connect(id, player);
        let limit = self
            .shared
            .monitor
            .0
            .settings
            .size_limits(drumfire_proto::connection::Side::Server)
            .unreliable;
        room.welcome(id, limit).for_each(|it| self.fan_out.notify([player].into_iter(), &it, now));
        self.fan_out.notify(room.receivers(id, Audience::To(To::Others)), &notice, now);
        Ok(id)
    }
}
