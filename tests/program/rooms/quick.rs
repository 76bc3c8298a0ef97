//! Quick joins across the relay's threads.

use std::collections::BTreeMap;
use std::net::UdpSocket;
use std::time::{Duration, Instant};

use drumfire::ThreadlessClient;
use drumfire::rooms::{Request, Room, RoomEvent};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::patient;
use crate::harness::{MAX_WAIT, serve};

#[test]
fn a_thousand_who_quick_join_at_once_fill_rooms_of_eight() {
    let (_server, address) = serve("--set rooms.workers=4 --set connection.timeout=60s");
    let config = Request::quick().with_capacity(8).apply(patient()).unwrap();
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let began = Instant::now();
    let player = |_| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        (socket, ThreadlessClient::new(address, &config, began).unwrap(), Room::new())
    };
    let mut players: Vec<_> = (0..1000).map(player).collect();
    let (mut buffer, mut out) = ([0; 2048], Vec::new());
    while players.iter().any(|(_, _, room)| room.members().len() < 8) {
        assert!(began.elapsed() < MAX_WAIT, "some rooms never filled");
        for (socket, client, room) in &mut players {
            while let Ok(len) = socket.recv(&mut buffer) {
                client.receive(&mut buffer[..len], Instant::now());
            }
            for event in &client.poll() {
                let ended = room
                    .handle(event)
                    .find(|event| matches!(event, RoomEvent::Disconnected { .. }));
                assert_eq!(ended, None);
            }
            while client.transmit(Instant::now(), &mut out) {
                socket.send_to(&std::mem::take(&mut out), address).unwrap();
            }
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let mut sizes = BTreeMap::new();
    players.iter().for_each(|(_, _, room)| *sizes.entry(room.name()).or_insert(0) += 1);
    assert_eq!(sizes.into_values().collect::<Vec<_>>(), [8; 125]);
}
