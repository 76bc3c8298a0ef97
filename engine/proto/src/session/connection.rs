//! A client's state machine, from the first hello to the last close. It has no I/O, and runs on
//! whichever thread drives the client.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;

use crate::command_batch::{Command, CommandBatch};
use crate::config::ConfigOf;
use crate::config::section::Section;
use crate::congestion::{CongestionController, next_update};
use crate::connection::Handling;
use crate::connection::{Connection, Side, SizeLimits};
use crate::context::{Context, ProtocolConfig, ThreadState};
use crate::entropy::Entropy;
use crate::event_batch::{EventBatch, Notice};
use crate::handshake::dialer::Dialer;
use crate::message::{MessageParts, SendCost};
use crate::player::Route;
use crate::recipient::Recipient;
use crate::time::Time;
use crate::wire::header::Header;
use crate::{Channel, ConfigError, Message, PlayerId, Progress, Reason, SendError};

pub struct ClientConnection {
    state: State,
    route: Route,
    protocol: ProtocolConfig,
    pub thread: ThreadState,
    pub events: Box<EventBatch>,
    events_limit: usize,
    join_data: Bytes,
    max_fragments: usize,
    /// Our own limits; from the handshake on, those of the connection.
    limits: SizeLimits,
    /// What the game has sent and not yet flushed.
    commands: CommandBatch<Cancel>,
    /// The budget in use, by channel.
    queued: Vec<usize>,
    watches: Vec<(Channel, SendCost)>,
    /// A client runs its congestion controller itself, where a server has a thread for it.
    controller: Option<Box<CongestionController>>,
    next_update: Time,
}

#[derive(Debug)]
struct Cancel(Channel);

enum State {
    Dialing(Box<Dialer>),
    Open(Box<Connection>),
    Failed { answered: bool },
}

/// Leaves out the join data, which may be a password, and the queues that it passes through.
impl fmt::Debug for ClientConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut connection = f.debug_struct("Session");
        connection.field("server", &self.route.remote);
        connection.field("connected", &self.connected().is_some()).finish_non_exhaustive()
    }
}

impl ClientConnection {
    pub fn new(
        server: SocketAddr,
        config: &ConfigOf<impl Section>,
        mut entropy: Entropy,
    ) -> Result<ClientConnection, ConfigError> {
        let (protocol, settings) = (config.protocol(Side::Client)?, &config.settings);
        let dialer = Dialer::new(
            config.credentials.clone(),
            Time::ZERO,
            settings.connect_timeout,
            &mut entropy,
        );
        Ok(ClientConnection {
            state: State::Dialing(Box::new(dialer)),
            route: Route::to(server),
            thread: ThreadState::new(settings.memory / 2, settings.fragment_memory, entropy),
            events: Box::default(),
            events_limit: settings.inbox_memory,
            join_data: Bytes::copy_from_slice(&config.join_data),
            max_fragments: settings.max_fragments,
            limits: settings.size_limits(Side::Client),
            commands: CommandBatch::default(),
            queued: vec![0; protocol.channels.span()],
            watches: Vec::new(),
            controller: None,
            next_update: Time::ZERO,
            protocol,
        })
    }

    /// The connection, from the server's welcome until it begins to close.
    pub fn connected(&self) -> Option<&Connection> {
        match &self.state {
            State::Open(connection) if connection.is_welcomed() && !connection.is_closing() => {
                Some(connection)
            }
            _ => None,
        }
    }

    pub fn is_answered(&self) -> bool {
        match &self.state {
            State::Dialing(dialer) => dialer.is_answered(),
            State::Open(_) => true,
            State::Failed { answered } => *answered,
        }
    }

    pub fn recipient(&self) -> Option<Recipient> {
        match &self.state {
            State::Dialing(dialer) => Some(Recipient::handshake(dialer.nonce())),
            State::Open(connection) => Some(Recipient::connection(connection.id())),
            State::Failed { .. } => None,
        }
    }

    /// Whether the time is up and no server has answered.
    pub fn is_unheard(&self) -> bool {
        matches!(self.state, State::Failed { answered: false })
    }

    /// Whether the server let the player in, even if they have gone since.
    pub fn was_welcomed(&self) -> bool {
        matches!(&self.state, State::Open(connection) if connection.is_welcomed())
    }

    /// When an authentic datagram last arrived, once the handshake is over.
    pub fn last_heard(&self) -> Option<Time> {
        let State::Open(connection) = &self.state else { return None };
        Some(connection.last_heard())
    }

    /// Calls into the connection, if there is one, and settles the refunds that come of it.
    fn call<T>(
        &mut self,
        now: Time,
        act: impl FnOnce(&mut Connection, &mut Context<'_>) -> T,
    ) -> Option<T> {
        let State::Open(connection) = &mut self.state else { return None };
        let (protocol, thread, events, events_limit) =
            (&self.protocol, &mut self.thread, &mut *self.events, self.events_limit);
        thread.memory.unpolled = events.weight();
        let result = act(connection, &mut Context { now, protocol, thread, events, events_limit });
        for refund in self.thread.refunds.drain(..) {
            self.queued[usize::from(refund.channel.id())] -= refund.bytes;
        }
        self.watches.retain(|(channel, send_cost)| {
            let room = send_cost.has_room(self.queued[usize::from(channel.id())]);
            if room && !connection.is_closing() {
                self.events.notice(PlayerId::SERVER, Notice::Writable(*channel));
            }
            !room
        });
        Some(result)
    }

    fn fail(&mut self, reason: Reason) {
        self.state = State::Failed { answered: reason != Reason::Unreachable };
        self.events.notice(
            PlayerId::SERVER,
            Notice::Disconnected { reason: Box::new(reason), data_left: false },
        );
    }

    pub fn receive(&mut self, datagram: &mut [u8], arrived: Time) {
        let route = self.route;
        if let State::Dialing(dialer) = &mut self.state {
            match dialer.receive(datagram, arrived, &self.protocol, &mut self.thread.entropy) {
                Some(Ok(established)) => {
                    let connection = Connection::new(
                        Side::Client,
                        PlayerId::SERVER,
                        &established,
                        route,
                        arrived,
                        &self.protocol,
                    );
                    self.limits = connection.size_limits(self.limits, self.max_fragments);
                    self.state = State::Open(Box::new(connection));
                    let data = std::mem::take(&mut self.join_data);
                    self.call(arrived, |connection, cx| connection.greet(&data, cx));
                }
                Some(Err(reason)) => self.fail(reason),
                None => {}
            }
        } else if let Some(header) = Header::read(datagram) {
            self.call(arrived, |connection, cx| {
                let opened = connection.open(header, datagram, cx.thread);
                opened.into_iter().for_each(|opened| connection.take(opened, route, arrived, cx));
                // No poll would free this memory, and there is no room for the segments that would
                // finish these messages.
                if cx.thread.memory.streams > cx.thread.memory.limit {
                    connection.abort(Reason::MemoryLimit, cx);
                }
            });
        } else if let State::Open(connection) = &mut self.state {
            connection.take_reset(datagram, arrived);
        }
    }

    pub fn transmit(&mut self, now: Time, out: &mut Vec<u8>) -> bool {
        if let State::Dialing(dialer) = &mut self.state {
            let Some(reason) = dialer.failure(now) else {
                return dialer.transmit(out, now, &self.protocol);
            };
            self.fail(reason);
        }
        self.update_rate(now);
        let sent = self.call(now, |connection, cx| {
            connection.advance(cx);
            connection.transmit(out, cx)
        });
        sent.flatten().is_some()
    }

    /// For the datagram that [`transmit`](Self::transmit) has just written.
    #[inline]
    pub fn handling(&self) -> Handling {
        match &self.state {
            State::Open(connection) => connection.handling(),
            _ => Handling::ANY,
        }
    }

    fn update_rate(&mut self, now: Time) {
        let State::Open(connection) = &mut self.state else { return };
        let Some(feedback) =
            (now >= self.next_update).then(|| connection.take_feedback()).flatten()
        else {
            return;
        };
        let new = || {
            Box::new(CongestionController::new(
                &*self.protocol.law,
                &feedback,
                self.thread.entropy.u64(),
            ))
        };
        let controller = self.controller.get_or_insert_with(new);
        connection
            .apply_rate_update(controller.update(now, &feedback, &mut self.thread.counters), now);
        self.next_update = next_update(self.next_update, now);
    }

    pub fn deadline(&self) -> Time {
        match &self.state {
            State::Dialing(dialer) => dialer.deadline(),
            State::Open(connection) if connection.has_feedback() && !connection.is_finished() => {
                connection.deadline(&self.protocol).min(self.next_update)
            }
            State::Open(connection) => connection.deadline(&self.protocol),
            State::Failed { .. } => Time::NEVER,
        }
    }

    pub fn send(&mut self, message: Message<'_>) -> Result<(), SendError> {
        let message = MessageParts::of(message);
        let send_cost = message.send_cost(&self.protocol.channels)?;
        self.connected().ok_or(SendError::NotConnected)?;
        send_cost.check_size(self.limits)?;
        let queued = &mut self.queued[usize::from(message.channel.id())];
        if !send_cost.fits(*queued) {
            self.watches.retain(|(channel, _)| *channel != message.channel);
            self.watches.push((message.channel, send_cost));
            return Err(SendError::Full);
        }
        *queued += send_cost.cost;
        if self.commands.list.is_empty() {
            self.commands.slab.recycle();
        }
        self.commands.send(PlayerId::SERVER, &message, &send_cost, message.large().as_ref());
        Ok(())
    }

    /// Also while closing, which waits for what is queued.
    pub fn cancel(&mut self, channel: Channel) {
        if matches!(self.state, State::Open(_)) {
            self.commands.list.push((PlayerId::SERVER, Command::Control(Cancel(channel))));
        }
    }

    pub fn flush(&mut self, now: Time) {
        if self.commands.list.is_empty() {
            return;
        }
        let mut commands = std::mem::take(&mut self.commands);
        commands.slab.seal();
        self.call(now, |connection, cx| {
            connection.flushed(now);
            for (_, command) in &commands.list {
                match command {
                    Command::Send(send) => connection.send(&commands.message(send), cx),
                    Command::Control(Cancel(channel)) => connection.cancel(*channel, cx),
                }
            }
        });
        commands.clear();
        self.commands = commands;
    }

    pub fn close(&mut self, reason: Reason, now: Time) {
        self.flush(now);
        match self.state {
            State::Dialing(_) => self.fail(reason),
            _ if reason == Reason::Shutdown => _ = self.call(now, Connection::close_unattended),
            _ => _ = self.call(now, |connection, cx| connection.close(reason, cx)),
        }
    }

    /// Closes without flushing.
    pub fn abort(&mut self, reason: Reason, now: Time) {
        self.close(reason.clone(), now);
        self.call(now, |connection, cx| connection.abort(reason, cx));
    }

    /// Ends at once, because the tunnel to the server has closed. The server forgets the connection
    /// with it.
    pub fn lose_tunnel(&mut self, now: Time) {
        match self.state {
            State::Dialing(_) => self.fail(Reason::Unreachable),
            _ => _ = self.call(now, |connection, cx| connection.finish(Reason::Reset, cx)),
        }
    }

    /// Tells the server whether the game has stopped polling.
    pub(crate) fn set_idle(&mut self, idle: bool) {
        if let State::Open(connection) = &mut self.state {
            connection.set_idle(idle);
        }
    }

    /// The game has been handed this event batch.
    pub fn polled(&mut self, events: &EventBatch) {
        if let State::Open(connection) = &mut self.state {
            let window = self.protocol.parameters.window;
            events.credits.iter().for_each(|credit| _ = connection.polled(credit, window));
        }
    }

    pub fn queued(&self, channel: Channel) -> usize {
        self.queued.get(usize::from(channel.id())).copied().unwrap_or(0)
    }

    pub fn sendable(&self, channel: Channel, tick: Duration, now: Time) -> Option<usize> {
        let connection = self.connected()?;
        let queued = |channel| {
            let usage = connection.usage().find(|(other, _)| *other == channel);
            (self.queued(channel), usage.map(|(_, usage)| usage).unwrap_or_default())
        };
        Some(connection.path_stats().sendable(
            (channel, &self.protocol.channels),
            tick,
            now,
            queued,
        ))
    }

    pub fn progress(&self, channel: Channel) -> Option<Progress> {
        let State::Open(connection) = &self.state else { return None };
        connection.progress().find(|(other, _)| *other == channel).map(|(_, progress)| progress)
    }

    pub fn server_time(&self, now: Time) -> Option<Duration> {
        self.connected()?.server_time(now)
    }
}
