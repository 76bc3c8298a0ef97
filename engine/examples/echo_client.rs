//! Sends five messages to `echo_server`, or to `drumfire serve --game echo`, and times the answers.

use std::time::{Duration, Instant};

use drumfire::{Channel, Client, Config, Error, Event};

fn main() -> Result<(), Error> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:7777".into());
    let mut client = Client::connect(address, Config::default())?;
    for number in 1..=5 {
        let sent = Instant::now();
        client.send(Channel::ORDERED, format!("hello {number}").as_bytes())?;
        client.flush();
        'answer: loop {
            for event in &client.wait(Duration::from_secs(1))? {
                match event {
                    Event::Message { data, arrived, .. } => {
                        println!(
                            "{:?} after {:.2?}",
                            String::from_utf8_lossy(data),
                            arrived - sent
                        );
                        break 'answer;
                    }
                    Event::Disconnected { reason, .. } => {
                        println!("disconnected: {reason}");
                        return Ok(());
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(())
}
