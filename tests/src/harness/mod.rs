//! Starting servers and clients, and waiting for what they see.

mod crowd;
pub mod events;
#[cfg(target_os = "linux")]
pub mod network;
#[cfg(target_os = "linux")]
mod over_xdp;
pub mod process;
#[cfg(not(target_os = "linux"))]
mod without_xdp;

use std::io::Write;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use drumfire::{Channel, Client, Config, Error, Inbox, PlayerId, Reason, Server};

pub use self::crowd::Crowd;
pub use self::events::{Seen, numbered, numbers, seen, with};
pub use self::over_xdp::{on_host_of, player_ip};
pub use self::process::{alone, capture_log};
#[cfg(not(target_os = "linux"))]
use self::without_xdp as over_xdp;

/// Only a failing test waits this long.
pub const MAX_WAIT: Duration = Duration::from_secs(60);
pub const MOMENT: Duration = Duration::from_millis(2);

const BACKENDS: [&str; 2] = ["auto", "portable"];

/// With timeouts that a busy machine does not reach.
pub fn config(backend: &str) -> Config {
    let settings = [
        ("network.backend", backend),
        ("affinity.auto", "false"),
        ("connection.timeout", "30s"),
        ("connection.connect_timeout", "30s"),
    ];
    let shards = std::env::var("TEST_SHARDS").unwrap_or("auto".into());
    with(&with(&Config::default(), &settings), &[("threads.shards", &shards)])
}

pub fn each_backend(test: impl Fn(&Config)) {
    if over_xdp::begin() {
        return test(&config("xdp"));
    }
    for backend in BACKENDS {
        println!("network.backend = {backend}");
        test(&config(backend));
    }
}

/// In a process of its own: see [`alone`].
pub fn each_backend_alone(test: impl Fn(&Config)) {
    alone(&[], || each_backend(test));
}

/// For a test that mostly waits.
pub fn each_backend_at_once(test: impl Fn(&Config) + Sync) {
    if over_xdp::begin() {
        return test(&config("xdp"));
    }
    std::thread::scope(|scope| {
        for backend in BACKENDS {
            let (thread, test) = (std::thread::Builder::new().name(backend.into()), &test);
            thread.spawn_scoped(scope, move || test(&config(backend))).unwrap();
        }
    });
}

pub fn serve(config: &Config) -> Server {
    over_xdp::serve(config).unwrap_or_else(|| Server::bind("127.0.0.1:0", config.clone()).unwrap())
}

pub fn join(server: &mut Server, config: &Config) -> (Client, PlayerId) {
    join_at(server.local_addr(), server, config)
}

/// Connects a client through this address, and takes the `Connected` of both ends.
pub fn join_at(
    address: impl ToSocketAddrs,
    server: &mut Server,
    config: &Config,
) -> (Client, PlayerId) {
    let mut client = Client::connect(address, config.clone()).unwrap();
    assert!(matches!(client.take(1)[..], [Seen::Connected(PlayerId::SERVER, _)]));
    let [Seen::Connected(player, _)] = server.take(1)[..] else { panic!("nobody connected") };
    (client, player)
}

/// Why a client did not get in.
#[track_caller]
pub fn refusal(address: SocketAddr, config: Config) -> Reason {
    match Client::connect(address, config) {
        Err(Error::Connect { reason, .. }) => reason,
        other => panic!("the join did not fail: {other:?}"),
    }
}

/// Checks that a reliable message of this number and size is the next that the player gets.
#[track_caller]
pub fn download(
    server: &mut Server,
    player: PlayerId,
    game: &mut impl Game,
    number: u32,
    bytes: usize,
) {
    server.send(player, Channel::ORDERED, &numbered(number, bytes)).unwrap();
    server.flush();
    assert_eq!(numbers(&game.take(1), Channel::ORDERED), [number]);
}

/// Checks that a reliable message of this number and size is the next that the server gets.
#[track_caller]
pub fn upload(server: &mut Server, client: &mut Client, number: u32, bytes: usize) {
    client.send(Channel::ORDERED, &numbered(number, bytes)).unwrap();
    client.flush();
    assert_eq!(numbers(&server.take(1), Channel::ORDERED), [number]);
}

/// Checks that a reliable message gets through each way, and that nothing else happens.
pub fn exchange(server: &mut Server, player: PlayerId, client: &mut Client) {
    client.send(Channel::ORDERED, &numbered(1, 20_000)).unwrap();
    client.flush();
    server.send(player, Channel::ORDERED, &numbered(2, 20_000)).unwrap();
    server.flush();
    for (seen, number) in [(server.take(1), 1), (client.take(1), 2)] {
        assert_eq!((seen.len(), numbers(&seen, Channel::ORDERED)), (1, vec![number]));
    }
}

pub fn stat(server: &Server, name: &str) -> u64 {
    server.monitor().stats().get(name).expect("no such figure")
}

pub fn stats<const N: usize>(server: &Server, names: [&str; N]) -> [u64; N] {
    names.map(|name| stat(server, name))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < MAX_WAIT, "gave up waiting until {what}");
        std::thread::sleep(MOMENT);
    }
}

/// Whatever a game polls.
pub trait Game {
    /// What has happened, after waiting a moment for it.
    fn news(&mut self) -> Vec<Seen>;

    #[track_caller]
    fn until(&mut self, done: impl Fn(&[Seen]) -> bool) -> Vec<Seen> {
        let (began, mut all) = (Instant::now(), Vec::new());
        while !done(&all) {
            assert!(began.elapsed() < MAX_WAIT, "gave up after {} events", all.len());
            all.extend(self.news());
        }
        all
    }

    /// At least so many events.
    #[track_caller]
    fn take(&mut self, count: usize) -> Vec<Seen> {
        self.until(|seen| seen.len() >= count)
    }
}

impl Game for Server {
    fn news(&mut self) -> Vec<Seen> {
        seen(&self.wait(MOMENT).unwrap())
    }
}

impl Game for Inbox {
    fn news(&mut self) -> Vec<Seen> {
        seen(&self.wait(MOMENT).unwrap())
    }
}

impl Game for Client {
    fn news(&mut self) -> Vec<Seen> {
        seen(&self.wait(MOMENT).unwrap())
    }
}

/// The body of a page on a server's HTTP port.
pub fn http_get(address: SocketAddr, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes()).unwrap();
    let response = std::io::read_to_string(stream).unwrap();
    response.split_once("\r\n\r\n").unwrap().1.into()
}
