//! Listing, quick joins and join codes.

use drumfire::Config;
use drumfire::rooms::{Command, Denial, Dismissal, Page, Query, Request, Scope};

use super::world::*;

fn names(page: &Page) -> Vec<&str> {
    page.rooms.iter().map(|room| &*room.name).collect()
}

#[test]
fn only_listed_rooms_are_listed_by_filter_and_in_pages() {
    let mut world = World::new(LAN);
    let public = |name, mode: &[u8]| Request::new(name).listed().with_property("mode", mode);
    let [a, _, c, ..] = [
        public("a", b"duel").with_capacity(3),
        public("b", b"race").with_capacity(1),
        public("c", b"race"),
        Request::new("unlisted").with_property("mode", b"race"),
        Request::private().listed(),
        Request::lobby(),
    ]
    .map(|request| world.join(&request).unwrap());
    world.join_as(1, Some("match"), &public("match", b"race")).unwrap();

    let first = world.list(a, Query::new().with_limit(2));
    assert_eq!(
        (names(&first), first.rooms[0].capacity, first.rooms[0].free),
        (vec!["a", "b"], 3, 2)
    );
    let second = world.list(a, Query::new().with_limit(2).after(first.next.unwrap()));
    assert_eq!((names(&second), second.next), (vec!["c"], None));
    let races = || Query::new().with_property("mode", b"race");
    assert_eq!(names(&world.list(a, races())), ["b", "c"]);
    assert_eq!(names(&world.list(a, races().open())), ["c"]);

    let guest = world.join(&Request::existing("a")).unwrap();
    let mode = |value: &[u8]| Command::set(Scope::Room, "mode", value);
    assert_eq!(world.ask(guest, mode(b"race")), Err(Denial::NotHost));
    assert_eq!(world.ask(a, mode(&[0; 65])), Err(Denial::OverLimit));
    world.ask(a, mode(b"race")).unwrap();
    world.ask(a, Command::set(Scope::Room, "unlisted", b"secret")).unwrap();
    world.ask(c, Command::Lock(true)).unwrap();
    let page = world.list(a, races().open());
    assert_eq!(names(&page), ["a"]);
    assert_eq!(page.rooms[0].properties, [("mode".into(), b"race".to_vec())]);
    assert!(world.list(a, Query::new().with_property("mode", b"duel")).rooms.is_empty());
}

#[test]
fn a_ticket_that_names_a_room_finds_no_other() {
    let mut world = World::new(LAN);
    let [host] = world.party(&Request::private());
    world.join(&Request::quick()).unwrap();
    let (code, secret) = (world.room(host).code().unwrap(), world.room(host).secret().unwrap());
    for request in
        [Request::quick(), Request::private(), Request::by_code(code), Request::returning(secret)]
    {
        assert_eq!(world.join_as(1, Some("match"), &request), Err(Dismissal::WrongRoom));
    }
    for (room, listed) in [(Some("match"), 0), (None, 1)] {
        let browser = world.join_as(1, room, &Request::lobby()).unwrap();
        assert_eq!(world.list(browser, Query::new()).rooms.len(), listed);
    }
}

#[test]
fn create_only_and_join_only_are_refused_the_other_case() {
    let mut world = World::new(LAN);
    assert_eq!(world.join(&Request::existing("den")), Err(Dismissal::NoSuchRoom));
    world.join(&Request::create("den")).unwrap();
    assert_eq!(world.join(&Request::create("den")), Err(Dismissal::RoomExists));
    let second = world.join(&Request::existing("den")).unwrap();
    assert_eq!(world.room(second).members().len(), 2);
}

#[test]
fn a_quick_join_takes_only_a_matching_open_listed_room() {
    let mut world = World::new(LAN);
    let race = Request::quick().with_property("mode", b"race").with_capacity(2);
    world.join(&Request::new("unlisted").with_property("mode", b"race").with_capacity(2)).unwrap();
    let duel = race.clone().with_property("mode", b"duel");
    let sizes = [&race, &duel, &race.clone().with_capacity(3), &race, &race].map(|request| {
        let who = world.join(request).unwrap();
        world.room(who).members().len()
    });
    assert_eq!(sizes, [1, 1, 1, 2, 1]);
    world.ask(world.players.len() - 1, Command::Lock(true)).unwrap();
    let last = world.join(&race).unwrap();
    assert_eq!(world.room(last).members().len(), 1);
}

#[test]
fn whenever_a_lock_meets_a_join_nobody_enters_after_it_and_a_quick_join_still_gets_a_room() {
    let mut sizes = Vec::new();
    for steps in 0..10 {
        let mut world = World::new("rtt=10ms");
        let [host] = world.party(&Request::quick());
        let late = world.start(&Request::quick(), Config::default());
        world.run(steps * STEP);
        world.ask(host, Command::Lock(true)).unwrap();
        world.outcome(late).unwrap();
        assert_eq!(world.story(host).last().unwrap(), "locked true");
        sizes.push(world.room(late).members().len());
    }
    assert!(sizes.contains(&1) && sizes.contains(&2), "{sizes:?}");
}

#[test]
fn a_private_room_opens_to_its_code_alone_and_guessing_is_limited() {
    let mut world = World::new(LAN);
    let [host] = world.party(&Request::private());
    let (name, code) =
        (world.room(host).name().to_owned(), world.room(host).code().unwrap().to_owned());
    assert_eq!(world.join(&Request::new(&name)), Err(Dismissal::NoSuchRoom));
    for guess in 0..20 {
        let wrong = Request::by_code(&format!("{guess:09}"));
        assert_eq!(world.join_as(1, None, &wrong), Err(Dismissal::NoSuchRoom));
    }
    let right = Request::by_code(&code);
    assert_eq!(world.join_as(1, None, &right), Err(Dismissal::TooManyGuesses));
    world.join_as(2, None, &right).unwrap();
    world.run(5 * SECOND);
    world.join_as(1, None, &right).unwrap();
}

#[test]
fn those_who_keep_trying_dead_codes_have_nobody_else_refused() {
    let mut world = World::with(1, LAN, Config::default(), |relay| relay.capacity = 600);
    let [host] = world.party(&Request::private());
    let (path, right) = (world.rooms.sim.network.add_path(LAN), world.room(host).code().unwrap());
    let right = Request::by_code(right);
    for round in 0..21 {
        for account in 0..300 {
            // Some retry one code, and some never try the same again.
            let dead =
                Request::by_code(&format!("{:09}", account * (1 + account % 2 * round * 1000)));
            let config = dead.apply(world.ticket(account, None)).unwrap();
            world.rooms.sim.add_client(path, &config);
        }
        world.run(10 * STEP);
    }
    let others = Vec::from_iter((1000..1200).map(|it| world.start(&right, world.ticket(it, None))));
    assert_eq!(others.into_iter().filter(|who| world.outcome(*who).is_err()).count(), 0);
    // Nor are they shut out themselves, once they have the right one.
    world.join_as(0, None, &right).unwrap();
}

#[test]
fn a_mistyped_code_is_an_ordinary_refusal() {
    let mut world = World::new(LAN);
    for typed in ["", "oops", "12345678U", "привет123", &"9".repeat(1000)] {
        assert_eq!(world.join(&Request::by_code(typed)), Err(Dismissal::NoSuchRoom));
    }
}
