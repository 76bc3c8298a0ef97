//! How a shard admits or refuses players: handshake datagrams, key exchanges within their rate
//! limit, and admission at the first authentic data. It also answers data for a connection that it
//! does not have. Runs on the shard's thread.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use drumfire_proto::Ticket;
use drumfire_proto::config::settings::Settings;
use drumfire_proto::connection::{Connection, Side};
use drumfire_proto::counters::Counter;
use drumfire_proto::handshake::listener::{
    Conditions, Listener, ListenerConfig, Reaction, SpentTicket,
};
use drumfire_proto::player::{PlayerId, Route, SlotStatus};
use drumfire_proto::reason::{Reason, Refusal};
use drumfire_proto::slots::PlayerSlot;
use drumfire_proto::time::Time;
use drumfire_proto::wire::handshake::{Handshake, RequestHash, Step};
use drumfire_proto::wire::header::Header;

use super::identity::Identity;
use super::inbox_writers::SERVER_INBOX;
use super::slots::{Player, Slot};
use super::{Shard, ShardContext};
use crate::runtime::operator::Record;
use crate::runtime::placement::{Placement, connection_id};
use crate::runtime::shutdown::Phase;
use crate::runtime::tunnels;

/// Key exchanges a second that take about a third of a CPU.
pub const HANDSHAKES_PER_CPU: f64 = 2000.0;

#[derive(Debug)]
pub struct Admission {
    pub listener: Listener,
    /// The latest key exchanges, oldest first. One that is pushed out while still half open is
    /// abandoned. Slots are reused, so each is known by its slot and its expiry.
    recent: VecDeque<(usize, Time)>,
    max_recent: usize,
    /// None is abandoned sooner than this, however fast the key exchanges are. They wait instead.
    least_life: Duration,
    pub half_open: usize,
    /// No key exchange before this, since the shard has no room for one.
    paused_until: Time,
    /// How many changes of the ticket keys the listener has been told of.
    rotations: usize,
    /// The tickets of those who found the server full or draining, and were vetted all the same.
    refundable: HashMap<PlayerId, SpentTicket>,
}

impl Admission {
    pub fn new(listener_config: ListenerConfig, settings: &Settings, shards: usize) -> Admission {
        let rate = settings.handshakes_per_second.map_or(HANDSHAKES_PER_CPU, |rate| rate as f64);
        let listener = Listener::new(listener_config);
        Admission {
            listener,
            recent: VecDeque::new(),
            max_recent: settings.pending_handshakes.div_ceil(shards),
            least_life: Duration::from_secs_f64(settings.pending_handshakes as f64 / rate),
            half_open: 0,
            paused_until: Time::ZERO,
            rotations: 0,
            refundable: HashMap::new(),
        }
    }

    /// When the next key exchange may run.
    pub fn deadline(&self) -> Time {
        self.listener.deadline().max(self.paused_until)
    }

    /// For a connection that has ended. A refusal as full or draining does not cost a ticket.
    pub fn settle_ticket(&mut self, connection: &Connection) {
        let ticket = self.refundable.remove(&connection.player());
        if let Some(ticket) = ticket.filter(|_| !connection.is_welcomed()) {
            self.listener.refund(ticket);
        }
    }
}

impl ShardContext {
    /// Why the server takes no newcomer.
    fn refusal(&self, has_room: bool) -> Option<Refusal> {
        match self.shared.flags.draining.load(Relaxed) {
            true => Some(Refusal::Draining),
            false => (!has_room).then_some(Refusal::Full),
        }
    }

    /// Whether a full or draining server must still vet joins. A newcomer may be a player whose slot
    /// is kept, and only the game can tell that, from their join data.
    fn awaits_returns(&self) -> bool {
        let shared = &self.shared;
        shared.protocol.vet_joins
            && shared.player_slots.any_is_kept()
            && shared.flags.phase.get() == Phase::Serving
    }

    /// Carries out the game's `accept`, or with a slot its `accept_into`.
    pub(super) fn accept(&mut self, player: &mut Player, player_slot: Option<&Arc<PlayerSlot>>) {
        if !player.connection.is_being_vetted() {
            return;
        }
        if let Some(player_slot) = player_slot {
            player.player_slot = Some(player_slot.clone());
        } else if let Some(refusal) = player.connection.refusal() {
            return self.refuse(player, Reason::Refused(refusal));
        }
        self.call(player, |connection, cx| connection.accept(cx));
        self.record_join(player);
    }

    fn refuse(&mut self, player: &mut Player, reason: Reason) {
        self.count(Counter::Refusals);
        self.call(player, |connection, cx| connection.abort(reason, cx));
    }
}

impl Shard {
    pub(super) fn conditions(&self, closed: Option<Refusal>) -> Conditions {
        let unix_seconds = self.context.shared.clock.unix_seconds();
        Conditions { now: self.context.now, unix_seconds, closed }
    }

    pub(super) fn take_handshake(&mut self, data: &[u8], route: Route) {
        let Some(handshake) = Handshake::read(data) else {
            return self.context.count(Counter::DroppedMalformed);
        };
        self.follow_rotation();
        let context = &mut self.context;
        let is_busy = context.writers.get(SERVER_INBOX).weight >= context.inbox_limit;
        let refusal = context.refusal(context.shared.player_slots.has_room(route.remote.ip()));
        let refusal = refusal.filter(|_| !context.awaits_returns());
        let at = self.conditions(refusal.or(is_busy.then_some(Refusal::Busy)));
        let shared = &self.context.shared;
        match self.admission.listener.receive(&handshake, data, route, at, &shared.protocol) {
            Reaction::Reply(mut step) => {
                if let Step::Cookie { max_datagram, .. } = &mut step
                    && route.is_tunnel()
                {
                    *max_datagram = tunnels::BASE_DATAGRAM.min(*max_datagram);
                }
                match step {
                    Step::Refuse(refusal) => self.record_refusal(route, refusal, Some(&handshake)),
                    _ => self.context.tick_wait.note_handshake(self.context.now),
                }
                self.reply(route, Handshake { nonce: handshake.nonce, step }, RequestHash::of(data))
            }
            Reaction::Repeat(id) => {
                let half_open = self.slots.half_open(self.context.slot_of(id), id);
                match half_open.is_some_and(|half_open| half_open.answers(&handshake, data.len())) {
                    true => self.send_accept(id),
                    false => self.context.count(Counter::DroppedDuplicate),
                }
            }
            Reaction::Queued => {}
            Reaction::StillQueued => {
                let wait = Handshake { nonce: handshake.nonce, step: Step::Refuse(Refusal::Busy) };
                self.reply(route, wait, RequestHash::of(data));
            }
            Reaction::Dropped(cause) => self.context.count(cause),
        }
    }

    fn follow_rotation(&mut self) {
        let flags = &self.context.shared.flags;
        let rotations = flags.rotations.load(Acquire);
        if self.admission.rotations != rotations {
            self.admission.rotations = rotations;
            let keys = flags.ticket_keys.lock();
            self.admission.listener.set_ticket_keys(keys.clone());
        }
    }

    fn reply(&mut self, route: Route, handshake: Handshake<'_>, request: RequestHash) {
        if matches!(handshake.step, Step::Refuse(_)) {
            self.context.count(Counter::Refusals);
        }
        self.tx.reply(route, &mut self.context, |out| handshake.write_answer(out, &request));
    }

    fn record_refusal(&self, route: Route, refusal: Refusal, request: Option<&Handshake<'_>>) {
        if let Some(records) = &self.context.operator.records {
            records.push_refusal(|| {
                let account =
                    request.and_then(|request| self.admission.listener.account_of(request));
                Record::Refused { address: route.address(), account, refusal }
            });
        }
    }

    fn take_unknown(&mut self, header: Header, data: &[u8], route: Route) {
        self.context.count(Counter::DroppedUnknown);
        let Some(resets) = self.admission.listener.resets() else { return };
        if let Some(reset) = resets.answer(header.connection, data, route.remote, self.context.now)
        {
            self.context.count(Counter::ResetsSent);
            self.tx.reply(route, &mut self.context, |out| out.extend_from_slice(&reset));
        }
    }

    fn send_accept(&mut self, id: u32) {
        self.context.tick_wait.note_handshake(self.context.now);
        if let Some(half_open) = self.slots.half_open(self.context.slot_of(id), id) {
            self.tx.reply(half_open.route, &mut self.context, |out| half_open.write_accept(out));
        }
    }

    /// The players' datagrams are handed over first: a key exchange takes as long as a hundred of those.
    pub(super) fn exchange_keys(&mut self) {
        let now = self.context.now;
        self.tx.hand_over(&self.context.shared, None);
        if !self.make_room() || !self.slots.has_room() {
            self.admission.paused_until = now + Duration::from_millis(1);
            return;
        }
        let slot = self.slots.reserve();
        let ShardContext { shared, thread, index, .. } = &mut self.context;
        let id = connection_id(*index, slot, shared.shards.len(), thread.entropy.u64() as u32);
        match self.admission.listener.exchange(id, now, &shared.protocol, thread) {
            Ok(half_open) => {
                let expiry = now + shared.settings.timeout;
                self.slots.fill(slot, Slot::HalfOpen(Box::new((half_open, expiry))));
                self.timers.fire_by(slot, expiry);
                self.admission.recent.push_back((slot, expiry));
                self.admission.half_open += 1;
                self.send_accept(id);
            }
            Err(impostor) => {
                self.slots.release(slot);
                if let Some((route, nonce, request)) = impostor {
                    self.record_refusal(route, Refusal::TicketInvalid, None);
                    let step = Step::Refuse(Refusal::TicketInvalid);
                    self.reply(route, Handshake { nonce, step }, request);
                }
            }
        }
    }

    /// Returns whether there is room among the recent key exchanges.
    fn make_room(&mut self) -> bool {
        let Admission { recent, max_recent, least_life, .. } = &self.admission;
        let Some(&(slot, expiry)) = recent.front().filter(|_| recent.len() >= *max_recent) else {
            return true;
        };
        if matches!(self.slots.get(slot), Some(Slot::HalfOpen(pending)) if pending.1 == expiry) {
            let began = expiry - self.context.shared.settings.timeout;
            if self.context.now < began + *least_life {
                return false;
            }
            self.abandon(slot);
        }
        self.admission.recent.pop_front();
        true
    }

    pub(super) fn expire_half_open(&mut self, slot: usize) {
        let Some(Slot::HalfOpen(pending)) = self.slots.get(slot) else { return };
        let (half_open, expiry) = &mut **pending;
        match half_open.deadline(*expiry, self.context.now) {
            deadline if deadline > self.context.now => self.timers.fire_by(slot, deadline),
            _ => self.abandon(slot),
        }
    }

    fn abandon(&mut self, slot: usize) {
        self.context.count(Counter::HandshakesAbandoned);
        self.admission.half_open -= 1;
        self.timers.cancel(slot);
        self.slots.release(slot);
    }

    /// Authentic data makes a player of a half-open slot. One who cannot be let in after all is
    /// told why over the new connection.
    pub(super) fn take_first_data(
        &mut self,
        slot: usize,
        header: Header,
        data: &mut [u8],
        route: Route,
        arrived: Time,
    ) {
        if self.slots.half_open(slot, header.connection).is_none() {
            return self.take_unknown(header, data, route);
        }
        let (at, id) = (self.conditions(None), self.slots.next_id(self.context.index, slot));
        let Some(half_open) = self.slots.half_open(slot, header.connection) else { return };
        let shared = &self.context.shared;
        let mut connection = Connection::new(
            Side::Server,
            id,
            &half_open.established,
            half_open.route,
            at.now,
            &shared.protocol,
        );
        let Some(opened) = connection.open(header, data, &mut self.context.thread) else {
            return;
        };

        // The address that the cookie proved: this datagram's may be forged.
        let from = half_open.route.remote.ip();
        let player_slot = shared.player_slots.take(from);
        let refusal = self.context.refusal(player_slot.is_some());
        let account = half_open.established.ticket.as_ref().map(Ticket::account);
        // A ban is told here and not in the handshake, where its words could be read or forged.
        let admission = match (self.context.shared.ban_on(account, from), refusal) {
            _ if !shared.tunnels.claim(half_open.route, header.connection) => {
                Err(Reason::Refused(Refusal::Busy))
            }
            (Some(text), _) => Err(Reason::Rejected { code: Reason::BANNED, text }),
            (_, Some(refusal)) if !self.context.awaits_returns() => Err(Reason::Refused(refusal)),
            _ => self.admission.listener.spend(half_open, at).map_err(Reason::Refused),
        };
        let player_slot = player_slot.filter(|_| admission.is_ok());
        let standing = player_slot.as_ref().map(Arc::downgrade).unwrap_or_default();
        connection.set_slot_status(SlotStatus { slot: standing, refusal });
        let mut player = Box::new(Player {
            ready: false,
            deferred: false,
            among_transfers: false,
            is_backlogged: false,
            reporting: false,
            counted: admission.is_ok(),
            player_slot,
            writer: SERVER_INBOX,
            pending_move: None,
            watches: Vec::new(),
            next_rtt_sample: at.now + super::RTT_SAMPLING,
            inflow: Default::default(),
            drained_bytes: 0,
            identity: Identity::new(account, at.now),
            connection,
        });
        self.context.writers.get(SERVER_INBOX).members += 1;
        self.admission.half_open -= 1;
        if self.admission.half_open == 0 {
            self.context.tick_wait.handshakes_until = Time::ZERO;
        }
        match admission {
            Ok(ticket) => {
                self.admission.refundable.extend(refusal.and(ticket).map(|ticket| (id, ticket)));
                self.register(&player.connection);
                self.join_drain(&mut player.connection);
            }
            Err(reason) => self.context.refuse(&mut player, reason),
        }
        self.context
            .call(&mut player, |connection, cx| connection.take(opened, route, arrived, cx));
        self.context.record_join(&mut player);
        self.context.mark_ready(&mut player);
        self.slots.fill(slot, Slot::Taken(player));
    }

    fn register(&mut self, connection: &Connection) {
        let (player, address) = (connection.player(), connection.route().address());
        let entry = self.context.port().player_table.entry(player.slot());
        entry.set_address(address);
        entry.publish(&connection.path_stats());
        entry.set_last_heard(connection.last_heard());
        let settings = &self.context.shared.settings;
        let limits = settings.size_limits(Side::Server);
        entry.assign(player, connection.size_limits(limits, settings.max_fragments));
        self.context.shared.players.fetch_add(1, Relaxed);
        self.context.count(Counter::Joins);
        tracing::debug!(%player, %address, "joined");
    }
}
