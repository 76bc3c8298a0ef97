//! What web players cost a server, and what its native players notice of them. Linux only.
//!
//! `web-players PROGRAM [NATIVE [WEB [SECONDS [ROUNDS]]]]` starts `PROGRAM serve --game arena` on
//! loopback for each case, and plays both groups with `PROGRAM load`. The second group's datagrams
//! go through this process, which stands in for their browsers. It prints each figure's median.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use drumfire_tests::browser::{Browser, Dial, Transport};
use drumfire_tests::harness::http_get;
use drumfire_tests::harness::process::Process;
use serde_json::Value;

const TICK_RATE: f64 = 30.0;
/// The time that the players get to join.
const JOINING: u64 = 5;

/// Who plays beside the native players.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    NobodyAndNoGateway,
    Nobody,
    Native,
    Web(Transport),
}

struct Run {
    program: String,
    native: u64,
    web: u64,
    seconds: u64,
}

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let number = |at: usize, default| args.get(at).map_or(default, |it| it.parse().unwrap());
    let program = args.first().expect("the first argument is the drumfire program").clone();
    let run = Run { program, native: number(1, 800), web: number(2, 200), seconds: number(3, 10) };
    let cases = [
        ("none, and no gateway", Case::NobodyAndNoGateway),
        ("none", Case::Nobody),
        ("native", Case::Native),
        ("WebTransport", Case::Web(Transport::WebTransport)),
        ("WebSocket", Case::Web(Transport::WebSocket)),
    ];
    let rounds: Vec<_> = (0..number(4, 3)).map(|_| cases.map(|(_, case)| run.play(case))).collect();
    let median = |case: usize, figure: usize| {
        let mut values: Vec<_> = rounds.iter().map(|round| round[case][figure]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    println!(
        "| {} others | The {} native players' snapshot delay, p50 and p99 | The others' | Their \
         snapshots delivered | Server's cores | CPU for each other's tick | Of that, the gateway's |",
        run.web, run.native
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (index, (name, case)) in cases.into_iter().enumerate() {
        let [p50, p99, others_p50, others_p99, delivered, cores, gateway] =
            std::array::from_fn(|figure| median(index, figure));
        let per_tick = |cores: f64| cores * 1e6 / (run.web as f64 * TICK_RATE);
        print!("| {name} | {p50:.1}, {p99:.1} ms | ");
        match case {
            Case::NobodyAndNoGateway | Case::Nobody => println!("| | {cores:.3} | | |"),
            _ => println!(
                "{others_p50:.1}, {others_p99:.1} ms | {:.2}% | {cores:.3} | {:.1} µs | {:.1} µs |",
                delivered * 100.0,
                per_tick(cores - median(0, 5)),
                per_tick(gateway),
            ),
        }
    }
}

impl Run {
    fn play(&self, case: Case) -> [f64; 7] {
        let web = if case == Case::NobodyAndNoGateway { "off" } else { "127.0.0.1:0" };
        let mut server = self.start(&format!(
            "serve --game arena --listen 127.0.0.1:0 --metrics off --set log.level=warn --web {web}"
        ));
        let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines();
        let mut next_address = || -> SocketAddr {
            lines.next().unwrap().unwrap().rsplit([' ', '/']).next().unwrap().parse().unwrap()
        };
        let (game, gateway) = (next_address(), (web != "off").then(next_address));
        let browser = match (case, gateway) {
            (Case::Web(transport), Some(at)) => {
                Some(Browser::start(Dial::new(at, transport, hashes(at))))
            }
            _ => None,
        };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let start = now.as_secs() + 1 + JOINING;
        let load = |address: SocketAddr, players: u64| {
            self.start(&format!(
                "load {address} --players {players} --seconds {} --start-at {start} --threads 1 --json",
                self.seconds
            ))
        };
        let native = load(game, self.native);
        let others =
            browser.as_ref().map(|it| it.address).or((case == Case::Native).then_some(game));
        let others = others.map(|address| load(address, self.web));

        std::thread::sleep(Duration::from_secs(start + 1) - now);
        let (before, began) = (cpu_seconds(&server), Instant::now());
        std::thread::sleep(Duration::from_secs(self.seconds.saturating_sub(2).max(1)));
        let (after, elapsed) = (cpu_seconds(&server), began.elapsed().as_secs_f64());
        let (native, others) = (result(native), others.map(result).unwrap_or_default());
        let figures = [
            &native["snapshot_ms"]["p50"],
            &native["snapshot_ms"]["p99"],
            &others["snapshot_ms"]["p50"],
            &others["snapshot_ms"]["p99"],
            &others["snapshots_delivered"],
        ];
        let [a, b, c, d, e] = figures.map(|it| it.as_f64().unwrap_or(f64::NAN));
        let figures =
            [a, b, c, d, e, (after.0 - before.0) / elapsed, (after.1 - before.1) / elapsed];
        eprintln!("{case:?}: {figures:.3?}");
        figures
    }

    fn start(&self, args: &str) -> Process {
        Process::start(&mut Command::new(&self.program), args).unwrap()
    }
}

fn hashes(gateway: SocketAddr) -> Vec<String> {
    let description: Value = serde_json::from_str(&http_get(gateway, "/drumfire.json")).unwrap();
    serde_json::from_value(description["certificate_hashes"].clone()).unwrap()
}

/// Of all threads, and of the gateway's.
fn cpu_seconds(server: &Process) -> (f64, f64) {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.0.id())).unwrap().flatten();
    threads.fold((0.0, 0.0), |(all, gateway), thread| {
        let read = |name| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let nanos = read("schedstat").split(' ').next().and_then(|it| it.parse::<f64>().ok());
        let seconds = nanos.unwrap_or(0.0) / 1e9;
        (all + seconds, gateway + if read("comm") == "df-web\n" { seconds } else { 0.0 })
    })
}

fn result(mut load: Process) -> Value {
    let result: Value = serde_json::from_reader(load.0.stdout.take().unwrap()).unwrap();
    assert!(result["connected"] == result["players"] && result["dropped"] == 0, "{result}");
    result
}
