//! One shard on one core against two on two, with datagrams in memory.
//!
//! Real players need a core of their own, so they take turns with the server: they prepare a tick's
//! inputs, and then the clock runs while the server takes those in and sends every snapshot. All
//! passes through the engine's real threads, channels and inboxes. Datagrams are steered to their
//! shard's receive stage, as the kernel steers them, and each player's inbox is their shard's.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Barrier;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use drumfire::simulator::{Datagrams, SERVER, Wire, Workbench, workbench};
use drumfire::{Channel, Config, Event, Inbox, Sender, ThreadlessClient};
use drumfire_proto::keys::{Cipher, Key, Secret};
use drumfire_proto::player::Route;
use drumfire_proto::time::Time;

use crate::machine::{self, Cores};

const DEFAULT_PLAYERS: usize = 8000;
/// A player's address is this plus their index.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(10, 0, 0, 0).to_bits();
const ROUNDS: usize = 5;
/// In each round. Every player sends one reliable message in so many ticks.
const TICKS: usize = 30;
const INPUT: [u8; 64] = [1; 64];
const RELIABLE: [u8; 32] = [2; 32];
const SNAPSHOT: [u8; 400] = [3; 400];
const JOIN_TIMEOUT: Duration = Duration::from_secs(300);
/// Meanwhile the server's keepalives pile up unanswered.
const TICK_TIMEOUT: Duration = Duration::from_secs(10);
const NAP: Duration = Duration::from_micros(100);

/// Prints the work that one core and two cores get through. Given a number of players, it runs those
/// on two cores alone: while a second crowd joined, the first would be silent for minutes.
pub fn scaling() -> Result<()> {
    let given = std::env::args().skip(1).find(|word| word != "--bench").map(|word| word.parse());
    let given = given.transpose().context("not a number of players")?;
    let players = given.unwrap_or(DEFAULT_PLAYERS);
    let Cores { server: first, load: second, .. } = Cores::choose()?;
    println!("{}\n{players} arena players, {TICKS} ticks a round\n", machine::describe());
    if given.is_some() {
        let mut rig = Rig::new(&[first, second], players)?;
        let took = (0..TICKS).map(|tick| rig.tick(tick)).sum::<Result<Duration>>()?;
        let rate = (players * TICKS) as f64 / took.as_secs_f64();
        println!("Every input and snapshot arrived, at {rate:.0} player-ticks a second.");
        return Ok(());
    }
    let mut rigs = [Rig::new(&[first], players)?, Rig::new(&[first, second], players)?];
    println!(
        "| Round | player-ticks a second, 1 shard | 2 shards | ratio | ratio of bare sealing |"
    );
    println!("|---|--:|--:|--:|--:|");
    let mut ratios = Vec::new();
    for round in 1..=ROUNDS {
        let mut took = [Duration::ZERO; 2];
        for tick in 0..TICKS {
            for (rig, took) in rigs.iter_mut().zip(&mut took) {
                *took += rig.tick(tick)?;
            }
        }
        let [one, two] = took.map(|took| (players * TICKS) as f64 / took.as_secs_f64());
        let bare = 2.0 * sealing(&[first])?.div_duration_f64(sealing(&[first, second])?);
        println!("| {round} | {one:.0} | {two:.0} | {:.2} | {bare:.2} |", two / one);
        ratios.push(two / one);
    }
    ratios.sort_by(f64::total_cmp);
    println!("\nMedian: two shards do {:.2} times the work of one.", ratios[ROUNDS / 2]);
    Ok(())
}

struct Rig {
    bench: Workbench,
    clients: Vec<ThreadlessClient>,
    games: Vec<Game>,
}

/// One core's game loop, and its end of the wire.
struct Game {
    index: usize,
    cpu: usize,
    inbox: Inbox,
    sender: Sender,
    to_server: Datagrams,
    from_server: Datagrams,
}

impl Rig {
    fn new(cpus: &[usize], players: usize) -> Result<Rig> {
        let config = Config::default()
            .with("threads.layout", "compact")?
            .with("threads.shards", cpus.len().to_string())?
            .with("affinity.shards", format!("{cpus:?}"))?
            .with("limits.max_players", players.to_string())?
            // One rig's players stand still while the other's join.
            .with("connection.timeout", "600s")?
            .with("connection.connect_timeout", "600s")?
            .with("connection.close_deadline", "0")?;
        let bench = workbench(&config)?;
        let game = |(index, &cpu): (usize, &usize)| {
            let (inbox, [to_server, from_server]) = (bench.server.new_inbox(), Default::default());
            Game { index, cpu, sender: inbox.sender(), inbox, to_server, from_server }
        };
        let games = cpus.iter().enumerate().map(game).collect();
        let mut rig = Rig { bench, clients: Vec::new(), games };
        rig.join(&config, players)?;
        Ok(rig)
    }

    fn join(&mut self, config: &Config, players: usize) -> Result<()> {
        let began = Instant::now();
        while self.games.iter().map(|game| game.inbox.players().len()).sum::<usize>() < players
            || !self.clients.iter().all(ThreadlessClient::is_connected)
        {
            ensure!(began.elapsed() < JOIN_TIMEOUT, "the players did not all join");
            for _ in 0..(players - self.clients.len()).min(200) {
                self.clients.push(ThreadlessClient::new(SERVER, config, Instant::now())?);
            }
            self.play(|_, _| Ok(()))?;
            self.games.iter_mut().for_each(|game| game.deliver(&self.bench.wire));
            for event in &self.bench.server.wait(NAP)? {
                if let Event::Connected { player, .. } = event {
                    let inbox = self.games[self.bench.server.shard_of(player)].inbox.id();
                    self.bench.server.sender().move_to(player, &inbox);
                }
            }
            self.bench.server.flush();
            for game in &mut self.games {
                game.inbox.poll()?;
                game.collect(&self.bench.wire);
            }
        }
        Ok(())
    }

    /// The players' turn. Returns how many snapshots they were handed.
    fn play(&mut self, act: impl Fn(usize, &mut ThreadlessClient) -> Result<()>) -> Result<usize> {
        let (now, mut snapshots) = (Instant::now(), 0);
        for batch in self.games.iter_mut().map(|game| &mut game.from_server) {
            for index in 0..batch.list().len() {
                let datagram = batch.list()[index];
                let IpAddr::V4(to) = datagram.route.remote.ip() else {
                    bail!("an unknown address")
                };
                let client = &mut self.clients[(to.to_bits() - FIRST_ADDRESS) as usize];
                client.receive(&mut batch.bytes[datagram.range()], now);
            }
            batch.clear();
        }
        let mut datagram = Vec::new();
        for (index, client) in self.clients.iter_mut().enumerate() {
            let is_snapshot =
                |event: &Event| matches!(event, Event::Message { data, .. } if *data == SNAPSHOT);
            snapshots += client.poll().iter().filter(is_snapshot).count();
            act(index, client)?;
            client.flush(now);
            let from = SocketAddr::from((Ipv4Addr::from_bits(FIRST_ADDRESS + index as u32), 1024));
            while client.transmit(now, &mut datagram) {
                let game = &mut self.games[self.bench.wire.steer(&datagram)];
                game.to_server.push(&datagram, Route::to(from), Time::ZERO);
                datagram.clear();
            }
        }
        Ok(snapshots)
    }

    /// Returns how long the server took.
    fn tick(&mut self, tick: usize) -> Result<Duration> {
        let snapshots = self.play(|player, client| {
            if (player + tick).is_multiple_of(TICKS) {
                client.send(Channel::ORDERED, &RELIABLE)?;
            }
            Ok(client.send(Channel::UNRELIABLE, &INPUT)?)
        })?;
        let players = self.clients.len();
        ensure!(tick == 0 || snapshots == players, "only {snapshots} snapshots arrived");
        let (wire, sent) = (&self.bench.wire, &AtomicUsize::new(0));
        let games = self.games.iter_mut();
        timed(games.map(|game| (game.cpu, move || game.tick(wire, sent, players)))).with_context(
            || {
                let stats = self.bench.server.monitor().stats();
                let counts = stats.counters().filter(|(_, count)| *count > 0);
                format!("in tick {tick}, with {:?}", Vec::from_iter(counts))
            },
        )
    }
}

impl Game {
    fn deliver(&mut self, wire: &Wire) {
        let datagrams = self.to_server.iter().map(|(datagram, data)| (datagram.route.remote, data));
        wire.deliver_to(self.index, datagrams, Instant::now());
        self.to_server.clear();
    }

    /// Returns how many of the datagrams hold a snapshot, which shows in their size.
    fn collect(&mut self, wire: &Wire) -> usize {
        let mut snapshots = 0;
        wire.drain_from(self.index, |to, data| {
            if (1..100).contains(&data.len().saturating_sub(SNAPSHOT.len())) {
                snapshots += 1;
            }
            self.from_server.push(data, Route::to(to), Time::ZERO);
        });
        snapshots
    }

    /// As in a real tick, inputs come in while snapshots go out. It ends once this game has had all
    /// its inputs, and all games' snapshots have left the server; `sent` counts those.
    fn tick(&mut self, wire: &Wire, sent: &AtomicUsize, players: usize) -> Result<()> {
        let (began, mut inputs) = (Instant::now(), 0);
        self.deliver(wire);
        for player in self.inbox.players() {
            self.sender.send(player, Channel::UNRELIABLE, &SNAPSHOT)?;
        }
        self.sender.flush();
        while inputs < self.inbox.players().len() || sent.load(Relaxed) < players {
            ensure!(began.elapsed() < TICK_TIMEOUT, "an input or a snapshot was lost");
            thread::sleep(NAP);
            for event in &self.inbox.poll()? {
                match event {
                    Event::Message { data, .. } if data == INPUT => inputs += 1,
                    // The echo leaves with the next tick's snapshot.
                    Event::Message { player, channel, data, .. } => {
                        self.sender.send(player, channel, data)?
                    }
                    _ => {}
                }
            }
            sent.fetch_add(self.collect(wire), Relaxed);
        }
        Ok(())
    }
}

/// The same independent work on each CPU, which shows what the machine gives a second thread.
fn sealing(cpus: &[usize]) -> Result<Duration> {
    let work = || {
        let (mut key, mut datagram) = (Key::new(Secret::new([7; 32]), 0), Vec::new());
        let cipher = &mut Cipher::default();
        for number in 0..500_000 {
            datagram.resize(SNAPSHOT.len(), 0);
            key.seal(cipher, number, &mut datagram, 0);
        }
        Ok(())
    };
    timed(cpus.iter().map(|&cpu| (cpu, work)))
}

/// Runs each job on its CPU. Returns the time from when the first began until the last ended.
fn timed(
    jobs: impl ExactSizeIterator<Item = (usize, impl FnOnce() -> Result<()> + Send)>,
) -> Result<Duration> {
    let in_place = &Barrier::new(jobs.len());
    let spans = thread::scope(|scope| {
        let start = |(cpu, job)| scope.spawn(move || run_on(cpu, in_place, job));
        let threads: Vec<_> = jobs.map(start).collect();
        let spans =
            threads.into_iter().map(|thread| thread.join().ok().context("a job panicked")?);
        spans.collect::<Result<Vec<_>>>()
    })?;
    let whole = spans.into_iter().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    whole.map(|span| span.end - span.start).context("there was no job")
}

fn run_on(
    cpu: usize,
    in_place: &Barrier,
    job: impl FnOnce() -> Result<()>,
) -> Result<Range<Instant>> {
    let confined = machine::confine(&[cpu]);
    in_place.wait();
    let began = Instant::now();
    confined.and_then(|()| job()).map(|()| began..Instant::now())
}
