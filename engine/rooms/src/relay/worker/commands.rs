//! Carries out members' commands. Each is paid for and ordered like a message on the ordered channel.

use bytes::Bytes;
use drumfire_core::PlayerId;
use drumfire_proto::rooms::format::{MAX_LISTED, MAX_LISTED_VALUE, Notice, Numbered};

use super::super::admission::RoomId;
use super::super::counts::Denied;
use super::super::delivery::{FanOut, Kind, Selection, Source};
use super::super::directory::{MAX_SCAN, PAGE_BYTES};
use super::super::hooks::{Origin, RelayHooks};
use super::super::room::Room;
use super::super::shared::Shared;
use super::super::store::Name;
use super::super::work::work;
use super::Worker;
use crate::{Command, Denial, Departure, Dismissal, Key, MemberId, Owner, Page, RoomLimit, Scope};

/// The relay's own part in a command that changes the room, in the units of [`work`].
const EFFORT: usize = 8;

/// What a command can cost in a room of so many, known before it is carried out.
pub fn work_of(command: &Numbered, members: usize) -> usize {
    match &command.command {
        Some(Command::Write { value, .. }) => {
            EFFORT + work(value.as_ref().map_or(0, Bytes::len), members)
        }
        Some(Command::List(_)) => MAX_SCAN + work(PAGE_BYTES, 1),
        Some(Command::Subscribe(_) | Command::Unsubscribe(_)) | None => 2,
        Some(_) => EFFORT + members,
    }
}

/// A hook that vets writes must see every one, whichever command makes it.
fn allows(hooks: &dyn RelayHooks, from: Origin<'_>, command: &Command) -> bool {
    let Command::SetListedProperty { name, value } = command else {
        return hooks.vet_command(from, command);
    };
    let (key, value) = (name.as_str().into(), value.clone());
    let write = Command::Write { scope: Scope::Room, key, value, expected: None };
    hooks.vet_command(from, command) && hooks.vet_command(from, &write)
}

/// One command that is being carried out.
struct Call<'a> {
    shared: &'a Shared,
    fan_out: &'a mut FanOut,
    room_id: RoomId,
    room: &'a mut Room,
    /// Who gave it, and whether their ticket names a room.
    source: &'a mut Source,
    invited: bool,
    number: u32,
}

/// A member whom a command removes.
type Expulsion = (MemberId, Dismissal, Departure);

impl Worker {
    pub(super) fn execute(&mut self, player: PlayerId, Numbered { number, command }: Numbered) {
        let Worker { shared, fan_out, members, rooms, .. } = self;
        let member = members.get_mut(&player).expect("the sender is a member");
        let (room_id, invited, source) = (member.room, member.invited, &mut member.source);
        let room = rooms.get_mut(&room_id).expect("a room stays while it has members");
        let is_vetoed = |command| {
            let hooks = shared.config.hooks.as_ref();
            hooks.is_some_and(|hooks| !allows(&**hooks, room.origin(player, source.id), command))
        };
        let outcome = match command {
            None => Err(Denial::Unsupported.into()),
            Some(ref command) if is_vetoed(command) => Err(Denial::Forbidden.into()),
            Some(command) => {
                Call { shared, fan_out, room_id, room, source, invited, number }.carry_out(command)
            }
        };
        if let Ok(Some((target, cause, departure))) = outcome {
            let Some(expelled) = self.rooms[&room_id].player(target) else {
                self.remove(room_id, target, (departure, Kind::Notice));
                return self.answer(player, number, Ok(()));
            };
            self.dismiss(expelled, cause);
            let ending = self.member(expelled).ending.as_mut().expect("they have been dismissed");
            // Whatever else has ended their connection, their slot is not held.
            ending.departure = departure;
            return ending.commands.push((player, number));
        }
        self.answer(player, number, outcome.map(drop));
    }

    pub(super) fn answer(&mut self, player: PlayerId, command: u32, outcome: Result<(), Denied>) {
        let Some(member) = self.members.get_mut(&player) else { return };
        let room = self.rooms.get_mut(&member.room).expect("a room stays while it has members");
        let (outcome, limit) = match outcome.inspect_err(|denied| self.shared.counts.deny(*denied))
        {
            Ok(()) => (Ok(()), None),
            Err(Denied::For(denial)) => (Err(denial), None),
            Err(Denied::Over(limit)) => (Err(Denial::OverLimit), Some(limit)),
        };
        let (answer, source) = (Notice::Answer { command, outcome, limit }, &mut member.source);
        let caller = Selection::only(source.id);
        room.notify(&mut self.fan_out, caller, (&answer, Kind::Reply), Some(source));
    }
}

impl Call<'_> {
    fn carry_out(mut self, command: Command) -> Result<Option<Expulsion>, Denied> {
        let caller = self.source.id;
        match command {
            Command::Write { scope, key, value, expected } => {
                let owner = match scope {
                    Scope::Me => Owner::Member(caller),
                    Scope::Host => Owner::HOST,
                    _ => Owner::Room,
                };
                let name = (owner, key);
                let is_listed = self.is_listed(&name);
                if (is_listed || scope == Scope::Host) && self.room.host != caller {
                    return Err(Denial::NotHost.into());
                }
                if expected.is_some_and(|version| version != self.room.store.version_of(&name)) {
                    return Err(Denial::Conflict.into());
                }
                self.write(&name, value, is_listed)?;
            }
            Command::List(query) => {
                // A ticket that names a room opens no other, and that one is not listed.
                let page = match self.invited {
                    true => Page::default(),
                    false => self.shared.directory.lock().page((&query).into()),
                };
                let page = (&Notice::Page { command: self.number, page }, Kind::Reply);
                self.room.notify(self.fan_out, Selection::only(caller), page, Some(self.source));
            }
            Command::Subscribe(group) => self.room.receivers.subscribe(caller, group, true),
            Command::Unsubscribe(group) => self.room.receivers.subscribe(caller, group, false),
            _ if self.room.host != caller => return Err(Denial::NotHost.into()),
            Command::Kick(target) => return self.expel(target, false).map(Some),
            Command::Ban(target) => return self.expel(target, true).map(Some),
            Command::Lock(locked) => {
                self.room.locked = locked;
                self.shared.directory.lock().set_locked(self.room_id, locked);
                self.announce(&Notice::Locked(locked));
            }
            Command::HandOver(target) => self.hand_over(target)?,
            Command::SetCapacity(capacity) => {
                let capacity = self.shared.directory.lock().set_capacity(self.room_id, capacity)?;
                self.room.blueprint.options.capacity = capacity;
                self.announce(&self.room.configuration());
            }
            Command::SetListed(listed) => {
                self.shared.directory.lock().set_listed(self.room_id, listed)?;
                self.room.blueprint.options.listed = listed;
                self.announce(&self.room.configuration());
            }
            Command::SetListedProperty { name, value } => self.set_listed_property(name, value)?,
            _ => return Err(Denial::Unsupported.into()),
        }
        Ok(None)
    }

    fn announce(&mut self, notice: &Notice) {
        self.room.announce(self.fan_out, notice, Some(self.source));
    }

    fn is_listed(&self, name: &Name) -> bool {
        let (Owner::Room, Key::Property(name)) = name else { return false };
        self.room.blueprint.options.properties.iter().any(|(listed, _)| listed == name)
    }

    fn write(&mut self, name: &Name, value: Option<Bytes>, is_listed: bool) -> Result<(), Denied> {
        if let Some(value) = &value {
            if is_listed && value.len() > MAX_LISTED_VALUE {
                return Err(RoomLimit::ListedValue.into());
            }
            let limits = (&self.shared.config, self.room.blueprint.options.capacity);
            let server_has_room = |weight| self.shared.make_room_for_state(weight);
            self.room.store.check((name, value), self.source.id, limits, server_has_room)?;
        }
        if let (true, Key::Property(name)) = (is_listed, &name.1) {
            self.shared.directory.lock().set_property(self.room_id, name, value.as_deref());
        }
        self.room.write(self.fan_out, (name, value), self.source);
        Ok(())
    }

    fn set_listed_property(&mut self, name: String, value: Option<Bytes>) -> Result<(), Denied> {
        let mut listed = self.room.blueprint.options.properties.clone();
        listed.retain(|(other, _)| *other != name);
        listed.extend(value.as_ref().map(|value| (name.clone(), value.to_vec())));
        if listed.len() > MAX_LISTED {
            return Err(RoomLimit::ListedProperties.into());
        }
        self.write(&(Owner::Room, Key::Property(name)), value, true)?;
        self.room.blueprint.options.properties = listed;
        Ok(())
    }

    /// A stand-in can pass on only what they have: the powers, until the rightful host is back.
    fn hand_over(&mut self, target: MemberId) -> Result<(), Denial> {
        if !self.room.is_polling(target) {
            return Err(Denial::NoSuchMember);
        }
        if self.room.rightful_host == self.source.id {
            self.room.rightful_host = target;
        }
        self.room.host = target;
        self.room.report(&mut self.shared.directory.lock(), self.room_id, target);
        self.announce(&Notice::host(target));
        Ok(())
    }

    fn expel(&mut self, target: MemberId, bans: bool) -> Result<Expulsion, Denied> {
        let slot = self.room.slots.get(&target).filter(|_| target != self.source.id);
        let slot = slot.ok_or(Denial::NoSuchMember)?;
        let has_ticket = slot.invited && !self.shared.config.host_over_tickets;
        if has_ticket || target == self.room.rightful_host {
            return Err(Denial::Forbidden.into());
        }
        if !bans {
            return Ok((target, Dismissal::Kicked, Departure::Kicked));
        }
        self.shared.directory.lock().ban(self.room_id, slot.identity)?;
        Ok((target, Dismissal::Banned, Departure::Banned))
    }
}
