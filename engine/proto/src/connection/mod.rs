//! One end of an established connection. Its owner, a shard or a client, feeds it with
//! [`open`](Connection::open) and [`take`](Connection::take), then calls
//! [`advance`](Connection::advance), drains [`transmit`](Connection::transmit), and comes back by
//! [`deadline`](Connection::deadline).

mod announcements;
mod arrivals;
mod clock;
mod closing;
mod confirmation;
mod greeting;
mod idleness;
mod lead;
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

use self::arrivals::Arrivals;
use self::clock::RemoteClock;
use self::closing::Closing;
use self::confirmation::Unconfirmed;
use self::greeting::Greeting;
use self::idleness::Idleness;
use self::lead::Lead;
use self::liveness::ServerWatch;
use self::path::Path;
pub use self::path_size::Handling;
use self::path_size::PathSize;
use self::rate_limiter::RateLimiter;
use self::redundancy::Redundancy;
use self::timers::Timers;
use super::ack_tracker::AckTracker;
use super::channel::Channel;
use super::congestion::pacer::Pacer;
use super::congestion::rate_estimator::RateEstimator;
use super::congestion::rtt::Rtt;
use super::congestion::{Algorithm, Feedback, Limits, RateUpdate};
use super::context::{Context, ProtocolConfig};
use super::counters::Counter;
use super::event_batch::Credit;
use super::handshake::Established;
use super::incoming::Incoming;
use super::keys::Key;
use super::outgoing::{MessageRef, Outgoing, Usage};
use super::player::{PlayerId, Route};
use super::progress::Progress;
use super::sent_packets::SentPackets;
use super::time::Time;
pub use super::wire::header::ACK_DELAY;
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
    /// Whether both ends listed these capabilities.
    parity: bool,
    abandonment: bool,
    timestamps: bool,
    side: Side,
    peer_algorithm: Algorithm,
    finished: bool,
    /// Whether the peer's messages still go to the game. If not, they are refused.
    listens: bool,
    /// A datagram must leave, even an empty one, and ask for this much.
    ping: Urgency,
    /// The next datagram is a small one, for the sake of its RTT sample.
    sample_due: bool,
    /// The next datagram carries the oldest unacknowledged data.
    probe: bool,
    /// The next datagram is the second of a packet pair.
    pair_open: bool,
    /// From when the next datagram carries our clock.
    clock_due: Time,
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
    arrivals: Arrivals,
    /// These three are a client's alone.
    lead: Option<Box<Lead>>,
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
    pub rate: u32,
    /// Bytes in flight that wait in the link's queue.
    pub excess: usize,
    /// Bytes of game traffic that wait for room on the link.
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
        let timestamps = ours.capabilities.timestamps && theirs.capabilities.timestamps;
        Connection {
            id: established.connection,
            player,
            side,
            parity: ours.capabilities.parity && theirs.capabilities.parity,
            abandonment: ours.capabilities.abandonment && theirs.capabilities.abandonment,
            peer_max_message: theirs.max_message,
            peer_algorithm: theirs.algorithm,
            greeting: Some(Box::new(Greeting::new(established.ticket.clone(), now + ours.timeout))),
            closing: None,
            unconfirmed: None,
            finished: false,
            listens: true,
            ping: Urgency::None,
            sample_due: false,
            probe: false,
            pair_open: false,
            clock_due: if side == Side::Server || timestamps { Time::ZERO } else { Time::NEVER },
            timestamps,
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
            pacer: Pacer::new(
                &*protocol.law,
                Limits { mtu: established.max_datagram.into(), max_window: protocol.max_window },
            ),
            estimator: None,
            outgoing: Outgoing::new(player, theirs.window),
            incoming: Incoming::new(player),
            arrivals: match side == Side::Server && timestamps {
                true => Arrivals::default(),
                false => Arrivals::unreported(),
            },
            lead: (side == Side::Client && timestamps).then(Box::default),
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

    /// The bytes that wait for room on the link.
    #[inline]
    pub fn backlog(&self) -> usize {
        self.outgoing.ready()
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

    /// Drops what a channel has queued and not sent.
    pub fn cancel(&mut self, channel: Channel, cx: &mut Context<'_>) {
        let peer_abandons = self.abandonment;
        self.with_outgoing(cx, |outgoing, cx| outgoing.cancel(channel, peer_abandons, cx));
    }

    /// Of each channel that has had a message.
    #[inline]
    pub fn usage(&self) -> impl Iterator<Item = (Channel, Usage)> {
        self.outgoing.usage()
    }

    /// Of each channel on which the peer is in the middle of a large message.
    pub fn progress(&self) -> impl Iterator<Item = (Channel, Progress)> {
        self.incoming.progress()
    }

    /// Whether that may have changed since this was last asked.
    #[inline]
    pub fn has_progressed(&self) -> bool {
        self.incoming.has_progressed()
    }

    pub fn forget_progressed(&mut self) {
        self.incoming.forget_progressed();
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

    pub fn apply_rate_update(&mut self, rate_update: RateUpdate, now: Time) {
        self.pacer.apply_rate_update(rate_update, now);
    }

    pub fn path_stats(&self) -> PathStats {
        PathStats {
            rtt: self.rtt.smoothed(),
            jitter: self.rtt.variance(),
            loss: self.pacer.loss(),
            incoming_loss: self.ack_tracker.loss(),
            rate: self.pacer.rate(&self.rtt),
            excess: self.pacer.excess(self.sent_packets.bytes()),
            backlog: self.outgoing.game_bytes(),
            datagram_size: self.path_size.size() as u16,
            parity: self.redundancy.as_ref().map_or(0.0, |redundancy| redundancy.parity_share),
            repaired: self.incoming.repaired(),
        }
    }

    /// For a client, whose game has flushed some messages.
    pub fn flushed(&mut self, now: Time) {
        self.lead.iter_mut().for_each(|lead| lead.flushed(now));
    }

    /// A client's estimate of the server's clock when a datagram that leaves now has arrived. Unless the
    /// server has reported, the two directions are taken to be alike.
    pub fn arrival_time(&self, now: Time) -> Option<Duration> {
        let symmetric =
            || Some(self.server_time(now)? + self.rtt.smoothed() / 2 + self.rtt.variance() * 4);
        self.lead.as_ref().and_then(|lead| lead.arrival(now)).or_else(symmetric)
    }

    /// A client's estimate of the server's clock.
    pub fn server_time(&self, now: Time) -> Option<Duration> {
        self.remote_clock.as_ref()?.read(now)
    }
}
