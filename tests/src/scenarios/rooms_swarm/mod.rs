//! Random evenings on a relay, whose own threads and loops run in virtual time.
//!
//! A scenario draws the limits, the links and the state, and then what happens: messages to one and to
//! many, writes, joins and cancelled joins, frozen games, lost sockets and returns, kicks and a drain.
//! [`player`] checks each event as it comes, and [`verdict`] checks the whole at the end.

mod player;
mod verdict;

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire::rooms::{Command, MemberId, Relay, RelayConfig, Request, Scope};
use drumfire::simulator::relay_bytes;
use drumfire::testing::{Task, World};
use drumfire::{Channel, Monitor, Server};
use fastrand::Rng;

use self::player::{Letter, Line, Player, Target};
pub use self::verdict::Coverage;
use super::{config, ms, secs};

const TICK: Duration = ms(10);
const HOLD: Duration = secs(200);

/// What the server's loop is told.
const DRAIN: u8 = 1;
const FINISH: u8 = 2;

#[derive(Debug)]
struct Limits {
    memory: usize,
    backlog: usize,
    max_players: usize,
}

struct Scenario {
    rng: Rng,
    limits: Limits,
    monitor: Monitor,
    order: Arc<AtomicU8>,
    /// One for each room.
    requests: Vec<Request>,
    holds_slots: bool,
    /// Every connection that there has been.
    players: Vec<Player>,
    letters: Vec<Letter>,
    /// Whom anybody has tried to kick, by room.
    kicks: Vec<(usize, MemberId)>,
    /// The weight of all reliable messages and writes, as a backlog would count them.
    volume: usize,
    /// Whether the clean links have been given enough to delay their own messages.
    has_flooded: bool,
    /// Whether a drain has found nobody to wait for. The server then refuses everybody.
    was_drained: bool,
    /// Last, so that it outlives the clients.
    world: World,
}

/// Panics if a promise is broken.
pub fn run(seed: u64) -> Coverage {
    let (mut scenario, server) = Scenario::start(seed);
    (0..scenario.requests.len()).for_each(|room| scenario.furnish(room));
    let (drain_at, flood_at) = (scenario.rng.usize(..900), scenario.rng.usize(..1500));
    for tick in 0..300 {
        if tick == flood_at {
            scenario.flood();
        }
        if tick == drain_at {
            scenario.order.store(DRAIN, Relaxed);
        }
        (0..scenario.rng.u8(..3)).for_each(|_| scenario.act());
        scenario.step(TICK);
    }
    // Half of the drains end while messages are on their way.
    let is_cut_short = drain_at < 150;
    if flood_at < 100 {
        // Long enough for a frozen game to be given up.
        (0..300).for_each(|_| scenario.step(4 * TICK));
    }
    scenario.players.iter_mut().for_each(Player::recover);
    if !is_cut_short {
        scenario.settle();
        scenario.compare_views();
    }
    scenario.order.store(FINISH, Relaxed);
    scenario.step_until("the server's end", |it| it.running().is_empty() && server.is_finished());
    assert_eq!(relay_bytes(&scenario.monitor), 0, "the relay has not given all its memory back");
    let coverage = scenario.judge(is_cut_short);
    scenario.players.iter_mut().for_each(|player| player.client.abort(0, ""));
    coverage
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

impl Scenario {
    fn start(seed: u64) -> (Scenario, Task<()>) {
        let (world, mut rng) = (World::new(seed), Rng::with_seed(seed));
        let limits = Limits {
            memory: pick(&mut rng, &[4 << 20, 256 << 20, 1 << 30, 1 << 30]),
            backlog: pick(&mut rng, &[64 << 10, 16 << 20, 16 << 20, 16 << 20]),
            max_players: pick(&mut rng, &[6, 1000]),
        };
        let mut rooms = RelayConfig::default();
        rooms.backlog = limits.backlog;
        rooms.workers = rng.usize(..3);
        rooms.gather = pick(&mut rng, &[ms(0), ms(20), ms(20)]);
        rooms.member_state = rooms.state;
        let settings = config(&[
            ("limits.memory", &limits.memory.to_string()),
            ("limits.max_players", &limits.max_players.to_string()),
            ("threads.shards", pick(&mut rng, &["1", "2"])),
            ("connection.timeout", "4s"),
        ]);
        let mut server = Server::bind("[::]:7777", rooms.apply(settings)).unwrap();
        let (monitor, order) = (server.monitor(), Arc::new(AtomicU8::new(0)));
        let told = order.clone();
        let server = world.spawn(move || {
            let mut relay = Relay::start(&mut server, rooms).unwrap();
            while told.load(Relaxed) != FINISH {
                if told.load(Relaxed) == DRAIN && !server.monitor().is_draining() {
                    server.drain();
                }
                relay.step(&mut server, ms(100)).unwrap();
            }
            relay.finish(&mut server).unwrap();
        });
        let hold = pick(&mut rng, &[HOLD, HOLD, Duration::ZERO]);
        let request = |name| Request::new(name).with_hold(hold).with_linger(HOLD);
        let requests = ["den", "attic"].into_iter().take(rng.usize(1..3)).map(request).collect();
        let scenario = Scenario {
            rng,
            limits,
            monitor,
            order,
            requests,
            holds_slots: !hold.is_zero(),
            players: Vec::new(),
            letters: Vec::new(),
            kicks: Vec::new(),
            volume: 0,
            has_flooded: false,
            was_drained: false,
            world,
        };
        (scenario, server)
    }

    /// Opens a room, fills its state, and starts two more on their way to it.
    fn furnish(&mut self, room: usize) {
        let first = self.join(room, Line::Clean);
        self.step_until("a welcome", |it| it.players[first].id().is_some());
        let sizes = [(0, 0), (100, 20), (100, 20), (1500, 8), (20, 16_000), (60, 16_000)];
        let (entries, size) = pick(&mut self.rng, &sizes);
        for key in 0..entries {
            self.players[first].command(&Command::set(Scope::Room, key, &vec![1; size]));
        }
        self.step_until("the state", |it| it.players[first].is_quiet());
        // A newcomer's backlog keeps the entries that are overwritten while they load.
        self.volume += 16 * size;
        self.join(room, Line::Clean);
        let line = self.line();
        self.join(room, line);
    }

    fn line(&mut self) -> Line {
        pick(&mut self.rng, &[Line::Clean, Line::Clean, Line::Slow, Line::Slow, Line::Lossy])
    }

    fn join(&mut self, room: usize, line: Line) -> usize {
        self.connect(room, line, &self.requests[room].clone())
    }

    fn connect(&mut self, room: usize, line: Line, request: &Request) -> usize {
        self.players.push(Player::new(&self.world, (self.players.len(), room), line, request));
        self.players.len() - 1
    }

    fn running(&self) -> Vec<usize> {
        (0..self.players.len()).filter(|who| self.players[*who].is_running()).collect()
    }

    fn act(&mut self) {
        let room = self.rng.usize(..self.requests.len());
        let is_member = |who: &usize| self.players[*who].is_playing();
        let members: Vec<_> = self.running().into_iter().filter(is_member).collect();
        let (Some(&who), choice) = (self.rng.choice(&members), self.rng.u8(..200)) else {
            return;
        };
        let (line, other) = (self.line(), *self.rng.choice(&members).unwrap());
        match choice {
            0..3 => _ = self.join(room, line),
            3..5 => {
                let joiner = self.join(room, line);
                self.players[joiner].cancel_at =
                    Some(self.world.elapsed() + ms(self.rng.u64(..200)));
            }
            5 => self.players[who].leave(),
            6 if self.players[who].line != Line::Clean => self.players[who].freeze(),
            7..9 => self.players[who].lose_socket(),
            9..13 => self.come_back(line),
            13 if self.rng.bool() => {
                let target = self.players[other].id().unwrap();
                self.players[who].command(&Command::HandOver(target));
            }
            13 => {
                let target = self.players[self.rng.usize(..self.players.len())].id();
                let Some(target) = target else { return };
                self.kicks.push((self.players[who].room_number, target));
                self.players[who].command(&Command::Kick(target));
            }
            14..69 => self.write(who),
            69 => (0..30).for_each(|_| self.write(who)),
            70..72 => {
                let (channel, size) = (self.channel(), pick(&mut self.rng, &[8, 3000, 60_000]));
                let to = Target::One(other);
                // A clean link is kept light, so that any delay on it is somebody else's.
                let count = if self.players[other].line == Line::Clean { 0 } else { 10 };
                (0..count).for_each(|_| self.send(who, to.clone(), channel, size));
            }
            _ => {
                let some = members.iter().copied().filter(|_| self.rng.bool()).collect();
                let to = match self.rng.u8(..6) {
                    0 => Target::One(other),
                    1 => Target::Some(some),
                    2 => Target::Group(self.rng.u8(..2)),
                    _ => Target::Others,
                };
                let (channel, size) = (self.channel(), pick(&mut self.rng, &[8, 8, 200, 4000]));
                self.send(who, to, channel, size);
            }
        }
    }

    /// The clean members of a room send everybody more than small limits hold, and one game freezes.
    fn flood(&mut self) {
        let is_sender = |player: &Player| player.line == Line::Clean && player.is_playing();
        let senders = self.running().into_iter().filter(|who| is_sender(&self.players[*who]));
        for who in senders.take(3).collect::<Vec<_>>() {
            let (channel, size) = (self.channel(), pick(&mut self.rng, &[2000, 30_000]));
            (0..20).for_each(|_| self.send(who, Target::Others, channel, size));
            self.has_flooded = true;
        }
        let mut others = self.players.iter_mut().filter(|player| player.line != Line::Clean);
        others.find(|player| player.is_playing()).map(Player::freeze);
    }

    fn channel(&mut self) -> Channel {
        let reliable = [Channel::ORDERED, Channel::ORDERED, Channel::RELIABLE, Channel::LATEST];
        pick(&mut self.rng, &[&reliable[..], &[Channel::UNRELIABLE]].concat())
    }

    fn write(&mut self, who: usize) {
        let scope = pick(&mut self.rng, &[Scope::Room, Scope::Room, Scope::Me, Scope::Host]);
        let (key, size) = (self.rng.u32(..16), pick(&mut self.rng, &[4, 4, 300, 3000]));
        self.volume += size + 3 * 128;
        self.players[who].command(&match self.rng.u8(..4) {
            0 => Command::remove(scope, key),
            _ => Command::set(scope, key, &vec![self.letters.len() as u8; size]),
        });
    }

    /// Somebody returns by their secret, whether or not the relay has noticed that they were lost.
    fn come_back(&mut self, line: Line) {
        let may_return = |player: &&mut Player| player.is_lost && !player.is_succeeded;
        let Some(old) = self.players.iter_mut().find(may_return) else { return };
        old.is_succeeded = true;
        let (number, room, secret) = (old.number, old.room_number, old.room.secret().unwrap());
        let new = self.connect(room, line, &Request::returning(secret));
        self.players[new].succeeds = Some(number);
    }

    fn send(&mut self, who: usize, to: Target, channel: Channel, size: usize) {
        let letter = Letter::new(&self.players, who, to, (channel, self.rng.u16(..2)));
        if self.players[who].send(&letter, self.letters.len(), size) {
            self.volume += size + 128;
            self.letters.push(letter);
        }
    }

    fn step(&mut self, time: Duration) {
        self.players.iter_mut().for_each(|player| player.flush(self.world.elapsed()));
        self.world.sleep(time);
        let now = self.world.elapsed();
        self.players.iter_mut().for_each(|player| player.poll(&mut self.letters, now));
        self.was_drained |= self.monitor.is_draining() && self.monitor.is_empty();
        if (now.as_millis() / TICK.as_millis()).is_multiple_of(8) {
            self.check_memory();
        }
    }

    /// Steps grow, so that a long wait for a slow link is cheap.
    #[track_caller]
    fn step_until(&mut self, what: &str, is_done: impl Fn(&Scenario) -> bool) {
        let began = self.world.elapsed();
        while !is_done(self) {
            let waited = self.world.elapsed() - began;
            assert!(waited < secs(120), "{what} never came, under {:?}", self.limits);
            self.step(if waited < secs(1) { TICK } else { 4 * TICK });
        }
    }

    /// Waits until all has arrived: everybody's messages at the relay, and then the relay's at them.
    fn settle(&mut self) {
        // Those who were lost must have timed out.
        let running = |it: &Scenario| it.monitor.players() == it.running().len();
        let is_quiet = |it: &Scenario| {
            running(it) && it.running().iter().all(|who| it.players[*who].is_quiet())
        };
        for _ in 0..2 {
            self.step_until("quiet", is_quiet);
            (0..5).for_each(|_| self.step(TICK));
            // Its answer follows all that was ordered for the member.
            self.running().into_iter().for_each(|who| self.players[who].subscribe());
        }
        let is_delivered = |it: &Scenario| it.monitor.stats().get("send_queue_bytes") == Some(0);
        self.step_until("the last deliveries", |it| is_quiet(it) && is_delivered(it));
    }
}
