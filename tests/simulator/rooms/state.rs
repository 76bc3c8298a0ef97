//! Properties and retained messages: their order, and their limits.

use drumfire::rooms::{
    Command, Denial, Dismissal, Owner, RelayConfig, Request, RoomEvent, Scope, To,
};
use drumfire::{Channel, Config};
use drumfire_tests::scenarios::config;

use super::world::*;

#[test]
fn of_those_who_compare_and_set_at_once_one_wins() {
    let mut world = World::new(LAN);
    let party: [usize; 4] = world.party(&Request::new("den"));
    for version in [0, 1] {
        let grab = |who| Command::compare_and_set(Scope::Room, "flag", version, &[who as u8]);
        let numbers = party.map(|who| world.send(who, &grab(who)).unwrap());
        let answers = party.map(|who| world.answer(who, numbers[who]));
        assert_eq!(answers.iter().filter(|it| **it == Err(Denial::Conflict)).count(), 3);
        let winner = answers.iter().position(Result::is_ok).unwrap();
        for who in party {
            assert_eq!(*world.room(who).get(Owner::Room, "flag").unwrap().value, [winner as u8]);
        }
    }
}

/// Writes entries of 1,000 bytes' weight until one is denied, and returns how many were not.
fn fill(world: &mut World, who: usize, scope: Scope) -> usize {
    let write = |n| Command::set(scope, 1000 * who as u32 + n, &[0; 872]);
    let mut answers = (0..1000).map(|n| world.ask(who, write(n))).enumerate();
    let (count, answer) = answers.find(|(_, answer)| answer.is_err()).unwrap();
    assert_eq!(answer, Err(Denial::OverLimit));
    count
}

#[test]
fn state_is_charged_to_its_writer_and_its_room_and_a_small_owner_is_always_served() {
    let limits = |relay: &mut RelayConfig| {
        relay.state = 30_000;
        relay.member_state = 20_000;
    };
    let mut world = World::with(1, LAN, Config::default(), limits);
    let [a, b, c] = world.party(&Request::new("den").with_capacity(4));
    assert_eq!(fill(&mut world, a, Scope::Me), 20);
    assert_eq!(world.ask(a, Command::set(Scope::Room, 9, b"")), Err(Denial::OverLimit));
    assert_eq!(fill(&mut world, b, Scope::Room), 10);
    assert_eq!((fill(&mut world, c, Scope::Room), fill(&mut world, c, Scope::Me)), (0, 4));
    world.ask(a, Command::set(Scope::Me, 0, &[1; 872])).unwrap();
    world.ask(c, Command::remove(Scope::Room, 1000)).unwrap();
    world.leave(a);
    world.leave(b);
    world.run(SECOND);
    assert_eq!((world.room(c).entries().count(), fill(&mut world, c, Scope::Room)), (13, 16));
}

#[test]
fn all_rooms_together_keep_to_their_share_of_memory() {
    let roomy = |relay: &mut RelayConfig| {
        relay.state = 4 << 20;
        relay.member_state = 4 << 20;
    };
    let mut world = World::with(1, LAN, config(&[("limits.memory", "8MiB")]), roomy);
    let [hoarder, other] = ["den", "attic"].map(|name| world.join(&Request::new(name)).unwrap());
    let write = |n| Command::set(Scope::Room, n, &[0; 16_256]);
    assert_eq!((0..200).take_while(|n| world.ask(hoarder, write(*n)).is_ok()).count(), 128);
    // Each of the two rooms has 128 KiB as its fair share.
    assert_eq!(fill(&mut world, other, Scope::Room), 131);
    world.leave(hoarder);
    world.run(SECOND);
    world.ask(other, write(1000)).unwrap();
}

#[test]
fn a_flood_of_writes_is_slowed_and_keeps_its_order_and_a_newcomer_joins_it_without_a_gap() {
    let mut world = World::new("rtt=20ms,rate=10Mbit,loss=1%");
    let [writer, reader] = world.party(&Request::new("den"));
    for n in 0..1000u32 {
        world.send(writer, &Command::set(Scope::Room, n % 100, &[0; 2000])).unwrap();
        world.say(writer, To::Others, &n.to_le_bytes());
    }
    world.run(SECOND / 2);
    let late = world.join(&Request::new("den")).unwrap();
    world.run(10 * SECOND);
    for who in [reader, late] {
        let (mut versions, mut messages) = (Vec::new(), 0);
        for event in &world.players[who].events {
            match event {
                RoomEvent::Changed { version, .. } => versions.push(*version),
                RoomEvent::Message { data, .. } => {
                    assert_eq!(**data, (*versions.last().unwrap() as u32 - 1).to_le_bytes());
                    messages += 1;
                }
                _ => {}
            }
        }
        assert!(versions.iter().copied().eq(versions[0]..=1000), "{versions:?}");
        assert_eq!((versions[0] == 1, messages == 1000), (who == reader, who == reader));
        assert!(messages > 100 && world.room(who).entries().count() == 100);
    }
}

#[test]
fn a_command_of_a_later_version_is_denied_and_a_broken_or_unordered_one_closes_its_sender() {
    let mut world = World::new(LAN);
    let party: [usize; 3] = world.party(&Request::new("den"));
    let sent = [
        (Channel::ORDERED, &[8, 5, 99][..]),
        (Channel::ORDERED, &[8, 5, 1]),
        (Channel::RELIABLE, &[8, 5, 3, 0]),
    ];
    for (who, (channel, bytes)) in party.into_iter().zip(sent) {
        world.rooms.sim.client(world.players[who].client).send(channel, bytes).unwrap();
    }
    assert_eq!(world.answer(party[0], 5), Err(Denial::Unsupported));
    world.run(SECOND);
    let bad = Some(Some(Dismissal::BadMessage));
    assert_eq!(party.map(|who| world.players[who].end), [None, bad, bad]);
}

#[test]
fn anybody_can_update_what_somebody_else_has_written_whether_or_not_they_are_still_there() {
    for leaves in [true, false] {
        let mut world = World::new(LAN);
        let [a, b] = world.party(&Request::new("den"));
        let write_all = |world: &mut World, who, keys: std::ops::Range<u32>| {
            keys.for_each(|key| {
                _ = world.send(who, &Command::set(Scope::Room, key, &[who as u8; 16]))
            });
            world.run(SECOND);
        };
        write_all(&mut world, a, 0..1500);
        write_all(&mut world, b, 1500..3000);
        if leaves {
            world.leave(a);
        }
        write_all(&mut world, b, 0..1500);
        let updated = world.room(b).entries().filter(|(_, _, entry)| entry.by == world.id(b));
        assert_eq!(updated.count(), 3000);
    }
}
