//! Rooms that tickets name.

use drumfire::rooms::{Dismissal, Request};

use super::world::*;

#[test]
fn a_stranger_who_knows_the_name_neither_enters_nor_takes_it_first() {
    let mut world = World::new(LAN);
    world.join_as(1, Some("match"), &Request::new("")).unwrap();
    for request in [Request::new("match"), Request::existing("match"), Request::create("match")] {
        assert!(world.refusal(&request).is_some());
        let with_account = world.start(&request, world.ticket(2, None));
        world.until(|world| world.players[with_account].end.is_some());
    }
    let squatter = world.join(&Request::new("final")).unwrap();
    assert_eq!(world.join_as(4, Some("final"), &Request::existing("")), Err(Dismissal::NoSuchRoom));
    let invited = world.join_as(3, Some("final"), &Request::new("")).unwrap();
    world.run(SECOND);
    assert_eq!([squatter, invited].map(|who| world.room(who).members().len()), [1, 1]);
}

#[test]
fn a_ticket_can_invite_to_a_room_whose_name_the_relay_chose() {
    let mut world = World::new(LAN);
    for made in [Request::private(), Request::quick()] {
        let host = world.join(&made).unwrap();
        let name = world.room(host).name().to_owned();
        let guest = world.join_as(1, Some(&name), &Request::new("")).unwrap();
        assert_eq!(world.room(guest).members().len(), 2);
    }
}

#[test]
fn the_capacity_holds_but_the_first_to_arrive_cannot_shut_out_the_rest() {
    let mut world = World::new(LAN);
    let mut join = |account, room, capacity| {
        let who = world.join_as(account, Some(room), &Request::new("").with_capacity(capacity))?;
        Ok(world.room(who).capacity())
    };
    let honest = [1, 2, 3, 4, 5].map(|account| join(account, "match", 4));
    assert_eq!(honest, [Ok(4), Ok(4), Ok(4), Ok(4), Err(Dismissal::RoomFull)]);
    let cheated =
        [(1, 1), (2, 3), (3, 3), (4, 3)].map(|(account, asked)| join(account, "final", asked));
    assert_eq!(cheated, [Ok(1), Ok(2), Ok(3), Err(Dismissal::RoomFull)]);
}
