//! The beacon itself. Owns a socket and the thread `df-beacon`, and shares nothing with a game.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use drumfire_core::{Error, Metric, Samples};
use drumfire_proto::fairness::TokenBucket;
use drumfire_proto::time::Time;
use drumfire_udp::{
    Backend, Interest, Outgoing, Reader, Socket, SocketOptions, SocketPoller, Writer,
};
use parking_lot::Mutex;

use super::{MAX_REQUEST_BYTES, REPLY_PREFIX, REQUEST_PREFIX};

/// An idle beacon takes a step so often, to show that it is not stuck.
const HEARTBEAT: Duration = Duration::from_secs(1);
const BATCH: u32 = 64;
/// How much of a limit may be saved up in quiet times and spent at once.
const BURST: Duration = Duration::from_millis(50);
/// The buffers are small, within Linux's default limit: a ping that queued would measure the queue.
const OPTIONS: SocketOptions = SocketOptions {
    backend: Backend::Auto,
    offload: false,
    receive_buffer: 200 << 10,
    send_buffer: 200 << 10,
};

/// Answers pings until it is dropped. A reply is as long as its request, and leaves from the
/// address that was pinged. For a beacon on every address, that holds only on Linux.
#[derive(Debug)]
pub struct Beacon {
    address: SocketAddr,
    pub(crate) tally: Arc<Tally>,
    poller: Arc<SocketPoller>,
    thread: Option<JoinHandle<()>>,
}

/// What the thread publishes after each batch. It does not keep the port.
#[derive(Debug)]
pub(crate) struct Tally {
    counts: Mutex<Counts>,
    started: Instant,
    socket: Weak<Socket>,
    stopped: AtomicBool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    replies: u64,
    /// By [`Unanswered`].
    unanswered: [u64; 2],
    send_errors: u64,
    /// How often the limit made the thread rest.
    rests: u64,
    busy: Duration,
    last_step: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Unanswered {
    Malformed,
    Oversized,
}

struct Reply {
    remote: SocketAddr,
    local: Option<IpAddr>,
    range: Range<usize>,
}

impl Outgoing for Reply {
    fn remote(&self) -> SocketAddr {
        self.remote
    }
    fn local(&self) -> Option<IpAddr> {
        self.local
    }
    fn range(&self) -> Range<usize> {
        self.range.clone()
    }
}

#[cfg_attr(not(feature = "metrics"), allow(dead_code, reason = "only metrics ask"))]
impl Tally {
    pub fn metrics(&self) -> Vec<Metric> {
        let Counts {
            replies, unanswered: [malformed, oversized], send_errors, rests, busy, ..
        } = *self.counts.lock();
        let kernel = self.socket.upgrade().map_or(0, |socket| socket.kernel_drops());
        let drops = [
            ("malformed", malformed),
            ("oversized", oversized),
            ("send_error", send_errors),
            ("kernel", kernel),
        ];
        vec![
            // Thundernetes' name to the letter, so that dashboards made for its server go on working.
            Metric::counter(
                "thundernetes_successful_latency_server_requests",
                "Pings answered.",
                replies,
            ),
            Metric::counter(
                "drumfire_beacon_dropped_total",
                "Datagrams left unanswered, by cause.",
                Samples::by("cause", drops),
            ),
            Metric::counter(
                "drumfire_beacon_throttled_total",
                "Times that the beacon rested at its limit.",
                rests,
            ),
            Metric::counter(
                "drumfire_beacon_busy_seconds_total",
                "Time that the beacon was at work.",
                busy.as_secs_f64(),
            ),
        ]
    }

    pub fn is_stalled(&self, timeout: Duration) -> bool {
        self.started.elapsed().saturating_sub(self.counts.lock().last_step) > timeout
    }
}

impl Beacon {
    /// A beacon that may take a whole core. `[::]:PORT` answers on IPv4 and IPv6.
    pub fn bind(address: impl ToSocketAddrs) -> Result<Beacon, Error> {
        Beacon::start(address, None)
    }

    /// A beacon to run beside a game. It reads only so many datagrams a second, pings or not, and
    /// leaves the rest of a flood for the kernel to drop.
    pub fn bind_limited(
        address: impl ToSocketAddrs,
        datagrams_per_second: NonZeroU32,
    ) -> Result<Beacon, Error> {
        let spacing = Duration::from_secs(1) / datagrams_per_second.get();
        Beacon::start(address, Some(RateLimit::new(spacing)))
    }

    fn start(address: impl ToSocketAddrs, rate_limit: Option<RateLimit>) -> Result<Beacon, Error> {
        let address = drumfire_udp::resolve(address).map_err(Error::Resolve)?[0];
        let sockets = Socket::listen(address, 1, &OPTIONS);
        let socket = Arc::new(sockets.map_err(|cause| Error::bind(address, cause))?.remove(0));
        let (address, poller) = (socket.address(), Arc::new(SocketPoller::new(&OPTIONS)?));
        let tally = Arc::new(Tally {
            counts: Mutex::default(),
            started: Instant::now(),
            socket: Arc::downgrade(&socket),
            stopped: AtomicBool::new(false),
        });
        let shared = (poller.clone(), tally.clone());
        let thread = std::thread::Builder::new()
            .name("df-beacon".into())
            .spawn(move || respond(&socket, &shared.0, &shared.1, rate_limit))?;
        tracing::info!(%address, "answering pings");
        Ok(Beacon { address, tally, poller, thread: Some(thread) })
    }

    /// The address that was bound, with its port if that was left to the system.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// How many replies have been sent.
    pub fn replies(&self) -> u64 {
        self.tally.counts.lock().replies
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        self.tally.stopped.store(true, Relaxed);
        self.poller.wake();
        // A panic there has already been printed, and a destructor can do no more.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Appends the reply to a request, or names why it gets none.
pub(crate) fn answer(request: &[u8], out: &mut Vec<u8>) -> Result<(), Unanswered> {
    let rest = request.strip_prefix(&REQUEST_PREFIX).ok_or(Unanswered::Malformed)?;
    if request.len() > MAX_REQUEST_BYTES {
        return Err(Unanswered::Oversized);
    }
    out.extend_from_slice(&REPLY_PREFIX);
    out.extend_from_slice(rest);
    Ok(())
}

fn respond(
    socket: &Socket,
    poller: &SocketPoller,
    tally: &Tally,
    mut rate_limit: Option<RateLimit>,
) {
    let mut reader =
        Reader::new(&OPTIONS, rate_limit.as_ref().map_or(BATCH, RateLimit::batch) as usize);
    let mut writer = Writer::new(&OPTIONS);
    let (mut bytes, mut replies, mut counts) = (Vec::new(), Vec::new(), Counts::default());
    while !tally.stopped.load(Relaxed) {
        let (began, mut read) = (tally.started.elapsed(), 0);
        let more = reader.read(socket, |request| {
            read += 1;
            let start = bytes.len();
            match answer(request.data, &mut bytes) {
                Ok(()) => replies.push(Reply {
                    remote: request.remote,
                    local: request.local,
                    range: start..bytes.len(),
                }),
                Err(cause) => counts.unanswered[cause as usize] += 1,
            }
        });
        let sent = writer.write(socket, &bytes, &replies).sent;
        counts.replies += sent as u64;
        // A reply that waited for room would measure the wait.
        counts.send_errors += (replies.len() - sent) as u64;
        bytes.clear();
        replies.clear();

        counts.last_step = tally.started.elapsed();
        counts.busy += counts.last_step - began;
        let now = Time::ZERO + counts.last_step;
        let rest =
            rate_limit.as_mut().map_or(Duration::ZERO, |rate_limit| rate_limit.spend(read, now));
        if !rest.is_zero() {
            counts.rests += 1;
        }
        *tally.counts.lock() = counts;
        if !rest.is_zero() {
            poller.wait(None, rest);
        } else if !more {
            poller.wait([(socket, Interest::Read)], HEARTBEAT);
        }
    }
}

/// The thread rests while it has read more than its rate allows.
#[derive(Debug)]
struct RateLimit {
    spacing: Duration,
    bucket: TokenBucket,
}

impl RateLimit {
    fn new(spacing: Duration) -> RateLimit {
        RateLimit { spacing, bucket: TokenBucket::default() }
    }

    /// Small enough that one batch never books a rest so long that it looks like a stall.
    fn batch(&self) -> u32 {
        (BURST.div_duration_f32(self.spacing) as u32).clamp(1, BATCH)
    }

    /// Returns how long to rest.
    fn spend(&mut self, datagrams: u32, now: Time) -> Duration {
        self.bucket.spend(self.spacing * datagrams, now);
        self.bucket.ready_at(BURST) - now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_read_at_the_limit_however_long_the_quiet_before_it() {
        for per_second in [1, 30, 10_000] {
            let mut rate_limit = RateLimit::new(Duration::from_secs(1) / per_second);
            let start = Time::ZERO + Duration::from_secs(3600);
            let (mut now, mut read) = (start, 0);
            while now - start < Duration::from_secs(10) {
                read += rate_limit.batch();
                let rest = rate_limit.spend(rate_limit.batch(), now);
                assert!(rest <= HEARTBEAT);
                now += rest;
            }
            let allowed = 10 * per_second;
            assert!((allowed..=allowed + allowed / 50 + 1).contains(&read), "{read} of {allowed}");
        }
    }

    #[test]
    fn traffic_under_the_limit_never_waits() {
        let mut rate_limit = RateLimit::new(Duration::from_millis(1));
        for tenth in 0..100 {
            let now = Time::ZERO + Duration::from_millis(100) * tenth;
            assert_eq!(rate_limit.spend(50, now), Duration::ZERO);
        }
    }
}
