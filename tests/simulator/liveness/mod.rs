//! Ends that are stopped, sleep or restart, and what the other end makes of it.

mod pauses;
mod resets;
mod server_time;

use std::cell::RefCell;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use drumfire::simulator::{Fate, SERVER, Simulation};
use drumfire::{Channel, Config, Event, Frame, PlayerId, Reason, ThreadlessClient};
use drumfire_proto::link_model::Link;
use drumfire_proto::time::Time;
use drumfire_tests::scenarios::{config, ms, secs, server_on, ticketed};

const CLIENT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(127, 9, 0, 1)), 4000);

/// What an end does while time passes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Running,
    /// As by SIGSTOP: its clock goes on, and its socket fills.
    Stopped,
    /// With its host: its monotonic clock stands still, and datagrams for it are lost.
    Asleep,
}

/// A server and a client, each on a clock of its own.
struct Pair {
    sim: Simulation,
    client: ThreadlessClient,
    player: PlayerId,
    client_now: Instant,
    /// The links' clock, which never stops.
    now: Time,
    up: Link<()>,
    down: Link<()>,
    /// All that each end has sent, until it is put on a link.
    from_server: Rc<RefCell<Vec<Vec<u8>>>>,
    last_from_client: Vec<u8>,
}

impl Pair {
    fn new(link: &str, server: &Config, client: &Config) -> Pair {
        let (from_server, client_now) = (Rc::default(), Instant::now());
        let mut pair = Pair {
            sim: start(1, server, &from_server),
            client: ThreadlessClient::new(SERVER, client, client_now).unwrap(),
            player: PlayerId::SERVER,
            client_now,
            now: Time::ZERO,
            up: Link::new(link.parse().unwrap(), 1),
            down: Link::new(link.parse().unwrap(), 2),
            from_server,
            last_from_client: Vec::new(),
        };
        while !pair.client.is_connected() {
            assert!(pair.now < Time::ZERO + secs(10), "{:?}", pair.client.poll());
            pair.run(ms(1));
        }
        let frame = pair.sim.server.poll().unwrap();
        let Some(Event::Connected { player, .. }) = frame.iter().next() else {
            panic!("{frame:?}")
        };
        pair.player = player;
        pair
    }

    fn plain(link: &str) -> Pair {
        Pair::new(link, &Config::default(), &Config::default())
    }

    /// Puts a new server at the old one's address.
    fn restart(&mut self, config: &Config) {
        self.sim = start(2, config, &self.from_server);
    }

    fn set_link(&mut self, link: &str) {
        self.up.spec = link.parse().unwrap();
        self.down.spec = link.parse().unwrap();
    }

    fn run(&mut self, duration: Duration) {
        self.pass(duration, State::Running, State::Running);
    }

    fn pass(&mut self, duration: Duration, server: State, client: State) {
        for _ in 0..duration.as_millis() {
            self.now += ms(1);
            self.step_client(client);
            self.step_server(server);
        }
    }

    fn step_client(&mut self, state: State) {
        if state == State::Asleep {
            return while self.down.receive(self.now).is_some() {};
        }
        self.client_now += ms(1);
        if state == State::Stopped {
            return;
        }
        while let Some((_, mut datagram, ())) = self.down.receive(self.now) {
            self.client.receive(&mut datagram, self.client_now);
        }
        let mut datagram = Vec::new();
        while self.client.transmit(self.client_now, &mut datagram) {
            self.up.send(self.now, &datagram, ());
            self.last_from_client = std::mem::take(&mut datagram);
        }
    }

    fn step_server(&mut self, state: State) {
        if state == State::Asleep {
            return while self.up.receive(self.now).is_some() {};
        }
        self.sim.skip(ms(1));
        if state == State::Stopped {
            return;
        }
        while let Some((_, datagram, ())) = self.up.receive(self.now) {
            self.sim.inject(CLIENT, &datagram);
        }
        self.sim.run(Duration::ZERO);
        self.from_server.take().iter().for_each(|it| self.down.send(self.now, it, ()));
    }

    fn client_sends(&mut self, channel: Channel, data: &[u8]) {
        // The channel may be full, or the connection over.
        let _ = self.client.send(channel, data);
        self.client.flush(self.client_now);
    }

    /// Runs until the client's connection ends, calling `each` every millisecond. Returns why it
    /// ended, and how long that took.
    fn until_disconnected(&mut self, mut each: impl FnMut(&mut Pair, u64)) -> (Reason, Duration) {
        for millis in 0..30_000 {
            if let Some(reason) = ending(&self.client.poll()) {
                return (reason, ms(millis));
            }
            each(self, millis);
            self.run(ms(1));
        }
        panic!("the client is still connected");
    }

    /// A message must get through each way, and neither end may have seen the connection end.
    #[track_caller]
    fn assert_alive(&mut self, context: &str) {
        self.client_sends(Channel::ORDERED, b"alive");
        let _ = self.sim.server.send(self.player, Channel::ORDERED, b"alive");
        self.sim.server.flush();
        self.run(secs(5));
        for frame in [self.sim.server.poll().unwrap(), self.client.poll()] {
            assert_eq!(ending(&frame), None, "{context}");
            let heard =
                frame.iter().any(|event| matches!(event, Event::Message { data: b"alive", .. }));
            assert!(heard, "{context}");
        }
    }
}

fn start(seed: u64, config: &Config, sent: &Rc<RefCell<Vec<Vec<u8>>>>) -> Simulation {
    let (mut sim, sent) = (Simulation::new(seed, config), sent.clone());
    sim.network.tap(move |it| {
        sent.borrow_mut().push(it.datagram.to_vec());
        Fate::Drop
    });
    sim
}

fn ending(frame: &Frame) -> Option<Reason> {
    frame.iter().find_map(|event| match event {
        Event::Disconnected { reason, .. } => Some(reason.clone()),
        _ => None,
    })
}
