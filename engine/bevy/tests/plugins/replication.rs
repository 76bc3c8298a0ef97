//! Worlds and events on bad links.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use drumfire::Config;

use crate::game::{Body, Game, Map, Moving, ORDERED, UNORDERED, UNRELIABLE, only};
use crate::rig::{CLEAN, LOSSY, Rig};

fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}

/// How many moves the client's stalest body is behind the server's.
fn lag(rig: &mut Rig, client: usize) -> u32 {
    let (truth, seen) = (rig.server.bodies(), rig.clients[client].bodies());
    let lags = seen.values().filter_map(|body| Some(truth.get(&body.id)?.moves - body.moves));
    lags.max().unwrap()
}

#[test]
fn a_thousand_moving_entities_converge_on_two_lossy_clients_with_events_both_ways() {
    const FRAMES: u32 = 200;
    let mut rig = Rig::new(1, Config::default());
    rig.server.insert_resource(Moving).spawn_bodies(0..1000);
    rig.join(LOSSY);
    rig.join(LOSSY);
    let mut worst_lag = 0;
    for frame in 0..FRAMES {
        // One body goes and another comes in each frame, so the reliable updates are busy too.
        let world = rig.server.world_mut();
        let gone = world.query::<(Entity, &Body)>().iter(world).find(|it| it.1.id == frame);
        world.despawn(gone.unwrap().0);
        rig.server.spawn_bodies(1000 + frame..1001 + frame);
        rig.server.tell::<ORDERED>(SendTargets::CLIENTS_ONLY, frame, 20);
        rig.server.tell::<UNORDERED>(SendTargets::CLIENTS_ONLY, frame, 20);
        rig.server.tell::<UNRELIABLE>(SendTargets::CLIENTS_ONLY, frame, 20);
        for (client, base) in rig.clients.iter_mut().zip([0, FRAMES]) {
            client.tell_server::<ORDERED>(base + frame, 20);
            client.tell_server::<UNORDERED>(base + frame, 20);
            client.tell_server::<UNRELIABLE>(base + frame, 20);
        }
        rig.frame();
        if frame >= FRAMES / 2 && frame % 10 == 0 {
            worst_lag = worst_lag.max(lag(&mut rig, 0)).max(lag(&mut rig, 1));
        }
    }
    assert!(!rig.has_converged(), "the link delays nothing");
    assert!(worst_lag <= 20, "a body was {worst_lag} frames behind");

    rig.server.world_mut().remove_resource::<Moving>();
    let stopped = rig.network.elapsed();
    rig.until(2, Rig::has_converged);
    println!(
        "at most {worst_lag} frames behind; equal after {:?}",
        rig.network.elapsed() - stopped
    );
    assert_eq!(rig.clients[1].bodies().len(), 1000);
    assert!(rig.counter("resends") > 0, "the link loses nothing");
    assert_eq!(rig.counter("fragments_sent"), 0, "mutations are cut to fit a datagram");

    rig.frames(40);
    let all: Vec<_> = (0..FRAMES).collect();
    for client in &rig.clients {
        assert_eq!(client.numbers(ORDERED), all);
        assert_eq!(sorted(client.numbers(UNORDERED)), all);
        assert!((160..200).contains(&client.numbers(UNRELIABLE).len()));
    }
    let (first, second): (Vec<_>, Vec<_>) =
        rig.server.numbers(ORDERED).into_iter().partition(|number| *number < FRAMES);
    assert_eq!((first, second), (all, (FRAMES..2 * FRAMES).collect()));
    assert_eq!(sorted(rig.server.numbers(UNORDERED)), (0..2 * FRAMES).collect::<Vec<_>>());
    assert!((320..400).contains(&rig.server.numbers(UNRELIABLE).len()));
}

#[test]
fn entities_take_turns_on_a_link_that_carries_a_fraction_of_them() {
    let mut rig = Rig::new(2, Config::default());
    rig.join("rtt=40ms,rate=1mbit");
    rig.server.insert_resource(Moving).spawn_bodies(0..1000);
    rig.frames(160);
    let lag = lag(&mut rig, 0);
    println!("at most {lag} frames behind");
    assert!(lag <= 40, "a body is {lag} frames behind");
    assert!(rig.counter("messages_superseded") > 1000, "the link carries all of them");
}

#[test]
fn statistics_follow_the_link_at_both_ends() {
    let mut rig = Rig::new(3, Config::default());
    let (client, link) = rig.join(CLEAN);
    let measure = |rig: &mut Rig| {
        for frame in 0..200 {
            rig.server.tell::<UNRELIABLE>(only(client), frame, 1000);
            rig.clients[0].tell_server::<UNRELIABLE>(frame, 500);
            rig.frame();
        }
        let server = rig.server.world().get::<ConnectedClientStats>(client).unwrap().0;
        [server, *rig.clients[0].world().resource::<ClientStats>()]
    };
    let [server, client] = measure(&mut rig);
    for (rate, expected) in [
        (server.sent_bps, 40_000.0),
        (client.received_bps, 40_000.0),
        (server.received_bps, 20_000.0),
        (client.sent_bps, 20_000.0),
    ] {
        assert!((rate / expected - 1.0).abs() < 0.05, "{server:?} {client:?}");
    }
    for stats in [server, client] {
        assert!((0.018..0.03).contains(&stats.rtt) && stats.packet_loss == 0.0, "{stats:?}");
    }
    link.set("rtt=200ms,loss=10%");
    for stats in measure(&mut rig) {
        assert!((0.18..0.25).contains(&stats.rtt), "{stats:?}");
        assert!((3.0..25.0).contains(&stats.packet_loss), "{stats:?}");
    }
}

#[test]
fn the_packet_size_follows_the_path() {
    let mut rig = Rig::new(4, Config::default());
    let (client, link) = rig.join(CLEAN);
    let size = |rig: &mut Rig| rig.server.world().get::<ConnectedClient>(client).unwrap().max_size;
    assert!((1100..1200).contains(&size(&mut rig)));
    rig.server.insert_resource(Moving).spawn_bodies(0..200);
    rig.until(5, |rig| size(rig) > 1400);

    link.set("rtt=20ms,mtu=800");
    rig.until(10, |rig| size(rig) < 800);
    rig.frames(40);
    let fragments = rig.counter("fragments_sent");
    rig.frames(20);
    assert_eq!(rig.counter("fragments_sent"), fragments);
    assert!(lag(&mut rig, 0) <= 5);
}

#[test]
fn large_messages_arrive_both_ways() {
    let mut rig = Rig::new(5, Config::default());
    let (client, _) = rig.join("rtt=20ms,loss=1%");
    rig.server.tell::<ORDERED>(only(client), 0, 6 << 20);
    rig.server.tell::<ORDERED>(only(client), 1, 0);
    rig.server.tell::<UNRELIABLE>(only(client), 2, 200_000);
    rig.clients[0].tell_server::<ORDERED>(3, 1_000_000);
    rig.clients[0].tell_server::<UNRELIABLE>(4, 200_000);
    rig.until(30, |rig| rig.clients[0].numbers(ORDERED).len() == 2);
    rig.frames(40);
    let (server, client) = (&rig.server.log().notes, &rig.clients[0].log().notes);
    assert_eq!(*client, [vec![(0, 6 << 20), (1, 0)], vec![], vec![(2, 200_000)]]);
    assert_eq!(*server, [vec![(3, 1_000_000)], vec![], vec![(4, 200_000)]]);
}

#[test]
fn components_too_large_for_an_unreliable_message_converge_without_piling_up() {
    let mut rig = Rig::new(6, Config::default());
    rig.join("rtt=40ms,loss=5%,rate=10mbit");
    rig.server.world_mut().spawn_batch([0, 1].map(|_| (Replicated, Map(String::new()))));
    let lengths = |app: &mut App| -> Vec<_> {
        app.world_mut().query::<&Map>().iter(app.world()).map(|map| map.0.len()).collect()
    };
    for frame in 1..=100 {
        let world = rig.server.world_mut();
        for mut map in world.query::<&mut Map>().iter_mut(world) {
            map.0 = "x".repeat(100_000 + frame);
        }
        rig.frame();
    }
    assert!(lengths(&mut rig.clients[0]).iter().all(|length| *length > 100_000));
    // All that the server wrote would take the link 16 s.
    rig.until(2, |rig| lengths(&mut rig.clients[0]) == [100_100; 2]);
}

#[test]
fn oversized_unreliable_events_all_arrive_on_a_link_with_room() {
    let mut rig = Rig::new(7, Config::default());
    let (client, _) = rig.join("rtt=80ms");
    for frame in 0..120 {
        rig.server.tell::<UNRELIABLE>(only(client), frame, 15_000);
        rig.frame();
    }
    rig.frames(20);
    let numbers = sorted(rig.clients[0].numbers(UNRELIABLE));
    assert!(numbers.ends_with(&(60..120).collect::<Vec<_>>()), "{numbers:?}");
}
