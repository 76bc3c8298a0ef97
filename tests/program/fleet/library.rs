//! `drumfire::fleet`, as a game that embeds the engine uses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use drumfire::fleet::{Fleet, FleetError, State};

use super::node_agent::{NodeAgent, write_config};
use super::sidecar::Sidecar;
use super::stand_in::StandIn;
use crate::harness::wait_for;

/// Long enough for several reports to fail.
const OUTAGE: Duration = Duration::from_millis(1500);

fn on_agones(sidecar: &StandIn<Sidecar>) -> Fleet {
    Fleet::agones(sidecar.address().port()).unwrap()
}

fn on_thundernetes(agent: &StandIn<NodeAgent>) -> Fleet {
    Fleet::thundernetes(write_config(agent.address(), 7777)).unwrap()
}

/// Declares the game ready, and returns the switch of its health.
fn ready(fleet: &Fleet) -> Arc<AtomicBool> {
    let health = Arc::new(AtomicBool::new(true));
    let shared = Arc::clone(&health);
    fleet.ready(move || shared.load(Ordering::Relaxed));
    health
}

pub fn await_rounds(sidecar: &StandIn<Sidecar>, rounds: u32) {
    let before = sidecar.get().reads;
    wait_for("more reports", || sidecar.get().reads >= before + rounds);
}

#[test]
fn agones_from_loading_to_shutdown() {
    let sidecar = StandIn::running(Sidecar { capacity: Some(3), ..Sidecar::new() });
    let fleet = on_agones(&sidecar);
    wait_for("pings while loading", || sidecar.get().pings >= 2);
    assert_eq!((sidecar.get().state, fleet.state()), ("Scheduled", State::Starting));

    let health = ready(&fleet);
    wait_for("ready", || fleet.state() == State::Ready);
    sidecar.get().allocate();
    wait_for("the allocation", || fleet.state() == State::Allocated);
    for (players, count) in [(2, 2), (5, 3), (0, 0)] {
        fleet.set_players(0..players);
        wait_for("the count, capped at the capacity", || sidecar.get().count == count);
    }

    health.store(false, Ordering::Relaxed);
    await_rounds(&sidecar, 1);
    let pings = sidecar.get().pings;
    await_rounds(&sidecar, 2);
    assert_eq!(sidecar.get().pings, pings, "an unhealthy game must fall silent");

    fleet.shutdown().unwrap();
    assert_eq!(sidecar.get().state, "Shutdown");
    assert_eq!(sidecar.get().faults, [""; 0]);
}

#[test]
fn a_sidecar_may_start_late_lose_its_queue_and_be_away_at_the_end() {
    let mut sidecar = StandIn::away(Sidecar { connected: false, ..Sidecar::new() });
    let fleet = on_agones(&sidecar);
    ready(&fleet);
    sleep(OUTAGE);
    sidecar.start();
    wait_for("the request to be ready", || sidecar.get().queued == Some("Ready"));
    sidecar.crash();
    sidecar.get().connected = true;
    assert_eq!(fleet.state(), State::Starting);
    sidecar.start();
    wait_for("the request to be repeated", || fleet.state() == State::Ready);

    sidecar.crash();
    sidecar.get().allocate();
    fleet.set_players(["ada"]);
    sleep(OUTAGE);
    sidecar.start();
    wait_for("news both ways", || fleet.state() == State::Allocated && sidecar.get().count == 1);

    sidecar.crash();
    let leaving = std::thread::spawn(|| fleet.shutdown());
    sleep(OUTAGE / 3);
    sidecar.start();
    leaving.join().unwrap().unwrap();
    assert_eq!(sidecar.get().state, "Shutdown");
    assert_eq!(sidecar.get().faults, [""; 0]);
}

#[test]
fn a_game_that_restarts_in_an_allocated_pod_never_asks_to_be_ready() {
    let sidecar = StandIn::running(Sidecar { state: "Allocated", ..Sidecar::new() });
    let fleet = on_agones(&sidecar);
    ready(&fleet);
    wait_for("the allocation", || fleet.state() == State::Allocated);
    sidecar.get().unreadable = true;
    await_rounds(&sidecar, 2);
    assert_eq!(sidecar.get().faults, [""; 0]);
}

#[test]
fn a_sidecar_that_never_comes_does_not_hold_the_exit_for_ever() {
    let sidecar = StandIn::away(Sidecar::new());
    assert!(matches!(on_agones(&sidecar).shutdown(), Err(FleetError::Unconfirmed(_))));
}

#[test]
fn an_allocated_server_is_never_handed_back() {
    let sidecar = StandIn::running(Sidecar { state: "Allocated", ..Sidecar::new() });
    let fleet = on_agones(&sidecar);
    ready(&fleet);
    await_rounds(&sidecar, 3);
    assert_eq!((sidecar.get().state, fleet.state()), ("Allocated", State::Allocated));
    sidecar.get().state = "Shutdown";
    wait_for("the order to stop", || fleet.state() == State::Stopping);
}

#[test]
fn a_ready_server_with_players_claims_itself_even_without_a_counter() {
    let sidecar = StandIn::running(Sidecar { capacity: None, ..Sidecar::new() });
    let fleet = on_agones(&sidecar);
    fleet.set_players(["ada"]);
    ready(&fleet);
    wait_for("the claim", || fleet.state() == State::Allocated);
    await_rounds(&sidecar, 2);
    assert_eq!(sidecar.get().faults, [""; 0]);
}

#[test]
fn thundernetes_from_loading_to_exit() {
    let agent = StandIn::running(NodeAgent::default());
    let fleet = on_thundernetes(&agent);
    assert_eq!(fleet.port(), Some(7777));
    wait_for("heartbeats while loading", || agent.get().heartbeats >= 2);
    assert_eq!(agent.get().history, ["Initializing"]);

    let health = ready(&fleet);
    wait_for("standing by", || fleet.state() == State::Ready);
    assert_eq!(fleet.session(), None);
    agent.get().allocate();
    let players = ["ada", "\"}],\n\u{1b}é"];
    fleet.set_players(players);
    wait_for("the players", || agent.get().players == players);
    let session = fleet.session().unwrap();
    assert_eq!((fleet.state(), &*session.id, &*session.cookie), (State::Allocated, "s-1", "dust"));
    assert_eq!(session.initial_players, ["ada"]);

    assert_eq!(agent.get().health, "Healthy");
    health.store(false, Ordering::Relaxed);
    wait_for("bad health", || agent.get().health == "Unhealthy");
    fleet.shutdown().unwrap();
    assert_eq!(agent.get().history, ["Initializing", "StandingBy", "Active"]);
    assert_eq!(agent.get().faults, [""; 0]);
}

#[test]
fn a_node_agent_may_start_late_and_restart_at_every_step() {
    let mut agent = StandIn::away(NodeAgent::default());
    let fleet = on_thundernetes(&agent);
    ready(&fleet);
    sleep(OUTAGE);
    agent.get().unaware = true;
    agent.start();
    wait_for("refused heartbeats", || agent.get().heartbeats >= 3);
    assert_eq!(fleet.state(), State::Starting);
    agent.get().unaware = false;
    wait_for("standing by", || fleet.state() == State::Ready);

    agent.crash();
    agent.get().allocate();
    sleep(OUTAGE);
    agent.start();
    wait_for("active", || agent.get().state() == "Active");

    agent.crash();
    fleet.set_players(["ada"]);
    agent.start();
    wait_for("the players", || agent.get().players == ["ada"]);
    assert_eq!(agent.get().history, ["Initializing", "StandingBy", "Active"]);
    assert_eq!(agent.get().faults, [""; 0]);
}

#[test]
fn a_hanging_agent_does_not_hold_the_game() {
    let agent = StandIn::running(NodeAgent::default());
    let hang = agent.get();
    let fleet = on_thundernetes(&agent);
    ready(&fleet);
    // Were these calls to wait for the agent, each would take a request's whole timeout.
    for tick in 0..300 {
        fleet.set_players([tick]);
        assert_eq!(fleet.state(), State::Starting);
        sleep(Duration::from_millis(10));
    }
    drop(hang);
    wait_for("standing by", || fleet.state() == State::Ready);
    assert_eq!(agent.get().faults, [""; 0]);
}

#[test]
fn a_slow_node_agent_never_has_two_heartbeats_at_once() {
    let agent = StandIn::running(NodeAgent::default());
    agent.get().write_time = Duration::from_secs(4);
    let fleet = on_thundernetes(&agent);
    ready(&fleet);
    wait_for("standing by", || agent.get().state() == "StandingBy");
    agent.get().allocate();
    wait_for("active", || agent.get().state() == "Active");
    assert_eq!(agent.get().faults, [""; 0]);
    assert_eq!(agent.get().history, ["Initializing", "StandingBy", "Active"]);
}

#[test]
fn a_heartbeat_that_is_never_answered_does_not_hold_the_exit() {
    let agent = StandIn::running(NodeAgent::default());
    let _hang = agent.get();
    let fleet = on_thundernetes(&agent);
    let leaving = std::thread::spawn(|| fleet.shutdown());
    wait_for("the exit", || leaving.is_finished());
    leaving.join().unwrap().unwrap();
}

#[test]
fn slots_that_an_allocation_reserves_are_kept_and_arrivals_take_them() {
    let sidecar = StandIn::running(Sidecar { state: "Allocated", ..Sidecar::new() });
    let fleet = on_agones(&sidecar);
    ready(&fleet);
    sidecar.get().reserve(10);
    await_rounds(&sidecar, 2);
    assert_eq!(sidecar.get().count, 10);
    fleet.set_players(0..4);
    await_rounds(&sidecar, 3);
    assert_eq!(sidecar.get().count, 10);
    fleet.set_players(0..1);
    wait_for("three to have left", || sidecar.get().count == 7);
    assert_eq!(sidecar.get().faults, [""; 0]);
}

#[test]
fn a_count_that_waits_in_the_sidecar_does_not_overwrite_an_allocation() {
    let sidecar = Sidecar { state: "Allocated", connected: false, ..Sidecar::new() };
    let sidecar = StandIn::running(sidecar);
    let fleet = on_agones(&sidecar);
    fleet.set_players(0..2);
    await_rounds(&sidecar, 3);
    assert!(sidecar.get().batch.is_some());
    sidecar.get().reserve(10);
    sidecar.get().connected = true;
    await_rounds(&sidecar, 2);
    assert_eq!(sidecar.get().count, 12);
}
