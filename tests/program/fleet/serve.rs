//! `drumfire serve` in a fleet, with real players.

use std::net::{SocketAddr, UdpSocket};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::library::await_rounds;
use super::node_agent::{NodeAgent, write_config};
use super::sidecar::Sidecar;
use super::stand_in::StandIn;
use crate::harness::{Running, drumfire, listening, run, wait_for};
use crate::metrics::{endpoint_of, get};
use crate::player::join;

fn serve(args: &str) -> Command {
    let mut command = drumfire(&format!("serve --game echo --listen 127.0.0.1:0 {args}"));
    // A cluster's proxy must not come between a server and its agent.
    command.env("HTTP_PROXY", "http://127.0.0.1:0");
    command
}

fn on_agones(sidecar: &StandIn<Sidecar>, args: &str) -> (Running, SocketAddr) {
    let port = sidecar.address().port().to_string();
    listening(serve(args).env("AGONES_SDK_HTTP_PORT", port))
}

fn on_thundernetes(agent: &StandIn<NodeAgent>, args: &str) -> (Running, SocketAddr) {
    let free = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let file = write_config(agent.address(), free.port());
    let server = Running::start(serve(args).env("GSDK_CONFIG_FILE", file));
    assert_eq!(server.address_after("listening on "), free);
    (server, free)
}

#[test]
fn on_agones_a_session_outlives_its_sidecar_and_ends_with_its_last_player() {
    let mut sidecar = StandIn::away(Sidecar::new());
    let (mut server, address) = on_agones(&sidecar, "--set fleet.idle=1s");
    server.logged(&["retrying"]);
    sidecar.start();
    // For longer than fleet.idle, which must not end a server that is merely waiting.
    wait_for("ready and healthy", || sidecar.get().pings >= 4);
    assert_eq!(sidecar.get().state, "Ready");

    sidecar.crash();
    sidecar.get().allocate();
    let players = [join(address), join(address)];
    sidecar.start();
    wait_for("the count", || sidecar.get().count == 2);
    drop(players);
    assert_eq!(server.wait().code, Some(0));
    assert_eq!(sidecar.get().state, "Shutdown");
    assert_eq!(sidecar.get().faults, [""; 0]);
}

#[test]
fn on_thundernetes_a_session_outlives_its_agent_and_ends_with_status_0() {
    let mut agent = StandIn::away(NodeAgent::default());
    let (mut server, address) = on_thundernetes(&agent, "--set fleet.idle=1s");
    server.logged(&["retrying"]);
    agent.start();
    wait_for("standing by", || agent.get().state() == "StandingBy");

    agent.crash();
    agent.get().allocate();
    let (first, second) = (join(address), join(address));
    agent.start();
    wait_for("two players", || agent.get().players.len() == 2);
    let both = agent.get().players.clone();
    drop(first);
    wait_for("one player", || agent.get().players.len() == 1);
    assert!(both[0] != both[1] && both.contains(&agent.get().players[0]));
    drop(second);

    assert_eq!(server.wait().code, Some(0));
    let agent = agent.get();
    assert_eq!(agent.history, ["Initializing", "StandingBy", "Active"]);
    assert_eq!((agent.health.as_str(), agent.faults.len()), ("Healthy", 0));
}

#[test]
fn a_draining_server_is_healthy_but_not_ready_and_says_goodbye_last() {
    let sidecar = StandIn::running(Sidecar::new());
    let (mut server, address) = on_agones(&sidecar, "--set serve.drain_deadline=1h");
    let (player, metrics) = (join(address), endpoint_of(&server));
    wait_for("the claim", || sidecar.get().state == "Allocated");
    server.signal(Signal::TERM);
    wait_for("the drain", || get(metrics, "/readyz") == (503, "draining\n".into()));
    let pings = sidecar.get().pings;
    wait_for("further pings", || sidecar.get().pings >= pings + 2);
    assert_eq!((get(metrics, "/healthz").0, sidecar.get().state), (200, "Allocated"));
    drop(player);
    assert_eq!((server.wait().code, sidecar.get().state), (Some(0), "Shutdown"));
}

#[test]
fn either_manager_can_end_a_server() {
    let sidecar = StandIn::running(Sidecar { state: "Shutdown", ..Sidecar::new() });
    assert_eq!(on_agones(&sidecar, "").0.wait().code, Some(0));

    let agent = StandIn::running(NodeAgent::default());
    let (mut server, _) = on_thundernetes(&agent, "");
    agent.get().terminate = true;
    assert_eq!(server.wait().code, Some(0));
    assert_eq!(agent.get().faults, [""; 0]);
}

#[test]
fn a_server_can_be_kept_out_of_the_fleet() {
    let sidecar = StandIn::running(Sidecar::new());
    let (_server, address) = on_agones(&sidecar, "--set fleet.enabled=false");
    join(address);
    assert_eq!(sidecar.get().pings, 0);
}

#[test]
fn a_bad_environment_is_named() {
    run(serve("").env("AGONES_SDK_HTTP_PORT", "http"))
        .assert_error(2, &["AGONES_SDK_HTTP_PORT", "\"http\"", "not a port"]);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("gsdk.json");
    run(serve("").env("GSDK_CONFIG_FILE", &file)).assert_error(2, &["gsdk.json", "No such file"]);
    std::fs::write(&file, "{\"heartbeat").unwrap();
    run(serve("").env("GSDK_CONFIG_FILE", &file)).assert_error(2, &["gsdk.json", "not JSON"]);
    run(serve("").env("GSDK_CONFIG_FILE", &file).env("AGONES_SDK_HTTP_PORT", "http"))
        .assert_error(2, &["both set"]);
}

#[test]
fn another_allocation_starts_the_idle_time_again_however_late_it_comes() {
    const IDLE: Duration = Duration::from_millis(2500);
    let sidecar = StandIn::running(Sidecar::new());
    let (mut server, _) = on_agones(&sidecar, "--set fleet.idle=2.5s");
    wait_for("ready", || sidecar.get().state == "Ready");
    let allocate = |sidecar: &mut Sidecar| {
        sidecar.reserve(0);
        sidecar.reads
    };
    let reads = allocate(&mut sidecar.get());
    // Just after the last report before the idle time ends.
    wait_for("three reports", || sidecar.get().reads >= reads + 3);
    let again = Instant::now();
    allocate(&mut sidecar.get());
    assert_eq!(server.wait().code, Some(0));
    assert!(again.elapsed() >= IDLE, "it ended {:?} after the allocation", again.elapsed());
}

#[test]
fn reserved_slots_that_nobody_takes_are_given_up() {
    let sidecar = StandIn::running(Sidecar { state: "Allocated", ..Sidecar::new() });
    let (_server, address) = on_agones(&sidecar, "--set fleet.reservation=2s");
    let reserved = Instant::now();
    sidecar.get().reserve(10);
    let _player = join(address);
    wait_for("only the player to be counted", || sidecar.get().count == 1);
    assert!(reserved.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_draining_server_shows_no_room_even_as_players_leave() {
    let sidecar = StandIn::running(Sidecar { state: "Allocated", ..Sidecar::new() });
    let (server, address) = on_agones(&sidecar, "--set serve.drain_deadline=1h");
    let (first, _second) = (join(address), join(address));
    wait_for("the count", || sidecar.get().count == 2);
    server.signal(Signal::TERM);
    server.logged(&["draining"]);
    await_rounds(&sidecar, 3);
    assert_eq!(sidecar.get().available(), 0);
    drop(first);
    wait_for("the count", || sidecar.get().count == 1);
    assert_eq!(sidecar.get().available(), 0);
    assert_eq!(sidecar.get().faults, [""; 0]);
}
