//! `drumfire serve`: its echo, and a port that it cannot have.

use std::net::UdpSocket;
use std::time::Duration;

use drumfire::{Channel, Client, Event};

use crate::harness::{drumfire, run, serve, wait_for};
use crate::player::{join, say};

/// Waits for so many messages.
fn receive(client: &mut Client, count: usize) -> Vec<(Channel, Vec<u8>)> {
    let mut messages = Vec::new();
    wait_for("messages", || {
        for event in &client.wait(Duration::from_millis(50)).unwrap() {
            if let Event::Message { channel, data, .. } = event {
                messages.push((channel, data.to_vec()));
            }
        }
        messages.len() >= count
    });
    messages
}

#[test]
fn echo_answers_on_the_same_channel() {
    let (_server, address) = serve("--game echo");
    let mut client = join(address);
    for channel in (0..5).filter_map(Channel::from_id) {
        say(&mut client, channel, b"hello");
        assert_eq!(receive(&mut client, 1), [(channel, b"hello".to_vec())]);
    }
}

#[test]
fn a_port_that_another_drumfire_has_is_an_error() {
    let (_first, address) = serve("--set threads.receivers=2");
    let second = run(&mut drumfire(&format!("serve --listen {address} --set threads.receivers=2")));
    second.assert_error(1, &["cannot listen on", &address.to_string(), "in use"]);
    assert_eq!(second.stdout, "");
}

#[test]
fn a_port_that_another_program_has_is_an_error() {
    let other = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = other.local_addr().unwrap().to_string();
    let ended = run(&mut drumfire(&format!("serve --listen {address}")));
    ended.assert_error(1, &["cannot listen on", &address, "in use"]);
}
