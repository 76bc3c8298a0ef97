//! The native member of `.ci/browser`'s rooms. It greets each newcomer, and sends each message back
//! to its sender on its channel, reversed.
//!
//!     room_mirror ADDRESS ROOM

use std::error::Error;
use std::time::Duration;

use drumfire::rooms::{Request, RoomClient, RoomEvent, To};
use drumfire::{Channel, Config};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, address, room] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: room_mirror ADDRESS ROOM".into());
    };
    let request = Request::new(room).with_profile(b"native");
    let mut client = RoomClient::join(address.as_str(), Config::default(), &request)?;
    println!("joined");
    loop {
        for event in client.wait(Duration::from_secs(1))? {
            // The other member may have gone meanwhile, and their test sees anything else.
            let _ = match event {
                RoomEvent::Joined { member, .. } => {
                    let greeting = [b"hello, ", member.profile()].concat();
                    client.send(To::Member(member.id()), Channel::ORDERED, &greeting)
                }
                RoomEvent::Message { from, channel, key, data, .. } => {
                    let reversed: Vec<_> = data.iter().rev().copied().collect();
                    client.send_keyed(To::Member(from), channel, key, &reversed)
                }
                RoomEvent::Disconnected { .. } => return Ok(()),
                _ => Ok(()),
            };
        }
        client.flush();
    }
}
