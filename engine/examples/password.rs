//! Vetting joins: a server that lets in only those who know its password, and its client.
//!
//!     PASSWORD=swordfish cargo run --example password -- serve [ADDRESS]
//!     PASSWORD=swordfish cargo run --example password -- join [ADDRESS [PUBLIC_KEY]]
//!
//! Join data is encrypted, but to whichever server answers. A client that pins the key which the
//! server prints cannot be tricked into giving the password to another.

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use drumfire::{Client, Config, Event, Server};
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

const WRONG_PASSWORD: u32 = 1;

fn main() -> ExitCode {
    let argument = |n| std::env::args().nth(n);
    let address = argument(2).unwrap_or("127.0.0.1:7777".into());
    let outcome = match (argument(1).as_deref(), std::env::var("PASSWORD")) {
        (Some("serve"), Ok(password)) => serve(&address, &password),
        (Some("join"), Ok(password)) => join(&address, &password, argument(3)),
        _ => Err("set PASSWORD, and say `serve` or `join`".into()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn serve(address: &str, password: &str) -> Result<(), Box<dyn Error>> {
    let mut server = Server::bind(address, Config::default().with_vetting())?;
    println!("listening on {} with key {}", server.local_addr(), server.public_key());
    loop {
        for event in &server.wait(Duration::from_secs(1))? {
            match event {
                Event::Joining { player, join, .. } if same(join.data(), password.as_bytes()) => {
                    server.sender().accept(player);
                }
                Event::Joining { player, join, .. } => {
                    println!("turned down {}", join.address());
                    server.sender().reject(player, WRONG_PASSWORD, "wrong password");
                }
                Event::Connected { join, .. } => println!("let in {}", join.address()),
                _ => {}
            }
        }
        server.flush();
    }
}

/// `==` stops at the first difference, so its time tells how much of a guess was right. Comparing
/// digests hides the password's length as well.
fn same(guess: &[u8], password: &[u8]) -> bool {
    digest(&SHA256, guess).as_ref().ct_eq(digest(&SHA256, password).as_ref()).into()
}

fn join(address: &str, password: &str, key: Option<String>) -> Result<(), Box<dyn Error>> {
    let mut config = Config::default().with_join_data(password.as_bytes());
    if let Some(key) = key {
        config = config.with_pinned_key(key.parse()?);
    }
    Client::connect(address, config)?;
    println!("let in");
    Ok(())
}
