//! One room, owned by its worker thread: its members, its host and its state.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use drumfire_core::{Channel, KeptSlot, MemoryAccount, Message, PlayerId};
use drumfire_proto::rooms::format::{self, Audience, Notice, Submission, Welcome, WelcomeDetails};
use drumfire_proto::time::Time;

use super::admission::{Identity, RoomId};
use super::delivery::{FanOut, Kind, Lacking, Receivers, Selection, Source};
use super::directory::{Blueprint, Directory, SlotEntry};
use super::group_routes::GroupRoutes;
use super::hooks::Origin;
use super::store::{Name, Store};
use crate::{Key, Member, MemberId, Owner, Secret, To};

/// State of up to so many bytes arrives with the welcome, even on a slow link.
const LITTLE_STATE: usize = 16 << 10;

/// No member has this id.
pub fn nobody() -> MemberId {
    MemberId::from_bits(0)
}

#[derive(Debug)]
pub struct Room {
    /// Its capacity and listing follow the host's commands. The store has the listed properties'
    /// present values.
    pub blueprint: Blueprint,
    pub slots: BTreeMap<MemberId, Slot>,
    /// The members who are not away.
    pub receivers: Receivers,
    /// Who has the host's powers now, and whose role it is whenever they are playing.
    pub host: MemberId,
    pub rightful_host: MemberId,
    pub locked: bool,
    pub store: Store,
    pub group_routes: GroupRoutes,
    /// When it ends, if it has no members.
    pub ends: Option<Time>,
    /// Its entry among the worker's timers.
    pub timer: Option<Time>,
    last_id: u32,
    /// What those who have gone still have in backlogs. It is theirs again if they come back.
    left_behind: HashMap<Identity, Weak<MemoryAccount>>,
}

/// A member's slot.
#[derive(Debug)]
pub struct Slot {
    pub member: Arc<Member>,
    pub secret: Secret,
    pub identity: Identity,
    /// Whether their ticket names the room.
    pub invited: bool,
    /// Their slot on the server, so that they can return while it is full or draining.
    pub kept: KeptSlot,
    /// While they are away: when they lose the slot.
    pub held_until: Option<Time>,
}

impl Room {
    pub fn new(blueprint: Blueprint) -> Room {
        let mut store = Store::new(blueprint.state.clone());
        for (name, value) in blueprint.options.properties.clone() {
            store.write(&(Owner::Room, Key::Property(name)), Some(value.into()), nobody());
        }
        Room {
            blueprint,
            slots: BTreeMap::new(),
            receivers: Receivers::default(),
            host: nobody(),
            rightful_host: nobody(),
            locked: false,
            store,
            group_routes: GroupRoutes::default(),
            ends: None,
            timer: None,
            last_id: 0,
            left_behind: HashMap::new(),
        }
    }

    /// Gives a member who has a slot their connection.
    pub fn connect(&mut self, source: &mut Source, player: PlayerId, is_idle: bool) {
        let lacks =
            if self.store.weight() > LITTLE_STATE { Lacking::Much } else { Lacking::Little };
        self.receivers.insert(source.id, player, is_idle, lacks);
        self.ends = None;
        let left_behind = self.left_behind.remove(&self.slots[&source.id].identity);
        if let Some(usage) = left_behind.and_then(|usage| usage.upgrade()) {
            source.usage = usage;
        }
    }

    /// Takes a member's connection, and leaves their slot.
    pub fn disconnect(&mut self, source: &Source) {
        self.receivers.remove(source.id);
        if source.usage.get() > 0 {
            self.left_behind.retain(|_, usage| usage.strong_count() > 0);
            self.left_behind.insert(self.slots[&source.id].identity, Arc::downgrade(&source.usage));
        }
    }

    /// An id for a newcomer. Returns `None` if the room is full, or has used up all ids.
    pub fn new_id(&mut self) -> Option<MemberId> {
        if self.slots.len() >= self.blueprint.options.capacity.into() {
            return None;
        }
        let id = id_after(self.last_id, self.slots.keys().copied())?;
        self.last_id = id.to_bits();
        Some(id)
    }

    /// Whether a member is connected, and their game polls.
    pub fn is_polling(&self, id: MemberId) -> bool {
        self.receivers.find(id).is_some_and(|receiver| !receiver.is_idle)
    }

    /// Whether their game could act as host: it polls, and is not waiting for the state.
    fn is_playing(&self, id: MemberId) -> bool {
        let receiver = self.receivers.find(id);
        receiver.is_some_and(|receiver| !receiver.is_idle && receiver.lacks != Lacking::Much)
    }

    /// Gives the host's powers to somebody who is playing, or failing that is connected: the rightful
    /// host, whoever has them now, or the member who has been there longest. Returns whether they moved.
    pub fn elect_host(&mut self) -> bool {
        let by_age = self.receivers.iter().map(|receiver| receiver.id);
        let is_connected = |id: &MemberId| self.receivers.find(*id).is_some();
        let mut playing = [self.rightful_host, self.host].into_iter().chain(by_age.clone());
        let elected = playing.find(|id| self.is_playing(*id));
        let elected = elected.or_else(|| [self.host].into_iter().chain(by_age).find(is_connected));
        let Some(host) = elected else { return false };
        if !self.slots.contains_key(&self.rightful_host) {
            self.rightful_host = host;
        }
        let has_moved = self.host != host;
        self.host = host;
        has_moved
    }

    /// `None` for a member who is away or gone.
    pub fn player(&self, id: MemberId) -> Option<PlayerId> {
        self.receivers.find(id).map(|receiver| receiver.player)
    }

    /// Tells the directory who is host, and what has become of one member.
    pub fn report(&self, directory: &mut Directory, room_id: RoomId, id: MemberId) {
        let entry = self.slots.get(&id).map(|slot| SlotEntry {
            player: self.player(id),
            is_polling: self.is_polling(id),
            member: slot.member.clone(),
            secret: slot.secret,
            kept: slot.kept.clone(),
        });
        let host = self.slots.contains_key(&self.host).then_some(self.host);
        directory.assign(room_id, host, id, entry);
    }

    pub fn origin(&self, player: PlayerId, id: MemberId) -> Origin<'_> {
        Origin { player, room: &self.blueprint.name, member: &self.slots[&id].member }
    }

    /// Whom a member's message goes to.
    pub fn selection<'a>(&self, from: MemberId, message: &Submission<'a>) -> Selection<'a> {
        match message.to {
            Audience::To(To::Host) => Selection { from, to: Audience::To(To::Member(self.host)) },
            to => Selection { from, to },
        }
    }

    pub fn notify(
        &mut self,
        fan_out: &mut FanOut,
        selection: Selection<'_>,
        (notice, kind): (&Notice, Kind),
        source: Option<&mut Source>,
    ) {
        let bytes = notice.encode();
        let message = Message::new(Channel::ORDERED, &bytes);
        fan_out.send_reliable(&mut self.receivers, selection, (message, kind), source);
    }

    /// Tells every member of something that needs no particular [`Kind`].
    pub fn announce(&mut self, fan_out: &mut FanOut, notice: &Notice, source: Option<&mut Source>) {
        self.notify(fan_out, Selection::all_but(nobody()), (notice, Kind::Notice), source);
    }

    /// The notice of the room's present capacity and listing.
    pub fn configuration(&self) -> Notice {
        let options = &self.blueprint.options;
        Notice::Reconfigured { capacity: options.capacity, listed: options.listed }
    }

    /// Changes the state, and tells every member.
    pub fn write(
        &mut self,
        fan_out: &mut FanOut,
        (name, value): (&Name, Option<Bytes>),
        source: &mut Source,
    ) {
        let removes = value.is_none();
        let Some(written) = self.store.write(name, value, source.id) else { return };
        if let Some(replaced) = &written.replaced {
            fan_out.keep_for_newcomers(&mut self.receivers, name, replaced);
        }
        let (everyone, message) =
            (Selection::all_but(nobody()), Message::shared(Channel::ORDERED, &written.notice));
        let (entry, version) = (written.created, written.version);
        let kind = Kind::Change { entry, version, by: source.id, removes };
        fan_out.send_reliable(&mut self.receivers, everyone, (message, kind), Some(source));
    }

    /// Frees the slot of a member who has no connection, with all that they own.
    pub fn remove(&mut self, fan_out: &FanOut, id: MemberId) {
        self.slots.remove(&id);
        self.group_routes.forget(id);
        for (name, record) in self.store.forget(id) {
            fan_out.keep_for_newcomers(&mut self.receivers, &name, &record);
        }
    }

    /// When a held slot, or the room itself, next runs out.
    pub fn deadline(&self) -> Option<Time> {
        let anyone_away = self.slots.len() > self.receivers.len();
        let slots = self.slots.values().take_while(|_| anyone_away);
        slots.filter_map(|slot| slot.held_until).chain(self.ends).min()
    }

    /// Starts sending the whole picture to a member who has just connected.
    pub fn welcome(&mut self, fan_out: &mut FanOut, you: MemberId, max_unreliable: u32) {
        let away = self.slots.iter().filter(|(_, slot)| slot.held_until.is_some());
        let welcome = Welcome {
            room: self.blueprint.name.to_string(),
            capacity: self.blueprint.options.capacity,
            you,
            host: self.host,
            members: self.slots.values().map(|slot| Member::clone(&slot.member)).collect(),
            max_unreliable: Some(max_unreliable),
            details: Some(WelcomeDetails {
                secret: self.slots[&you].secret,
                code: self.blueprint.code.clone(),
                locked: self.locked,
                away: away.map(|(id, _)| *id).collect(),
                entries: self.store.len() as u32,
                listed: self.blueprint.options.listed,
            }),
        };
        let receiver = self.receivers.find_mut(you).expect("they have just connected");
        fan_out.welcome(receiver, &Notice::Welcome(Box::new(welcome)), &self.store);
    }
}

/// Two members with one tag would supersede each other's messages, and tag 0 is the relay's own.
fn id_after(last: u32, taken: impl Iterator<Item = MemberId> + Clone) -> Option<MemberId> {
    let taken = taken.chain([nobody()]).map(format::tag);
    let ids = (last + 1..MemberId::HOST.to_bits()).map(MemberId::from_bits);
    ids.take(format::TAGS as usize).find(|id| taken.clone().all(|tag| tag != format::tag(*id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(last: u32, taken: &[u32]) -> Option<u32> {
        id_after(last, taken.iter().copied().map(MemberId::from_bits)).map(MemberId::to_bits)
    }

    #[test]
    fn an_id_is_skipped_while_its_tag_is_in_use() {
        assert_eq!([next(0x3fff, &[1, 3]), next(0x4002, &[1, 3])], [0x4002, 0x4004].map(Some));
    }

    #[test]
    fn a_room_that_has_used_every_id_is_full() {
        assert_eq!([next(u32::MAX - 2, &[]), next(u32::MAX - 1, &[])], [Some(u32::MAX - 1), None]);
    }
}
