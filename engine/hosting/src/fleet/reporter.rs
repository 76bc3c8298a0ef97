//! The loop of the thread `df-fleet`, and the status that it shares with the game.
//!
//! Every round states the whole truth afresh instead of replaying events. A failed round
//! therefore needs no queue: the next one is its retry.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use drumfire_core::Monitor;
use parking_lot::Mutex;

use super::agent::AgentError;
use super::{FleetError, Session, State};

/// The GSDK's own pace. Both managers give up on a server after five seconds by default.
const PERIOD: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(5);
const RESERVATION_TIME: Duration = Duration::from_secs(60);

/// One fleet manager's side of the conversation.
pub(super) trait Platform: Send + 'static {
    const NAME: &'static str;
    /// Whether the process must wait for [`goodbye`](Self::goodbye) before it exits.
    const NEEDS_GOODBYE: bool;

    /// Tells the agent how the game stands, and learns what the agent wants.
    fn report(&mut self, game: &Game<'_>) -> Result<Outcome, AgentError>;

    /// Text that changes whenever a server that is already allocated is allocated again.
    fn last_allocation(&self) -> &str {
        ""
    }

    /// Tells the agent that the process is about to exit.
    fn goodbye(&mut self) -> Result<(), AgentError>;
}

/// The game as it stands at the start of a round.
pub(super) struct Game<'a> {
    pub ready: bool,
    pub healthy: bool,
    pub draining: bool,
    pub players: &'a [String],
    pub reservation_time: Duration,
}

/// What a round learned.
pub(super) struct Outcome {
    pub state: State,
    pub session: Option<Session>,
    /// A change of state is under way, so the next round should come soon.
    pub changing: bool,
}

/// Locked only to copy a field, never across a request or the health check.
pub(super) type SharedStatus = Mutex<Status>;

#[derive(Default)]
pub(super) struct Status {
    /// Set once the game is ready.
    pub healthy: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
    pub players: Option<Arc<dyn Fn() -> Vec<String> + Send + Sync>>,
    pub monitor: Option<Monitor>,
    pub draining: bool,
    pub reservation_time: Option<Duration>,
    pub leaving: bool,
    pub state: State,
    pub idle: Duration,
    pub session: Option<Session>,
}

/// Reports until the game's handle is gone.
pub(super) fn run<P: Platform>(
    mut platform: P,
    shared: &SharedStatus,
    woken: &Receiver<()>,
) -> Result<(), FleetError> {
    let (mut failures, mut idle_since) = (0_u64, None);
    loop {
        let started = Instant::now();
        let pause = match round(&mut platform, shared, &mut idle_since) {
            Ok(pause) => {
                if std::mem::take(&mut failures) > 0 {
                    tracing::info!(fleet = P::NAME, "the agent is answering");
                }
                pause
            }
            Err(error) => {
                failures += 1;
                // Ever more rarely, so that a long outage does not fill the log.
                if failures == 1 || (failures >= 64 && failures.is_power_of_two()) {
                    tracing::warn!(fleet = P::NAME, failures, %error, "a report failed; retrying");
                }
                RETRY
            }
        };
        if woken.recv_deadline(started + pause) == Err(RecvTimeoutError::Disconnected) {
            let leaving = shared.lock().leaving;
            return if leaving { leave(&mut platform) } else { Ok(()) };
        }
    }
}

/// One exchange with the agent. Returns the time from its start to the next.
fn round<P: Platform>(
    platform: &mut P,
    shared: &SharedStatus,
    idle_since: &mut Option<Instant>,
) -> Result<Duration, AgentError> {
    let (check, players, draining, reservation_time) = {
        let status = shared.lock();
        let draining = status.draining || status.monitor.as_ref().is_some_and(Monitor::is_draining);
        let reservation_time = status.reservation_time.unwrap_or(RESERVATION_TIME);
        (status.healthy.clone(), status.players.clone(), draining, reservation_time)
    };
    let players = players.map_or(Vec::new(), |list| list());
    let ready = check.is_some();
    let healthy = check.is_none_or(|healthy| healthy());
    let (asked, allocation) = (Instant::now(), platform.last_allocation().to_owned());
    let outcome =
        platform.report(&Game { ready, healthy, draining, players: &players, reservation_time });

    let mut status = shared.lock();
    let state = outcome.as_ref().map_or(status.state, |outcome| outcome.state);
    let unchanged = idle_since.filter(|_| platform.last_allocation() == allocation);
    *idle_since = (state == State::Allocated && players.is_empty())
        .then(|| unchanged.unwrap_or_else(Instant::now));
    // Up to when we asked, and not to the present: an allocation may have come since.
    status.idle = idle_since.map_or(Duration::ZERO, |since| asked.saturating_duration_since(since));
    let outcome = outcome?;
    status.session = outcome.session.or(status.session.take());
    if status.state != outcome.state && status.state != State::Stopping {
        status.state = outcome.state;
        drop(status);
        tracing::info!(fleet = P::NAME, state = ?outcome.state, "fleet state changed");
    }
    Ok(if outcome.changing { RETRY } else { PERIOD })
}

fn leave(platform: &mut impl Platform) -> Result<(), FleetError> {
    let deadline = Instant::now() + GOODBYE_TIMEOUT;
    loop {
        match platform.goodbye() {
            Ok(()) => return Ok(()),
            Err(_) if Instant::now() < deadline => std::thread::sleep(RETRY),
            Err(error) => return Err(FleetError::Unconfirmed(error.to_string())),
        }
    }
}
