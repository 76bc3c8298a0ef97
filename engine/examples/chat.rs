//! A terminal chat in a room of `drumfire serve`.
//!
//!     cargo run --example chat -- [NAME [ROOM [ADDRESS]]]
//!
//! A line goes to everyone, `/to ID TEXT` to one member, and the end of input leaves. If the
//! variable `CHAT_TICKET` holds what `drumfire ticket` printed, the chat joins with it.

use std::error::Error;
use std::process::ExitCode;
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;

use drumfire::rooms::{Member, MemberId, Request, Room, RoomClient, RoomEvent, To};
use drumfire::{Channel, Config};

fn main() -> ExitCode {
    let Err(error) = chat() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

fn chat() -> Result<(), Box<dyn Error>> {
    let argument = |n, default: &str| std::env::args().nth(n).unwrap_or(default.into());
    let request = Request::new(&argument(2, "")).with_profile(argument(1, "someone").as_bytes());
    let mut config = Config::default();
    if let Ok(ticket) = std::env::var("CHAT_TICKET") {
        config = config.with_pass(ticket.parse()?);
    }
    let mut client = RoomClient::join(argument(3, "127.0.0.1:7777"), config, &request)?;

    let (typed, lines) = mpsc::sync_channel(64);
    std::thread::spawn(move || {
        std::io::stdin().lines().map_while(Result::ok).try_for_each(|line| typed.send(line))
    });
    loop {
        for event in client.wait(Duration::from_millis(20))? {
            if let RoomEvent::Disconnected { reason, .. } = event {
                return Err(reason.into());
            }
            show(&event, client.room());
        }
        loop {
            match lines.try_recv() {
                Ok(line) => {
                    say(&mut client, &line).unwrap_or_else(|it| println!("* not sent: {it}"))
                }
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return Ok(()),
            }
        }
        client.flush();
    }
}

fn say(client: &mut RoomClient, line: &str) -> Result<(), Box<dyn Error>> {
    let (to, text) = match line.strip_prefix("/to ") {
        Some(rest) => {
            let (id, text) = rest.split_once(' ').ok_or("write /to ID TEXT")?;
            (To::Member(MemberId::from_bits(id.parse()?)), text)
        }
        None => (To::Others, line),
    };
    Ok(client.send(to, Channel::ORDERED, text.as_bytes())?)
}

fn show(event: &RoomEvent, room: &Room) {
    let name_of = |id: &MemberId| room.member(*id).map_or(format!("[{id}]"), name);
    match event {
        RoomEvent::Welcomed { me, host, .. } => {
            println!("* you are {}, and {} is host", name_of(me), name_of(host));
        }
        RoomEvent::Joined { member, .. } => println!("* {} is here", name(member)),
        RoomEvent::Left { member, departure, .. } => println!("* {} {departure}", name(member)),
        RoomEvent::HostChanged { host, .. } => println!("* {} is host now", name_of(host)),
        RoomEvent::Message { from, direct, data, .. } => {
            println!("{}{}: {}", name_of(from), if *direct { " to you" } else { "" }, text(data));
        }
        _ => {}
    }
}

fn name(member: &Member) -> String {
    format!("[{}] {}", member.id(), text(member.profile()))
}

/// Another player's bytes must not steer this terminal.
fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace(char::is_control, "\u{fffd}")
}
