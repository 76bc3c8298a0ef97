//! The host's powers, the ways of sending, and the hooks of a game that embeds the relay.

use std::sync::{Arc, Mutex};

use drumfire::rooms::{
    Command, Denial, Dismissal, MemberId, Origin, RelayHooks, Request, Scope, To,
};
use drumfire::{Channel, Config, Join};

use super::world::*;

#[test]
fn a_ban_falls_on_the_account_or_else_the_address_and_a_kick_on_neither() {
    let mut world = World::new(LAN);
    let den = Request::new("den");
    let [host, guest] = world.party(&den);
    let [kicked, banned] = [1, 2].map(|account| world.join_as(account, None, &den).unwrap());
    world.forget();
    assert_eq!(world.ask(host, Command::Kick(world.id(host))), Err(Denial::NoSuchMember));
    world.ask(host, Command::Kick(world.id(kicked))).unwrap();
    world.ask(host, Command::Ban(world.id(banned))).unwrap();
    world.ask(host, Command::Ban(world.id(guest))).unwrap();
    assert_eq!(world.story(host), ["3 was kicked", "4 was banned", "2 was banned"]);
    assert_eq!(world.players[banned].end, Some(Some(Dismissal::Banned)));
    world.join_as(1, None, &den).unwrap();
    assert_eq!(world.join_as(2, None, &den), Err(Dismissal::Banned));
    world.join_as(2, None, &Request::new("attic")).unwrap();

    let mut address = world.rooms.sim.address(world.players[guest].client);
    address.set_port(1);
    let again = world.start(&den, Config::default());
    world.rooms.sim.move_client(world.players[again].client, address);
    assert_eq!(world.outcome(again), Err(Dismissal::Banned));
    world.join(&den).unwrap();
}

#[test]
fn a_host_cannot_keep_out_those_whose_tickets_name_the_room_unless_the_server_says_so() {
    for allowed in [false, true] {
        let mut world =
            World::with(1, LAN, Config::default(), |relay| relay.host_over_tickets = allowed);
        let join =
            |world: &mut World, account| world.join_as(account, Some("match"), &Request::new(""));
        let [host, rival] = [1, 2].map(|account| join(&mut world, account).unwrap());
        world.ask(host, Command::Lock(true)).unwrap();
        let kick = world.ask(host, Command::Kick(world.id(rival)));
        assert_eq!(kick.err(), (!allowed).then_some(Denial::Forbidden));
        assert_eq!(join(&mut world, 3).err(), allowed.then_some(Dismissal::RoomLocked));
    }
}

#[test]
fn the_powers_and_messages_for_the_host_follow_a_hand_over() {
    let mut world = World::new(LAN);
    let [first, second, third] = world.party(&Request::new("den"));
    assert_eq!(
        world.ask(first, Command::HandOver(MemberId::from_bits(9))),
        Err(Denial::NoSuchMember)
    );
    world.say(second, To::Host, b"before");
    world.run(SECOND);
    world.ask(first, Command::HandOver(world.id(third))).unwrap();
    world.say(second, To::Host, b"after");
    assert_eq!(world.ask(first, Command::Lock(true)), Err(Denial::NotHost));
    assert_eq!(world.story(first), ["2: before", "host 3"]);
    world.leave(second);
    assert_eq!(world.story(third), ["host 3", "2: after", "2 left"]);
}

#[test]
fn lists_and_groups_reach_just_their_members() {
    let mut world = World::new(LAN);
    let [sender, a, b, c] = world.party(&Request::new("den"));
    for (who, group) in [(sender, 200), (a, 200), (a, 8), (b, 8), (c, 200)] {
        world.ask(who, Command::Subscribe(group)).unwrap();
    }
    world.ask(c, Command::Unsubscribe(200)).unwrap();
    world.say(sender, To::Group(200), b"far");
    world.say(sender, To::Group(8), b"near");
    let list = [world.id(c), MemberId::from_bits(99), world.id(b), world.id(c)];
    let player = &mut world.players[sender];
    let message = player.room.message_to_many(&list, Channel::ORDERED, 0, b"psst").unwrap();
    world.rooms.sim.client(player.client).send_message(message).unwrap();
    assert_eq!(world.story(a), ["1 in 200: far", "1 in 8: near"]);
    assert_eq!(world.story(b), ["1 in 8: near", "1: psst"]);
    assert_eq!(world.story(c), ["1: psst"]);
    assert_eq!(world.story(sender), [""; 0]);
}

#[derive(Default)]
struct Censor(Mutex<Vec<String>>);

impl RelayHooks for Censor {
    fn vet_join(&self, _: &Join, room: Option<&str>, profile: &[u8]) -> Result<(), String> {
        if profile == b"rude" { Err(format!("not in {}", room.unwrap())) } else { Ok(()) }
    }

    fn vet_message(&self, from: Origin<'_>, _: Channel, _: u16, data: &[u8]) -> bool {
        self.0.lock().unwrap().push(format!("{} {} {}", from.room, from.member.id(), data.len()));
        !data.starts_with(b"rude")
    }

    fn vet_command(&self, _: Origin<'_>, command: &Command) -> bool {
        !matches!(command, Command::Write { value: Some(value), .. } if *value == "rude")
    }
}

#[test]
fn hooks_vet_joins_and_see_or_refuse_each_message_and_command_once() {
    let censor = Arc::new(Censor::default());
    let mut world =
        World::with(1, LAN, Config::default(), |relay| relay.hooks = Some(censor.clone()));
    let pair = Request::new("den").with_capacity(2);
    assert_eq!(world.join(&pair.clone().with_profile(b"rude")), Err(Dismissal::Refused));
    assert!(format!("{:?}", world.players[0].events).contains("not in den"));
    assert_eq!(world.rooms.relay.handle().rooms(), []);

    let [first, second] = world.party(&pair);
    // The large one is over the sender's share of a turn, so it and the last wait for a turn.
    for data in [&b"rude"[..], &b"rude".repeat(5000), b"hi"] {
        world.say(first, To::Others, data);
    }
    assert_eq!(world.ask(first, Command::set(Scope::Me, 1, b"rude")), Err(Denial::Forbidden));
    assert_eq!(world.story(second), ["1: hi"]);
    assert_eq!(*censor.0.lock().unwrap(), ["den 1 4", "den 1 20000", "den 1 2"]);
}
