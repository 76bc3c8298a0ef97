//! The handle through which a game's thread sends.

mod queries;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use drumfire_proto::command_batch::SendCommand;
use drumfire_proto::connection::Side;
use drumfire_proto::counters::Counter;
use drumfire_proto::message::{MessageParts, SendCost, packing_limit};
use drumfire_proto::outgoing::{INLINE_LIMIT, cost};
use drumfire_proto::reason::clip;
use drumfire_proto::time::Time;

use super::InboxId;
use crate::runtime::commands::{Command, CommandBatch, Control};
use crate::runtime::inbox::InboxShared;
use crate::runtime::placement::Placement;
use crate::runtime::shared::ServerShared;
use crate::runtime::stage_metrics::Timing;
use crate::{Channel, KeptSlot, Limit, Message, PlayerId, Reason, Refusal, SendError};

/// A handle that has collected this much for one shard flushes by itself.
const MAX_BYTES: usize = 8 << 20;
const MAX_COMMANDS: usize = 1 << 18;
/// What a reservation charges in advance: some dozens of small messages.
const PREPAID: usize = 4 << 10;

/// Sends to any player, from any thread. What it is given waits until its own
/// [`flush`](Self::flush), or its drop, so that a tick's messages to one player share a datagram.
/// Order holds within one handle; a clone starts empty.
#[derive(Debug)]
pub struct Sender {
    shared: Arc<ServerShared>,
    /// By shard.
    batches: Vec<Batch>,
    /// Unreliable and reliable bytes not yet charged to the server's memory.
    unflushed: [usize; 2],
    /// The inbox whose ticks this handle's flushes end.
    inbox: Option<Arc<InboxShared>>,
    reservation: Option<Reservation>,
    limit_met: Option<Limit>,
}

/// Budget that is charged in advance for a run of small messages to one channel, so that
/// sending each of them is only a copy. The run is the handle's last command.
#[derive(Clone, Copy, Debug)]
struct Reservation {
    to: (PlayerId, Channel),
    reliable: bool,
    prepaid: usize,
    /// Messages in the slab that the command does not count yet.
    pushed: u32,
}

#[derive(Debug, Default)]
struct Batch {
    commands: Option<CommandBatch>,
    /// The message being sent, once its bytes are in this batch.
    send: Option<SendCommand>,
}

impl Sender {
    pub(super) fn new(shared: Arc<ServerShared>, inbox: Option<Arc<InboxShared>>) -> Sender {
        let batches = shared.shards.iter().map(|_| Batch::default()).collect();
        Sender { shared, batches, unflushed: [0; 2], inbox, reservation: None, limit_met: None }
    }

    /// Queues a message for one player.
    ///
    /// It can fail with `NotConnected` before the player's `Disconnected` has been polled. An empty
    /// channel takes a message even if that is over its budget. A reliable backlog never makes an
    /// unreliable send fail.
    #[inline(always)]
    pub fn send(
        &mut self,
        player: PlayerId,
        channel: Channel,
        data: &[u8],
    ) -> Result<(), SendError> {
        self.send_message(player, Message::new(channel, data))
    }

    /// Queues a message with a key or a receipt.
    #[inline(always)]
    pub fn send_message(
        &mut self,
        player: PlayerId,
        message: Message<'_>,
    ) -> Result<(), SendError> {
        let message = MessageParts::of(message);
        if message.receipt.is_none() && self.continue_reservation(player, &message) {
            return Ok(());
        }
        self.admit_and_send(player, message)
    }

    #[inline(always)]
    fn continue_reservation(&mut self, player: PlayerId, message: &MessageParts<'_>) -> bool {
        if let Some(reservation) = &mut self.reservation
            && reservation.to == (player, message.channel)
            && let cost = cost(reservation.reliable, message.data.len())
            && cost <= reservation.prepaid
            && message.data.len() <= packing_limit(reservation.reliable)
            && let Some(commands) = &mut self.batches[player.shard()].commands
        {
            commands.pack(message, reservation.reliable);
            reservation.prepaid -= cost;
            reservation.pushed += 1;
            return true;
        }
        false
    }

    fn admit_and_send(
        &mut self,
        player: PlayerId,
        message: MessageParts<'_>,
    ) -> Result<(), SendError> {
        self.end_reservation();
        let send_cost = message.send_cost(&self.shared.protocol.channels)?;
        let large = self.charged(&message, &send_cost);
        self.admit(player, message.channel, &send_cost, large.is_none())?;
        let large = large.or_else(|| self.large(&message, &send_cost));
        let commands = self.commands(player);
        let extended = commands.send(player, &message, &send_cost, large.as_ref());
        if is_oversized(commands) {
            self.submit();
        } else if extended {
            self.begin_reservation(player, message.channel, send_cost);
        }
        Ok(())
    }

    /// Only while the channel is under half full, so that what is prepaid refuses nobody's send.
    fn begin_reservation(&mut self, player: PlayerId, channel: Channel, send_cost: SendCost) {
        let (reliable, shared) = (send_cost.reliable, &self.shared);
        let send_cost = SendCost { size: packing_limit(reliable), cost: PREPAID, ..send_cost };
        let Some(entry) = shared.entry(player) else { return };
        let (queued, unflushed) =
            (entry.queued(channel), &mut self.unflushed[usize::from(reliable)]);
        if send_cost.check_size(entry.size_limits()).is_ok()
            && send_cost.has_room(queued + send_cost.cost)
            && shared.send_memory.has_room(reliable, *unflushed, queued, send_cost.cost)
            && entry.try_charge(channel, &send_cost)
        {
            *unflushed += send_cost.cost;
            self.reservation =
                Some(Reservation { to: (player, channel), reliable, prepaid: PREPAID, pushed: 0 });
        }
    }

    #[inline]
    fn end_reservation(&mut self) {
        if let Some(Reservation { to: (player, channel), reliable, prepaid, pushed }) =
            self.reservation.take()
        {
            self.commands(player).extend_run(pushed);
            let table = &self.shared.shards[player.shard()].player_table;
            table.entry(player.slot()).refund(channel, prepaid);
            self.unflushed[usize::from(reliable)] -= prepaid;
        }
    }

    /// Queues one message for many players, and returns those who could not take it: their channel
    /// is full, or their own size limit is lower than the server's. Players who are gone are skipped.
    pub fn send_many(
        &mut self,
        players: impl IntoIterator<Item = PlayerId>,
        message: Message<'_>,
    ) -> Result<Vec<PlayerId>, SendError> {
        self.end_reservation();
        let message = MessageParts::of(message);
        let send_cost = message.send_cost(&self.shared.protocol.channels)?;
        send_cost.check_size(self.shared.settings.size_limits(Side::Server))?;
        let (mut refused, mut large) = (Vec::new(), self.charged(&message, &send_cost));
        self.batches.iter_mut().for_each(|batch| batch.send = None);
        for player in players {
            match self.admit(player, message.channel, &send_cost, large.is_none()) {
                Ok(()) => {
                    large = large.or_else(|| self.large(&message, &send_cost));
                    let stored = self.batches[player.shard()].send;
                    let commands = self.commands(player);
                    let send = stored.unwrap_or_else(|| commands.store(&message, large.as_ref()));
                    commands.list.push((player, Command::Send(send)));
                    self.batches[player.shard()].send = Some(send);
                }
                Err(SendError::NotConnected) => {}
                Err(_) => refused.push(player),
            }
        }
        if self.batches.iter().any(|batch| batch.commands.as_ref().is_some_and(is_oversized)) {
            self.submit();
        }
        Ok(refused)
    }

    /// Charges the player's channel, and the server's memory if the message `takes_memory`.
    #[inline]
    fn admit(
        &mut self,
        player: PlayerId,
        channel: Channel,
        send_cost: &SendCost,
        takes_memory: bool,
    ) -> Result<(), SendError> {
        let entry = self.shared.entry(player).ok_or(SendError::NotConnected)?;
        send_cost.check_size(entry.size_limits())?;
        let unflushed = &mut self.unflushed[usize::from(send_cost.reliable)];
        let memory = !takes_memory
            || self.shared.send_memory.has_room(
                send_cost.reliable,
                *unflushed,
                entry.queued(channel),
                send_cost.cost,
            );
        if memory && entry.try_charge(channel, send_cost) {
            *unflushed += if send_cost.size > INLINE_LIMIT { 0 } else { send_cost.cost };
            return Ok(());
        }
        let own_room = !memory && send_cost.fits(entry.queued(channel));
        self.limit_met = Some(if own_room { Limit::ServerMemory } else { Limit::ChannelBudget });
        self.shared.metrics.game.add(Counter::SendsRefused, 1);
        self.shared.metrics.game.add(Counter::SendsRefusedMemory, own_room.into());
        if entry.watch(channel) {
            // Even if the player has just gone: the shard must clear the mark for the slot's next.
            let watch = Command::Control(Control::Watch(channel, *send_cost));
            self.commands(player).list.push((player, watch));
        }
        Err(SendError::Full)
    }

    #[inline]
    fn large(&self, message: &MessageParts<'_>, send_cost: &SendCost) -> Option<Bytes> {
        let data = message.large()?;
        Some(self.shared.send_memory.hold(send_cost.reliable, data, message.shared.is_some()))
    }

    /// The message's bytes, if they are shared and already queued for somebody.
    #[inline]
    fn charged(&self, message: &MessageParts<'_>, send_cost: &SendCost) -> Option<Bytes> {
        let shared = message.shared.filter(|_| send_cost.size > INLINE_LIMIT)?;
        self.shared.send_memory.find(send_cost.reliable, shared)
    }

    /// Which limit refused the last of this handle's sends that returned [`SendError::Full`].
    pub fn limit_met(&self) -> Option<Limit> {
        self.limit_met
    }

    #[inline]
    fn commands(&mut self, player: PlayerId) -> &mut CommandBatch {
        let shard = player.shard();
        self.batches[shard]
            .commands
            .get_or_insert_with(|| self.shared.shards[shard].commands.fresh())
    }

    /// Also for a player who is closing or has just gone: only their shard knows.
    fn command(&mut self, player: PlayerId, command: Control) {
        self.end_reservation();
        if player.shard() < self.batches.len() {
            self.commands(player).list.push((player, Command::Control(command)));
        }
    }

    /// Lets in a player who is [`Joining`](crate::Event::Joining), unless their join has a
    /// [`refusal`](crate::Join::refusal).
    pub fn accept(&mut self, player: PlayerId) {
        self.command(player, Control::Accept(None));
    }

    /// Like [`accept`](Self::accept), for a game that has checked the player's account by itself. If
    /// that is banned, they are turned down instead.
    pub fn accept_as(&mut self, player: PlayerId, account: u64) {
        self.set_account(player, account);
        self.accept(player);
    }

    /// Names a player's account for bans, listings and the log, in place of any from their ticket. If
    /// it is banned, they are closed.
    pub fn set_account(&mut self, player: PlayerId, account: u64) {
        self.command(player, Control::SetAccount(account));
    }

    /// Lets a player who is [`Joining`](crate::Event::Joining) into a slot that the game has kept,
    /// even if the server is full or draining. Close any earlier connection that has the slot.
    pub fn accept_into(&mut self, player: PlayerId, slot: &KeptSlot) {
        self.command(player, Control::Accept(self.shared.player_slots.share(slot)));
    }

    /// Turns down a player who is [`Joining`](crate::Event::Joining), as the engine itself would.
    pub fn refuse(&mut self, player: PlayerId, refusal: Refusal) {
        self.shared.metrics.game.add(Counter::Refusals, 1);
        self.end(player, Control::Close(Reason::Refused(refusal).into()));
    }

    /// Turns down a player who is [`Joining`](crate::Event::Joining). They are told the code and the
    /// first 255 bytes of the text.
    pub fn reject(&mut self, player: PlayerId, code: u32, text: &str) {
        self.end(player, Control::Close(Reason::Rejected { code, text: clip(text) }.into()));
    }

    /// Stops taking a player's reliable messages, from the flush on. Those that are on their way wait
    /// in the engine, and the player's own sends return `Full` once their queue has filled. Their
    /// unreliable messages still arrive. If they disconnect, all that waited comes before
    /// `Disconnected`.
    pub fn pause(&mut self, player: PlayerId) {
        self.command(player, Control::Pause(true));
    }

    /// Undoes [`pause`](Self::pause).
    pub fn resume(&mut self, player: PlayerId) {
        self.command(player, Control::Pause(false));
    }

    /// Pauses or resumes one channel, on which the player has sent before.
    pub fn set_channel_paused(&mut self, player: PlayerId, channel: Channel, paused: bool) {
        self.command(player, Control::PauseChannel(channel, paused));
    }

    /// Takes no more of a player's messages, from the flush on. Those that were acknowledged still
    /// come, paused or not, and then [`ReceivingStopped`](crate::Event::ReceivingStopped) or
    /// `Disconnected`. Call it before a close, to learn early that the player's last has come.
    pub fn stop_receiving(&mut self, player: PlayerId) {
        self.command(player, Control::StopReceiving);
    }

    /// Drops what a channel has queued for a player and not sent, from the flush on. That includes the
    /// rest of a large message, of which their game then gets nothing. Receipts of what is dropped are
    /// unconfirmed. Messages that have left in full still arrive, and so do later ones.
    pub fn cancel(&mut self, player: PlayerId, channel: Channel) {
        self.command(player, Control::Cancel(channel));
    }

    /// Closes a player's connection, after the reliable data sent to them has arrived or has made no
    /// progress for `connection.close_deadline`. From the flush on, no more of their messages are
    /// taken; those that were acknowledged still come. They are told the code and the first 255 bytes
    /// of the text.
    pub fn close(&mut self, player: PlayerId, code: u32, text: &str) {
        self.end(player, Control::Close(Reason::Closed { code, text: clip(text) }.into()));
    }

    /// Like [`close`](Self::close), but at once: what is queued for the player is dropped. It also
    /// cuts short a close that has begun.
    pub fn abort(&mut self, player: PlayerId, code: u32, text: &str) {
        self.end(player, Control::Abort(Reason::Closed { code, text: clip(text) }.into()));
    }

    /// Closes one player with [`Reason::Shutdown`], as the end of the server would.
    pub fn shut_down(&mut self, player: PlayerId) {
        self.end(player, Control::Close(Reason::Shutdown.into()));
    }

    fn end(&mut self, player: PlayerId, command: Control) {
        self.command(player, command);
        self.shared.entry(player).inspect(|entry| entry.vacate(player));
    }

    /// Moves a player to another inbox. Their present one sees the events that were already on their
    /// way, then `Left`; once it has dropped that frame, the new one sees `Entered` and the rest.
    /// A player who is moved before being accepted is simply `Connected` in the new one.
    pub fn move_to(&mut self, player: PlayerId, inbox: &InboxId) {
        if inbox.0.belongs_to(&self.shared.shards[0].returns) {
            self.command(player, Control::Move(inbox.0.clone()));
        }
    }

    /// Hands all that this handle has collected to the engine. It waits only if a shard is a whole
    /// queue of flushes, or about a million messages, behind.
    pub fn flush(&mut self) {
        let now = self.submit();
        if let Some(began @ 1..) =
            self.inbox.as_ref().map(|inbox| inbox.tick_began.swap(0, Relaxed))
        {
            self.shared.metrics.game.record(Timing::Tick, [now - Time(began)]);
        }
    }

    fn submit(&mut self) -> Time {
        self.end_reservation();
        let (shared, flushed) = (&self.shared, self.shared.clock.now());
        shared.send_memory.charge(std::mem::take(&mut self.unflushed));
        for (number, (batch, shard)) in self.batches.iter_mut().zip(&shared.shards).enumerate() {
            if let Some(mut commands) = batch.commands.take() {
                commands.slab.seal();
                commands.flushed = flushed;
                // The budgets count bytes, and a command for an empty message takes memory too.
                let ahead = 4 * MAX_COMMANDS / commands.list.len().max(1);
                make_room_on_virtual_time(shared, number, ahead);
                shard.commands.push(commands, ahead, || !shared.is_stopped());
                shard.waker.wake();
            }
        }
        flushed
    }

    /// Whether a shard has yet to begin on some flush, of any handle. A thread with much to send and
    /// no hurry can wait for this to end, so that others' messages do not queue behind its own.
    pub fn is_behind(&self) -> bool {
        self.shared.shards.iter().any(|shard| shard.commands.depth() > 0)
    }
}

/// On virtual time no shard runs while `push` waits for it, so the wait has to be here.
fn make_room_on_virtual_time(shared: &Arc<ServerShared>, shard: usize, ahead: usize) {
    let has_room = move |shared: &ServerShared| {
        shared.shards[shard].commands.has_room(ahead) || shared.is_stopped()
    };
    let environment = &shared.clock.environment;
    if environment.is_virtual() && !has_room(shared) {
        let shared = shared.clone();
        environment.wait_until(Duration::MAX, move || has_room(&shared));
    }
}

#[inline]
fn is_oversized(commands: &CommandBatch) -> bool {
    commands.slab.filled() >= MAX_BYTES || commands.list.len() >= MAX_COMMANDS
}

impl Clone for Sender {
    fn clone(&self) -> Sender {
        Sender::new(self.shared.clone(), None)
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.submit();
    }
}
