//! A server with no tick: it sleeps until a message comes, and sends it back.
//!
//! `cargo run --example echo_server`, then `cargo run --example echo_client`.

use std::time::Duration;

use drumfire::{Config, Error, Event, Server};

fn main() -> Result<(), Error> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7777".into());
    let mut server = Server::bind(address, Config::default())?;
    println!("listening on {}", server.local_addr());
    loop {
        for event in &server.wait(Duration::from_secs(1))? {
            match event {
                Event::Connected { player, join, .. } => {
                    println!("{player} joined from {}", join.address())
                }
                Event::Message { player, channel, data, .. } => {
                    if let Err(error) = server.send(player, channel, data) {
                        server.sender().close(player, 1, &error.to_string());
                    }
                }
                Event::Disconnected { player, reason, .. } => println!("{player} left: {reason}"),
                _ => {}
            }
        }
        server.flush();
    }
}
