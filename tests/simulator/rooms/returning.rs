//! Held slots, ghosts, and rooms that outlive their members.

use drumfire::Config;
use drumfire::rooms::{Command, Dismissal, Request, RoomEvent, Scope, To};

use super::world::*;

#[test]
fn a_join_replaces_its_accounts_ghost_in_a_full_locked_room_within_two_seconds() {
    let pair = Request::new("den").with_capacity(2);
    for (request, story) in [
        (pair.clone(), ["2 lost their connection", "3 joined"]),
        (Request::quick().with_capacity(2), ["2 lost their connection", "3 joined"]),
        (pair.with_hold(60 * SECOND), ["2 away", "2 back"]),
    ] {
        let mut world = World::new("rtt=100ms");
        let [host, ghost] = [1, 2].map(|account| world.join_as(account, None, &request).unwrap());
        world.ask(host, Command::Lock(true)).unwrap();
        world.forget();
        world.crash(ghost);
        let began = world.rooms.sim.elapsed();
        world.join_as(2, None, &request).unwrap();
        let took = world.rooms.sim.elapsed() - began;
        assert!(took < 2 * SECOND, "{took:?}");
        assert_eq!(world.story(host), story);
    }
}

#[test]
fn a_member_who_answers_or_a_relay_that_is_told_not_to_is_not_replaced() {
    for replaces in [true, false] {
        let link = "rtt=100ms,loss=10%";
        let mut world =
            World::with(1, link, Config::default(), |relay| relay.replace_silent = replaces);
        let request = Request::new("den").with_capacity(2);
        let twins = [(); 2].map(|()| world.join_as(7, None, &request).unwrap());
        if !replaces {
            world.crash(twins[1]);
        }
        assert_eq!(world.join_as(7, None, &request), Err(Dismissal::RoomFull));
        assert_eq!(world.story(twins[0]), ["I am 1, host 1", "2 joined"]);
    }
}

#[test]
fn a_secret_takes_over_at_once_after_all_that_the_old_connection_sent() {
    let mut world = World::new("rtt=20ms,rate=20Mbit");
    let [old, _, _, reader] = world.party(&Request::new("den").with_hold(60 * SECOND));
    world.rooms.sim.freeze(world.players[reader].client, true);
    (0..20).for_each(|_| world.say(old, To::Member(world.id(reader)), &[b'a'; 10_000]));
    world.run(SECOND);
    let new = world.start(&world.returning(old), Config::default());
    world.until(|world| world.players[old].end.is_some());
    world.say(new, To::Others, b"early");
    world.rooms.sim.freeze(world.players[reader].client, false);
    world.outcome(new).unwrap();
    assert_eq!(world.players[old].end, Some(Some(Dismissal::Replaced)));
    assert_eq!(world.story(reader)[20..], ["1 away", "1 back", "1: early"]);
}

#[test]
fn a_slot_is_held_for_its_time_and_only_for_those_who_were_lost() {
    let mut world = World::with(1, LAN, Config::default(), |relay| relay.max_hold = 5 * SECOND);
    let [first, lost, quitter] = world.party(&Request::new("den").with_hold(3600 * SECOND));
    world.ask(lost, Command::set(Scope::Me, "hp", b"3")).unwrap();
    world.crash(lost);
    world.leave(quitter);
    world.until(|world| world.room(first).is_away(world.id(lost)));
    let late = world.join(&Request::new("den")).unwrap();
    assert_eq!(world.story(late), ["I am 4, host 1", "1 joined", "2 joined", "2 away", "2.hp=3"]);
    world.run(2 * SECOND);
    assert_eq!(world.story(first), ["2.hp=3", "3 left", "2 away", "4 joined"]);
    world.run(SECOND);
    assert_eq!(world.story(first), ["2 lost their connection"]);
    assert_eq!(world.room(late).entries().count(), 0);
    let secret = world.room(lost).secret().unwrap();
    assert_eq!(world.join(&Request::returning(secret)), Err(Dismissal::PlaceGone));
}

#[test]
fn an_account_returns_to_its_held_slot_and_another_cannot_use_its_secret() {
    let mut world = World::new(LAN);
    let request = Request::new("den").with_hold(60 * SECOND);
    let [lost, other] = [1, 2].map(|account| world.join_as(account, None, &request).unwrap());
    world.crash(lost);
    world.until(|world| {
        matches!(world.players[other].events.last(), Some(RoomEvent::HostChanged { .. }))
    });
    let stolen = world.returning(lost);
    assert_eq!(world.join_as(3, None, &stolen), Err(Dismissal::PlaceGone));
    let back = world.join_as(1, None, &request).unwrap();
    assert_eq!(world.story(back), ["I am 1, host 1", "2 joined"]);
}

#[test]
fn a_room_outlives_its_last_member_for_its_time_but_shuts_out_no_new_room() {
    let mut world = World::with(1, LAN, Config::default(), |relay| relay.max_rooms = 1);
    let lingering = Request::new("den").with_linger(5 * SECOND);
    let [first] = world.party(&lingering);
    world.ask(first, Command::set(Scope::Room, 1, b"wall")).unwrap();
    world.ask(first, Command::Lock(true)).unwrap();
    world.leave(first);
    world.run(4 * SECOND);
    let second = world.join(&Request::existing("den")).unwrap();
    assert_eq!(world.story(second), ["I am 2, host 2", "room#1=wall"]);
    assert_eq!(world.join(&Request::new("attic")), Err(Dismissal::TooManyRooms));
    world.leave(second);
    world.run(6 * SECOND);
    assert_eq!(world.join(&Request::existing("den")), Err(Dismissal::NoSuchRoom));

    let [third] = world.party(&lingering);
    world.leave(third);
    world.run(SECOND);
    world.join(&Request::new("attic")).unwrap();
    world.run(6 * SECOND);
    assert_eq!(world.rooms.relay.handle().rooms()[0].name, "attic");
}
