//! A long run on real sockets, with players coming and going on a lossy link. It fails if memory
//! climbs, if a player who closed lost reliable data, or if a gauge is not zero at the end.
//!
//! `cargo run --release -p drumfire-tests --example soak -- MINUTES` (Linux)

use std::net::SocketAddr;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use drumfire::{Channel, Config, Event, Reason, Server, ThreadlessClient, Ticker};
use drumfire_tests::harness::process::resident_kib;

const PLAYERS: usize = 100;
const LINK: &str = "rtt=60ms,jitter=10ms,loss=5%,reorder=2%,duplicate=1%";
const CHANNELS: [Channel; 4] =
    [Channel::UNRELIABLE, Channel::SEQUENCED, Channel::RELIABLE, Channel::LATEST];

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let Some(minutes) =
        arguments.first().and_then(|minutes| minutes.parse::<u32>().ok()).filter(|it| *it >= 4)
    else {
        eprintln!("usage: soak MINUTES, of which at least 4");
        return ExitCode::from(2);
    };
    let passed = match arguments.get(1) {
        Some(address) => play(address.parse().unwrap(), Duration::from_secs(60) * minutes),
        None => serve(minutes),
    };
    ExitCode::from(u8::from(!passed))
}

/// An echo server, with the players in a process of their own so that their memory does not count.
fn serve(minutes: u32) -> bool {
    let mut server =
        Server::bind("127.0.0.1:0", Config::default().with("threads.shards", 2).unwrap()).unwrap();
    let arguments = [minutes.to_string(), server.local_addr().to_string()];
    let mut players =
        Command::new(std::env::current_exe().unwrap()).args(arguments).spawn().unwrap();
    let (mut ticker, monitor, mut memory) = (Ticker::hz(30), server.monitor(), Vec::new());
    while server.time() < Duration::from_secs(u64::from(minutes) * 60 + 45) {
        for event in &server.poll().unwrap() {
            if let Event::Message { player, channel, data, .. } = event {
                // The echo is only load; the players check their own sends.
                let _ = server.send(player, channel, data);
            }
        }
        server.flush();
        if server.time().as_secs() / 60 > memory.len() as u64 {
            let kib = resident_kib(std::process::id()).unwrap();
            memory.push(kib);
            let joins = monitor.stats().get("joins").unwrap();
            let (minute, playing) = (memory.len(), monitor.players());
            println!("minute {minute}: {kib} KiB, {playing} playing, {joins} joins");
        }
        ticker.wait();
    }
    let stats = monitor.stats();
    println!("gauges: {:?}", stats.gauges().collect::<Vec<_>>());
    println!(
        "counters: {:?}",
        stats.counters().filter(|(_, count)| *count > 0).collect::<Vec<_>>()
    );
    let level =
        memory[memory.len() - 1] <= memory[..memory.len() / 2].iter().max().unwrap() * 11 / 10;
    players.wait().unwrap().success() && level && stats.gauges().all(|(_, level)| level == 0)
}

struct Player {
    socket: std::net::UdpSocket,
    client: ThreadlessClient,
    leaves: Instant,
    /// One in four vanishes without a word.
    vanishes: bool,
}

impl Player {
    fn new(server: SocketAddr, config: &Config) -> Player {
        let socket = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.connect(server).and_then(|()| socket.set_nonblocking(true)).unwrap();
        let (now, stay) = (Instant::now(), Duration::from_millis(fastrand::u64(2000..30_000)));
        Player {
            socket,
            client: ThreadlessClient::new(server, config, now).unwrap(),
            leaves: now + stay,
            vanishes: fastrand::u8(..4) == 0,
        }
    }

    /// Once the player is gone, returns whether that went as it should.
    fn tick(&mut self, now: Instant) -> Option<bool> {
        let mut buffer = vec![0; 1500];
        while let Ok(len) = self.socket.recv(&mut buffer) {
            self.client.receive(&mut buffer[..len], now);
        }
        if now >= self.leaves && self.vanishes {
            return Some(true);
        } else if now >= self.leaves {
            self.client.close(0, "done", now);
        } else if self.client.is_connected() {
            let len = if fastrand::u8(..50) == 0 { fastrand::usize(..8000) } else { 64 };
            self.client.send(fastrand::choice(CHANNELS).unwrap(), &vec![0; len]).unwrap();
            self.client.flush(now);
        }
        buffer.clear();
        while self.client.transmit(now, &mut buffer) {
            self.socket.send(&std::mem::take(&mut buffer)).unwrap();
        }
        self.client.poll().iter().find_map(|event| match event {
            Event::Disconnected { reason: Reason::Closed { .. }, data_left: false, .. } => {
                Some(true)
            }
            Event::Disconnected { .. } => Some(false).inspect(|_| println!("{event:?}")),
            _ => None,
        })
    }
}

fn play(server: SocketAddr, duration: Duration) -> bool {
    let (config, began) = (Config::default().with("link.simulate", LINK).unwrap(), Instant::now());
    let (mut players, mut ticker, mut outcomes) = (Vec::new(), Ticker::hz(30), [0, 0]);
    while began.elapsed() < duration || !players.is_empty() {
        if began.elapsed() < duration && players.len() < PLAYERS {
            players.push(Player::new(server, &config));
        }
        players.retain_mut(|player| {
            player.tick(Instant::now()).map(|good| outcomes[usize::from(good)] += 1).is_none()
        });
        ticker.wait();
    }
    println!("{} players left as planned, {} did not", outcomes[1], outcomes[0]);
    outcomes[0] == 0
}
