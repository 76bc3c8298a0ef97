//! The game that the tests play, which notes down all that it is told.

use std::collections::BTreeMap;

use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy_replicon::prelude::*;
use drumfire::Reason;
use drumfire_bevy::{ClientLeft, Disconnected, DrumfirePlugins};
use serde::{Deserialize, Serialize};

#[derive(Component, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Body {
    pub id: u32,
    pub place: [f32; 3],
    /// How many times it has moved.
    pub moves: u32,
}

#[derive(Component, Serialize, Deserialize)]
pub struct Map(pub String);

/// A numbered event for either direction, on the channel `KIND`.
#[derive(Event, Serialize, Deserialize, Clone)]
pub struct Note<const KIND: usize>(pub u32, pub String);

pub const ORDERED: usize = 0;
pub const UNORDERED: usize = 1;
pub const UNRELIABLE: usize = 2;

#[derive(Resource, Default)]
pub struct Log {
    /// By kind: the number and the length of each note.
    pub notes: [Vec<(u32, usize)>; 3],
    pub left: Vec<Reason>,
    pub disconnected: Vec<Disconnected>,
}

/// Bodies move while this exists.
#[derive(Resource)]
pub struct Moving;

/// `register` adds to what both ends must agree on.
pub fn app(register: impl FnOnce(&mut App)) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, StatesPlugin, RepliconPlugins, DrumfirePlugins))
        .init_resource::<Log>()
        .replicate::<Body>()
        .replicate::<Map>()
        .add_systems(Update, move_bodies.run_if(resource_exists::<Moving>))
        .add_systems(OnExit(ClientState::Connected), clear_remote)
        .add_observer(|event: On<ClientLeft>, mut log: ResMut<Log>| {
            log.left.push(event.reason.clone())
        })
        .add_observer(|event: On<Disconnected>, mut log: ResMut<Log>| {
            log.disconnected.push(event.clone())
        });
    add_note::<ORDERED>(&mut app, Channel::Ordered);
    add_note::<UNORDERED>(&mut app, Channel::Unordered);
    add_note::<UNRELIABLE>(&mut app, Channel::Unreliable);
    register(&mut app);
    app.finish();
    app
}

#[derive(Event, Serialize, Deserialize)]
struct Up<const KIND: usize>(Note<KIND>);

fn add_note<const KIND: usize>(app: &mut App, channel: Channel) {
    app.add_server_event::<Note<KIND>>(channel)
        .add_client_event::<Up<KIND>>(channel)
        .add_observer(|event: On<Note<KIND>>, mut log: ResMut<Log>| {
            log.notes[KIND].push((event.0, event.1.len()))
        })
        .add_observer(|event: On<FromClient<Up<KIND>>>, mut log: ResMut<Log>| {
            let Up(Note(number, text)) = &event.message;
            log.notes[KIND].push((*number, text.len()));
        });
}

fn move_bodies(mut bodies: Query<&mut Body>) {
    for mut body in &mut bodies {
        body.moves += 1;
        let angle = (body.id + body.moves) as f32 / 10.0;
        body.place = [angle.sin(), angle.cos(), angle];
    }
}

fn clear_remote(remote: Query<Entity, With<Remote>>, mut commands: Commands) {
    remote.iter().for_each(|entity| commands.entity(entity).despawn());
}

/// What the tests do to an app, and ask of it.
pub trait Game {
    fn log(&self) -> &Log;
    fn numbers(&self, kind: usize) -> Vec<u32>;
    fn is<S: States>(&self, state: S) -> bool;
    fn spawn_bodies(&mut self, ids: std::ops::Range<u32>);
    fn bodies(&mut self) -> BTreeMap<u32, Body>;
    fn tell<const KIND: usize>(&mut self, targets: SendTargets, number: u32, len: usize);
    fn tell_server<const KIND: usize>(&mut self, number: u32, len: usize);
}

impl Game for App {
    fn log(&self) -> &Log {
        self.world().resource()
    }

    fn numbers(&self, kind: usize) -> Vec<u32> {
        self.log().notes[kind].iter().map(|note| note.0).collect()
    }

    fn is<S: States>(&self, state: S) -> bool {
        *self.world().resource::<State<S>>() == state
    }

    fn spawn_bodies(&mut self, ids: std::ops::Range<u32>) {
        let body = |id| (Replicated, Body { id, place: [0.0; 3], moves: 0 });
        self.world_mut().spawn_batch(ids.map(body));
    }

    fn bodies(&mut self) -> BTreeMap<u32, Body> {
        self.world_mut().query::<&Body>().iter(self.world()).map(|body| (body.id, *body)).collect()
    }

    fn tell<const KIND: usize>(&mut self, targets: SendTargets, number: u32, len: usize) {
        let message = Note::<KIND>(number, "x".repeat(len));
        self.world_mut().server_trigger(ToClients { targets, message });
    }

    fn tell_server<const KIND: usize>(&mut self, number: u32, len: usize) {
        self.world_mut().client_trigger(Up(Note::<KIND>(number, "x".repeat(len))));
    }
}

pub fn only(client: Entity) -> SendTargets {
    SendTargets::Single(client.into())
}

/// The code of a close by this end.
pub fn closed_here(reason: &Reason) -> Option<u32> {
    if let Reason::Closed { code, .. } = reason { Some(*code) } else { None }
}

/// The code of a close by the other end.
pub fn closed_there(reason: &Reason) -> Option<u32> {
    if let Reason::ClosedByPeer { code, .. } = reason { Some(*code) } else { None }
}
