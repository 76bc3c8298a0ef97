//! Finding a room among many, and beside somebody who asks without pause.

use std::time::{Duration, Instant};

use drumfire::Config;
use drumfire::rooms::{Command, Query, Request, RoomEvent, To};
use drumfire_tests::scenarios::Steps;

use super::world::*;

/// Listed rooms with one member each, who is never polled. A tenth have each of ten maps.
fn add_rooms(world: &mut World, numbers: std::ops::Range<u32>) {
    let (path, count) = (world.rooms.sim.network.add_path(LAN), numbers.end as usize);
    for n in numbers {
        let request = Request::new(&n.to_string()).listed().with_property("map", &[(n % 10) as u8]);
        let request = request.with_property("number", &n.to_le_bytes());
        world.rooms.sim.add_client(path, &request.apply(Config::default()).unwrap());
        if n % 10 == 0 {
            world.step();
        }
    }
    world.run(SECOND);
    assert_eq!(world.rooms.relay.handle().rooms().len(), count);
}

/// The real time that the relay takes over whatever has been started, with nothing else going on.
fn relay_time(world: &mut World) -> Duration {
    let step = |_| {
        world.rooms.sim.run(STEP);
        let began = Instant::now();
        world.rooms.relay.step(&mut world.rooms.sim.server, Duration::ZERO).unwrap();
        began.elapsed()
    };
    (0..10).map(step).sum()
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2]
}

/// With `--nocapture`, this shows the figures in the manual.
#[test]
fn among_ten_thousand_rooms_each_is_listed_once_and_a_quick_join_finds_the_one_that_matches() {
    let mut world = World::new(LAN);
    let browser = world.join(&Request::lobby()).unwrap();
    for numbers in [0..1000, 1000..10_000] {
        add_rooms(&mut world, numbers.clone());
        let (map, mut names, mut cursor) =
            (Query::new().with_property("map", &[3]), Vec::new(), Some(0));
        while let Some(after) = cursor {
            let page = world.list(browser, map.clone().after(after));
            names.extend(page.rooms.iter().map(|room| room.name.parse::<u32>().unwrap()));
            cursor = page.next;
        }
        names.sort();
        assert!(names.into_iter().eq((3..numbers.end).step_by(10)));

        // Twenty at a time, or the figures would be those of a cache that the simulator has emptied.
        let page = median((0..11).map(|_| {
            (0..20)
                .for_each(|_| assert!(world.send(browser, &Command::List(map.clone())).is_some()));
            world.rooms.sim.flush_client(world.players[browser].client);
            let time = relay_time(&mut world);
            world.run(10 * STEP);
            time / 20
        }));
        let quick = median((0..11u32).map(|round| {
            let start = |n: u32| {
                let request = Request::quick().with_property("map", &[(n % 10) as u8]);
                let request = request.with_property("number", &n.to_le_bytes());
                (n, world.start(&request, Config::default()))
            };
            let started: Vec<_> = (20 * round..20 * (round + 1)).map(start).collect();
            let time = relay_time(&mut world);
            for (n, who) in started {
                world.outcome(who).unwrap();
                assert_eq!(world.room(who).name(), n.to_string());
            }
            time / 20
        }));
        println!("{} rooms: a page of 50 takes {page:?}, and a quick join {quick:?}", numbers.end);
    }
}

#[test]
fn a_client_that_lists_without_pause_is_slowed_and_delays_nobody() {
    let mut world = World::new("rtt=2ms,rate=1Gbit");
    add_rooms(&mut world, 0..200);
    let [asker, polite] = world.party(&Request::lobby());
    let [speaker, listener] = world.party(&Request::new("den"));
    let (mut refused, mut pages) = (false, 0);
    for _ in 0..200 {
        refused |= (0..10_000).any(|_| world.send(asker, &Command::List(Query::new())).is_none());
        world.say(speaker, To::Others, b"now");
        let began = world.rooms.sim.elapsed();
        assert_eq!(world.list(polite, Query::new()).rooms.len(), 50);
        let took = world.rooms.sim.elapsed() - began;
        assert!(
            took <= 3 * STEP && world.players[listener].events.drain(..).count() == 1,
            "{took:?}"
        );
        let events = world.players[asker].events.drain(..);
        pages += events.filter(|event| matches!(event, RoomEvent::Listed { .. })).count();
    }
    // A step of the relay has a slice of work, which is about thirty pages.
    assert!(refused && (200..200 * 3 * 40).contains(&pages), "{refused} {pages}");
    assert_eq!(world.players[asker].end, None);
}
