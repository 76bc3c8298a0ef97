//! The player's side of the beacon protocol: measures every region's beacon and ranks them.
//!
//! Each region gets a short-lived thread, `df-ping`, and a connected socket of its own, so that a
//! dead or unresolvable one delays no other.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::thread;
use std::time::{Duration, Instant};

use drumfire_udp::{wait_readable, with_translations};

use super::{REPLY_PREFIX, REQUEST_PREFIX, Region};

// The method of PlayFab's own QoS clients, so that rankings agree with theirs.
const PINGS: u32 = 10;
const TIMEOUT: Duration = Duration::from_millis(250);
const LOSSES_TO_FAIL: u32 = 3;

/// The system's resolver can take half a minute to give up.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(2);
const ADDRESSES_PER_FAMILY: usize = 2;

/// Pings all regions at once and returns them best first, with those that failed last, in the
/// order given. It blocks for ten round trips to the farthest region; a silent address takes
/// 750 ms to give up on.
///
/// A name has 2 s to resolve. If its first address is dead the next is tried, up to two of each family.
///
/// ```no_run
/// let regions = ["eu=eu.example.com".parse()?, "us=us.example.com".parse()?];
/// let ranking = drumfire::beacon::ping(&regions);
/// if let Some(latency) = ranking[0].latency() {
///     println!("play in {}: {latency:?}", ranking[0].region().name());
/// }
/// # Ok::<(), drumfire::beacon::RegionError>(())
/// ```
pub fn ping(regions: &[Region]) -> Vec<Measurement> {
    // Scoped threads would leave std's record of the caller's thread behind in a C program.
    let spawn = |region: Region| worker().spawn(move || measure(&region));
    let running: Vec<_> = regions.iter().cloned().map(spawn).collect();
    let finish = |(thread, region): (io::Result<thread::JoinHandle<_>>, _)| match thread {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => Measurement::failed(region, Unreachable::Socket(error.to_string())),
    };
    let mut ranking: Vec<_> = running.into_iter().zip(regions).map(finish).collect();
    ranking.sort_by_key(|measurement| measurement.latency().unwrap_or(Duration::MAX));
    ranking
}

/// What [`ping`] found out about one region.
#[derive(Clone, Debug)]
pub struct Measurement {
    region: Region,
    address: Option<SocketAddr>,
    round_trips: Vec<Duration>,
    lost: u32,
    failure: Option<Unreachable>,
}

/// Why a region has no latency.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unreachable {
    /// The host's name gave no address.
    #[error("cannot resolve the name: {0}")]
    Unresolved(String),
    /// The host said that nothing listens on the port.
    #[error("refused: no beacon listens on that port")]
    Refused,
    /// Three pings went unanswered for 250 ms each.
    #[error("timed out: {LOSSES_TO_FAIL} pings had no answer within {TIMEOUT:?}")]
    TimedOut,
    /// This machine could not send, for instance for lack of a route.
    #[error("cannot send: {0}")]
    Socket(String),
}

impl Measurement {
    fn new(region: &Region, address: Option<SocketAddr>) -> Self {
        Self { region: region.clone(), address, round_trips: Vec::new(), lost: 0, failure: None }
    }

    fn failed(region: &Region, failure: Unreachable) -> Self {
        Self { failure: Some(failure), ..Self::new(region, None) }
    }

    /// The region that was measured.
    pub fn region(&self) -> &Region {
        &self.region
    }

    /// The address that was pinged, if the name gave one.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// Why the region is unreachable, if it is.
    pub fn failure(&self) -> Option<&Unreachable> {
        self.failure.as_ref()
    }

    /// The mean round trip, leaving out the lowest and the highest. `None` if unreachable.
    pub fn latency(&self) -> Option<Duration> {
        let mut sorted = self.usable()?.to_vec();
        sorted.sort_unstable();
        let outliers = usize::from(sorted.len() >= 4);
        mean(sorted[outliers..sorted.len() - outliers].iter().copied())
    }

    /// The mean difference between one round trip and the next. `None` if unreachable.
    pub fn jitter(&self) -> Option<Duration> {
        mean(self.usable()?.windows(2).map(|pair| pair[0].abs_diff(pair[1])))
    }

    /// The share of pings without an answer in time, from 0 to 1. It is 1 if none could be sent.
    pub fn loss(&self) -> f64 {
        match self.round_trips.len() {
            0 => 1.0,
            answered => f64::from(self.lost) / (f64::from(self.lost) + answered as f64),
        }
    }

    fn usable(&self) -> Option<&[Duration]> {
        self.failure.is_none().then_some(&self.round_trips)
    }
}

fn mean(samples: impl ExactSizeIterator<Item = Duration>) -> Option<Duration> {
    let count = samples.len() as u32;
    samples.sum::<Duration>().checked_div(count)
}

fn worker() -> thread::Builder {
    thread::Builder::new().name("df-ping".into())
}

fn measure(region: &Region) -> Measurement {
    match resolve(region) {
        Ok(addresses) => first_alive(region, &addresses),
        Err(error) => Measurement::failed(region, Unreachable::Unresolved(error.to_string())),
    }
}

/// Measures the first address that answers at all, as a player's connection would choose.
fn first_alive(region: &Region, addresses: &[SocketAddr]) -> Measurement {
    let mut first_dead = None;
    for &address in addresses {
        let mut measurement = Measurement::new(region, Some(address));
        measurement.failure = probe(address, &mut measurement).err().map(Unreachable::from_io);
        if !measurement.round_trips.is_empty() {
            return measurement;
        }
        first_dead.get_or_insert(measurement);
    }
    let nameless = || Unreachable::Unresolved("it has no address".into());
    first_dead.unwrap_or_else(|| Measurement::failed(region, nameless()))
}

/// A few addresses of each family, since a network that lacks one family fails all of its own.
fn resolve(region: &Region) -> io::Result<Vec<SocketAddr>> {
    let literal = region.host().parse::<IpAddr>().ok().map(|ip| vec![(ip, region.port()).into()]);
    // The resolver cannot be interrupted, so a slow one is left to finish on its own.
    let (done, resolved) = crossbeam_channel::bounded(1);
    let name = (region.host().to_owned(), region.port());
    let look_up = move || drumfire_udp::resolve(name).map(|found| with_translations(&found));
    let thread = worker().spawn(move || done.send(look_up()).is_ok())?;
    let addresses = match resolved.recv_timeout(RESOLVE_TIMEOUT) {
        Ok(found) => {
            let _ = thread.join();
            found?
        }
        Err(_) => literal
            .ok_or_else(|| io::Error::other(format!("no answer within {RESOLVE_TIMEOUT:?}")))?,
    };
    let mut seen = [0, 0];
    let among_first = |address: &SocketAddr| {
        let family = &mut seen[usize::from(address.is_ipv6())];
        *family += 1;
        *family <= ADDRESSES_PER_FAMILY
    };
    Ok(addresses.into_iter().filter(among_first).collect())
}

fn probe(address: SocketAddr, measurement: &mut Measurement) -> io::Result<()> {
    let any: IpAddr = match address {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(address)?;
    socket.set_nonblocking(true)?;
    for _ in 0..PINGS {
        match round_trip(&socket) {
            Ok(elapsed) => measurement.round_trips.push(elapsed),
            Err(error) => {
                measurement.lost += 1;
                if measurement.lost == LOSSES_TO_FAIL {
                    return Err(error);
                }
            }
        }
    }
    Ok(())
}

/// The nonce keeps a late or duplicated reply from passing for the answer to a later ping.
fn round_trip(socket: &UdpSocket) -> io::Result<Duration> {
    let nonce = fastrand::u64(..).to_be_bytes();
    let request = [&REQUEST_PREFIX[..], &nonce].concat();
    // Holds any datagram, since Windows makes an error of one that does not fit.
    let mut reply = vec![0; 1 << 16];
    let sent = Instant::now();
    socket.send(&request)?;
    while let Some(left) = TIMEOUT.checked_sub(sent.elapsed()).filter(|left| !left.is_zero()) {
        wait_readable(socket, left);
        match socket.recv(&mut reply) {
            Ok(length) if reply[..length].strip_prefix(&REPLY_PREFIX) == Some(&nonce) => {
                return Ok(sent.elapsed());
            }
            Err(error)
                if !matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock) =>
            {
                return Err(error);
            }
            _ => {}
        }
    }
    Err(ErrorKind::TimedOut.into())
}

impl Unreachable {
    fn from_io(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => Self::TimedOut,
            // Windows calls an ICMP "port unreachable" a reset.
            ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => Self::Refused,
            _ => Self::Socket(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends `replies(n, honest_reply)` for the n-th ping, until it has seen `pings` of them.
    fn scripted(pings: u32, replies: fn(u32, Vec<u8>) -> Vec<Vec<u8>>) -> SocketAddr {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let address = socket.local_addr().unwrap();
        thread::spawn(move || {
            let mut request = [0; 64];
            for n in 0..pings {
                let (length, from) = socket.recv_from(&mut request).unwrap();
                assert_eq!(request[..2], [0xFF, 0xFF]);
                for reply in replies(n, [&[0, 0], &request[2..length]].concat()) {
                    socket.send_to(&reply, from).unwrap();
                }
            }
        });
        address
    }

    #[test]
    fn the_mean_leaves_out_the_extremes_and_jitter_follows_the_order() {
        let mut measurement = Measurement::new(&Region::new("a", "a", 1), None);
        measurement.round_trips = [20, 200, 30, 1, 40].map(Duration::from_millis).to_vec();
        assert_eq!(measurement.latency(), Some(Duration::from_millis(30)));
        assert_eq!(measurement.jitter(), Some(Duration::from_millis(180 + 170 + 29 + 39) / 4));
        measurement.round_trips.truncate(2);
        assert_eq!(measurement.latency(), Some(Duration::from_millis(110)));
    }

    #[test]
    fn two_losses_are_reported_and_a_third_fails_the_region() {
        let two = scripted(10, |n, reply| if n % 5 == 1 { vec![] } else { vec![reply] });
        let three = scripted(10, |n, reply| if n % 2 == 1 { vec![] } else { vec![reply] });
        let ranking = ping(&[three.into(), two.into()]);
        assert_eq!((ranking[0].address(), ranking[0].loss()), (Some(two), 0.2));
        assert!(ranking[0].latency().is_some());
        assert_eq!((ranking[1].failure(), ranking[1].loss()), (Some(&Unreachable::TimedOut), 0.5));
        assert_eq!((ranking[1].latency(), ranking[1].jitter()), (None, None));
    }

    #[test]
    fn only_the_reply_to_this_ping_counts() {
        let impostor = scripted(10, |_, reply| {
            let echo = [&[0xFF, 0xFF], &reply[2..]].concat();
            vec![vec![], vec![0; 10], echo, [&reply[..], &[0]].concat()]
        });
        let stutterer = scripted(10, |n, reply| if n == 4 { vec![] } else { vec![reply; 3] });
        let ranking = ping(&[impostor.into(), stutterer.into()]);
        assert_eq!((ranking[0].address(), ranking[0].loss()), (Some(stutterer), 0.1));
        assert_eq!((ranking[1].failure(), ranking[1].loss()), (Some(&Unreachable::TimedOut), 1.0));
    }

    #[test]
    fn a_dead_first_address_gives_way_to_the_next() {
        let (dead, alive) = (scripted(10, |_, _| vec![]), scripted(10, |_, reply| vec![reply]));
        let measurement = first_alive(&Region::new("a", "a", 1), &[dead, alive]);
        assert_eq!((measurement.address(), measurement.failure()), (Some(alive), None));
    }

    #[test]
    fn a_name_is_resolved_or_its_failure_given() {
        let port = scripted(10, |_, reply| vec![reply]).port();
        // The resolver rejects this name without asking a name server.
        let ranking =
            ping(&[Region::new("bad", "a\0b", 1), Region::new("here", "localhost", port)]);
        assert_eq!((ranking[0].region().name(), ranking[0].failure()), ("here", None));
        assert!(matches!(ranking[1].failure(), Some(Unreachable::Unresolved(_))));
    }
}
