//! The Agones life cycle, through the sidecar's REST interface. Runs on `df-fleet`.
//!
//! The sidecar only queues a change of state and answers 200 at once; a sidecar that restarts
//! loses its queue. So each round reads the `GameServer` back, and asks again for what is missing.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::http::Method;

use super::State;
use super::agent::{Agent, AgentError, TIMEOUT, integer};
use super::counter::PlayerCounter;
use super::reporter::{Game, Outcome, Platform};

/// The sidecar obeys `/ready` even when allocated, which hands a server in play back to the pool.
/// A repeat therefore waits until the first request is surely lost and not merely slow to show.
const READY_TIMEOUT: Duration = Duration::from_secs(5);
/// The allocator writes the time here at each allocation, that of a running server too.
const LAST_ALLOCATED: &str = "agones.dev/last-allocated";

pub(super) struct Agones {
    sidecar: Agent,
    state: State,
    asked_ready: Option<Instant>,
    last_allocated: String,
    counter: PlayerCounter,
    warned_of_counter: bool,
}

impl Agones {
    pub fn new(port: u16) -> Self {
        Self {
            sidecar: Agent::new(format!("http://127.0.0.1:{port}"), Some(TIMEOUT)),
            state: State::Starting,
            asked_ready: None,
            last_allocated: String::new(),
            counter: PlayerCounter::default(),
            warned_of_counter: false,
        }
    }

    fn post(&self, path: &str) -> Result<(), AgentError> {
        self.sidecar.call(Method::POST, path, Some(json!({}))).map(drop)
    }

    /// Asks for the next state, if one is due. Returns whether it did.
    fn advance(&mut self, phase: &str, game: &Game<'_>) -> Result<bool, AgentError> {
        let ask_ready = match (phase, self.asked_ready) {
            ("Allocated" | "Reserved" | "Shutdown" | "Unhealthy", _) => false,
            _ if game.draining => false,
            ("", _) if self.state != State::Starting => false,
            ("Starting" | "Scheduled", Some(asked)) => asked.elapsed() >= READY_TIMEOUT,
            (_, asked) => asked.is_none(),
        };
        if ask_ready {
            let asked = self.post("/ready");
            // Without an answer it may have been heard, so only a refusal is repeated at once.
            if !matches!(asked, Err(AgentError::Refused { .. })) {
                self.asked_ready = Some(Instant::now());
            }
            return asked.map(|()| true);
        }
        // Agones deletes `Ready` servers as it scales down, so one that players found without an
        // allocation claims itself.
        let claim = phase == "Ready" && !game.players.is_empty();
        if claim {
            self.post("/allocate")?;
        }
        Ok(claim)
    }

    /// A fleet need not declare the counter, and runs well without.
    fn count_players(&mut self, record: &Value, game: &Game<'_>) -> Result<(), AgentError> {
        let problem = match record["status"]["counters"]["players"] {
            Value::Null => "the Fleet does not declare counters.players".into(),
            _ => match self.counter.update(&self.sidecar, game) {
                Err(error @ AgentError::Refused { .. }) => error.to_string(),
                outcome => return outcome,
            },
        };
        if !self.warned_of_counter {
            self.warned_of_counter = true;
            tracing::warn!("no player count: {problem}");
        }
        Ok(())
    }
}

impl Platform for Agones {
    const NAME: &'static str = "agones";
    const NEEDS_GOODBYE: bool = true;

    fn report(&mut self, game: &Game<'_>) -> Result<Outcome, AgentError> {
        // Agones has no word for "unhealthy" but silence.
        if game.healthy {
            self.post("/health")?;
        }
        // A sidecar that cannot show the record can still queue a request.
        let (server, unread) = match self.sidecar.call(Method::GET, "/gameserver", None) {
            Err(error @ AgentError::Refused { .. }) => (Value::Null, Some(error)),
            answer => (answer?, None),
        };
        let phase = server["status"]["state"].as_str().unwrap_or_default();
        let deleted = integer(&server["object_meta"]["deletion_timestamp"]).unwrap_or(0) > 0;
        if let Some(time) = server["object_meta"]["annotations"][LAST_ALLOCATED].as_str() {
            time.clone_into(&mut self.last_allocated);
        }
        self.state = match phase {
            _ if deleted => State::Stopping,
            "Shutdown" => State::Stopping,
            "Allocated" => State::Allocated,
            "Ready" | "Reserved" if game.ready => State::Ready,
            _ => self.state,
        };
        let changing = game.ready && game.healthy && !deleted && self.advance(phase, game)?;
        if unread.is_none() {
            self.count_players(&server, game)?;
        }
        unread.map_or(Ok(Outcome { state: self.state, session: None, changing }), Err)
    }

    fn last_allocation(&self) -> &str {
        &self.last_allocated
    }

    fn goodbye(&mut self) -> Result<(), AgentError> {
        self.post("/shutdown")
    }
}
