//! A Bevy server and client with no window. The server spins 100 replicated moons and answers
//! greetings; the client greets it, watches the moons for a second, and leaves.
//!
//! ```sh
//! cargo run --example headless -- server [ADDRESS]
//! cargo run --example headless -- client [ADDRESS]
//! ```

use std::time::Duration;

use bevy::app::ScheduleRunnerPlugin;
use bevy::prelude::*;
use bevy::state::app::StatesPlugin;
use bevy_replicon::prelude::*;
use drumfire::{Config, Reason};
use drumfire_bevy::{
    ClientLeft, Disconnected, DrumfireClient, DrumfirePlugins, DrumfireServer, Player,
};
use serde::{Deserialize, Serialize};

const MOONS: usize = 100;

#[derive(Component, Serialize, Deserialize)]
struct Moon {
    angle: f32,
}

#[derive(Event, Serialize, Deserialize)]
struct Greeting;

#[derive(Event, Serialize, Deserialize)]
struct Welcome(String);

fn main() -> AppExit {
    let mut arguments = std::env::args().skip(1);
    let role = arguments.next();
    let address = arguments.next().unwrap_or_else(|| "127.0.0.1:7777".into());

    let mut app = App::new();
    let frames = ScheduleRunnerPlugin::run_loop(Duration::from_secs(1) / 60);
    app.add_plugins((MinimalPlugins.set(frames), StatesPlugin, RepliconPlugins, DrumfirePlugins))
        .replicate::<Moon>()
        .add_client_event::<Greeting>(Channel::Ordered)
        .add_server_event::<Welcome>(Channel::Ordered);
    let started = match role.as_deref() {
        Some("server") => serve(&mut app, &address),
        Some("client") => connect(&mut app, &address),
        _ => Err("usage: headless server|client [ADDRESS]".into()),
    };
    match started {
        Ok(()) => app.run(),
        Err(error) => {
            eprintln!("{error}");
            AppExit::error()
        }
    }
}

fn serve(app: &mut App, address: &str) -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::default().with_game("moons", 1)?;
    let server = DrumfireServer::bind(address, config, app.world().resource())?;
    println!("listening on {}", server.local_addr());
    app.world_mut().spawn_batch((0..MOONS).map(|n| (Replicated, Moon { angle: n as f32 })));
    app.insert_resource(server)
        .add_systems(FixedUpdate, spin)
        .add_observer(welcome)
        .add_observer(|left: On<ClientLeft>| println!("{} left: {}", left.entity, left.reason));
    Ok(())
}

fn spin(mut moons: Query<&mut Moon>, time: Res<Time>) {
    for mut moon in &mut moons {
        moon.angle = (moon.angle + time.delta_secs()) % std::f32::consts::TAU;
    }
}

fn welcome(greeting: On<FromClient<Greeting>>, players: Query<&Player>, mut commands: Commands) {
    let Some(player) = greeting.client_id.entity().and_then(|sender| players.get(sender).ok())
    else {
        return;
    };
    let name = String::from_utf8_lossy(player.join.data());
    println!("{name:?} is here from {}", player.join.address());
    let targets = SendTargets::Single(greeting.client_id);
    commands.server_trigger(ToClients { targets, message: Welcome(format!("hello, {name}")) });
}

fn connect(app: &mut App, address: &str) -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::default().with_game("moons", 1)?.with_join_data(b"stargazer");
    let client = DrumfireClient::connect(address, config, app.world().resource())?;
    app.insert_resource(client)
        .add_systems(Update, watch.run_if(resource_exists::<DrumfireClient>))
        .add_observer(|welcome: On<Welcome>| println!("the server says {:?}", welcome.0))
        .add_observer(exit);
    Ok(())
}

fn watch(
    moved: Query<(), Changed<Moon>>,
    mut snapshots: Local<u32>,
    mut client: ResMut<DrumfireClient>,
    stats: Res<ClientStats>,
    mut commands: Commands,
) {
    if moved.count() < MOONS {
        return;
    }
    *snapshots += 1;
    if *snapshots == 1 {
        commands.client_trigger(Greeting);
    } else if *snapshots == 60 {
        println!(
            "{MOONS} moons moved {} times; round trip {:.1} ms",
            *snapshots,
            stats.rtt * 1000.0
        );
        client.disconnect(0, "seen enough");
    }
}

fn exit(disconnected: On<Disconnected>, mut exit: MessageWriter<AppExit>) {
    println!("{}", disconnected.reason);
    let by_choice = matches!(disconnected.reason, Reason::Closed { code: 0, .. });
    exit.write(if by_choice { AppExit::Success } else { AppExit::error() });
}
