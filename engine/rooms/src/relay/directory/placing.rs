//! Picks or creates the room for a join, and reserves a slot in it until its worker takes over.

use std::sync::Arc;
use std::time::Duration;

use drumfire_core::{Join, KeptSlot, PlayerId, Refusal};
use drumfire_proto::rooms::format::{Mode, code_text};

use super::super::admission::{Admission, Applicant, Claim, Rejection, RoomId};
use super::entry::{Blueprint, Entry, Namespace, SlotEntry};
use super::{Directory, MAX_SCAN};
use crate::{Dismissal, MemberId};

/// A client that has nothing to send is heard every second. After this long it is probably lost.
const MAX_SILENCE: Duration = Duration::from_millis(2500);
/// A member who was heard so lately is taken to be there, without a probe.
const JUST_HEARD: Duration = Duration::from_millis(300);
/// A member who acknowledges nothing for so long, though asked, no longer answers. With the
/// newcomer's handshake, that stays under two seconds.
pub const PROBE_TIME: Duration = Duration::from_millis(1250);
/// A join looks at no more of its account's slots than this.
const MAX_OWN_SLOTS: usize = 16;

#[derive(Debug)]
pub enum Placement {
    /// `room` is `None` for the lobby.
    Reserved { worker: usize, room: Option<Arc<str>>, kept: KeptSlot },
    /// These members have the applicant's account, or are whom a quick join would meet. Ask again once
    /// it is known whether they answer.
    InDoubt(Vec<PlayerId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probed {
    NotYet,
    /// With a member who did not answer, if there was one.
    Done(Option<PlayerId>),
}

impl Directory {
    pub fn place(
        &mut self,
        player: PlayerId,
        (join, applicant): (&Join, &Applicant),
        probed: Probed,
    ) -> Result<Placement, Rejection> {
        let asked = &applicant.asked;
        let wanted = match asked.mode {
            Mode::Create | Mode::JoinOrCreate | Mode::Existing => self.named(applicant)?,
            Mode::Code => self.codes.get(&asked.room).copied(),
            _ => None,
        };
        if asked.mode == Mode::Create && wanted.is_some() {
            return Err(Dismissal::RoomExists.into());
        }
        let own = self.own_slots(applicant, wanted)?;
        let by_secret = matches!(asked.mode, Mode::Return(_));
        let is_theirs = |claim: &Claim| {
            let is_silent = self.config.replace_silent && probed == Probed::Done(claim.holder);
            by_secret || claim.holder.is_none() || is_silent
        };
        let (room, claim, kept) = match own.iter().find(|(_, claim)| is_theirs(claim)) {
            Some((room, claim)) => {
                (*room, Some(*claim), self.rooms[room].slots[&claim.member].kept.clone())
            }
            None if !own.is_empty() && probed == Probed::NotYet && self.config.replace_silent => {
                let holders = own.iter().filter_map(|(_, claim)| claim.holder);
                return Ok(Placement::InDoubt(holders.collect()));
            }
            None => {
                let refusal = Rejection::ByServer(join.refusal().unwrap_or(Refusal::Full));
                let kept = join.keep_slot().ok_or(refusal)?;
                let existing = match asked.mode {
                    Mode::Quick => match self.quick(applicant, probed) {
                        Some((_, Some(member))) => return Ok(Placement::InDoubt(vec![member])),
                        found => found.map(|(room, _)| room),
                    },
                    _ => self.existing_room(applicant, wanted)?,
                };
                let room = match existing {
                    Some(room) => room,
                    // A draining server lets matches fill up, but starts none.
                    None if join.refusal().is_some() => return Err(refusal),
                    None if asked.mode == Mode::Lobby => self.next_id(),
                    None => self.create(applicant, None)?,
                };
                (room, None, kept)
            }
        };
        self.update(room, |entry| entry.reserved += 1);
        // Several may claim one slot at once. Those who do not get it need one of their own.
        let own_slot = if claim.is_some() { join.keep_slot() } else { Some(kept.clone()) };
        let admission =
            Admission { applicant: applicant.clone(), room, claim, inherited: None, own_slot };
        self.admissions.insert(player, admission);
        let entry =
            self.rooms.get(&room).map(|entry| (entry.worker, Some(entry.blueprint.name.clone())));
        let (worker, room) = entry.unwrap_or_else(|| (self.any_worker(), None));
        Ok(Placement::Reserved { worker, room, kept })
    }

    fn namespace(&self, applicant: &Applicant) -> Namespace {
        match applicant.ticket_room.is_some() && !self.config.open_ticket_rooms {
            true => Namespace::Tickets,
            false => Namespace::Public,
        }
    }

    /// The room that the name in a request stands for, if it exists.
    fn named(&self, applicant: &Applicant) -> Result<Option<RoomId>, Dismissal> {
        let name = Arc::<str>::from(&*applicant.asked.room);
        let [public, ticketed] = [Namespace::Public, Namespace::Tickets]
            .map(|namespace| self.names.get(&(namespace, name.clone())).copied());
        if self.namespace(applicant) == Namespace::Public {
            let is_stranger = public.is_none() && ticketed.is_some();
            return if is_stranger { Err(Dismissal::NotInvited) } else { Ok(public) };
        }
        // A ticket can also be an invitation to a room that a player made. But anybody could have
        // taken the name first, unless the relay chose it.
        let is_meant = |room: &RoomId| matches!(self.rooms[room].mode, Mode::Quick | Mode::Private);
        Ok(ticketed.or(public.filter(is_meant)))
    }

    /// The slots that the applicant's secret or account has, in rooms that the request could mean.
    fn own_slots(
        &self,
        applicant: &Applicant,
        wanted: Option<RoomId>,
    ) -> Result<Vec<(RoomId, Claim)>, Dismissal> {
        let claim = |room: RoomId, member: MemberId| {
            let holder = self.rooms[&room].slots[&member].player;
            (room, Claim { member, holder })
        };
        let (first, last) = match (applicant.asked.mode, wanted) {
            (Mode::Return(secret), _) => {
                let (room, member) = *self.secrets.get(&secret).ok_or(Dismissal::PlaceGone)?;
                let entry = &self.rooms[&room];
                if applicant.ticket_room.as_ref().is_some_and(|name| *name != *entry.blueprint.name)
                {
                    return Err(Dismissal::WrongRoom);
                }
                // The others trust the account that they were shown.
                let same = entry.slots[&member].member.account() == applicant.account;
                return same.then(|| vec![claim(room, member)]).ok_or(Dismissal::PlaceGone);
            }
            (Mode::Quick, _) => (0, RoomId::MAX),
            (_, Some(room)) => (room, room),
            (_, None) => return Ok(Vec::new()),
        };
        let Some(account) = applicant.account else { return Ok(Vec::new()) };
        let [lowest, highest] = [0, u32::MAX].map(MemberId::from_bits);
        let slots = self.accounts.range((account, first, lowest)..=(account, last, highest));
        let meant = |room| wanted.is_some() || self.suits(&self.rooms[room], applicant);
        let slots = slots.take(MAX_OWN_SLOTS).filter(|(_, room, _)| meant(room));
        Ok(slots.map(|(_, room, member)| claim(*room, *member)).collect())
    }

    /// The room for a newcomer, unless the request needs a new one.
    fn existing_room(
        &mut self,
        applicant: &Applicant,
        wanted: Option<RoomId>,
    ) -> Result<Option<RoomId>, Dismissal> {
        let room = match (applicant.asked.mode, wanted) {
            (_, Some(room)) => room,
            (Mode::Existing | Mode::Code, None) => return Err(Dismissal::NoSuchRoom),
            (_, None) => return Ok(None),
        };
        let entry = &self.rooms[&room];
        let invited = applicant.asked.mode == Mode::Code || applicant.ticket_room.is_some();
        if !entry.blueprint.code.is_empty() && !invited {
            return Err(Dismissal::NoSuchRoom);
        }
        self.check(room, applicant, false)?;
        if entry.free() == 0 {
            // The first to arrive must not be able to shut out the rest of their match.
            let needed = (entry.slots.len() + entry.reserved + 1) as u16;
            let may_grow = entry.is_ticketed && self.is_above_host(applicant);
            if !may_grow || needed > self.capacity(applicant.asked.options.capacity) {
                return Err(Dismissal::RoomFull);
            }
            self.reconfigure(room, |options| options.capacity = needed);
        }
        Ok(Some(room))
    }

    fn is_above_host(&self, applicant: &Applicant) -> bool {
        applicant.ticket_room.is_some() && !self.config.host_over_tickets
    }

    /// Whether the host lets the applicant in. A lock does not keep out those who had a slot.
    pub fn check(
        &self,
        room: RoomId,
        applicant: &Applicant,
        had_slot: bool,
    ) -> Result<(), Dismissal> {
        match self.rooms.get(&room).filter(|_| !self.is_above_host(applicant)) {
            Some(entry) if entry.bans.contains(&applicant.ban_identity()) => Err(Dismissal::Banned),
            Some(entry) if entry.locked && !had_slot => Err(Dismissal::RoomLocked),
            _ => Ok(()),
        }
    }

    /// The newest match, and the member there who must first be asked whether they still wait. A room
    /// that a quick join had to create is found by the next, even if the scan would not have reached an
    /// older one.
    fn quick(&self, applicant: &Applicant, probed: Probed) -> Option<(RoomId, Option<PlayerId>)> {
        let options = &applicant.asked.options;
        let capacity = (options.capacity != 0).then(|| self.capacity(options.capacity));
        let candidates = self.index.candidates(&options.properties, capacity, true);
        candidates.iter().rev().take(MAX_SCAN).find_map(|room| {
            let entry = &self.rooms[room];
            let fits = entry.is_open() && self.suits(entry, applicant);
            if !fits || self.check(*room, applicant, false).is_err() {
                return None;
            } else if entry.reserved > 0 {
                return Some((*room, None));
            }
            let (silence, member) =
                entry.slots.values().filter_map(|slot| self.silence(slot)).min()?;
            match probed {
                Probed::NotYet if silence < JUST_HEARD => Some((*room, None)),
                Probed::NotYet => (silence < MAX_SILENCE).then_some((*room, Some(member))),
                Probed::Done(_) => (silence < PROBE_TIME).then_some((*room, None)),
            }
        })
    }

    /// How long ago a member was heard, if their game is there to meet a newcomer.
    fn silence(&self, slot: &SlotEntry) -> Option<(Duration, PlayerId)> {
        let player = slot.player.filter(|_| slot.is_polling)?;
        Some((self.monitor.silence(player)?, player))
    }

    fn random(&self) -> u64 {
        u64::from_le_bytes(self.monitor.environment().random())
    }

    fn suits(&self, entry: &Entry, applicant: &Applicant) -> bool {
        let (asked, options) = (&applicant.asked.options, &entry.blueprint.options);
        let right_size = asked.capacity == 0 || self.capacity(asked.capacity) == options.capacity;
        options.listed && right_size && entry.has(&asked.properties)
    }

    pub(super) fn capacity(&self, asked: u16) -> u16 {
        if (1..self.config.capacity).contains(&asked) { asked } else { self.config.capacity }
    }

    /// At random, so that nobody can crowd one worker.
    fn any_worker(&mut self) -> usize {
        self.random() as usize % self.mailboxes.len()
    }

    fn next_id(&mut self) -> RoomId {
        self.last_id += 1;
        self.last_id
    }

    fn create(
        &mut self,
        applicant: &Applicant,
        worker: Option<usize>,
    ) -> Result<RoomId, Dismissal> {
        if self.rooms.len() >= self.config.max_rooms {
            self.evict(self.vacancies.first_for_a_room().ok_or(Dismissal::TooManyRooms)?);
        }
        let (mode, mut options) = (applicant.asked.mode, applicant.asked.options.clone());
        options.capacity = self.capacity(options.capacity);
        options.listed = mode == Mode::Quick || (options.listed && mode != Mode::Private);
        options.hold = options.hold.min(self.config.max_hold);
        options.linger = options.linger.min(self.config.max_hold);
        options.properties.sort();
        options.properties.dedup_by(|a, b| a.0 == b.0);

        let (id, namespace) = (self.next_id(), self.namespace(applicant));
        let Directory { names, codes, .. } = &*self;
        let name: Arc<str> = match mode {
            Mode::Quick | Mode::Private => {
                let is_taken = |name: &str| names.contains_key(&(namespace, name.into()));
                unused(|| format!("#{:016x}", self.random()), is_taken).into()
            }
            _ => applicant.asked.room.as_str().into(),
        };
        let code = (mode == Mode::Private)
            .then(|| unused(|| code_text(self.random()), |code| codes.contains_key(code)));
        tracing::debug!(room = ?name, capacity = options.capacity, "room opened");
        self.names.insert((namespace, name.clone()), id);
        self.codes.extend(code.clone().map(|code| (code, id)));
        let (code, state) = (code.unwrap_or_default(), self.state.part());
        let entry = Entry {
            blueprint: Blueprint { name, code, options, state },
            namespace,
            mode,
            is_ticketed: applicant.ticket_room.is_some(),
            worker: worker.unwrap_or_else(|| self.any_worker()),
            ..Entry::default()
        };
        [false, true].into_iter().for_each(|open| self.index.set(id, &entry, open, true));
        self.rooms.insert(id, entry);
        Ok(id)
    }

    /// Gives a quick join, whose room was closed to it on its way, a new room on the same worker.
    pub fn redirect(&mut self, admission: &mut Admission, worker: usize) -> Result<(), Dismissal> {
        let room = self.create(&admission.applicant, Some(worker))?;
        self.update(room, |entry| entry.reserved += 1);
        self.release(std::mem::replace(&mut admission.room, room));
        admission.claim = None;
        Ok(())
    }

    /// Hands a reservation to the worker, who must [`release`](Self::release) it.
    pub fn collect(&mut self, player: PlayerId) -> Option<Admission> {
        self.admissions.remove(&player)
    }

    pub fn release(&mut self, room: RoomId) {
        self.update(room, |entry| entry.reserved -= 1);
    }

    pub fn cancel(&mut self, player: PlayerId) {
        if let Some(admission) = self.collect(player) {
            self.release(admission.room);
        }
    }
}

/// The first of some random texts that is not taken.
fn unused(random: impl FnMut() -> String, is_taken: impl Fn(&str) -> bool) -> String {
    std::iter::repeat_with(random).find(|text| !is_taken(text)).expect("the texts never end")
}
