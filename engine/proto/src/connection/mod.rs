//! One end of an established connection. Its owner, a shard or a client, feeds it with
//! [`open`](Connection::open) and [`take`](Connection::take), then calls
//! [`advance`](Connection::advance), drains [`transmit`](Connection::transmit), and comes back by
//! [`deadline`](Connection::deadline).

mod announcements;
mod clock;
mod closing;
mod confirmation;
mod greeting;
mod idleness;
mod liveness;
mod path;
mod path_size;
mod rate_limiter;
mod receive;
mod redundancy;
mod timers;
mod transmit;

use std::num::NonZeroU32;
use std::time::Duration;

use self::clock::RemoteClock;
use self::closing::Closing;
use self::confirmation::Unconfirmed;
use self::greeting::Greeting;
use self::idleness::Idleness;
use self::liveness::ServerWatch;
use self::path::Path;
pub use self::path_size::Handling;
use self::path_size::PathSize;
use self::rate_limiter::RateLimiter;
use self::redundancy::Redundancy;
use self::timers::Timers;
pub use super::ack_tracker::ACK_DELAY;
use super::ack_tracker::AckTracker;
use super::channel::Channel;
use super::congestion::pacer::Pacer;
use super::congestion::rate_estimator::RateEstimator;
use super::congestion::rtt::Rtt;
use super::congestion::{Algorithm, Feedback, RateUpdate};
use super::context::{Context, ProtocolConfig};
use super::counters::Counter;
use super::event_batch::Credit;
use super::handshake::Established;
use super::incoming::Incoming;
use super::keys::Key;
use super::outgoing::{MessageRef, Outgoing};
use super::player::{PlayerId, Route};
use super::sent_packets::SentPackets;
use super::time::Time;
use super::wire::header::Urgency;
use super::wire::item::max_unreliable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Client,
    Server,
}

#[derive(Debug)]
pub struct Connection {
    player: PlayerId,
    id: u32,
    peer_max_message: u32,
    /// Present until the server has welcomed the client.
    greeting: Option<Box<Greeting>>,
    closing: Option<Box<Closing>>,
    /// Present while messages are confirmed only once the game has polled them.
    unconfirmed: Option<Box<Unconfirmed>>,
    /// Whether both ends listed parity.
    parity: bool,
    side: Side,
    peer_algorithm: Algorithm,
    finished: bool,
    /// Whether the peer's messages still go to the game. If not, they are refused.
    listens: bool,
    /// A datagram must leave, even an empty one, and ask for this much.
    ping: Urgency,
    /// The next datagram carries the oldest unacknowledged data.
    probe: bool,
    /// The next datagram is the second of a packet pair.
    pair_open: bool,
    clock_due: bool,
    /// The number that a server gives next, or the least that a client has not had. `None` unless
    /// both ends listed the capability.
    next_announcement: Option<NonZeroU32>,
    idleness: Idleness,
    traffic: Traffic,
    timers: Timers,
    rate_limiter: RateLimiter,
    path: Path,
    path_size: PathSize,
    redundancy: Option<Box<Redundancy>>,
    rtt: Rtt,
    ack_tracker: AckTracker,
    sent_packets: SentPackets,
    pacer: Pacer,
    estimator: Option<Box<RateEstimator>>,
    outgoing: Outgoing,
    incoming: Incoming,
    /// These two are a client's alone.
    remote_clock: Option<Box<RemoteClock>>,
    server_watch: Option<Box<ServerWatch>>,
    sealer: Key,
    opener: Key,
}

/// The largest messages that may be sent on a connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SizeLimits {
    pub reliable: u32,
    pub unreliable: u32,
}

/// The state of a connection's link.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PathStats {
    pub rtt: Duration,
    pub jitter: Duration,
    pub loss: f32,
    pub incoming_loss: f32,
    /// Bytes a second.
    pub rate: u64,
    /// Bytes that wait for room on the link.
    pub backlog: usize,
    pub datagram_size: u16,
    /// The parity of the latest fragmented message sent, over its size.
    pub parity: f32,
    /// The share of recent fragmented messages received that parity completed.
    pub repaired: f32,
}

/// The bytes of a connection's authentic datagrams so far, without IP and UDP headers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub received: u64,
    pub sent: u64,
}

impl Connection {
    /// A client then calls [`greet`](Self::greet).
    pub fn new(
        side: Side,
        player: PlayerId,
        established: &Established,
        route: Route,
        now: Time,
        protocol: &ProtocolConfig,
    ) -> Self {
        let (ours, theirs, first) =
            (&protocol.parameters, &established.peer, protocol.first_number);
        let limits = ours.capabilities.path_size.zip(theirs.capabilities.path_size);
        Connection {
            id: established.connection,
            player,
            side,
            parity: ours.capabilities.parity && theirs.capabilities.parity,
            peer_max_message: theirs.max_message,
            peer_algorithm: theirs.algorithm,
            greeting: Some(Box::new(Greeting::new(established.ticket.clone(), now + ours.timeout))),
            closing: None,
            unconfirmed: None,
            finished: false,
            listens: true,
            ping: Urgency::None,
            probe: false,
            pair_open: false,
            clock_due: side == Side::Server,
            next_announcement: (ours.capabilities.announcements
                && theirs.capabilities.announcements)
                .then_some(NonZeroU32::MIN),
            idleness: Idleness::default(),
            traffic: Traffic::default(),
            timers: Timers::new(now, side, ours.timeout, theirs.timeout),
            rate_limiter: RateLimiter::default(),
            path: Path::new(route),
            path_size: PathSize::new(established.max_datagram, limits.map(|(a, b)| a.min(b))),
            redundancy: None,
            rtt: Rtt::default(),
            ack_tracker: AckTracker::new(first),
            sent_packets: SentPackets::new(first),
            pacer: Pacer::new(ours.algorithm, established.max_datagram.into(), protocol.max_window),
            estimator: None,
            outgoing: Outgoing::new(player, theirs.window),
            incoming: Incoming::new(player),
            remote_clock: (side == Side::Client).then(Box::default),
            server_watch: (side == Side::Client).then(|| Box::new(ServerWatch::new(theirs))),
            sealer: Key::new(established.sending.clone(), first),
            opener: Key::new(established.receiving.clone(), first),
        }
    }

    #[inline]
    pub fn prefetch_for_receiving(&self) {
        self.opener.prefetch();
        self.sent_packets.prefetch();
    }

    #[inline]
    pub fn prefetch_for_sending(&self) {
        self.outgoing.prefetch();
        self.sealer.prefetch();
        self.sent_packets.prefetch();
    }

    /// Call it only once the send lanes themselves have been prefetched.
    #[inline]
    pub fn prefetch_messages(&self) {
        self.outgoing.prefetch_messages();
    }

    pub fn player(&self) -> PlayerId {
        self.player
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// When the last authentic datagram arrived.
    pub fn last_heard(&self) -> Time {
        self.timers.last_heard
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    pub fn rtt(&self) -> Duration {
        self.rtt.smoothed()
    }

    /// Whether a reliable channel has more waiting than a game's tick would leave, and must yield to
    /// other players.
    #[inline]
    pub fn has_transfer(&self) -> bool {
        self.outgoing.has_yielding_transfer()
    }

    pub fn route(&self) -> Route {
        self.path.route
    }

    /// Whether the game has been told of the connection.
    pub fn is_welcomed(&self) -> bool {
        self.greeting.is_none()
    }

    pub fn is_closing(&self) -> bool {
        self.closing.is_some() || self.finished
    }

    /// Once this holds, one last drain of `transmit` is all that is left to do.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    /// The arguments are this end's own limits. A peer with smaller datagrams takes the same
    /// unreliable messages in wide fragments, if it has those.
    pub fn size_limits(&self, ours: SizeLimits, max_fragments: usize) -> SizeLimits {
        let unreliable = match self.path_size.is_negotiated() {
            true => ours.unreliable,
            false => max_unreliable(self.path_size.base(), max_fragments) as u32,
        };
        SizeLimits { reliable: self.peer_max_message.min(ours.reliable), unreliable }
    }

    /// Queues a message whose channel and size the caller has checked, and whose cost it has charged.
    #[inline]
    pub fn send(&mut self, message: &MessageRef<'_>, cx: &mut Context<'_>) {
        if self.takes_messages() {
            cx.thread.counters[Counter::MessagesSent] += u64::from(message.packed.max(1));
            return self.with_outgoing(cx, |outgoing, cx| outgoing.push(message, cx));
        }
        cx.thread.refunds.push(message.refund(cx.protocol));
        if let Some(closing) = self.closing.as_mut().filter(|_| self.greeting.is_none()) {
            closing.data_left |= cx.protocol.channels.is_reliable(message.channel);
            cx.events.receipt(self.player, message.receipt, false);
        }
    }

    /// The game is done with some reliable messages. Returns whether that leaves something to do.
    pub fn polled(&mut self, credit: &Credit, window: u32) -> bool {
        self.incoming.polled(credit, window);
        self.incoming.owes_credit() || self.incoming.is_release_due()
    }

    /// While paused, the peer's reliable messages wait here and earn it no credit.
    pub fn set_paused(&mut self, paused: bool) {
        self.incoming.set_paused(paused);
    }

    /// The same for one channel, on which the peer has sent before.
    pub fn set_channel_paused(&mut self, channel: Channel, paused: bool) {
        self.incoming.set_channel_paused(channel, paused);
    }

    /// The bytes of reliable data that have arrived and not gone to the game.
    pub fn held_bytes(&self) -> usize {
        self.incoming.stream_bytes()
    }

    /// Those of them that wait for the peer to send the rest.
    pub fn incomplete_bytes(&self) -> usize {
        self.incoming.incomplete_bytes()
    }

    pub fn has_feedback(&self) -> bool {
        self.pacer.has_feedback()
    }

    pub fn take_feedback(&mut self) -> Option<Feedback> {
        self.pacer.take_feedback(&self.sent_packets, &self.rtt)
    }

    pub fn apply_rate_update(&mut self, rate_update: RateUpdate) {
        self.pacer.apply_rate_update(rate_update);
    }

    pub fn path_stats(&self) -> PathStats {
        PathStats {
            rtt: self.rtt.smoothed(),
            jitter: self.rtt.variance(),
            loss: self.pacer.loss(),
            incoming_loss: self.ack_tracker.loss(),
            rate: self.pacer.rate(&self.rtt),
            backlog: self.outgoing.ready(),
            datagram_size: self.path_size.size() as u16,
            parity: self.redundancy.as_ref().map_or(0.0, |redundancy| redundancy.parity_share),
            repaired: self.incoming.repaired(),
        }
    }

    /// A client's estimate of the server's clock.
    pub fn server_time(&self, now: Time) -> Option<Duration> {
        self.remote_clock.as_ref()?.read(now)
    }
}
