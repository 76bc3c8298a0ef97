//! The plugins on real threads and loopback sockets.

use std::time::{Duration, Instant};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use drumfire::{Config, Reason};
use drumfire_bevy::DrumfireServer;

use crate::game::{self, Game, Moving, ORDERED};
use crate::rig::{LOSSY, bind, connect};

#[track_caller]
fn until(apps: &mut [App; 3], mut done: impl FnMut(&mut [App; 3]) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !done(apps) {
        assert!(Instant::now() < deadline, "not within two minutes");
        apps.iter_mut().for_each(App::update);
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn converged([server, clients @ ..]: &mut [App; 3]) -> bool {
    let bodies = server.bodies();
    clients.iter_mut().all(|client| client.bodies() == bodies)
}

#[test]
fn a_thousand_entities_converge_over_lossy_loopback_before_and_after_a_restart() {
    let patient = Duration::from_secs(60);
    let config = Config::default().with_timeout(patient).unwrap();
    let config =
        config.with_connect_timeout(patient).unwrap().with("link.simulate", LOSSY).unwrap();
    let config = config.with("affinity.auto", false).unwrap();
    let mut apps = [(); 3].map(|()| game::app(|_| {}));
    apps[0].spawn_bodies(0..1000);
    let mut address = "127.0.0.1:0".to_owned();
    for round in 1..=2 {
        bind(&mut apps[0], &address, config.clone());
        address = apps[0].world().resource::<DrumfireServer>().local_addr().to_string();
        apps[1..].iter_mut().for_each(|client| connect(client, &address, config.clone()));
        until(&mut apps, converged);

        apps[0].insert_resource(Moving).tell::<ORDERED>(SendTargets::CLIENTS_ONLY, 0, 100_000);
        apps[1..].iter_mut().for_each(|client| client.tell_server::<ORDERED>(0, 100_000));
        until(&mut apps, |apps| {
            apps.iter().map(|app| app.numbers(ORDERED).len()).eq([2 * round, round, round])
                && apps[1].bodies()[&0].moves as usize >= 30 * round
        });
        apps[0].world_mut().remove_resource::<Moving>();
        until(&mut apps, converged);

        apps[0].world_mut().resource_mut::<DrumfireServer>().stop();
        until(&mut apps, |[server, clients @ ..]| {
            server.is(ServerState::Stopped)
                && clients.iter().all(|client| client.is(ClientState::Disconnected))
        });
        assert_eq!(apps[0].log().left, vec![Reason::Shutdown; 2 * round]);
        assert_eq!(apps[1].log().disconnected[round - 1].reason, Reason::Shutdown);
    }
}
