//! The client: its resource, its events, and the two systems that join it to replicon.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use drumfire::{Client, Config, Reason};

use crate::channels::ChannelMap;
use crate::code::Close;
use crate::error::Error;
use crate::limits::Limits;
use crate::meter::Meter;
use crate::outbox::Outbox;

/// A connection to a server. Insert it to connect; it removes itself when the connection has ended.
///
/// Removing or replacing it ends the connection too, without a [`Disconnected`]. But that frame
/// waits for the server's answer, so prefer [`disconnect`](Self::disconnect).
#[derive(Resource, Debug)]
pub struct DrumfireClient {
    engine: Client,
    channels: ChannelMap,
    outbox: Outbox,
    meter: Meter,
    phase: Phase,
    /// What the game asked for since the last frame's sends.
    close: Option<Close>,
}

#[derive(Debug)]
enum Phase {
    /// Replicon has not been told of it, and may still hold another connection's state.
    New,
    Connecting,
    Connected,
    /// The backlog is going to the engine, and has been for so long.
    Flushing(Close, Duration),
    /// The engine is telling the server.
    Closing,
    /// Told in the next frame, once replicon has read the last messages.
    Ended(Disconnected),
}

/// Triggered when a connection has ended, or could not be made. By then [`DrumfireClient`] is gone,
/// so an observer may insert another.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Disconnected {
    /// Why.
    pub reason: Reason,
    /// Whether either side is known to have sent reliable data that the other did not get.
    pub data_left: bool,
}

/// Triggered when the server, or whoever runs it, has words for every player.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Announcement {
    /// The words, unchecked and unescaped.
    pub text: String,
}

/// Triggered when the server takes no new players, and will shut down.
#[derive(Event, Clone, Debug)]
#[non_exhaustive]
pub struct Draining {
    /// How long players may go on, if the server says.
    pub time_left: Option<Duration>,
}

impl DrumfireClient {
    /// Begins to connect, and returns at once, even before the name has been looked up. Call it
    /// after the game has registered its messages and events.
    pub fn connect(
        server: impl ToString,
        config: Config,
        channels: &RepliconChannels,
    ) -> Result<DrumfireClient, Error> {
        let channels = ChannelMap::new(channels)?;
        Ok(DrumfireClient {
            engine: Client::begin_connect(server, channels.define(config))?,
            channels,
            outbox: Outbox::default(),
            meter: Meter::default(),
            phase: Phase::New,
            close: None,
        })
    }

    /// Closes after the messages of this frame and earlier ones, or cancels a connect. The server is
    /// told the code and the first 255 bytes of the text. [`Disconnected`] follows.
    pub fn disconnect(&mut self, code: u32, text: &str) {
        self.close.get_or_insert_with(|| Close::new(code, text));
    }

    /// The engine's client, for its link and the server's clock.
    pub fn engine(&self) -> &Client {
        &self.engine
    }

    fn poll(
        &mut self,
        commands: &mut Commands,
        messages: &mut ClientMessages,
        state: &mut NextState<ClientState>,
    ) -> Result<(), drumfire::Error> {
        let frame = self.engine.poll()?;
        for event in &frame {
            match event {
                drumfire::Event::Connected { .. } => {
                    if let Phase::Connecting = self.phase {
                        self.phase = Phase::Connected;
                    }
                    state.set(ClientState::Connected);
                }
                drumfire::Event::Message { channel, data, .. } => {
                    self.meter.received += data.len();
                    match self.channels.to_client.receive(channel, data) {
                        Ok(message) => messages.insert_received(message.id, message.keep(&frame)),
                        Err(close) => self.abort(&close),
                    }
                }
                drumfire::Event::Announcement { text, .. } => {
                    commands.trigger(Announcement { text: text.into() });
                }
                drumfire::Event::Draining { time_left, .. } => {
                    commands.trigger(Draining { time_left });
                }
                drumfire::Event::Disconnected { reason, data_left, .. } => {
                    let data_left = data_left || self.outbox.backlog() > 0;
                    self.phase = Phase::Ended(Disconnected { reason: reason.clone(), data_left });
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn send(&mut self, messages: &mut ClientMessages, limits: &Limits) -> Result<(), Close> {
        if let Phase::Connected | Phase::Flushing(..) = self.phase {
            self.outbox.begin_frame(&mut self.engine)?;
        }
        if let Phase::Connected = self.phase {
            for (id, data) in messages.drain_sent() {
                self.meter.sent += data.len();
                self.outbox.send(&mut self.engine, &self.channels.to_server, id, data)?;
            }
        }
        if self.outbox.backlog() > limits.backlog { Err(Close::backlog()) } else { Ok(()) }
    }

    fn advance_close(&mut self, limits: &Limits, delta: Duration) {
        if let Phase::Connecting | Phase::Connected = self.phase
            && let Some(close) = self.close.take()
        {
            self.phase = Phase::Flushing(close, Duration::ZERO);
        }
        let Phase::Flushing(close, waited) = &mut self.phase else { return };
        *waited += delta;
        if self.outbox.backlog() == 0 {
            self.engine.close(close.code, &close.text);
            self.phase = Phase::Closing;
        } else if *waited > limits.linger {
            let close = close.clone();
            self.abort(&close);
        }
    }

    fn abort(&mut self, close: &Close) {
        if !matches!(self.phase, Phase::Closing | Phase::Ended(_)) {
            log::warn!("leaving the server: {}", close.reason());
            self.engine.abort(close.code, &close.text);
            self.phase = Phase::Closing;
            self.outbox = Outbox::default();
        }
    }
}

/// A close would tell the server that nothing was left behind.
impl Drop for DrumfireClient {
    fn drop(&mut self) {
        if self.outbox.backlog() > 0 {
            self.abort(&Close::backlog());
        }
    }
}

/// Runs a [`DrumfireClient`] whenever there is one.
#[derive(Debug)]
pub struct DrumfireClientPlugin;

impl Plugin for DrumfireClientPlugin {
    fn build(&self, app: &mut App) {
        let send = send.run_if(resource_exists::<DrumfireClient>);
        app.init_resource::<Limits>()
            .add_systems(PreUpdate, receive.in_set(ClientSystems::ReceivePackets))
            .add_systems(PostUpdate, send.in_set(ClientSystems::SendPackets));
    }
}

/// `owns_state` leaves the state alone while it is another back end's.
fn receive(
    mut commands: Commands,
    client: Option<ResMut<DrumfireClient>>,
    mut messages: ResMut<ClientMessages>,
    mut state: ResMut<NextState<ClientState>>,
    mut owns_state: Local<bool>,
) -> Result {
    let Some(mut client) = client else {
        if std::mem::take(&mut *owns_state) {
            state.set(ClientState::Disconnected);
        }
        return Ok(());
    };
    match &client.phase {
        Phase::New => {
            client.phase = Phase::Connecting;
            *owns_state = true;
            state.set(ClientState::Connecting);
        }
        Phase::Ended(disconnected) => {
            *owns_state = false;
            state.set(ClientState::Disconnected);
            commands.remove_resource::<DrumfireClient>();
            commands.trigger(disconnected.clone());
        }
        _ => client.poll(&mut commands, &mut messages, &mut state).inspect_err(|_| {
            client.phase = Phase::Ended(Disconnected { reason: Reason::Shutdown, data_left: true });
        })?,
    }
    Ok(())
}

fn send(
    mut client: ResMut<DrumfireClient>,
    mut messages: ResMut<ClientMessages>,
    mut stats: ResMut<ClientStats>,
    limits: Res<Limits>,
    time: Res<Time<Real>>,
) {
    if let Err(close) = client.send(&mut messages, &limits) {
        client.abort(&close);
    }
    // What is left was written for a connection that is closing or has been replaced.
    messages.drain_sent().for_each(drop);
    client.advance_close(&limits, time.delta());
    client.engine.flush();
    if let Some(link) = client.engine.link() {
        client.meter.update(&mut stats, &link, time.delta());
    }
}
