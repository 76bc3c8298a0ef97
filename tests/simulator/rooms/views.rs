//! Whatever happens in whatever order, every member sees the room that the relay has.

use std::collections::BTreeSet;

use drumfire::Config;
use drumfire::rooms::{Command, Key, Request, Room, RoomEvent, Scope};
use drumfire_tests::scenarios::config;
use drumfire_tests::scenarios::room_view::View;

use super::world::*;

fn view(room: &Room) -> View {
    let members: BTreeSet<_> = room.members().map(|member| member.id()).collect();
    let away = members.iter().copied().filter(|id| room.is_away(*id)).collect();
    let entries = room.entries();
    let state =
        entries.map(|(owner, key, it)| ((owner, key.clone()), (it.version, it.value.to_vec())));
    View { members, away, host: room.host(), state: state.collect() }
}

fn replay(events: &[RoomEvent]) -> View {
    let (mut view, mut last_version) = (View::default(), 0);
    events.iter().for_each(|event| view.apply(event, &mut last_version));
    view
}

fn start(world: &mut World, request: &Request, account: Option<u64>) {
    world.start(request, account.map_or_else(Config::default, |it| world.ticket(it, None)));
}

fn act(world: &mut World, rng: &mut fastrand::Rng, request: &Request) {
    let all = || (0..world.players.len()).filter(|who| world.room(*who).me().is_some());
    let anyone = rng.choice(all().collect::<Vec<_>>()).unwrap();
    let running =
        rng.choice(all().filter(|who| world.players[*who].is_running()).collect::<Vec<_>>());
    let (scope, target) = (rng.choice([Scope::Me, Scope::Room]).unwrap(), world.id(anyone));
    let key = rng.choice([Key::from("a"), "b".into(), 1.into(), 2.into()]).unwrap();
    let value = vec![rng.u8(..); rng.choice([0, 3, 9000]).unwrap()];
    let command = match (rng.u8(..24), running) {
        (0..2, _) | (_, None) => return start(world, request, Some(rng.u64(..5))),
        (2, _) => return start(world, request, None),
        (3..5, _) => {
            let room = world.room(anyone);
            let account = room.member(target).and_then(|it| it.account());
            let request = Request::returning(room.secret().unwrap());
            return start(world, &request, account);
        }
        (5, Some(who)) => return world.crash(who),
        (6, Some(who)) => return world.leave(who),
        (7, _) => Command::Kick(target),
        (8, _) => Command::HandOver(target),
        (9..12, _) => Command::remove(scope, key),
        (12..14, _) => Command::compare_and_set(scope, key, 0, &value),
        _ => Command::set(scope, key, &value),
    };
    running.map(|who| world.send(who, &command));
}

#[test]
fn every_members_view_is_the_relays_under_joins_losses_returns_and_writes() {
    let (mut compared, mut returns, mut entries) = (0, 0, 0);
    for seed in 0..24 {
        let (rng, server) =
            (&mut fastrand::Rng::with_seed(seed), config(&[("connection.timeout", "3s")]));
        let mut world = World::with(seed, "rtt=40ms,loss=5%,reorder=5%", server, |_| {});
        let hold = rng.choice([0, 2, 200]).unwrap() * SECOND;
        let request = Request::new("den").with_hold(hold).with_linger(200 * SECOND);
        world.join(&request).unwrap();
        for _ in 0..200 {
            act(&mut world, rng, &request);
            world.run(rng.choice([0, 0, 0, 1, 4, 40]).unwrap() * STEP);
        }
        world.run(10 * SECOND);
        // A newcomer's picture is read straight from the relay's own.
        let fresh = world.join(&request).unwrap();
        world.run(2 * SECOND);
        let (truth, status) = (view(world.room(fresh)), world.rooms.relay.handle().rooms());
        let connected = status[0].members.iter().map(|(_, member)| member.id());
        assert!(connected.eq(truth.members.difference(&truth.away).copied()), "seed {seed}");
        let running: Vec<_> = world.players.iter().filter(|it| it.is_running()).collect();
        assert_eq!(running.len(), status[0].members.len(), "seed {seed}");
        for player in running {
            assert_eq!(view(&player.room), truth, "seed {seed}");
            assert_eq!(replay(&player.events), truth, "seed {seed}");
            let is_return = |event: &&RoomEvent| matches!(event, RoomEvent::Back { .. });
            returns += player.events.iter().filter(is_return).count();
            compared += 1;
        }
        entries += truth.state.len();
    }
    assert!(compared > 100 && returns > 100 && entries > 100, "{compared} {returns} {entries}");
}
