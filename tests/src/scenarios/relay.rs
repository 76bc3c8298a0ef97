//! The relay and its members, in virtual time.

use std::time::Duration;

use drumfire::rooms::{Relay, RelayConfig, Request, Room, RoomEvent, To};
use drumfire::simulator::{ClientId, Simulation};
use drumfire::{Channel, Config};

use super::ms;

pub struct Rooms {
    pub sim: Simulation,
    pub relay: Relay,
}

pub struct Guest {
    pub client: ClientId,
    pub room: Room,
}

impl Rooms {
    pub fn start(config: Config) -> Rooms {
        Rooms::with(1, config, RelayConfig::default())
    }

    pub fn with(seed: u64, config: Config, mut rooms: RelayConfig) -> Rooms {
        rooms.workers = 0;
        let mut sim = Simulation::new(seed, &rooms.apply(config));
        let relay = Relay::start(&mut sim.server, rooms).unwrap();
        Rooms { sim, relay }
    }

    /// So many members of one room, each on a link of their own, with no events left.
    pub fn party(&mut self, name: &str, count: usize, link: &str, config: &Config) -> Vec<Guest> {
        let config = Request::new(name).apply(config.clone()).unwrap();
        let mut join = || {
            let path = self.sim.network.add_path(link);
            Guest { client: self.sim.add_client(path, &config), room: Room::new() }
        };
        let mut guests: Vec<_> = (0..count).map(|_| join()).collect();
        while guests.iter().any(|guest| guest.room.members().len() < count) {
            self.step(ms(20));
            guests.iter_mut().for_each(|guest| guest.poll(&mut self.sim, drop));
        }
        guests
    }

    /// Lets so much time pass, and then has the relay work.
    pub fn step(&mut self, time: Duration) {
        self.sim.run(time);
        self.relay.step(&mut self.sim.server, Duration::ZERO).unwrap();
    }
}

impl Guest {
    /// Queues a message for all the others, and returns whether there was room.
    pub fn say(&mut self, sim: &mut Simulation, channel: Channel, key: u16, data: &[u8]) -> bool {
        let message = self.room.message(To::Others, channel, key, data).unwrap();
        sim.client(self.client).send_message(message).is_ok()
    }

    pub fn poll(&mut self, sim: &mut Simulation, mut each: impl FnMut(RoomEvent)) {
        for event in &sim.client(self.client).poll() {
            self.room.handle(event).for_each(&mut each);
        }
    }
}
