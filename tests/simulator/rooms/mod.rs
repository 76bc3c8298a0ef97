//! The relay's features, on virtual time.

mod behind;
mod cost;
mod finding;
mod full;
mod host;
mod returning;
mod roles;
mod settings;
mod sizes;
mod slots;
mod state;
mod story;
mod tickets;
mod views;
mod world;

use drumfire::Config;
use drumfire::rooms::RoomEvent;
use drumfire_tests::scenarios::relay::Rooms;

#[test]
fn a_handle_shows_the_rooms_and_an_announcement_reaches_every_member() {
    let mut rooms = Rooms::start(Config::default());
    let mut guests = rooms.party("den", 2, "rtt=2ms", &Config::default());
    guests.extend(rooms.party("attic", 1, "rtt=2ms", &Config::default()));
    let handle = rooms.relay.handle();
    let seen = handle.rooms();
    let sizes: Vec<_> = seen.iter().map(|it| (&*it.name, it.capacity, it.members.len())).collect();
    assert_eq!(sizes, [("attic", 64, 1), ("den", 64, 2)]);
    assert_eq!(handle.room_of(seen[1].members[0].0).as_deref(), Some("den"));
    rooms.sim.server.announce(&"€".repeat(400));
    (0..3).for_each(|_| rooms.step(std::time::Duration::from_millis(20)));
    for guest in &mut guests {
        let mut heard = Vec::new();
        guest.poll(&mut rooms.sim, |event| match event {
            RoomEvent::Announcement { text, .. } => heard.push(text),
            other => panic!("{other:?}"),
        });
        assert_eq!(heard, ["€".repeat(85)]);
    }
}
