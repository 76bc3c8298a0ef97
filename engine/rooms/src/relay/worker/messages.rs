//! Reads what members send, and passes on their messages.

use drumfire_core::{Channel, Message, PlayerId};
use drumfire_proto::rooms::format::{Audience, Numbered, Relayed, Submission, transport_key};

use super::super::delivery::{FanOut, Kind, Source, is_reliable};
use super::super::room::Room;
use super::super::shared::Shared;
use super::super::work::{try_spend, work};
use super::turns::{Held, flow};
use super::{Worker, commands};
use crate::{Dismissal, MemberId, To};

enum Input<'a> {
    Message(Submission<'a>),
    Command(Numbered),
}

impl Input<'_> {
    #[inline]
    fn decode(channel: Channel, bytes: &[u8]) -> Option<Input<'_>> {
        let command = || Numbered::decode(bytes).filter(|_| channel == Channel::ORDERED);
        Submission::decode(bytes).map(Input::Message).or_else(|| command().map(Input::Command))
    }

    #[inline]
    fn work(&self, room: &Room, from: MemberId) -> usize {
        match self {
            Input::Message(message) => {
                work(message.data.len(), room.receivers.cost(room.selection(from, message)))
            }
            Input::Command(command) => commands::work_of(command, room.receivers.len()),
        }
    }
}

impl Worker {
    pub(super) fn receive(&mut self, player: PlayerId, channel: Channel, bytes: &[u8]) {
        let Some(member) = self.members.get_mut(&player).filter(|member| !member.is_muted()) else {
            return;
        };
        let Some(input) = Input::decode(channel, bytes) else {
            return self.mute(player, Dismissal::BadMessage);
        };
        let now = self.fan_out.now;
        let must_queue = member.admission.is_some()
            || member.source.must_wait(channel)
            || self.inbound.get(flow(player, channel)).is_some();
        if !must_queue
            && let Some(room) = self.rooms.get_mut(&member.room)
            && try_spend(&mut member.rate_limit, input.work(room, member.source.id), now)
        {
            let Worker { shared, fan_out, buffer, .. } = self;
            let outcome = match input {
                Input::Command(command) => return self.execute(player, command),
                Input::Message(message) => {
                    let relaying = Relaying { shared, fan_out, buffer, room };
                    relaying.relay((player, &mut member.source), channel, message)
                }
            };
            return outcome.unwrap_or_else(|cause| self.mute(player, cause));
        }
        // `Held` counts twice, to cover the allocator's overhead and the queue's spare capacity.
        let weight = 2 * size_of::<Held>() + bytes.len();
        let held = Held { channel, data: bytes.into(), since: now };
        self.inbound.update(flow(player, channel), |queue| queue.push(held, weight));
    }

    /// Passes on or carries out what had to wait, and returns the [`work`] that it was.
    pub(super) fn receive_held(&mut self, player: PlayerId, held: &Held) -> usize {
        let Worker { shared, fan_out, buffer, members, rooms, .. } = self;
        let member = members.get_mut(&player).expect("a member stays for their messages");
        let room = rooms.get_mut(&member.room).expect("a room stays while it has members");
        let input = Input::decode(held.channel, &held.data).expect("it was read once before");
        let work = input.work(room, member.source.id);
        match input {
            Input::Command(command) => self.execute(player, command),
            Input::Message(message) => {
                let relaying = Relaying { shared, fan_out, buffer, room };
                let outcome = relaying.relay((player, &mut member.source), held.channel, message);
                if let Err(cause) = outcome {
                    // What follows it would leave a gap.
                    self.discard_inbound(player);
                    self.mute(player, cause);
                }
            }
        }
        work
    }
}

/// The parts of a worker that one message needs.
struct Relaying<'a> {
    shared: &'a Shared,
    fan_out: &'a mut FanOut,
    buffer: &'a mut Vec<u8>,
    room: &'a mut Room,
}

impl Relaying<'_> {
    /// Passes on a member's message, unless the game's hook refuses it. Fails, with nothing sent, only
    /// if a reliable message is over the server's own size limit.
    #[inline]
    fn relay(
        self,
        (player, source): (PlayerId, &mut Source),
        channel: Channel,
        submission: Submission<'_>,
    ) -> Result<(), Dismissal> {
        let Relaying { shared, fan_out, buffer, room } = self;
        let (Submission { to, key, data }, from) = (submission, source.id);
        if let Some(hooks) = &shared.config.hooks
            && !hooks.vet_message(room.origin(player, from), channel, key, data)
        {
            return Ok(());
        }
        let mut superseding_key = Relayed { from, via: to.via(), key, data }.encode(buffer);
        if let (Channel::LATEST, Audience::To(To::Group(group))) = (channel, to)
            && let Some(route) = room.group_routes.get(from, group)
        {
            superseding_key = transport_key(route, false, key);
        }
        let message = Message::new(channel, buffer).key(superseding_key);
        let selection = room.selection(from, &submission);
        if !is_reliable(channel) {
            fan_out.send_unreliable(&room.receivers, selection, message);
        } else if buffer.len() > shared.limits.max_reliable {
            return Err(Dismissal::TooLarge);
        } else {
            let message = (message, Kind::Message { from });
            fan_out.send_reliable(&mut room.receivers, selection, message, Some(source));
        }
        Ok(())
    }
}
