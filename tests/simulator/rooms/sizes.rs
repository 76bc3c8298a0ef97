//! Members whose datagrams differ in size.

use drumfire::rooms::{Request, RoomEvent, To};
use drumfire::{Channel, Config, SendError};
use drumfire_tests::scenarios::config;

use super::world::*;

#[test]
fn the_largest_unreliable_message_that_is_taken_reaches_a_member_with_small_datagrams() {
    for size in ["1100", "600"] {
        let mut world = World::new(LAN);
        let [wide, narrow] = [Config::default(), config(&[("network.max_datagram", size)])]
            .map(|config| world.start(&Request::new("den"), config));
        world.forget();
        for (from, to) in [(wide, narrow), (narrow, wide)] {
            let Player { room, client, .. } = &mut world.players[from];
            let mut send = |size: &usize| -> Result<(), SendError> {
                let message = room.message(To::Others, Channel::UNRELIABLE, 0, &vec![0; *size])?;
                world.rooms.sim.client(*client).send_message(message)
            };
            let largest = (0..80_000).rev().step_by(100).find(|size| send(size).is_ok()).unwrap();
            world.run(SECOND);
            let heard = world.players[to].events.pop();
            assert!(
                matches!(heard, Some(RoomEvent::Message { data, .. }) if data.len() == largest)
            );
        }
    }
}
