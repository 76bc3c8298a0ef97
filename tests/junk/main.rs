//! 500 players in the real program's arena, while its port also gets 20,000 junk datagrams a second.
//! It starts that server itself, on loopback, and sends to no other. It fails if the players get
//! under 99% of their snapshots, if the server's memory climbs, or if the junk fell short.
//!
//! `cargo run -p drumfire-tests --example junk -- target/debug/drumfire SECONDS` (Linux)

use std::io::{BufRead, BufReader, Read};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use drumfire::{Config, Ticker};
use drumfire_proto::connection::Side;
use drumfire_proto::context::ProtocolConfig;
use drumfire_proto::wire::handshake::{Handshake, Identity, Step};
use drumfire_proto::wire::header::Header;
use drumfire_tests::harness::http_get;
use drumfire_tests::harness::process::{Process, resident_kib};

const PLAYERS: u32 = 500;
const RATE: u128 = 20_000;
const SOURCES: usize = 64;
const SAMPLES: u32 = 6;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let seconds = arguments.get(1).and_then(|it| it.parse::<u32>().ok());
    let ([program, _], Some(seconds @ SAMPLES..=3600)) = (&arguments[..], seconds) else {
        eprintln!("usage: junk PATH_OF_DRUMFIRE SECONDS, from {SAMPLES} to 3600");
        return ExitCode::from(2);
    };
    let metrics = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let serve = format!("serve --game arena --listen 127.0.0.1:0 --metrics {metrics}");
    let mut server = Process::start(Command::new(program).env_clear(), &serve).unwrap();
    let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let address = lines.find_map(|line| line.split_once("listening on ")?.1.trim().parse().ok());
    let address: SocketAddr = address.expect("the server did not start");
    let load = format!("load {address} --players {PLAYERS} --seconds {seconds} --json");
    let mut players = Process::start(Command::new(program).env_clear(), &load).unwrap();

    let interval = Duration::from_secs(seconds.into()) / SAMPLES;
    let (sent, memory) = send_junk(address, interval, &server, &mut players);
    let mut report = String::new();
    players.0.stdout.take().unwrap().read_to_string(&mut report).unwrap();
    let snapshots = number_after("\"snapshots_delivered\":", &report);
    let page = http_get(metrics, "/metrics");
    let drops = page.lines().filter(|line| line.starts_with("drumfire_datagrams_dropped_total"));
    drops.filter(|line| !line.ends_with(" 0")).for_each(|line| println!("{line}"));
    println!("{report}junk: {sent:.0} datagrams a second\nserver's memory, KiB: {memory:?}");
    println!("snapshots delivered: {:.3}%", 100.0 * snapshots);

    let flat =
        memory.len() >= SAMPLES as usize && memory.iter().all(|it| *it <= memory[0] * 11 / 10);
    let played = players.0.wait().unwrap().success() && snapshots >= 0.99;
    ExitCode::from(u8::from(!(played && flat && sent >= 0.99 * RATE as f64)))
}

/// Sends from before the first join until the players have gone. Returns the rate that it reached,
/// and the server's memory after each interval.
fn send_junk(
    to: SocketAddr,
    interval: Duration,
    server: &Process,
    players: &mut Process,
) -> (f64, Vec<u64>) {
    let sockets = [(); SOURCES].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let identity = ProtocolConfig::new(&Config::default(), Side::Server).unwrap().identity;
    let (mut rng, mut ticker) = (fastrand::Rng::with_seed(1), Ticker::hz(1000));
    let (began, mut sent, mut memory) = (Instant::now(), 0, Vec::new());
    while players.0.try_wait().unwrap().is_none() {
        ticker.wait();
        let due = began.elapsed().as_millis() * RATE / 1000;
        while sent < due {
            sockets[rng.usize(..SOURCES)].send_to(&junk(&mut rng, identity), to).unwrap();
            sent += 1;
        }
        if began.elapsed() >= interval * (memory.len() as u32 + 1) {
            memory.push(resident_kib(server.0.id()).unwrap());
        }
    }
    (sent as f64 / began.elapsed().as_secs_f64(), memory)
}

/// In equal shares: random bytes, data for a slot that a player may have, a sound hello, which is
/// answered, and an initiate with a false cookie.
fn junk(rng: &mut fastrand::Rng, identity: Identity) -> Vec<u8> {
    let (mut out, nonce, mut noise) = (Vec::new(), rng.u128(..).to_le_bytes(), vec![0; 1400]);
    rng.fill(&mut noise);
    match rng.u8(..4) {
        0 => out.extend(&noise[..rng.usize(..1400)]),
        1 => {
            Header::begin(&mut out, rng.u32(..) << 22 | rng.u32(..PLAYERS), rng.u64(..1 << 23));
            out.extend(&noise[..rng.usize(16..1192)]);
        }
        2 => {
            Handshake { nonce, step: Step::Hello { identity, ticketed: false } }.write(&mut out, 64)
        }
        _ => {
            let step =
                Step::Initiate { identity, cookie: [1; 20], ticket: &[], noise: &noise[..47] };
            Handshake { nonce, step }.write(&mut out, 1200);
        }
    }
    out
}

fn number_after(label: &str, text: &str) -> f64 {
    let rest = text.split_once(label).unwrap_or_else(|| panic!("no {label} in {text:?}")).1;
    rest.trim_start().split([' ', ',', '}', '\n']).next().unwrap().parse().unwrap()
}
