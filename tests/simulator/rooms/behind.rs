//! Members on slow links: they delay nobody else, lose nothing, and catch up.

use std::time::Duration;

use drumfire::rooms::{Command, Owner, Request, RoomEvent, Scope, To};
use drumfire::{Channel, Config};
use drumfire_tests::scenarios::{config, ms};

use super::world::*;

/// The ages of the stamped messages and values that a player has had since they were last asked.
fn ages(world: &mut World, who: usize) -> Vec<Duration> {
    let age = |event| match event {
        RoomEvent::Message { data, .. } => Some(world.age(&data)),
        RoomEvent::Changed { value: Some(value), .. } if value.len() < 16_000 => {
            Some(world.age(&value))
        }
        _ => None,
    };
    let ages = world.players[who].events.iter().cloned().filter_map(age).collect();
    world.players[who].events.clear();
    ages
}

/// A host, a member on a clean link, and a newcomer who has begun to load 1 MB of state.
fn room_with_a_loader(link: &'static str) -> (World, [usize; 3]) {
    let mut world = World::roomy(Config::default());
    let request = Request::new("den").with_hold(60 * SECOND);
    let [host, clean] = world.party(&request);
    world.furnish(host, 62);
    world.link = link;
    let loader = world.start(&request, Config::default());
    world.link = LAN;
    world.until(|world| world.room(host).members().len() == 3);
    world.players.iter_mut().for_each(|player| player.events.clear());
    (world, [host, clean, loader])
}

fn to_newest(world: &World, from: usize) -> To {
    To::Member(world.room(from).members().last().unwrap().id())
}

#[test]
fn nothing_waits_for_a_receiver_that_it_is_not_for() {
    for channel in [Channel::ORDERED, Channel::RELIABLE, Channel::LATEST] {
        for parts in [1, 250] {
            let (mut world, [host, clean, loader]) = room_with_a_loader("rtt=40ms,rate=1Mbit");
            let to = to_newest(&world, host);
            (0..parts).for_each(|key| world.say_on(host, to, (channel, key), &[0; 8000]));
            // The host's own link needs this long for them.
            world.run(SECOND / 2);
            let mut delays = Vec::new();
            for _ in 0..100 {
                world.say_on(host, To::Others, (channel, 999), &world.stamp());
                world.send(host, &Command::set(Scope::Me, "clock", &world.stamp())).unwrap();
                world.step();
                delays.extend(ages(&mut world, clean));
            }
            assert!(delays.len() > 190 && delays.iter().all(|it| *it < ms(100)), "{delays:?}");
            world.leave(host);
            world.run(ms(100));
            assert_eq!(world.room(clean).host(), Some(world.id(clean)), "{channel:?}");

            world.until(|world| world.room(loader).host() == Some(world.id(clean)));
            let is_part = |it: &&_| matches!(it, RoomEvent::Message { data, .. } if data.len() > 8);
            assert_eq!(
                world.players[loader].events.iter().filter(is_part).count(),
                usize::from(parts)
            );
        }
    }
}

#[test]
fn what_was_confirmed_is_passed_on_when_its_sender_is_replaced_and_the_return_does_not_wait() {
    let (mut world, [host, clean, loader]) = room_with_a_loader("rtt=40ms,rate=1Mbit");
    let to = to_newest(&world, host);
    (0..20).for_each(|_| world.say(host, to, &[7; 8000]));
    (0..20).for_each(|_| world.say(host, To::Others, b"event"));
    world.until(|world| world.players[host].receipts == 40);
    world.crash(host);
    let began = world.rooms.sim.elapsed();
    world.join(&world.returning(host)).unwrap();
    assert!(world.rooms.sim.elapsed() - began < SECOND);
    world.run(15 * SECOND);
    let is_message = |event: &&RoomEvent| matches!(event, RoomEvent::Message { .. });
    let heard =
        [clean, loader].map(|who| world.players[who].events.iter().filter(is_message).count());
    assert_eq!(heard, [20, 40]);
}

#[test]
fn joiners_share_the_state_and_none_is_closed_however_little_memory_there_is() {
    let mut world = World::roomy(config(&[("limits.memory", "4MiB")]));
    let [host] = world.party(&Request::new("den"));
    // Small entries are the ones that each queue copies.
    (0..900).for_each(|key| _ = world.send(host, &Command::set(Scope::Room, key, &[0; 300])));
    world.forget();
    world.link = "rtt=40ms,rate=500kbit";
    let joiners = [(); 30].map(|()| world.start(&Request::new("den"), Config::default()));
    let began = world.rooms.sim.elapsed();
    for who in joiners {
        assert_eq!(world.outcome(who).map(|who| world.room(who).entries().count()), Ok(900));
    }
    assert!(world.rooms.sim.elapsed() - began < 7 * SECOND, "{:?}", world.rooms.sim.elapsed());
}

#[test]
fn a_joiner_amid_much_movement_takes_as_long_as_the_state_and_then_gets_fresh_messages() {
    let [(alone, _), (took, heard)] = [0, 10].map(|objects| {
        let mut world = World::roomy(Config::default());
        let movers: [usize; 16] = world.party(&Request::new("den"));
        world.furnish(movers[0], 62);
        world.link = "rtt=40ms,rate=700kbit";
        let (joiner, began) = (world.start(&Request::new("den"), Config::default()), world.stamp());
        world.until(|world| movers.iter().all(|who| world.room(*who).members().len() == 17));
        let (to, mut took, mut heard) = (to_newest(&world, movers[0]), None, Vec::new());
        for _ in 0..500 {
            for (who, key) in
                movers.into_iter().flat_map(|who| (0..objects).map(move |it| (who, it)))
            {
                world.say_on(who, to, (Channel::SEQUENCED, key), &world.stamp());
            }
            world.run(3 * STEP);
            took = took.or(world.room(joiner).me().map(|_| world.age(&began)));
            heard.extend(ages(&mut world, joiner));
        }
        (took.unwrap(), heard)
    });
    assert!(took < alone + SECOND, "{took:?} against {alone:?}");
    let oldest = heard.iter().max();
    assert!(heard.len() > 1000 && oldest < Some(&SECOND), "{} {oldest:?}", heard.len());
}

#[test]
fn clean_members_stay_current_while_slow_ones_skip_to_the_newest_values() {
    let mut world = World::new(LAN);
    let clean: [usize; 3] = world.party(&Request::new("den"));
    world.link = "rtt=40ms,down.rate=300kbit";
    let slow: [usize; 5] = world.party(&Request::new("den"));
    let (mut worst_clean, mut worst_slow) = (Duration::ZERO, Duration::ZERO);
    for tick in 0..1000u32 {
        for who in clean.into_iter().chain(slow) {
            let value = [&world.stamp()[..], &[0; 200]].concat();
            world.send(who, &Command::set(Scope::Me, tick % 4, &value)).unwrap();
        }
        world.step();
        worst_clean = ages(&mut world, clean[0]).into_iter().fold(worst_clean, Duration::max);
        worst_slow = ages(&mut world, slow[0]).into_iter().fold(worst_slow, Duration::max);
    }
    assert!(worst_clean < ms(100) && worst_slow < 3 * SECOND, "{worst_clean:?} {worst_slow:?}");
    world.run(3 * SECOND);
    let state = |who| world.room(who).entries().map(|(_, _, it)| it.version).collect::<Vec<_>>();
    assert!(slow.into_iter().all(|who| state(who) == state(clean[0]) && state(who).len() == 32));
}

#[test]
fn a_newcomer_gets_the_state_of_one_moment_though_it_changes_while_they_load() {
    let (mut world, [host, clean, loader]) = room_with_a_loader("rtt=40ms,rate=4Mbit");
    for key in (1000..1062).rev() {
        world.send(clean, &Command::remove(Scope::Room, key)).unwrap();
        world.send(host, &Command::set(Scope::Room, key + 500, b"later")).unwrap();
    }
    world.until(|world| world.room(loader).get(Owner::Room, 1500).is_some());
    let sizes = world.players[loader].events.iter().filter_map(|event| match event {
        RoomEvent::Changed { value, .. } => Some(value.as_ref().map(|value| value.len())),
        _ => None,
    });
    assert_eq!(sizes.take_while(|size| *size == Some(16_000)).count(), 62);
    world.run(SECOND);
    assert!(world.room(loader).entries().eq(world.room(host).entries()));
}

#[test]
fn no_message_on_any_channel_follows_its_senders_leaving() {
    let mut world = World::new("rtt=40ms,loss=20%,reorder=10%,rate=2Mbit");
    let [listener] = world.party(&Request::new("den"));
    world.link = LAN;
    for _ in 0..10 {
        let visitor = world.join(&Request::new("den")).unwrap();
        for (key, channel) in (0..40).zip([Channel::RELIABLE, Channel::LATEST].into_iter().cycle())
        {
            world.say_on(visitor, To::Others, (channel, key), &[0; 900]);
        }
        world.leave(visitor);
        world.until(|it| {
            it.players[listener].events.iter().any(|event| matches!(event, RoomEvent::Left { .. }))
        });
        let story = world.story(listener);
        assert!(story.len() == 42 && story[41].ends_with("left"), "{}", story.len());
    }
}

#[test]
fn a_reliable_latest_message_is_superseded_only_for_those_who_get_the_newer_one() {
    let mut world = World::new(LAN);
    let [sender, a, b] = world.party(&Request::new("den"));
    [1, 2].into_iter().for_each(|group| world.ask(a, Command::Subscribe(group)).unwrap());
    for (group, data) in [(1, b"one"), (2, b"two")] {
        world.say_on(sender, To::Group(group), (Channel::LATEST, 7), data);
    }
    for (who, data) in [(a, b"for a"), (b, b"for b")] {
        let (list, player) = ([world.id(who)], &mut world.players[sender]);
        let message = player.room.message_to_many(&list, Channel::LATEST, 7, data).unwrap();
        world.rooms.sim.client(player.client).send_message(message).unwrap();
    }
    assert_eq!(world.story(a), ["1 in 1: one", "1 in 2: two", "1: for a"]);
    assert_eq!(world.story(b), ["1: for b"]);
}
