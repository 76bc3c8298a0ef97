//! In steady state, no datagram costs an allocation: not in the engine's threads, the game's, or
//! the clients'. This is a test program of its own, since it counts the whole process.

use std::alloc::System;
use std::time::Duration;

use drumfire::{Channel, Client, Config, Event, Message, Server};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const MAX_WAIT: Duration = Duration::from_secs(20);
const CHANNELS: [Channel; 5] =
    [Channel::UNRELIABLE, Channel::SEQUENCED, Channel::RELIABLE, Channel::ORDERED, Channel::LATEST];

/// Every client sends on every channel, the server echoes with receipts, and all wait for all.
fn tick(server: &mut Server, clients: &mut [Client]) {
    for client in clients.iter_mut() {
        CHANNELS.into_iter().for_each(|channel| client.send(channel, &[1; 200]).unwrap());
        client.flush();
    }
    let mut echoed = 0;
    while echoed < clients.len() * CHANNELS.len() {
        let frame = server.wait(MAX_WAIT).unwrap();
        assert!(!frame.is_empty());
        for event in &frame {
            if let Event::Message { player, channel, data, .. } = event {
                server
                    .sender()
                    .send_message(player, Message::new(channel, data).key(7).receipt(1))
                    .unwrap();
                echoed += 1;
            }
        }
        server.flush();
    }
    for client in clients {
        let mut answers = 0;
        while answers < CHANNELS.len() {
            let frame = client.wait(MAX_WAIT).unwrap();
            assert!(!frame.is_empty());
            answers += frame.iter().filter(|event| matches!(event, Event::Message { .. })).count();
        }
    }
}

/// Pools grow whenever the threads meet in a way that they have not before, so the test looks for a
/// stretch of 1,600 datagrams or more without one allocation, which a cost per datagram would rule out.
#[test]
fn steady_traffic_allocates_nothing() {
    for layout in ["dedicated", "compact"] {
        let config = Config::default().with("threads.layout", layout).unwrap();
        let mut server =
            Server::bind("127.0.0.1:0", config.with("threads.shards", 2).unwrap()).unwrap();
        let mut clients =
            [(); 8].map(|()| Client::connect(server.local_addr(), Config::default()).unwrap());
        let mut counts = Vec::with_capacity(100);
        while counts.last() != Some(&0) {
            assert!(counts.len() < 100, "{layout}: allocations in each hundred ticks: {counts:?}");
            let region = Region::new(ALLOCATOR);
            (0..100).for_each(|_| tick(&mut server, &mut clients));
            counts.push(region.change().allocations + region.change().reallocations);
        }
        println!("{layout}: allocations in each hundred ticks: {counts:?}");
        assert!(counts[0] > 0, "the allocator is not counting");
    }
}
