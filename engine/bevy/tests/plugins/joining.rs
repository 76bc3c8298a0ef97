//! Getting in, and being turned away.

use std::time::{Duration, SystemTime};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon::shared::backend::connected_client::NetworkId;
use drumfire::{Config, Reason, Refusal, Ticket, TicketKey};
use drumfire_bevy::{
    Announcement, Draining, DrumfireClient, DrumfireServer, JoinRequest, Player, code,
};
use serde::{Deserialize, Serialize};

use crate::game::{Game, Note, closed_here, closed_there};
use crate::rig::{ADDRESS, CLEAN, LOSSY, Rig, app, bind, connect};

#[test]
fn the_game_sees_join_data_and_the_ticket() {
    let key = TicketKey::generate();
    let ticket = Ticket::new(42, "", SystemTime::now() + Duration::from_secs(3600));
    let pass = key.mint(&ticket.with_data(b"gold")).unwrap();
    let config = Config::default().with_ticket_key(key).with("tickets.required", true).unwrap();
    let mut rig = Rig::new(1, config);
    rig.network.link(CLEAN);
    rig.add(app(|_| {}), Config::default().with_pass(pass).with_join_data(b"ada"));
    rig.add(app(|_| {}), Config::default());
    rig.frame();
    assert!(rig.server.is(ServerState::Running) && rig.clients[0].is(ClientState::Connecting));
    assert_eq!(rig.ending(1), Reason::Refused(Refusal::TicketRequired));
    rig.until(2, |rig| rig.authorized().len() == 1);
    assert!(rig.clients[0].is(ClientState::Connected));

    let world = rig.server.world_mut();
    let (player, id) = world.query::<(&Player, &NetworkId)>().single(world).unwrap();
    let ticket = player.join.ticket().unwrap();
    assert_eq!(
        (player.join.data(), ticket.account(), ticket.data()),
        (&b"ada"[..], 42, &b"gold"[..])
    );
    assert_eq!(id.get(), player.id.to_bits());
}

#[test]
fn the_game_vets_joins() {
    let mut rig = Rig::new(2, Config::default().with_vetting());
    rig.server.add_observer(|request: On<JoinRequest>, mut server: ResMut<DrumfireServer>| {
        match request.join.data() {
            b"sesame" => server.accept(request.player),
            _ => server.reject(request.player, 7, "wrong password"),
        }
    });
    rig.network.link(LOSSY);
    rig.add(app(|_| {}), Config::default().with_join_data(b"sesame"));
    rig.add(app(|_| {}), Config::default().with_join_data(b"barley"));
    assert_eq!(rig.ending(1), Reason::Rejected { code: 7, text: "wrong password".into() });
    rig.until(5, |rig| rig.authorized().len() == 1);
    assert_eq!(rig.server.log().left, []);
}

#[test]
fn a_full_server_refuses_and_an_absent_one_is_unreachable() {
    let mut rig = Rig::new(3, Config::default().with_max_players(1).unwrap());
    rig.join(CLEAN);
    rig.add(app(|_| {}), Config::default());
    assert_eq!(rig.ending(1), Reason::Refused(Refusal::Full));
    connect(&mut rig.clients[1], "127.0.0.1:7778", Config::default());
    assert_eq!(rig.ending(1), Reason::Unreachable);
}

#[test]
fn a_connect_can_be_cancelled() {
    let mut rig = Rig::new(4, Config::default());
    rig.network.link("loss=100%");
    rig.add(app(|_| {}), Config::default());
    rig.client(0).disconnect(3, "never mind");
    assert_eq!(closed_here(&rig.ending(0)), Some(3));
    assert!(rig.network.elapsed() < Duration::from_secs(1));
}

#[test]
fn a_client_with_other_channels_is_refused() {
    let mut rig = Rig::new(5, Config::default());
    rig.server = app(|app| _ = app.add_client_event::<Note<9>>(Channel::Ordered));
    bind(&mut rig.server, ADDRESS, Config::default());
    let others: [fn(&mut App); 3] = [
        |_| {},
        |app| _ = app.add_client_event::<Note<9>>(Channel::Unordered),
        |app| _ = app.add_server_event::<Note<9>>(Channel::Ordered),
    ];
    for (index, register) in others.into_iter().enumerate() {
        rig.add(app(register), Config::default());
        assert_eq!(rig.ending(index), Reason::Refused(Refusal::Channels));
    }
}

#[test]
fn a_client_with_other_components_is_told_so() {
    #[derive(Component, Serialize, Deserialize)]
    struct Extra;

    let mut rig = Rig::new(6, Config::default());
    rig.network.link(LOSSY);
    rig.add(app(|app| _ = app.replicate::<Extra>()), Config::default());
    assert_eq!(closed_there(&rig.ending(0)), Some(code::PROTOCOL_MISMATCH));
    assert_eq!(closed_here(&rig.departure()), Some(code::PROTOCOL_MISMATCH));
}

#[test]
fn the_last_channel_works_and_one_more_is_an_error() {
    /// A message type for each pair of numbers.
    #[derive(Message, Serialize, Deserialize)]
    struct Filler<const A: usize, const B: usize>;

    macro_rules! fill {
        ($app:ident, $($a:literal)*) => {$(
            $app.add_client_message::<Filler<$a, 0>>(Channel::Ordered)
                .add_client_message::<Filler<$a, 1>>(Channel::Ordered)
                .add_client_message::<Filler<$a, 2>>(Channel::Ordered)
                .add_client_message::<Filler<$a, 3>>(Channel::Ordered);
        )*};
    }
    // Replicon and the game have 11.
    fn register(app: &mut App) {
        fill!(app, 0 1 2 3 4 5 6 7 8 9 10 11 12);
        app.add_server_event::<Note<9>>(Channel::Ordered);
    }
    #[derive(Resource)]
    struct Arrived;

    let mut rig = Rig::new(7, Config::default());
    rig.server = app(register);
    bind(&mut rig.server, ADDRESS, Config::default());
    rig.add(app(register), Config::default());
    rig.clients[0]
        .add_observer(|_: On<Note<9>>, mut commands: Commands| commands.insert_resource(Arrived));
    rig.until(2, |rig| rig.authorized().len() == 1);
    rig.server.tell::<9>(SendTargets::CLIENTS_ONLY, 0, 0);
    rig.until(2, |rig| rig.clients[0].world().contains_resource::<Arrived>());

    let over = app(|app| {
        register(app);
        app.add_client_message::<Filler<13, 0>>(Channel::Ordered);
    });
    let channels = over.world().resource();
    let server = DrumfireServer::bind("127.0.0.1:7778", Config::default(), channels).err();
    let client = DrumfireClient::connect(ADDRESS, Config::default(), channels).err();
    for error in [server, client] {
        let text = error.unwrap().to_string();
        assert!(text.contains("needs 65 channels") && text.contains("has 64"), "{text}");
    }
}

#[test]
fn clients_hear_announcements_and_a_drain() {
    #[derive(Resource, Default)]
    struct Heard(Vec<String>);

    let mut rig = Rig::new(8, Config::default());
    rig.join(CLEAN);
    rig.clients[0]
        .init_resource::<Heard>()
        .add_observer(|event: On<Announcement>, mut heard: ResMut<Heard>| {
            heard.0.push(event.text.clone())
        })
        .add_observer(|_: On<Draining>, mut heard: ResMut<Heard>| heard.0.push("drain".into()));
    rig.server().engine().announce("last round");
    rig.frames(10);
    rig.server().engine().drain();
    rig.frames(10);
    assert_eq!(rig.clients[0].world().resource::<Heard>().0, ["last round", "drain"]);
    rig.add(app(|_| {}), Config::default());
    assert_eq!(rig.ending(1), Reason::Refused(Refusal::Draining));
}
