//! The systems that join a [`DrumfireServer`] to replicon: one polls before the game's frame, and one
//! sends after it.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon::server::server_tick::ServerTick;
use bevy_replicon::shared::backend::connected_client::NetworkId;
use drumfire::{Frame, Join, PlayerId, Reason};

use super::events::{JoinFailed, JoinRequest, Player, remove_client};
use super::session::{MAX_TICK_WAIT, Session};
use super::{DrumfireServer, Phase};
use crate::code::{self, Close};
use crate::limits::Limits;

/// For a player who has gone before their link could be read. Replicon divides by it.
const FALLBACK_SIZE: usize = 1024;
const REQUESTED_TEXT: &str = "disconnected by the server";

/// Runs a [`DrumfireServer`] whenever there is one.
#[derive(Debug)]
pub struct DrumfireServerPlugin;

impl Plugin for DrumfireServerPlugin {
    fn build(&self, app: &mut App) {
        let send = (update_clients, send).chain().run_if(is_started);
        app.init_resource::<Limits>()
            .add_systems(PreUpdate, receive.in_set(ServerSystems::ReceivePackets))
            .add_systems(PostUpdate, send.in_set(ServerSystems::SendPackets))
            .add_observer(explain_mismatch);
    }
}

fn is_started(server: Option<Res<DrumfireServer>>) -> bool {
    server.is_some_and(|server| server.started)
}

/// `owns_state` leaves the state alone while it is another back end's.
fn receive(
    mut commands: Commands,
    server: Option<ResMut<DrumfireServer>>,
    mut messages: ResMut<ServerMessages>,
    mut state: ResMut<NextState<ServerState>>,
    mut owns_state: Local<bool>,
    clients: Query<Entity, With<Player>>,
    limits: Res<Limits>,
) -> Result {
    match server {
        Some(mut server) if server.started => {
            server.remove_ended(&mut commands, &clients);
            if !matches!(server.phase, Phase::Closed) {
                server.poll(&mut commands, &mut messages, &limits)?;
            } else if server.sessions.is_empty() {
                commands.remove_resource::<DrumfireServer>();
            }
            let server = &mut *server;
            for session in server.sessions.values_mut() {
                session.hand_over(server.engine.get().sender(), &mut messages, &limits);
            }
        }
        // The server has gone, or another is in its place. Replicon resets only on a stop.
        _ if *owns_state => {
            *owns_state = false;
            state.set(ServerState::Stopped);
            for entity in &clients {
                remove_client(&mut commands, entity, Reason::Shutdown);
            }
        }
        Some(mut server) => {
            server.started = true;
            *owns_state = true;
            state.set(ServerState::Running);
        }
        None => {}
    }
    Ok(())
}

/// Keeps each client's statistics and packet size current.
fn update_clients(
    mut commands: Commands,
    server: ResMut<DrumfireServer>,
    mut clients: Query<(&ConnectedClient, &mut ConnectedClientStats)>,
    time: Res<Time<Real>>,
) {
    let server = server.into_inner();
    for (player, session) in &mut server.sessions {
        let Ok((connected, mut stats)) = clients.get_mut(session.entity) else { continue };
        let Some(link) = server.engine.get().sender().link(*player) else { continue };
        session.meter.update(&mut stats, &link, time.delta());
        let max_size = link.max_unfragmented();
        if connected.max_size != max_size {
            commands.entity(session.entity).try_insert(ConnectedClient { max_size });
        }
    }
}

fn send(
    mut commands: Commands,
    server: ResMut<DrumfireServer>,
    mut messages: ResMut<ServerMessages>,
    mut requests: MessageReader<DisconnectRequest>,
    tick: Res<ServerTick>,
    limits: Res<Limits>,
    time: Res<Time<Real>>,
) {
    let (server, ticked, delta) = (server.into_inner(), tick.is_changed(), time.delta());
    for request in requests.read() {
        server.disconnect(request.client, code::REQUESTED, REQUESTED_TEXT);
    }
    server.send(&mut messages);
    server.enforce(&limits);
    for session in server.sessions.values_mut() {
        let sender = server.engine.get().sender();
        if let Some(reason) = session.advance_close(sender, ticked, delta, &limits) {
            remove_client(&mut commands, session.entity, reason);
        }
    }
    server.advance_stop(ticked, delta, &limits);
    server.engine.get().flush();
}

/// Replicon tells the client of a mismatch in an unreliable event, and asks for a bare disconnect.
fn explain_mismatch(
    theirs: On<FromClient<ProtocolHash>>,
    ours: Res<ProtocolHash>,
    method: Res<AuthMethod>,
    server: Option<ResMut<DrumfireServer>>,
) {
    if let (Some(mut server), Some(client)) = (server, theirs.client_id.entity())
        && *method == AuthMethod::ProtocolCheck
        && theirs.message != *ours
    {
        let text = "the server registered other components, messages or events";
        server.disconnect(client, code::PROTOCOL_MISMATCH, text);
    }
}

impl DrumfireServer {
    fn remove_ended(&mut self, commands: &mut Commands, clients: &Query<Entity, With<Player>>) {
        self.sessions.retain(|_, session| {
            if !clients.contains(session.entity) {
                session.dismiss(Close::new(code::REQUESTED, REQUESTED_TEXT));
            }
            if let Some(reason) = session.take_ending() {
                remove_client(commands, session.entity, reason);
            }
            if session.is_finished() {
                self.players.remove(&session.entity);
            }
            !session.is_finished()
        });
    }

    fn poll(
        &mut self,
        commands: &mut Commands,
        messages: &mut ServerMessages,
        limits: &Limits,
    ) -> Result<(), drumfire::Error> {
        let error = match self.engine.get().poll() {
            Ok(frame) => {
                self.read(&frame, commands, messages, limits);
                return Ok(());
            }
            Err(error) => error,
        };
        self.phase = Phase::Closed;
        self.sessions.values_mut().for_each(|session| session.end(Reason::Shutdown));
        if let drumfire::Error::Stopped = error { Ok(()) } else { Err(error) }
    }

    fn read(
        &mut self,
        frame: &Frame,
        commands: &mut Commands,
        messages: &mut ServerMessages,
        limits: &Limits,
    ) {
        for event in frame {
            match event {
                drumfire::Event::Joining { player, join, .. } => {
                    commands.trigger(JoinRequest { player, join: join.clone() });
                }
                drumfire::Event::JoinFailed { player, reason, .. } => {
                    commands.trigger(JoinFailed { player, reason: reason.clone() });
                }
                drumfire::Event::Connected { player, join, .. } => {
                    self.spawn(commands, player, join)
                }
                drumfire::Event::Message { player, channel, data, .. } => {
                    let Some(session) = self.sessions.get_mut(&player) else { continue };
                    match self.channels.to_server.receive(channel, data) {
                        Ok(message) => {
                            if session.receive(message, frame, messages, limits) {
                                self.dropped += 1;
                            }
                        }
                        Err(close) => session.abort(self.engine.get().sender(), &close),
                    }
                }
                drumfire::Event::Disconnected { player, reason, .. } => {
                    if let Some(session) = self.sessions.get_mut(&player) {
                        session.end(reason.clone());
                    }
                }
                _ => {}
            }
        }
    }

    fn spawn(&mut self, commands: &mut Commands, id: PlayerId, join: &Join) {
        let link = self.engine.get().sender().link(id);
        let max_size = link.map_or(FALLBACK_SIZE, |link| link.max_unfragmented());
        let player = Player { id, join: join.clone() };
        let client = (ConnectedClient { max_size }, NetworkId::new(id.to_bits()), player);
        let entity = commands.spawn(client).id();
        self.sessions.insert(id, Session::new(id, entity));
        self.players.insert(entity, id);
    }

    fn send(&mut self, messages: &mut ServerMessages) {
        let sender = self.engine.get().sender();
        self.sessions.values_mut().for_each(|session| session.begin_sending(sender));
        let is_open = matches!(self.phase, Phase::Running | Phase::Stopping(_));
        for (entity, id, data) in messages.drain_sent().filter(|_| is_open) {
            let player = self.players.get(&entity);
            if let Some(session) = player.and_then(|player| self.sessions.get_mut(player)) {
                session.send(sender, &self.channels.to_client, id, data);
            }
        }
    }

    /// Closes those who hold the most, until both limits on the backlog are kept.
    fn enforce(&mut self, limits: &Limits) {
        let mut total = self.backlog();
        while let Some(worst) = self.sessions.values_mut().max_by_key(|session| session.backlog())
            && (worst.backlog() > limits.backlog || total > limits.server_backlog)
        {
            total -= worst.backlog();
            worst.abort(self.engine.get().sender(), &Close::backlog());
        }
    }

    fn advance_stop(&mut self, ticked: bool, delta: Duration, limits: &Limits) {
        if let Phase::Stopping(waited) = &mut self.phase {
            *waited += delta;
            if ticked || *waited > MAX_TICK_WAIT {
                self.phase = Phase::Flushing(Duration::ZERO);
                self.engine.get().drain();
            }
        }
        if let Phase::Flushing(waited) = &mut self.phase {
            *waited += delta;
            if *waited > limits.linger || !self.sessions.values().any(Session::has_unsent) {
                self.abort_unsent();
                self.engine.get().shutdown();
                self.phase = Phase::Closing;
            }
        }
    }
}
