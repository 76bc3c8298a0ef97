//! Kicks, departures, stops and restarts.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use drumfire::{Config, Reason};
use drumfire_bevy::{ClientLeft, Disconnected, DrumfireClient, DrumfireServer, Player, code};

use crate::game::{Game, Moving, ORDERED, closed_here, closed_there, only};
use crate::rig::{ADDRESS, CLEAN, LOSSY, Rig, bind, connect};

/// Replicon then holds events back for up to 20 frames.
fn tick_seldom(rig: &mut Rig) {
    rig.server.insert_resource(Time::<Fixed>::from_hz(2.0));
    rig.frames(3);
}

/// More than the engine queues on a channel.
fn tell_too_much(rig: &mut Rig, client: Entity) -> Vec<u32> {
    (0..6).inspect(|number| rig.server.tell::<ORDERED>(only(client), *number, 1 << 20)).collect()
}

#[test]
fn a_disconnect_request_first_delivers_all_that_was_sent() {
    let mut rig = Rig::new(1, Config::default());
    let (client, _) = rig.join("rtt=20ms,loss=1%");
    tick_seldom(&mut rig);
    let sent = tell_too_much(&mut rig, client);
    rig.server.world_mut().write_message(DisconnectRequest { client });
    assert_eq!(closed_here(&rig.departure()), Some(code::REQUESTED));
    assert!(rig.server.world().get_entity(client).is_err() && rig.server().backlog() > 0);
    assert_eq!(closed_there(&rig.ending(0)), Some(code::REQUESTED));
    assert_eq!(rig.clients[0].numbers(ORDERED), sent);
    assert!(!rig.clients[0].log().disconnected[0].data_left);
    assert_eq!(rig.server.log().left.len(), 1);
}

#[test]
fn a_kick_carries_its_reason_and_the_client_is_heard_no_more() {
    let mut rig = Rig::new(2, Config::default());
    let (client, _) = rig.join(LOSSY);
    let (other, _) = rig.join(LOSSY);
    tick_seldom(&mut rig);
    rig.server().disconnect(client, 9, "cheating");
    rig.clients[0].tell_server::<ORDERED>(0, 0);
    assert_eq!(rig.ending(0), Reason::ClosedByPeer { code: 9, text: "cheating".into() });
    assert_eq!(rig.server.log().left, [Reason::Closed { code: 9, text: "cheating".into() }]);
    assert_eq!((rig.authorized(), rig.server.numbers(ORDERED)), (vec![other], vec![]));
}

#[test]
fn a_kick_does_not_wait_for_ever_for_a_tick_or_a_backlog() {
    let mut rig = Rig::new(3, Config::default());
    let (client, _) = rig.join("rtt=20ms,rate=100kbit");
    tell_too_much(&mut rig, client);
    rig.frame();
    rig.server.world_mut().resource_mut::<Time<Virtual>>().pause();
    rig.server().disconnect(client, 9, "");
    rig.until(2, |rig| rig.authorized().is_empty());
    assert_eq!(closed_there(&rig.ending(0)), Some(9));
    assert!(rig.clients[0].log().disconnected[0].data_left);
    assert_eq!(rig.server().backlog(), 0);
}

#[test]
fn despawning_a_client_disconnects_it() {
    let mut rig = Rig::new(4, Config::default());
    let (client, _) = rig.join(CLEAN);
    rig.clients[0].tell_server::<ORDERED>(0, 0);
    rig.frame();
    rig.server.world_mut().despawn(client);
    assert_eq!(closed_there(&rig.ending(0)), Some(code::REQUESTED));
    assert_eq!((rig.server.log().left.len(), rig.server.numbers(ORDERED)), (0, vec![]));
}

#[test]
fn a_leaving_client_delivers_all_its_messages_and_then_its_reason() {
    let mut rig = Rig::new(5, Config::default());
    rig.join("rtt=20ms,loss=1%");
    rig.server.add_observer(
        |left: On<ClientLeft>, players: Query<&Player>, log: Res<crate::game::Log>| {
            assert!(players.contains(left.entity));
            assert_eq!(log.notes[ORDERED].len(), 3006);
        },
    );
    for number in 0..3006 {
        rig.clients[0].tell_server::<ORDERED>(number, if number < 6 { 1_000_000 } else { 0 });
    }
    rig.client(0).disconnect(4, "bedtime");
    assert_eq!(rig.departure(), Reason::ClosedByPeer { code: 4, text: "bedtime".into() });
    assert_eq!(rig.server.numbers(ORDERED), (0..3006).collect::<Vec<_>>());
    assert_eq!(rig.ending(0), Reason::Closed { code: 4, text: "bedtime".into() });
    assert_eq!(rig.authorized(), []);
}

#[test]
fn an_outage_times_both_ends_out_and_an_observer_connects_again() {
    let mut rig = Rig::new(6, Config::default());
    rig.server.spawn_bodies(0..10);
    let (_, link) = rig.join(CLEAN);
    rig.clients[0].add_observer(
        |_: On<Disconnected>, channels: Res<RepliconChannels>, mut commands: Commands| {
            commands.insert_resource(
                DrumfireClient::connect(ADDRESS, Config::default(), &channels).unwrap(),
            );
        },
    );
    link.set("loss=100%");
    assert_eq!(rig.departure(), Reason::TimedOut);
    rig.until(2, |rig| !rig.clients[0].log().disconnected.is_empty());
    assert_eq!(rig.clients[0].log().disconnected[0].reason, Reason::TimedOut);
    link.set(CLEAN);
    rig.until(5, Rig::has_converged);
}

#[test]
fn a_server_stops_after_its_last_messages_and_starts_again() {
    let mut rig = Rig::new(7, Config::default());
    rig.server.insert_resource(Moving).spawn_bodies(0..50);
    let (client, _) = rig.join("rtt=20ms,loss=1%");
    let (_, dead) = rig.join(LOSSY);
    tick_seldom(&mut rig);
    dead.set("loss=100%");
    let sent = tell_too_much(&mut rig, client);
    rig.server().stop();
    assert_eq!(rig.ending(0), Reason::Shutdown);
    assert_eq!(rig.clients[0].numbers(ORDERED), sent);
    rig.until(15, |rig| rig.server.is(ServerState::Stopped));
    assert!(!rig.server.world().contains_resource::<DrumfireServer>());
    assert_eq!(rig.server.log().left, [Reason::Shutdown, Reason::Shutdown]);
    assert_eq!(rig.ending(1), Reason::TimedOut);

    rig.server.world_mut().remove_resource::<Moving>();
    rig.server.spawn_bodies(50..60);
    bind(&mut rig.server, ADDRESS, Config::default());
    rig.network.link(LOSSY);
    rig.clients.iter_mut().for_each(|client| connect(client, ADDRESS, Config::default()));
    rig.until(5, Rig::has_converged);
    assert_eq!(rig.clients[0].bodies().len(), 60);
}

#[test]
fn either_resource_can_be_replaced_or_removed_between_two_frames() {
    let mut rig = Rig::new(8, Config::default());
    rig.server.spawn_bodies(0..10);
    let (first, _) = rig.join(CLEAN);
    rig.until(2, Rig::has_converged);

    connect(&mut rig.clients[0], ADDRESS, Config::default());
    assert_eq!(rig.departure(), Reason::Shutdown);
    rig.until(2, |rig| {
        rig.authorized().iter().any(|entity| *entity != first) && rig.has_converged()
    });

    rig.server.world_mut().remove_resource::<DrumfireServer>();
    bind(&mut rig.server, ADDRESS, Config::default());
    rig.frame();
    assert!(rig.server.is(ServerState::Stopped));
    assert_eq!((rig.authorized().len(), rig.server.log().left.len()), (0, 2));
    assert_eq!(rig.ending(0), Reason::Shutdown);
    connect(&mut rig.clients[0], ADDRESS, Config::default());
    rig.until(2, Rig::has_converged);

    rig.clients[0].world_mut().remove_resource::<DrumfireClient>();
    rig.frames(3);
    assert!(rig.clients[0].is(ClientState::Disconnected) && rig.authorized().is_empty());
}

#[test]
fn dropping_a_server_with_a_backlog_says_that_data_was_left() {
    let mut rig = Rig::new(9, Config::default());
    let (client, _) = rig.join(CLEAN);
    tell_too_much(&mut rig, client);
    rig.frame();
    rig.server.world_mut().remove_resource::<DrumfireServer>();
    assert_eq!(closed_there(&rig.ending(0)), Some(code::BACKLOG));
    assert!(rig.clients[0].log().disconnected[0].data_left);
}
