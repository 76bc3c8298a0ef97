//! The server, as the game's loop sees it.

mod inbox;
mod inbox_id;
mod listen;
mod player_data;
mod sender;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use crossbeam_utils::sync::Parker;
use drumfire_proto::time::Time;

pub use self::inbox::Inbox;
pub use self::inbox_id::InboxId;
use self::listen::Listening;
pub use self::player_data::PlayerData;
pub use self::sender::Sender;
use crate::address::resolve;
use crate::operator::Operator;
use crate::plan::{Machine, Plan};
use crate::runtime::builder::{ServerParts, Wiring, build_stages};
use crate::runtime::clock::Clock;
use crate::runtime::placement::Placement;
use crate::runtime::shared::ServerShared;
use crate::runtime::shutdown::{Phase, longest_flush};
use crate::runtime::threads::Threads;
use crate::runtime::waker::{ThreadParker, Waker};
use crate::{
    Channel, Config, Environment, Error, Frame, Message, Monitor, PlayerId, PublicKey, SendError,
    Ticker, TicketKey, virtual_network,
};

/// A game server: its threads, the [`Inbox`] where every player starts, and a [`Sender`].
///
/// Dropping it closes every player with [`Reason::Shutdown`](crate::Reason::Shutdown), waits while
/// their reliable data keeps arriving, and stops every thread. A player whose reliable messages the
/// game has not polled is told so. To see every last event, call [`shutdown`](Self::shutdown) first.
#[derive(Debug)]
pub struct Server {
    shared: Arc<ServerShared>,
    inbox: Inbox,
    sender: Sender,
    address: SocketAddr,
    key: PublicKey,
    /// Joined when the server is dropped. A simulator steps the stages itself.
    _threads: Option<Threads>,
}

impl Server {
    /// Binds the address and starts the threads. `[::]:PORT` takes IPv4 and IPv6 players alike.
    pub fn bind(address: impl ToSocketAddrs, config: Config) -> Result<Server, Error> {
        let address = resolve(address)?[0];
        if let Some(network) = virtual_network::current() {
            let (parts, address) = network.listen(address, &config)?;
            return Ok(Server::new(parts, address, None));
        }
        let machine = Machine::detect();
        let (plan, cpu_locks) = Plan::claim(&config, &machine, "/".as_ref())?;
        let listening = Listening::open(address, &config, &plan)
            .map_err(|cause| Error::Bind { address, cause })?;
        let parkers = plan.threads.iter().map(|thread| listening.parker(thread, &config));
        let parkers = parkers.collect::<Result<Vec<_>, _>>()?;
        let Listening { sockets, sources, sinks } = listening;
        let wiring = Wiring {
            clock: Clock::start(Environment::default()),
            wakers: parkers.iter().map(ThreadParker::waker).collect(),
            scarce_cpus: machine.quota.or((machine.cpus().len() == 1).then_some(1.0)),
            sources,
            sinks,
            sockets: sockets.iter().map(Arc::downgrade).collect(),
        };
        let (parts, thread_stages) = build_stages(&config, &plan, wiring)?;
        let threads =
            Threads::spawn(&parts.shared, &plan, &machine, thread_stages, parkers, cpu_locks)?;
        let address = sockets[0].address();
        tracing::info!(%address, plan.receivers, plan.shards, plan.senders, "listening");
        Ok(Server::new(parts, address, Some(threads)))
    }

    pub(crate) fn new(parts: ServerParts, address: SocketAddr, threads: Option<Threads>) -> Server {
        let ServerParts { shared, inbox, parker, key } = parts;
        let inbox = Inbox::new(shared.clone(), inbox, parker);
        Server { sender: inbox.sender(), shared, inbox, address, key, _threads: threads }
    }

    /// All that has happened since the last poll, sorted. Never waits. It fails only if one of the
    /// engine's threads has panicked, or a [`shutdown`](Self::shutdown) is over.
    pub fn poll(&mut self) -> Result<Frame, Error> {
        self.inbox.poll()
    }

    /// Like [`poll`](Self::poll), but first waits up to `timeout` for something to happen.
    pub fn wait(&mut self, timeout: Duration) -> Result<Frame, Error> {
        self.inbox.wait(timeout)
    }

    /// Queues a message for one player, until [`flush`](Self::flush).
    #[inline]
    pub fn send(
        &mut self,
        player: PlayerId,
        channel: Channel,
        data: &[u8],
    ) -> Result<(), SendError> {
        self.sender.send(player, channel, data)
    }

    /// Queues a message for all of [`players`](Self::players), and returns those who could not take
    /// it, as [`Sender::send_many`] does.
    pub fn broadcast(&mut self, channel: Channel, data: &[u8]) -> Result<Vec<PlayerId>, SendError> {
        self.sender.send_many(self.inbox.players(), Message::new(channel, data))
    }

    /// Sends what has been queued through this server's own handle. Call it once a tick.
    pub fn flush(&mut self) {
        self.sender.flush();
    }

    /// The server's own send handle, for keys, receipts, closing, vetting and each player's link.
    /// Clone it for other threads.
    pub fn sender(&mut self) -> &mut Sender {
        &mut self.sender
    }

    /// The players in the server's own inbox, as of the last poll.
    pub fn players(&self) -> impl ExactSizeIterator<Item = PlayerId> + Clone {
        self.inbox.players()
    }

    /// Makes a further inbox, for a room or a thread.
    pub fn new_inbox(&self) -> Inbox {
        let parker = Parker::new();
        let inbox = self.shared.add_inbox(Waker::Parked(parker.unparker().clone()));
        Inbox::new(self.shared.clone(), inbox, parker)
    }

    /// How many shards share the players.
    pub fn shards(&self) -> usize {
        self.shared.shards.len()
    }

    /// The shard that runs a player's connection, from 0. A game with an inbox and a thread for each
    /// shard, and each player in their shard's, keeps a player's data on one core.
    pub fn shard_of(&self, player: PlayerId) -> usize {
        player.shard() % self.shards()
    }

    /// The name of the server's own inbox, to move players back to it.
    pub fn inbox_id(&self) -> InboxId {
        self.inbox.id()
    }

    /// Refuses all further joins as draining, but for those into [kept slots](crate::KeptSlot).
    /// Those who are playing go on, but their messages are confirmed only once they have been polled,
    /// so the game may stop at any tick.
    ///
    /// Each of them is warned with [`Event::Draining`](crate::Event::Draining).
    pub fn drain(&self) {
        self.shared.drain();
    }

    /// How long the game will let players go on once a [`drain`](Self::drain) has begun, for their
    /// warning to say. Keeping to it is up to the game.
    pub fn set_drain_deadline(&self, deadline: Duration) {
        self.shared.flags.operator.orders.lock().drain_deadline = Some(deadline);
    }

    /// Hands every player an [`Event::Announcement`](crate::Event::Announcement) with the first 255
    /// bytes of the text, once and in order, whichever inbox they are in. It needs no flush. A player
    /// who is 16 announcements behind misses the oldest, and a client of 0.1.0 gets none.
    pub fn announce(&self, text: &str) {
        self.shared.announce(text);
    }

    /// Drains, and takes no more messages from any player. When it returns, their last ones are in
    /// the inboxes, paused or not, and the game can still answer them.
    pub fn stop_receiving(&mut self) {
        self.begin(Phase::NotReceiving);
        self.wait_while(|shared| !shared.has_reached(Phase::NotReceiving));
    }

    /// Flushes, stops receiving, and begins to close every player with
    /// [`Reason::Shutdown`](crate::Reason::Shutdown). Each inbox then hands over its last messages,
    /// receipts and disconnections, and after those returns [`Error::Stopped`].
    ///
    /// ```no_run
    /// # let mut server = drumfire::Server::bind("127.0.0.1:0", drumfire::Config::default())?;
    /// server.shutdown();
    /// while let Ok(frame) = server.wait(std::time::Duration::from_secs(1)) {
    ///     frame.iter().for_each(|event| println!("{event:?}"));
    /// }
    /// # Ok::<(), drumfire::Error>(())
    /// ```
    pub fn shutdown(&mut self) {
        self.begin(Phase::Closing);
    }

    pub(crate) fn end(&mut self) {
        self.flush();
        self.shared.flags.dropped.store(true, Release);
        self.begin(Phase::Closing);
        self.wait_while(|shared| {
            let sending = shared.senders.iter().any(|sender| {
                let blocked_since = sender.blocked_since.load();
                let has_more = sender.queue.depth() > 0 || blocked_since != Time::NEVER;
                has_more && shared.clock.now() - blocked_since < Duration::from_secs(1)
            });
            sending || shared.players.load(Relaxed) > 0
        });
    }

    fn begin(&mut self, phase: Phase) {
        self.flush();
        self.shared.flags.draining.store(true, Release);
        self.shared.flags.phase.advance(phase);
        self.shared.wake_all();
    }

    /// Stages that their owner steps by hand do not run meanwhile, so for those it returns at once.
    fn wait_while(&self, busy: impl Fn(&ServerShared) -> bool) {
        let (shared, clock) = (&self.shared, &self.shared.clock);
        let deadline = clock.now() + longest_flush(&shared.settings) + Duration::from_secs(1);
        while clock.environment.can_wait()
            && busy(shared)
            && !shared.is_stopped()
            && clock.now() < deadline
        {
            clock.environment.sleep(Duration::from_millis(1));
        }
    }

    /// Replaces the keys whose tickets are accepted, to rotate them without a restart. Those who are
    /// playing go on. With no key, every ticket is refused.
    pub fn set_ticket_keys(&self, keys: impl IntoIterator<Item = TicketKey>) {
        let (flags, keys) = (&self.shared.flags, keys.into_iter().collect());
        *flags.ticket_keys.lock() = keys;
        flags.rotations.fetch_add(1, Release);
    }

    /// The address that was bound, with its port if that was left to the system.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The key that clients can [pin](Config::with_pinned_key).
    pub fn public_key(&self) -> PublicKey {
        self.key
    }

    /// The time since the server started, which [`Client::server_time`](crate::Client::server_time) estimates.
    pub fn time(&self) -> Duration {
        self.shared.clock.now() - Time::ZERO
    }

    /// A ticker whose tick `n` begins `n` periods after the server's start, so that clients can
    /// tell which one it is in: see [`Client::server_tick`](crate::Client::server_tick).
    pub fn ticker(&self, rate: u32) -> Ticker {
        Ticker::since(&self.shared.clock, rate)
    }

    /// A handle for listings, bans and the record of who comes and goes.
    pub fn operator(&self) -> Operator {
        Operator(self.shared.clone())
    }

    /// A handle on the server's figures and health.
    pub fn monitor(&self) -> Monitor {
        Monitor(self.shared.clone())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.end();
        self.shared.tunnels.gateway.get().inspect(|gateway| gateway.stop());
        self.shared.stop();
    }
}
