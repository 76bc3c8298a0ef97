//! A server's app and its clients', stepped together in virtual time.

use std::time::Duration;

use bevy::prelude::*;
use bevy::time::TimeUpdateStrategy;
use bevy_replicon::prelude::*;
use drumfire::testing::{Link, World as Network};
use drumfire::{Config, Reason};
use drumfire_bevy::{DrumfireClient, DrumfireServer};

use crate::game::{self, Game};

pub const ADDRESS: &str = "127.0.0.1:7777";
pub const FRAME: Duration = Duration::from_millis(25);
pub const LOSSY: &str = "rtt=80ms,jitter=10ms,loss=5%,reorder=2%";
pub const CLEAN: &str = "rtt=20ms";

pub struct Rig {
    pub server: App,
    pub clients: Vec<App>,
    /// A client whose game has stopped running frames.
    pub frozen: Option<usize>,
    pub network: Network,
}

pub fn app(register: impl FnOnce(&mut App)) -> App {
    let mut app = game::app(register);
    app.insert_resource(TimeUpdateStrategy::ManualDuration(FRAME));
    app
}

pub fn bind(app: &mut App, address: &str, config: Config) {
    let server = DrumfireServer::bind(address, config, app.world().resource()).unwrap();
    app.insert_resource(server);
}

pub fn connect(app: &mut App, address: &str, config: Config) {
    let client = DrumfireClient::connect(address, config, app.world().resource()).unwrap();
    app.insert_resource(client);
}

impl Rig {
    pub fn new(seed: u64, config: Config) -> Rig {
        let (network, mut server) = (Network::new(seed), app(|_| {}));
        bind(&mut server, ADDRESS, config);
        Rig { server, clients: Vec::new(), frozen: None, network }
    }

    /// Has one more client begin to connect.
    pub fn add(&mut self, mut app: App, config: Config) {
        connect(&mut app, ADDRESS, config);
        self.clients.push(app);
    }

    /// Has one more client join, and returns its entity on the server.
    pub fn join(&mut self, link: &str) -> (Entity, Link) {
        let (link, before) = (self.network.link(link), self.authorized());
        self.add(app(|_| {}), Config::default());
        self.until(5, |rig| rig.authorized().len() > before.len());
        (self.authorized().into_iter().find(|entity| !before.contains(entity)).unwrap(), link)
    }

    pub fn authorized(&mut self) -> Vec<Entity> {
        let world = self.server.world_mut();
        world.query_filtered::<Entity, With<AuthorizedClient>>().iter(world).collect()
    }

    pub fn server(&mut self) -> Mut<'_, DrumfireServer> {
        self.server.world_mut().resource_mut()
    }

    pub fn client(&mut self, index: usize) -> Mut<'_, DrumfireClient> {
        self.clients[index].world_mut().resource_mut()
    }

    pub fn counter(&mut self, name: &str) -> u64 {
        self.server().engine().monitor().stats().get(name).unwrap()
    }

    /// Runs a frame of each app. Virtual time passes only in a wait, so this shows that none blocks.
    pub fn frame(&mut self) {
        let began = self.network.elapsed();
        self.server.update();
        for (index, client) in self.clients.iter_mut().enumerate() {
            if self.frozen != Some(index) {
                client.update();
            }
        }
        assert_eq!(self.network.elapsed(), began, "a frame waited for the network");
        self.network.sleep(FRAME);
    }

    pub fn frames(&mut self, count: u32) {
        (0..count).for_each(|_| self.frame());
    }

    #[track_caller]
    pub fn until(&mut self, seconds: u64, mut done: impl FnMut(&mut Rig) -> bool) {
        let deadline = self.network.elapsed() + Duration::from_secs(seconds);
        while !done(self) {
            assert!(self.network.elapsed() < deadline, "not within {seconds} s");
            self.frame();
        }
    }

    /// Waits for a client's connection to end, and returns why it did.
    #[track_caller]
    pub fn ending(&mut self, index: usize) -> Reason {
        self.until(30, |rig| !rig.clients[index].world().contains_resource::<DrumfireClient>());
        assert!(self.clients[index].is(ClientState::Disconnected));
        self.clients[index].log().disconnected.last().unwrap().reason.clone()
    }

    /// Waits for the first client to leave the server, and returns why it did.
    #[track_caller]
    pub fn departure(&mut self) -> Reason {
        self.until(30, |rig| !rig.server.log().left.is_empty());
        self.server.log().left[0].clone()
    }

    pub fn has_converged(&mut self) -> bool {
        let bodies = self.server.bodies();
        self.clients.iter_mut().all(|client| client.bodies() == bodies)
    }
}
