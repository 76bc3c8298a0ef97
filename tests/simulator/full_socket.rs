//! A server whose socket takes nothing, and then only a little at a time.

use std::time::Duration;

use drumfire::{Channel, Config, Event};
use drumfire_tests::scenarios::{Steps, pair_on};

#[test]
fn data_waits_in_the_connection_while_the_socket_is_full() {
    let config = Config::default();
    let (mut sim, _, client, player) = pair_on(1, &config, "rtt=20ms");
    sim.limit_writes(0);
    let sent = sim.stat("datagrams_sent");
    for tick in 0..200u8 {
        sim.server.send(player, Channel::ORDERED, &[tick; 300]).unwrap();
        sim.server_send(player, Channel::UNRELIABLE, &[tick; 100]);
        sim.client_send(client, Channel::UNRELIABLE, b"input").unwrap();
        sim.run(Duration::from_millis(10));
    }
    assert_eq!(sim.stat("datagrams_sent"), sent);
    assert_eq!(sim.server.poll().unwrap().iter().count(), 200, "the server still hears");

    sim.limit_writes(1);
    sim.run(Duration::from_secs(2));
    let frame = sim.client(client).poll();
    let ticks = |wanted| -> Vec<u8> {
        let tick = |event| match event {
            Event::Message { channel, data, .. } if channel == wanted => Some(data[0]),
            _ => None,
        };
        frame.iter().filter_map(tick).collect()
    };
    assert_eq!(ticks(Channel::ORDERED), Vec::from_iter(0..200));
    let expired = sim.stat("messages_expired") + sim.stat("overload_drops");
    assert!(expired > 50, "only {expired} stale messages expired");
    assert_eq!(ticks(Channel::UNRELIABLE).len() as u64 + expired, 200);
    assert_eq!(sim.stats(["dropped_send_queue", "dropped_send_error"]), [0, 0]);
}
