//! Peers that stall, vanish, lie or come in floods, and the limits that they meet.

mod addresses;
mod backlog;
mod bounds;
mod corruption;
mod departures;
mod endings;
mod floods;
mod handshakes;
mod inboxes;
mod limits;
mod neighbours;
mod overload;
mod pausing;
mod refusals;
mod relay;
mod rogue;
mod sharing;
mod tickets;

use std::cell::RefCell;
use std::net::{Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use drumfire::simulator::{ClientId, Direction, Fate, PathId, Simulation};
use drumfire::{Channel, Config, Inbox, PlayerId, Reason};
use drumfire_tests::harness::events::{Seen, numbered, numbers, seen, with};
use drumfire_tests::harness::process;
use drumfire_tests::scenarios::{Steps, config, pair_on, server_on, ticketed};

use self::rogue::Rogue;

const MS: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);
const RTT: Duration = Duration::from_millis(20);

/// A server, and a clean path to it with a round trip of [`RTT`].
fn start(config: &Config) -> (Simulation, PathId) {
    server_on(1, config, "rtt=20ms")
}

/// The same with one player who is in. Both have the default settings.
fn pair() -> (Simulation, PathId, ClientId, PlayerId) {
    pair_on(1, &Config::default(), "rtt=20ms")
}

/// The same over a further path, with this link.
fn pair_over(link: &str) -> (Simulation, PathId, ClientId, PlayerId) {
    let (mut sim, _) = start(&Config::default());
    let path = sim.network.add_path(link);
    let (client, player) = sim.join(path, &Config::default());
    (sim, path, client, player)
}

fn poll(sim: &mut Simulation) -> Vec<Seen> {
    seen(&sim.server.poll().unwrap())
}

/// Runs until the server has seen so many players connect, and nothing else.
fn admit(sim: &mut Simulation, count: usize) -> Vec<PlayerId> {
    let mut players = Vec::new();
    while players.len() < count {
        assert!(sim.elapsed() < 1000 * SECOND, "only {} of {count} joined", players.len());
        sim.run(50 * MS);
        players.extend(poll(sim).into_iter().map(|seen| match seen {
            Seen::Connected(player, _) => player,
            other => panic!("{other:?} during the joins"),
        }));
    }
    sim.run(RTT);
    players
}

fn crowd(sim: &mut Simulation, path: PathId, count: usize) -> (Vec<ClientId>, Vec<PlayerId>) {
    let config = Config::default();
    let clients: Vec<_> = (0..count).map(|_| sim.add_client(path, &config)).collect();
    let players = admit(sim, count);
    clients.iter().for_each(|client| drop(sim.client(*client).poll()));
    (clients, players)
}

/// How a client's join ends. It must end within the handshake: three round trips.
fn outcome(sim: &mut Simulation, client: ClientId) -> Result<(), Reason> {
    sim.run(3 * RTT + 5 * MS);
    match &sim.client_news(client)[..] {
        [Seen::Connected(..)] => Ok(()),
        [Seen::Disconnected(_, reason)] => Err(reason.clone()),
        other => panic!("the join came to {other:?}"),
    }
}

fn try_join(sim: &mut Simulation, path: PathId, config: &Config) -> Result<(), Reason> {
    let client = sim.add_client(path, config);
    outcome(sim, client)
}

/// An address where no client is.
fn stranger(number: u32) -> SocketAddr {
    (Ipv4Addr::from_bits(0x7f80_0000 + number), 4000).into()
}

#[track_caller]
fn assert_nothing_is_held(sim: &mut Simulation) {
    poll(sim);
    sim.run(MS);
    let stats = sim.server.monitor().stats();
    assert_eq!(stats.gauges().filter(|(_, level)| *level > 0).collect::<Vec<_>>(), []);
}

/// Datagrams, each with the address that is not the server's.
type Captured = Vec<(SocketAddr, Vec<u8>)>;

/// What an onlooker has seen of one direction.
#[derive(Clone)]
struct Recording(Rc<RefCell<Captured>>);

impl Recording {
    /// Takes the place of any earlier one.
    fn start(sim: &mut Simulation, direction: Direction, of: fn(SocketAddr) -> bool) -> Recording {
        let recording = Recording(Rc::default());
        let tape = recording.0.clone();
        sim.network.tap(move |it| {
            if it.direction == direction && of(it.address) {
                tape.borrow_mut().push((it.address, it.datagram.to_vec()));
            }
            Fate::Pass
        });
        recording
    }

    fn of_answers_to_strangers(sim: &mut Simulation) -> Recording {
        Recording::start(sim, Direction::Down, |address| address.port() == stranger(0).port())
    }

    fn take(&self) -> Captured {
        self.0.take()
    }
}

/// A server for players with and without tickets.
fn tickets_optional(key: &drumfire::TicketKey) -> Config {
    config(&[("tickets.required", "false")]).with_ticket_key(key.clone())
}

/// Moves a player out of the server's own inbox, and polls that so that the move completes.
fn hand_over(sim: &mut Simulation, player: PlayerId, inbox: &Inbox) {
    sim.move_player(player, &inbox.id());
    sim.run(MS);
    poll(sim);
}

/// Each of the clients sends this, and flushes.
fn all_send(sim: &mut Simulation, clients: &[ClientId], channel: Channel, data: &[u8]) {
    clients.iter().for_each(|client| sim.client_send(*client, channel, data).unwrap());
}
