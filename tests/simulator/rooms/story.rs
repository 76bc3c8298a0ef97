//! One evening's play, on a bad link.

use drumfire::rooms::{Command, Denial, Dismissal, Query, Request, Scope, To};

use super::world::*;

#[test]
fn the_whole_story_plays_on_a_lossy_link() {
    let mut world = World::new("rtt=80ms,loss=8%,reorder=5%");
    let heard = |world: &mut World, who, story: &[&str]| {
        world.run(2 * SECOND);
        assert_eq!(world.story(who), story);
    };

    // Ada opens a public room. Bo finds it from the lobby.
    let ada =
        world.join(&Request::create("harbour").listed().with_property("map", b"bay")).unwrap();
    let bo = world.join(&Request::lobby()).unwrap();
    let page = world.list(bo, Query::new().with_property("map", b"bay").open());
    let bo = world.join(&Request::existing(&page.rooms[0].name)).unwrap();
    heard(&mut world, bo, &["I am 2, host 1", "1 joined", "room.map=bay"]);

    // They move to a private room, whose code Ada tells Bo.
    let host = world.join(&Request::private().with_capacity(4).with_hold(60 * SECOND)).unwrap();
    let code = world.room(host).code().unwrap().to_owned();
    world.say(ada, To::Others, code.as_bytes());
    heard(&mut world, bo, &[&format!("1: {code}")]);
    let bo = world.join(&Request::by_code(&code.to_lowercase())).unwrap();
    world.ask(host, Command::set(Scope::Room, "round", b"1")).unwrap();
    world.ask(host, Command::set(Scope::Room, 7, b"crate")).unwrap();
    world.ask(host, Command::set(Scope::Me, 1, b"ship")).unwrap();
    world.ask(bo, Command::set(Scope::Me, "score", b"12")).unwrap();

    // Cy and Di come late, and see the world.
    let [cy, di] = [(); 2].map(|()| world.join(&Request::by_code(&code)).unwrap());
    let state = ["room.round=1", "room#7=crate", "1#1=ship", "2.score=12"];
    heard(
        &mut world,
        cy,
        &[&["I am 3, host 1", "1 joined", "2 joined"][..], &state, &["4 joined"]].concat(),
    );

    // Bo's game crashes. His slot is held in the full room, and he returns to it.
    let secret = world.room(bo).secret().unwrap();
    world.crash(bo);
    world.until(|world| world.room(cy).is_away(world.id(bo)));
    assert_eq!(world.join(&Request::by_code(&code)), Err(Dismissal::RoomFull));
    world.ask(host, Command::set(Scope::Room, "round", b"2")).unwrap();
    let bo = world.join(&Request::returning(secret)).unwrap();
    let members = ["I am 2, host 1", "1 joined", "3 joined", "4 joined"];
    heard(&mut world, bo, &[&members[..], &state[1..], &["room.round=2"]].concat());
    heard(&mut world, cy, &["2 away", "room.round=2", "2 back"]);

    // The host leaves with her ship. Bo takes over, kicks Di and locks the room.
    world.leave(host);
    heard(&mut world, cy, &["1 left", "host 2"]);
    assert_eq!(world.room(cy).entries().count(), 3);
    assert_eq!(world.ask(cy, Command::Kick(world.id(di))), Err(Denial::NotHost));
    world.ask(bo, Command::Kick(world.id(di))).unwrap();
    world.ask(bo, Command::Lock(true)).unwrap();
    heard(&mut world, cy, &["4 was kicked", "locked true"]);
    assert_eq!(world.players[di].end, Some(Some(Dismissal::Kicked)));
    assert_eq!(world.join(&Request::by_code(&code)), Err(Dismissal::RoomLocked));
    let secret = world.room(di).secret().unwrap();
    assert_eq!(world.join(&Request::returning(secret)), Err(Dismissal::PlaceGone));
}
