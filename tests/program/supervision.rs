//! A server whose surroundings fail it: a terminal that closes, or a log that nobody reads.

use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::process::Command;
use std::time::Duration;

use drumfire::{Channel, Client, Config, Event, Reason};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::Signal;

use crate::harness::{Running, drumfire, listening, serve, wait_for, wait_for_some};
use crate::keys::Folder;
use crate::metrics::sample;
use crate::player::{end, join, say};

fn await_echo(client: &mut Client) {
    say(client, Channel::ORDERED, b"hello");
    wait_for("the echo", || {
        let frame = client.wait(Duration::from_millis(50)).unwrap();
        assert!(!frame.iter().any(|event| matches!(event, Event::Disconnected { .. })));
        frame.iter().any(|event| matches!(event, Event::Message { .. }))
    });
}

#[test]
fn a_hangup_drains_and_never_counts_as_a_second_signal() {
    let (mut server, address) = serve("--game echo --set serve.drain_deadline=2s");
    let mut client = join(address);
    server.signal(Signal::HUP);
    wait_for("the drain", || {
        assert_eq!(server.child.try_wait().unwrap(), None);
        server.stderr().contains("draining")
    });
    // A closing terminal and its shell each send one, and a session's end adds SIGTERM.
    server.signal(Signal::HUP);
    server.signal(Signal::TERM);
    assert_eq!(end(&mut client), Reason::Shutdown);
    assert_eq!(server.wait().code, Some(0));
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let mut command = Command::new("nohup");
    command.arg(env!("CARGO_BIN_EXE_drumfire"));
    let (server, address) =
        listening(command.args("serve --game echo --listen 127.0.0.1:0".split(' ')));
    server.signal(Signal::HUP);
    // The second echo comes from a later step of the game than the signal.
    let mut client = join(address);
    (0..2).for_each(|_| await_echo(&mut client));
    join(address);
}

fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = std::io::pipe().unwrap();
    fcntl_setfl(&writer, OFlags::NONBLOCK).unwrap();
    while writer.write(b"\n").is_ok() {}
    fcntl_setfl(&writer, OFlags::empty()).unwrap();
    (reader, writer)
}

/// A server whose stdout and stderr are one full pipe.
fn serve_unread(args: &str) -> (Running, SocketAddr, PipeReader) {
    let address = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (pipe, writer) = full_pipe();
    let mut command = drumfire(&format!("serve --game echo --listen {address} {args}"));
    command.stdout(writer.try_clone().unwrap()).stderr(writer);
    (Running::unread(&mut command), address, pipe)
}

/// Nothing shows when such a server has begun to listen.
fn join_unread(address: SocketAddr) -> Client {
    wait_for_some("the server", || Client::connect(address, Config::default()).ok())
}

#[test]
fn with_a_log_that_nobody_reads_it_serves_drains_and_exits() {
    let (mut server, address, _pipe) =
        serve_unread("--set serve.drain_deadline=200ms --set log.level=trace");
    let mut client = join_unread(address);
    await_echo(&mut client);
    server.signal(Signal::TERM);
    assert_eq!(end(&mut client), Reason::Shutdown);
    assert_eq!(server.wait().code, Some(0));
}

#[test]
fn with_a_log_that_nobody_reads_a_failure_still_ends_it() {
    let (mut server, _, _pipe) = serve_unread("--set serve.key_file=/dev/null");
    assert_eq!(server.wait().code, Some(2));
}

#[test]
fn lines_that_find_no_room_are_counted_and_the_log_owns_up_to_them() {
    // Each reading of this file is one warning, since every user may read it.
    let (keys, file) = (Folder::with_keys().0, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, keys.read("ticket.key")).unwrap();
    rustix::fs::fchmod(&file, 0o644.into()).unwrap();
    let files = vec![file.path().to_str().unwrap(); 1500].join(",");
    let metrics = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let tickets = format!("--set tickets.required=false --set tickets.key_files={files}");
    let (mut server, address, pipe) = serve_unread(&format!("--metrics {metrics} {tickets}"));
    await_echo(&mut join_unread(address));
    let dropped = sample(metrics, "drumfire_log_lines_dropped_total") as usize;
    assert!(dropped > 0);

    let pipe = BufReader::new(pipe);
    let reading = std::thread::spawn(|| pipe.lines().map(Result::unwrap).collect::<Vec<_>>());
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code, Some(0));
    let log = reading.join().unwrap();
    let admitted = log.iter().filter_map(|it| it.split_once("log lines were dropped count="));
    assert!(admitted.map(|(_, count)| count.parse::<usize>().unwrap()).sum::<usize>() >= dropped);
    assert!(log.iter().filter(|it| it.contains("chmod")).count() + dropped >= 1500);
}
