//! Many players on slow links enter rooms with large state, all at once, on a real server.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use drumfire::rooms::{Command, Request, Room, RoomClient, RoomEvent, Scope};
use drumfire::{Config, ThreadlessClient};
use drumfire_tests::harness::Crowd;
use drumfire_tests::harness::process::Process;

use crate::process::{self, Result};

/// Beside the member who has written the state.
const JOINERS_IN_A_ROOM: usize = 63;
const STATE_BYTES: usize = 1_000_000;
const MAX_RESIDENT_MIB: u64 = 384;
const TIME_LIMIT: Duration = Duration::from_secs(180);

/// Returns whether everybody got in, within the memory.
pub fn run(program: &str, players: usize, entry_size: usize) -> Result<bool> {
    let settings =
        "--set limits.memory=256MiB --set rooms.member_state=2MiB --set rooms.state=2MiB";
    let (server, address) = process::serve(program, settings)?;
    let (address, entries) = (address.parse()?, STATE_BYTES / entry_size);
    let (mut hosts, mut crowds) = (Vec::new(), Vec::new());
    for first in (0..players).step_by(JOINERS_IN_A_ROOM) {
        let request = Request::new(&first.to_string());
        hosts.push(furnish(address, &request, (entries, entry_size))?);
        let slow = Config::default().with("link.simulate", "rtt=40ms,rate=500kbit")?;
        crowds.push((request.apply(slow)?, JOINERS_IN_A_ROOM.min(players - first)));
    }
    let dial = |(config, count): (Config, usize)| {
        let mut crowd = Crowd::new(Crowd::socket("127.0.0.1"), address);
        (0..count).for_each(|_| crowd.dial(&config));
        (crowd, Vec::from_iter((0..count).map(|_| Room::new())))
    };
    let mut crowds: Vec<_> = crowds.into_iter().map(dial).collect();

    let (began, mut times, mut closed) = (Instant::now(), Vec::new(), 0);
    while times.len() + closed < players && began.elapsed() < TIME_LIMIT {
        for (crowd, rooms) in &mut crowds {
            crowd.pump();
            let read = |(client, room): (&mut ThreadlessClient, &mut Room)| {
                for event in &client.poll() {
                    for event in room.handle(event) {
                        match event {
                            RoomEvent::Welcomed { .. } => times.push(began.elapsed()),
                            RoomEvent::Disconnected { .. } => closed += 1,
                            _ => {}
                        }
                    }
                }
            };
            crowd.clients.iter_mut().zip(rooms).for_each(read);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    let rooms = crowds.iter().flat_map(|(_, rooms)| rooms);
    let whole =
        rooms.filter(|room| room.me().is_some() && room.entries().count() == entries).count();
    let resident = peak_resident_mib(&server)?;
    println!("{whole} of {players} got all {entries} entries, and {closed} were closed");
    println!("median {:.1?}, last {:.1?}", times.get(times.len() / 2), times.last());
    println!("the server's peak resident memory: {resident} MiB");
    Ok(whole == players && closed == 0 && resident < MAX_RESIDENT_MIB)
}

fn furnish(
    address: SocketAddr,
    request: &Request,
    (entries, size): (usize, usize),
) -> Result<RoomClient> {
    let mut host = RoomClient::join(address, Config::default(), request)?;
    for key in 0..entries as u32 {
        host.command(&Command::set(Scope::Room, key, &vec![7; size]))?;
    }
    host.flush();
    while host.room().entries().count() < entries {
        if host.wait(Duration::from_secs(5))?.is_empty() {
            return Err("the relay did not take the state".into());
        }
    }
    Ok(host)
}

fn peak_resident_mib(process: &Process) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.0.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(line.ok_or("the kernel does not say")?.trim().parse::<u64>()? / 1024)
}
