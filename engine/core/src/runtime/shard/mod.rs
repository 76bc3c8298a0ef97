//! The shard, `df-shard-N`: owns its connections alone, and does all of the protocol's work on them.
//!
//! A step first takes in what has come, from the sockets, the game, the controller and the timers,
//! as far as its [`scheduler`] allows. That marks some slots ready, which are then served in turn.
//! So all that has happened to a player since their last turn leaves in one datagram.

mod admission;
mod command_order;
mod commands;
mod congestion_feedback;
mod identity;
mod inbox_writers;
mod maintenance;
mod moves;
mod newcomers;
mod operator;
mod receive;
mod scheduler;
mod serve;
mod shutdown;
mod slots;
mod tick_wait;
mod timer_wheel;
mod transfers;
mod tunnels;
mod tx_batches;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use drumfire_proto::connection::Connection;
use drumfire_proto::context::{Context, ThreadState};
use drumfire_proto::counters::Counter;
use drumfire_proto::entropy::Entropy;
use drumfire_proto::event_batch::EventBatch;
use drumfire_proto::handshake::listener::ListenerConfig;
use drumfire_proto::player::PlayerId;
use drumfire_proto::time::Time;

use self::admission::Admission;
pub use self::admission::HANDSHAKES_PER_CPU;
use self::command_order::CommandOrder;
use self::congestion_feedback::CongestionFeedback;
use self::inbox_writers::InboxWriters;
use self::maintenance::Maintenance;
use self::moves::Departure;
use self::newcomers::Newcomers;
use self::scheduler::Scheduler;
use self::shutdown::Shutdown;
use self::slots::{Player, Slots};
use self::tick_wait::TickWait;
use self::timer_wheel::TimerWheel;
use self::transfers::Transfers;
use self::tx_batches::TxBatches;
use super::commands::CommandBatch;
use super::inbox::InboxShared;
use super::placement::{Placement, slot_of, slots_per_shard};
use super::ports::ShardPort;
use super::shared::ServerShared;
use super::waker::Waker;
use super::{Next, Stage};
use crate::runtime::stage_metrics::StageMetrics;

/// So many batches of commands may wait for their messages to leave before they are reused.
const SPENT_BATCHES: usize = 16;
/// One player's messages on one reliable channel that a frame may hold. An empty message takes
/// one byte of the receive window, and as much of the game's time as any other.
const FRAME_MESSAGES: u32 = 1 << 16;
/// The credit that an overloaded shard gives each reliable channel.
const OVERLOAD_CREDIT: u32 = 64 << 10;
/// While its send queue is full, how often a shard steps to go on taking in.
const BLOCKED_STEP: Duration = Duration::from_micros(500);
/// How much of a moving player's events may wait between two inboxes.
const PENDING_MOVE_BYTES: usize = 1 << 20;
const RTT_SAMPLING: Duration = Duration::from_secs(1);

pub struct ShardLinks {
    pub senders: Vec<(usize, Waker)>,
    pub controller: Waker,
    pub server_inbox: Arc<InboxShared>,
}

pub struct Shard {
    slots: Slots,
    context: ShardContext,
    /// Each player's timers, which wait for a flush, and when their pacer opens, which does not.
    timers: TimerWheel,
    pacing: TimerWheel,
    transfers: Transfers,
    tx: TxBatches,
    newcomers: Newcomers,
    admission: Admission,
    feedback: CongestionFeedback,
    maintenance: Maintenance,
    scheduler: Scheduler,
    shutdown: Shutdown,
    /// The batch that the last step's budget ended in.
    unfinished_commands: Option<CommandBatch>,
    command_order: CommandOrder,
    #[expect(clippy::vec_box, reason = "batches travel boxed, to keep the channels small")]
    returned: Vec<Box<EventBatch>>,
    /// Commands that were carried out, whose bytes the ready slots still refer to.
    spent_commands: Vec<CommandBatch>,
    /// Samples on their way to the histograms.
    arrivals: Vec<Time>,
    rtts: Vec<Duration>,
    metrics: Arc<StageMetrics>,
}

/// What a call into a connection needs, kept apart from the slots so that both can be borrowed.
struct ShardContext {
    shared: Arc<ServerShared>,
    index: usize,
    now: Time,
    thread: ThreadState,
    writers: InboxWriters,
    /// This shard's share of `limits.inbox_memory`.
    inbox_limit: usize,
    /// The players who wait for their turn, and those who will at the next flush.
    ready: VecDeque<usize>,
    deferred: Vec<usize>,
    tick_wait: TickWait,
    /// Unreliable and reliable bytes to give back to the server's send memory.
    freed: [usize; 2],
    /// Whether a player was moved to a dropped inbox. They may yet be moved on by a later command.
    moved_to_dropped_inbox: bool,
    /// The players whose `Disconnected` the game has not finished with.
    departures: HashMap<PlayerId, Departure>,
    operator: operator::OperatorView,
}

impl ShardContext {
    fn port(&self) -> &ShardPort {
        &self.shared.shards[self.index]
    }

    /// The slot that a connection id names.
    #[inline]
    fn slot_of(&self, connection: u32) -> usize {
        slot_of(connection, self.shared.shards.len())
    }

    fn count(&mut self, counter: Counter) {
        self.thread.counters[counter] += 1;
    }

    /// Calls into a player's connection, and settles the refunds that come of it.
    #[inline]
    fn call<T>(
        &mut self,
        player: &mut Player,
        act: impl FnOnce(&mut Connection, &mut Context<'_>) -> T,
    ) -> T {
        let writer = self.writers.get(player.writer);
        let (events, events_limit) = match &mut player.pending_move {
            Some(pending_move) => (&mut pending_move.later, PENDING_MOVE_BYTES),
            None => (&mut writer.events, self.inbox_limit.saturating_sub(writer.weight)),
        };
        let (now, protocol, thread) = (self.now, &self.shared.protocol, &mut self.thread);
        let (weight, was_finished) = (events.weight(), player.connection.is_finished());
        let result = act(
            &mut player.connection,
            &mut Context { now, protocol, thread, events, events_limit },
        );
        self.thread.memory.unpolled += events.weight() - weight;
        if !self.thread.refunds.is_empty() {
            let drained = self.settle_refunds(player.connection.player().slot());
            player.drained_bytes = player.drained_bytes.saturating_add(drained as u32);
        }
        if player.connection.is_finished() && !was_finished {
            self.note_finished(player);
        }
        result
    }

    /// Returns how many of the bytes were reliable.
    fn settle_refunds(&mut self, slot: usize) -> usize {
        let (entry, mut drained) = (self.shared.shards[self.index].player_table.entry(slot), 0);
        for refund in self.thread.refunds.drain(..) {
            entry.refund(refund.channel, refund.bytes);
            let reliable = self.shared.protocol.channels.is_reliable(refund.channel);
            self.freed[usize::from(reliable)] += if refund.shared { 0 } else { refund.bytes };
            drained += if reliable { refund.bytes } else { 0 };
        }
        drained
    }

    /// The reliable bytes that the game has sent to a player and that have not arrived, flushed or not.
    fn reliable_bytes(&self, player: &Player) -> usize {
        let entry = self.port().player_table.entry(player.connection.player().slot());
        self.shared.protocol.channels.reliable().map(|channel| entry.queued(channel)).sum()
    }

    /// The connection has just written its `Disconnected`.
    #[cold]
    fn note_finished(&mut self, player: &mut Player) {
        self.record_end(player);
        let id = player.connection.player();
        self.port().player_table.entry(id.slot()).vacate(id);
        if player.connection.is_welcomed() {
            self.departures.insert(id, Departure::default());
            if self.reliable_bytes(player) > 0 {
                self.events_of(player).report_data_left();
            }
        }
    }

    /// Where the player's next event goes.
    fn events_of<'a>(&'a mut self, player: &'a mut Player) -> &'a mut EventBatch {
        match &mut player.pending_move {
            Some(pending_move) => &mut pending_move.later,
            None => &mut self.writers.get(player.writer).events,
        }
    }
}

impl Shard {
    pub fn new(
        shared: Arc<ServerShared>,
        index: usize,
        listener_config: ListenerConfig,
        links: ShardLinks,
        entropy: Entropy,
        metrics: Arc<StageMetrics>,
    ) -> Shard {
        let (settings, shards) = (&shared.settings, shared.shards.len());
        let mut thread = ThreadState::new(
            settings.memory / 2 / shards,
            settings.fragment_memory / shards,
            entropy,
        );
        thread.memory.max_unpolled_messages = FRAME_MESSAGES;
        Shard {
            slots: Slots::new(slots_per_shard(settings, shards)),
            timers: TimerWheel::default(),
            pacing: TimerWheel::default(),
            transfers: Transfers::default(),
            tx: TxBatches::new(links.senders, shared.runtime.send_batch),
            newcomers: Newcomers::default(),
            admission: Admission::new(listener_config, settings, shards),
            feedback: CongestionFeedback::new(index, links.controller),
            maintenance: Maintenance::default(),
            scheduler: Scheduler::new(&shared.runtime),
            shutdown: Shutdown::default(),
            unfinished_commands: None,
            command_order: CommandOrder::default(),
            returned: Vec::new(),
            spent_commands: Vec::new(),
            arrivals: Vec::new(),
            rtts: Vec::new(),
            metrics,
            context: ShardContext {
                index,
                now: Time::ZERO,
                thread,
                writers: InboxWriters::new(index, links.server_inbox),
                inbox_limit: settings.inbox_memory / shards,
                ready: VecDeque::new(),
                deferred: Vec::new(),
                tick_wait: TickWait::default(),
                freed: [0; 2],
                moved_to_dropped_inbox: false,
                departures: HashMap::new(),
                operator: Default::default(),
                shared,
            },
        }
    }

    /// Whether datagrams, commands or players wait.
    fn has_work(&self) -> bool {
        let port = self.context.port();
        port.datagrams.depth() + port.commands.depth() > 0
            || self.unfinished_commands.is_some()
            || !self.context.ready.is_empty()
    }

    /// Frees the slot of a finished connection, unless its last events still wait between inboxes.
    fn release_slot(&mut self, slot: usize) {
        let Some(player) = self.slots.at(slot) else { return };
        let entry = self.context.port().player_table.entry(slot);
        player.watches.drain(..).for_each(|(channel, _)| entry.unwatch(channel));
        player.player_slot = None;
        self.admission.settle_ticket(&player.connection);
        if std::mem::take(&mut player.counted) {
            self.context.shared.players.fetch_sub(1, Relaxed);
            self.context.count(Counter::Leaves);
            tracing::debug!(player = %player.connection.player(), "left");
        }
        self.timers.cancel(slot);
        self.pacing.cancel(slot);
        self.context.shared.tunnels.release(player.connection.route(), player.connection.id());
        if player.pending_move.is_none() {
            self.context.writers.get(player.writer).members -= 1;
            self.slots.release(slot);
        }
    }

    /// Hands over what the step produced.
    fn finish_step(&mut self) {
        let served = self.context.ready.is_empty();
        let flushed =
            self.spent_commands.first().map(|commands| commands.flushed).filter(|_| served);
        self.tx.hand_over(&self.context.shared, flushed);
        if served || self.spent_commands.len() > SPENT_BATCHES {
            for mut commands in self.spent_commands.drain(..) {
                commands.slab.recycle();
                self.context.port().commands.recycle(commands);
            }
        }
        self.context.shared.send_memory.refund(std::mem::take(&mut self.context.freed));
        self.context.writers.deliver();
        self.publish();
        self.publish_demand();
        self.report_phase();
    }
}

impl Stage for Shard {
    fn step(&mut self) {
        self.context.now = self.context.shared.clock.now();
        self.scheduler.begin_step(self.context.ready.len(), self.context.now);
        let overloaded = self.scheduler.is_overloaded(self.context.now);
        self.context.thread.memory.max_credit = if overloaded { OVERLOAD_CREDIT } else { u32::MAX };
        let lag = overloaded.then(|| 2 * self.scheduler.delay(self.context.now));
        self.context.thread.lag = lag.unwrap_or_default();

        // Returned batches come first: they free the memory and credit that new data needs.
        self.collect_returned();
        // Once a drain has begun, no message may be confirmed before the game has polled it.
        self.follow_drain();
        // The inputs send nothing and only mark players ready, so one datagram answers them all.
        // Datagrams go first, so that their events do not wait behind a large flush.
        self.take_datagrams();
        self.take_commands();
        self.feedback.apply_rate_update(&mut self.slots, &mut self.context);
        // Timers follow the datagrams, so that none fires for an acknowledgement that has come.
        self.run_timers();
        // These two may close players: after the game's last sends, and in time to be served now.
        self.follow_shutdown();
        self.maintain();
        self.serve();
        // Serving has listed the players who have feedback.
        self.feedback.report(&mut self.slots, &mut self.context);
        // A key exchange is slow, so newcomers wait for those who are playing.
        self.serve_newcomers();

        // Last, since any phase may have written datagrams or events.
        self.finish_step();
    }

    fn next(&self, now: Time) -> Next {
        let (context, port) = (&self.context, self.context.port());
        let has_work = self.has_work()
            || port.returns.are_awaited()
            || self.feedback.has_awaited_updates(context)
            || context.moved_to_dropped_inbox
            || self.next_poll().max(now) < port.demand.get().next_poll
            || self.has_new_orders();
        let can_send = match self.tx.has_room_again(&context.shared) {
            Some(true) => Time::ZERO,
            // While the send stage is behind, the shard leaves it the processor.
            Some(false) if has_work => context.now + BLOCKED_STEP,
            Some(false) => Time::NEVER,
            None if has_work => Time::ZERO,
            None => self.transfers_deadline().min(self.pacing.deadline()),
        };
        let deferred = if context.deferred.is_empty() { Time::NEVER } else { Time::ZERO };
        let by_flush = deferred.min(self.timers.deadline()).min(self.maintenance.deadline());
        let deadlines = [
            by_flush.max(context.tick_wait.timers_at),
            self.feedback.deadline(context),
            self.newcomers_deadline(),
            self.scheduler.deadline(now),
        ];
        Next::at(deadlines.into_iter().fold(can_send, Time::min))
    }
}
