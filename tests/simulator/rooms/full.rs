//! Full backlogs: who waits, who is closed, and who is not harmed.

use std::time::Duration;

use drumfire::rooms::{Dismissal, Request, RoomEvent, To};
use drumfire::simulator::relay_bytes;
use drumfire::{Channel, Config};
use drumfire_tests::scenarios::ms;

use super::world::*;

const BACKLOG: usize = 1 << 20;
const PART: [u8; 16_000] = [0; 16_000];
const BULK: (Channel, u16) = (Channel::RELIABLE, 0);
/// It needs well over a minute for a full backlog.
const THIN: &str = "rtt=40ms,rate=64kbit";

fn world(link: &'static str) -> World {
    let config = Config::default().with("limits.receive_window", "256KiB").unwrap();
    World::with(1, link, config, |relay| relay.backlog = BACKLOG)
}

fn den() -> Request {
    Request::new("den").with_hold(60 * SECOND)
}

/// The greatest age of the stamps that a player has had since they were last asked.
fn worst_age(world: &mut World, who: usize) -> Duration {
    let events = std::mem::take(&mut world.players[who].events);
    let ages = events.into_iter().filter_map(|event| match event {
        RoomEvent::Message { data, .. } if data.len() == 8 => Some(world.age(&data)),
        _ => None,
    });
    ages.max().unwrap_or_default()
}

#[test]
fn a_sender_who_waits_on_one_channel_goes_on_with_the_others() {
    let mut world = world(LAN);
    let [host, clean] = world.party(&den());
    world.link = "rtt=40ms,rate=1Mbit";
    let [slow] = world.party(&den());
    let (to_slow, mut worst) = (To::Member(world.id(slow)), Duration::ZERO);
    for _ in 0..1000 {
        world.try_say(host, to_slow, BULK, &PART);
        world.say(host, To::Member(world.id(clean)), &world.stamp());
        world.step();
        worst = worst.max(worst_age(&mut world, clean));
    }
    assert!(!world.try_say(host, to_slow, BULK, &PART), "the host was never slowed");
    assert!(worst > Duration::ZERO && worst < ms(100), "{worst:?}");
    assert_eq!(world.players[slow].end, None);
}

#[test]
fn a_guest_cannot_remove_a_slow_member_by_filling_their_backlog_but_the_host_need_not_wait() {
    for is_host in [false, true] {
        let mut world = world(LAN);
        let [host, guest] = world.party(&den());
        world.link = THIN;
        let [slow] = world.party(&den());
        let (sender, to_slow) = (if is_host { host } else { guest }, To::Member(world.id(slow)));
        for _ in 0..3000 {
            world.try_say(sender, to_slow, BULK, &PART);
            world.try_say(sender, To::Others, BULK, b"event");
            world.step();
        }
        assert_eq!(world.players[slow].end, is_host.then_some(Some(Dismissal::TooSlow)));
    }
}

#[test]
fn a_lost_member_keeps_their_slot_though_their_backlog_has_filled() {
    let config = Config::default().with("connection.timeout", "30s").unwrap();
    let mut world = World::with(1, LAN, config, |relay| relay.backlog = BACKLOG);
    let [host, clean, lost] = world.party(&den());
    world.crash(lost);
    for _ in 0..1500 {
        world.try_say(host, To::Others, BULK, &PART[..4000]);
        world.step();
    }
    assert_eq!(world.story(clean).iter().filter(|line| *line == "3 away").count(), 1);
    let back = world.join(&world.returning(lost)).unwrap();
    assert_eq!(world.id(back), world.id(lost));
}

#[test]
fn joining_again_and_again_does_not_get_past_a_backlogs_limit() {
    let mut world = world(THIN);
    let [slow] = world.party(&den());
    world.link = LAN;
    let to_slow = To::Member(world.id(slow));
    for _ in 0..30 {
        let visitor = world.start(&den(), world.ticket(9, None));
        world.run(ms(100));
        (0..12).for_each(|_| _ = world.try_say(visitor, to_slow, BULK, &PART));
        world.run(ms(100));
        world.leave(visitor);
        world.run(ms(100));
    }
    let held = relay_bytes(&world.rooms.sim.server.monitor());
    assert!(held > BACKLOG && held < 2 * BACKLOG, "{held}");
    assert_eq!(world.players[slow].end, None);
}

#[test]
fn a_departure_does_not_wait_for_what_others_have_sent_since() {
    let mut world = World::new(LAN);
    let [host, passer] = world.party(&den());
    world.link = "rtt=40ms,rate=1Mbit";
    let [slow] = world.party(&den());
    world.say_on(passer, To::Others, BULK, b"hello");
    world.run(SECOND);
    (0..250).for_each(|_| world.say_on(host, To::Member(world.id(slow)), BULK, &PART));
    world.run(2 * SECOND);
    world.leave(passer);
    world.run(2 * SECOND);
    assert_eq!(world.room(slow).members().len(), 2);
}
