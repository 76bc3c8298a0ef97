//! Who gets a slot, and what gives way, when the relay is at a limit.

use std::time::Duration;

use drumfire::rooms::{Command, Dismissal, Request, Scope};
use drumfire::{Config, Reason, Refusal};
use drumfire_tests::scenarios::config;

use super::world::*;

const HOLD: Duration = Duration::from_secs(200);

/// Leaves a room with 240 kB of state and nobody connected, and returns who was in it.
fn abandon(world: &mut World, request: &Request) -> usize {
    let who = world.join(request).unwrap();
    world.furnish(who, 15);
    world.crash(who);
    who
}

fn names(world: &World) -> Vec<String> {
    world.rooms.relay.handle().rooms().into_iter().map(|room| room.name).collect()
}

#[test]
fn for_state_lingering_rooms_give_way_first_and_held_slots_last() {
    let mut world = World::with(1, LAN, config(&[("limits.memory", "4MiB")]), |relay| {
        relay.member_state = relay.state;
    });
    let live = world.join(&Request::new("live")).unwrap();
    world.furnish(live, 1);
    abandon(&mut world, &Request::new("a held").with_hold(HOLD));
    (0..3).for_each(|n| _ = abandon(&mut world, &Request::new(&n.to_string()).with_linger(HOLD)));
    world.run(12 * SECOND);
    let mut counts = Vec::new();
    for key in 0..60 {
        world.ask(live, Command::set(Scope::Room, key, &[0; 16_000])).unwrap();
        let names = names(&world);
        assert!(names.len() == 1 || names.contains(&"a held".into()), "{names:?}");
        counts.push(names.len());
    }
    counts.dedup();
    assert_eq!(counts, [5, 4, 3, 2, 1]);
}

#[test]
fn for_a_new_room_too_a_held_slot_goes_last() {
    let mut world = World::with(1, LAN, Config::default(), |relay| relay.max_rooms = 2);
    abandon(&mut world, &Request::new("lingering").with_linger(HOLD));
    let held = abandon(&mut world, &Request::new("held").with_hold(HOLD));
    world.run(12 * SECOND);
    world.join(&Request::new("new")).unwrap();
    world.join(&world.returning(held)).unwrap();
}

#[test]
fn a_held_slot_is_its_members_on_a_full_server_whether_or_not_they_are_missed_yet() {
    for absence in [Duration::ZERO, 12 * SECOND] {
        let mut world = World::with(1, LAN, config(&[("limits.max_players", "3")]), |_| {});
        let den = Request::new("den").with_hold(HOLD);
        let [by_secret, by_account, other] =
            [1, 2, 3].map(|it| world.join_as(it, None, &den).unwrap());
        [by_secret, by_account].into_iter().for_each(|who| world.crash(who));
        world.run(absence);
        assert_eq!(world.refusal(&Request::new("attic")), Some(Reason::Refused(Refusal::Full)));
        let secret = world.returning(by_secret);
        for (account, request) in [(1, &secret), (2, &den)] {
            let back = world.join_as(account, None, request).unwrap();
            assert_eq!(world.id(back).to_bits(), account as u32);
        }
        assert_eq!(world.refusal(&den), Some(Reason::Refused(Refusal::Full)));
        world.leave(other);
        world.run(SECOND);
        assert_eq!(world.refusal(&den), None);
    }
}

#[test]
fn a_ticket_that_finds_the_server_full_is_not_spent() {
    let mut world = World::with(1, LAN, config(&[("limits.max_players", "1")]), |_| {});
    let ([first], ticket) = (world.party(&Request::new("den")), world.ticket(7, None));
    let refused = world.start(&Request::new("den"), ticket.clone());
    world.until(|world| world.players[refused].end.is_some());
    world.leave(first);
    world.run(SECOND);
    let again = world.start(&Request::new("den"), ticket);
    world.outcome(again).unwrap();
}

#[test]
fn a_draining_relay_refuses_only_new_rooms() {
    let mut world = World::new(LAN);
    let alone = abandon(&mut world, &Request::new("den").with_hold(HOLD));
    world.run(12 * SECOND);
    world.rooms.sim.server.drain();
    for request in [Request::new("attic"), Request::quick(), Request::private(), Request::lobby()] {
        assert_eq!(world.refusal(&request), Some(Reason::Refused(Refusal::Draining)));
    }
    let back = world.join(&world.returning(alone)).unwrap();
    assert_eq!(world.room(back).entries().count(), 15);
    let friend = world.join(&Request::new("den")).unwrap();
    world.run(SECOND);
    for who in [back, friend] {
        assert!(format!("{:?}", world.players[who].events).contains("Draining"));
    }
}

#[test]
fn quick_join_seats_people_only_where_a_game_is_waiting() {
    type Absence = fn(&mut World, usize);
    let absences: [(Absence, u32); 5] = [
        (World::crash, 1),
        (World::crash, 3),
        (World::crash, 15),
        (World::leave, 1),
        (|world, who| world.players[who].is_frozen = true, 40),
    ];
    for (go, seconds) in absences {
        let mut world = World::new(LAN);
        let duel = Request::quick().with_capacity(2).with_hold(HOLD).with_linger(HOLD);
        let [first] = world.party(&duel);
        go(&mut world, first);
        world.run(seconds * SECOND);
        let [a, b] = world.party(&duel);
        assert_eq!(world.room(a).name(), world.room(b).name(), "{seconds}");
        assert_ne!(world.room(a).name(), world.room(first).name(), "{seconds}");
    }
}

#[test]
fn a_join_that_is_cancelled_at_any_moment_blocks_no_slot() {
    for millis in 0..40 {
        let mut world = World::new("rtt=10ms");
        let pair = Request::new("den").with_capacity(2);
        world.join(&pair).unwrap();
        let quitter = world.start(&pair, Config::default());
        // The relay does not run meanwhile, so it finds the join and the cancel in one frame.
        world.rooms.sim.run(Duration::from_millis(millis));
        world.leave(quitter);
        world.rooms.sim.run(Duration::from_millis(millis % 2 * 20));
        world.run(3 * STEP);
        assert_ne!(world.join(&pair), Err(Dismissal::RoomFull), "after {millis} ms");
    }
}

#[test]
fn a_return_that_is_cancelled_before_its_welcome_leaves_the_slot_held() {
    for steps in 0..14 {
        let mut world = World::new("rtt=20ms");
        let [lost, _] = world.party(&Request::new("den").with_hold(HOLD));
        world.furnish(lost, 3);
        world.crash(lost);
        let back = world.returning(lost);
        let quitter = world.start(&back, Config::default());
        world.run(steps * STEP);
        if world.room(quitter).me().is_none() {
            world.leave(quitter);
            world.run(SECOND);
            assert!(world.join(&back).is_ok(), "after {steps} steps");
        }
    }
}

#[test]
fn one_slot_admits_one_player_however_many_claim_it_at_once() {
    for (hold, by_secret) in [(HOLD, false), (HOLD, true), (Duration::ZERO, true)] {
        let mut world = World::with(1, LAN, config(&[("limits.max_players", "2")]), |_| {});
        let den = Request::new("den").with_hold(hold);
        let [first, other] = [1, 2].map(|account| world.join_as(account, None, &den).unwrap());
        world.crash(first);
        let secret = world.returning(first);
        let request = if by_secret { &secret } else { &den };
        world.run(if by_secret { STEP } else { 12 * SECOND });
        let claimants = [(); 6].map(|()| world.start(request, world.ticket(1, None)));
        world.run(15 * SECOND);
        assert_eq!(claimants.iter().filter(|who| world.players[**who].is_running()).count(), 1);
        assert_eq!(world.room(other).members().len(), 2);
    }
}

#[test]
fn rooms_that_fill_the_servers_state_take_nothing_from_small_ones() {
    let mut world = World::with(1, LAN, config(&[("limits.memory", "16MiB")]), |_| {});
    let [live] = world.party(&Request::new("live"));
    world.furnish(live, 1);
    let [held] = world.party(&Request::new("held").with_hold(HOLD));
    world.furnish(held, 1);
    world.crash(held);
    world.run(12 * SECOND);
    let fill = |name: u8| {
        let who = world.join(&Request::new(&name.to_string())).unwrap();
        let write =
            |key: &u32| world.ask(who, Command::set(Scope::Host, *key, &[0; 16_000])).is_ok();
        (0..60).filter(write).count()
    };
    let written: Vec<_> = (0..6).map(fill).collect();
    assert!(written[0] == 60 && written[5] < 10, "{written:?}");
    world.ask(live, Command::set(Scope::Room, "turn", b"1")).unwrap();
    world.join(&world.returning(held)).unwrap();
}

#[test]
fn guests_who_fill_a_rooms_state_leave_the_host_a_share() {
    let mut world = World::roomy(Config::default());
    let [host, guest] = world.party(&Request::new("den"));
    world.furnish(guest, 65);
    let write = |key: &u32| world.ask(host, Command::set(Scope::Host, *key, &[0; 16_000])).is_ok();
    assert_eq!((0..20).filter(write).count(), 16);
}
