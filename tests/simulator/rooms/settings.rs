//! What a host can change about a room, what only a host can write, and what the operator is shown.

use drumfire::Config;
use drumfire::rooms::{
    Command, Denial, Dismissal, Owner, Query, Request, RoomEvent, RoomLimit, Scope,
};
use drumfire_tests::scenarios::config;

use super::world::*;

fn listed(name: &str, value: Option<&[u8]>) -> Command {
    Command::SetListedProperty { name: name.into(), value: value.map(|it| it.to_vec().into()) }
}

/// The limit that the first denial of these commands names.
fn limit_met(
    world: &mut World,
    who: usize,
    commands: impl IntoIterator<Item = Command>,
) -> Option<RoomLimit> {
    let denial = commands.into_iter().find_map(|command| world.ask(who, command).err());
    assert_eq!(denial, Some(Denial::OverLimit));
    let Some(RoomEvent::Answered { limit, .. }) = world.players[who].events.pop() else { panic!() };
    limit
}

#[test]
fn the_hosts_state_is_for_whoever_is_host_and_outlasts_them() {
    let mut world = World::with(1, LAN, Config::default(), |relay| relay.state = 200_000);
    let [host, guest] = world.party(&Request::new("den").with_capacity(4));
    let turn = |value| Command::set(Scope::Host, "turn", value);
    for command in [turn(b"mine"), Command::remove(Scope::Host, "turn")] {
        assert_eq!(world.ask(guest, command), Err(Denial::NotHost));
    }
    // A guest who fills the room can neither block it nor pass for it.
    world.ask(guest, Command::set(Scope::Room, "turn", b"forged")).unwrap();
    limit_met(&mut world, guest, (0..).map(|key| Command::set(Scope::Room, key, &[0; 900])));
    world.ask(host, Command::set(Scope::Host, "map", &[0; 2000])).unwrap();
    world.ask(host, turn(b"1")).unwrap();
    world.leave(host);
    let late = world.join(&Request::new("den")).unwrap();
    let entry = world.room(late).get(Owner::HOST, "turn").unwrap().clone();
    assert_eq!((&*entry.value, entry.by), (&b"1"[..], world.id(host)));
    world.ask(guest, Command::compare_and_set(Scope::Host, "turn", entry.version, b"2")).unwrap();
}

#[test]
fn a_change_of_capacity_reaches_members_joins_and_quick_joins_and_removes_nobody() {
    let mut world = World::new(LAN);
    let [host, guest] = world.party(&Request::quick().with_capacity(2));
    let by_name = Request::existing(world.room(host).name());
    assert_eq!(world.ask(guest, Command::SetCapacity(3)), Err(Denial::NotHost));
    world.ask(host, Command::SetCapacity(3)).unwrap();
    let third = world.join(&Request::quick().with_capacity(3)).unwrap();
    assert_eq!([guest, third].map(|who| world.room(who).capacity()), [3, 3]);
    world.ask(host, Command::SetCapacity(1)).unwrap();
    world.leave(third);
    world.run(SECOND);
    assert_eq!(world.join(&by_name), Err(Dismissal::RoomFull));
    world.ask(host, Command::SetCapacity(0)).unwrap();
    let last = world.join(&by_name).unwrap();
    assert_eq!((world.room(last).capacity(), world.room(last).members().len()), (64, 3));
}

#[test]
fn a_host_lists_the_room_and_chooses_its_listed_properties() {
    let mut world = World::new(LAN);
    let [host, guest] = world.party(&Request::new("den"));
    let found = |world: &mut World| {
        world.list(guest, Query::new().with_property("map", b"bay").open()).rooms.len()
    };
    assert_eq!(world.ask(guest, Command::SetListed(true)), Err(Denial::NotHost));
    assert_eq!(world.ask(guest, listed("map", Some(b"bay"))), Err(Denial::NotHost));
    world.ask(host, listed("map", Some(b"bay"))).unwrap();
    assert_eq!(found(&mut world), 0);
    world.ask(host, Command::SetListed(true)).unwrap();
    let late = world.join(&Request::quick().with_property("map", b"bay")).unwrap();
    assert!(
        found(&mut world) == 1 && world.room(guest).is_listed() && world.room(late).is_listed()
    );
    assert_eq!(world.ask(guest, Command::set(Scope::Room, "map", b"x")), Err(Denial::NotHost));
    world.ask(host, listed("map", None)).unwrap();
    world.ask(guest, Command::set(Scope::Room, "map", b"bay")).unwrap();
    assert_eq!(found(&mut world), 0);
    world.ask(host, Command::SetListed(false)).unwrap();
    assert_eq!(world.list(guest, Query::new()).rooms, []);

    let hidden = [Request::private(), Request::lobby()].map(|it| world.join(&it).unwrap());
    for who in hidden.into_iter().chain(world.join_as(1, Some("match"), &Request::new(""))) {
        assert_eq!(world.ask(who, Command::SetListed(true)), Err(Denial::Forbidden));
    }
}

#[test]
fn a_denial_names_its_limit() {
    let mut world = World::with(1, LAN, config(&[("limits.memory", "1MiB")]), |relay| {
        relay.state = 150_000;
        relay.member_state = 100_000;
    });
    let [a, b] = world.party(&Request::new("den"));
    let others = ["attic", "cellar"].map(|name| world.join(&Request::new(name)).unwrap());
    let writes = || (0..).map(|key| Command::set(Scope::Me, key, &[0; 9000]));
    let met = [a, b, others[0], others[1]].map(|who| limit_met(&mut world, who, writes()));
    use RoomLimit::*;
    assert_eq!(met, [MemberState, RoomState, MemberState, ServerState].map(Some));
    let [host] = world.party(&Request::new("hall"));
    let properties = (0..9).map(|name| listed(&name.to_string(), Some(b"")));
    assert_eq!(limit_met(&mut world, host, properties), Some(ListedProperties));
    assert_eq!(limit_met(&mut world, host, [listed("0", Some(&[0; 65]))]), Some(ListedValue));
    assert_eq!(limit_met(&mut world, host, [Command::SetCapacity(65)]), Some(Capacity));
}

#[test]
fn the_operator_may_open_ticket_rooms_to_strangers() {
    for open in [false, true] {
        let mut world =
            World::with(1, LAN, Config::default(), |relay| relay.open_ticket_rooms = open);
        world.join_as(1, Some("match"), &Request::new("")).unwrap();
        let stranger = world.join(&Request::new("match")).map(|who| world.id(who).to_bits());
        assert_eq!(stranger, if open { Ok(2) } else { Err(Dismissal::NotInvited) });
    }
}

#[test]
fn a_handle_shows_what_a_room_holds_and_a_drain_waits_for_it() {
    let mut world = World::new(LAN);
    let request = Request::private().with_property("map", b"bay").with_hold(20 * SECOND);
    let host = world.join(&request.with_profile(b"Ada")).unwrap();
    let code = world.room(host).code().unwrap().to_owned();
    let guest = world.join(&Request::by_code(&code)).unwrap();
    world.ask(host, Command::Lock(true)).unwrap();
    world.crash(host);
    world.until(|world| world.room(guest).host() == Some(world.id(guest)));
    let room = world.rooms.relay.handle().rooms().remove(0);
    assert_eq!((room.code, room.host), (Some(code), Some(world.id(guest))));
    assert_eq!((room.locked, room.listed, room.members.len()), (true, false, 1));
    assert_eq!(room.properties, [("map".into(), b"bay".into())]);
    assert_eq!(room.absent[0].profile(), b"Ada");

    world.leave(guest);
    world.run(15 * SECOND);
    let monitor = world.rooms.sim.server.monitor();
    assert!(monitor.players() == 0 && !monitor.is_empty());
    world.run(6 * SECOND);
    assert!(monitor.is_empty());
}
