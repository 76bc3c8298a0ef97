//! The Agones life cycle, through the sidecar's REST interface. Runs on `df-fleet`.
//!
//! The sidecar only queues a change of state and answers 200 at once; a sidecar that restarts
//! loses its queue. So each round reads the `GameServer` back, and asks again for what is missing.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use ureq::http::Method;

use super::State;
use super::agent::{Agent, AgentError};
use super::reporter::{Game, Platform, Verdict};

/// The sidecar obeys `/ready` even when allocated, which hands a server in play back to the pool.
/// A repeat therefore waits until the first request is surely lost and not merely slow to show.
const READY_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Agones {
    sidecar: Agent,
    state: State,
    asked_ready: Option<Instant>,
    /// The count that the sidecar last accepted or refused.
    sent_count: Option<u64>,
    warned_of_counter: bool,
}

impl Agones {
    pub fn new(port: u16) -> Self {
        Self {
            sidecar: Agent::new(format!("http://127.0.0.1:{port}")),
            state: State::Starting,
            asked_ready: None,
            sent_count: None,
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
            ("", _) if self.state != State::Starting => false,
            ("Starting" | "Scheduled", Some(asked)) => asked.elapsed() >= READY_PATIENCE,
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

    /// Keeps the counter `players` true, as far as its capacity lets it be.
    fn count_players(&mut self, counter: &Value, players: usize) -> Result<(), AgentError> {
        let count = (players as u64).min(integer(&counter["capacity"]).unwrap_or(u64::MAX));
        let shown = integer(&counter["count"]).unwrap_or(0);
        if self.sent_count == Some(count) && (counter.is_null() || shown == count) {
            return Ok(());
        }
        let body = json!({ "count": count.to_string() });
        match self.sidecar.call(Method::PATCH, "/v1beta1/counters/players", Some(body)) {
            Ok(_) => {}
            // A fleet need not declare the counter, and runs well without.
            Err(error @ AgentError::Refused { .. }) => {
                if !std::mem::replace(&mut self.warned_of_counter, true) {
                    tracing::warn!(%error, "no player count: does the Fleet declare counters.players?");
                }
            }
            Err(error) => return Err(error),
        }
        self.sent_count = Some(count);
        Ok(())
    }
}

impl Platform for Agones {
    const NAME: &'static str = "agones";

    fn report(&mut self, game: &Game<'_>) -> Result<Verdict, AgentError> {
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
        self.state = match phase {
            _ if deleted => State::Stopping,
            "Shutdown" => State::Stopping,
            "Allocated" => State::Allocated,
            "Ready" | "Reserved" if game.ready => State::Ready,
            _ => self.state,
        };
        let changing = game.ready && game.healthy && !deleted && self.advance(phase, game)?;
        self.count_players(&server["status"]["counters"]["players"], game.players.len())?;
        unread.map_or(Ok(Verdict { state: self.state, session: None, changing }), Err)
    }

    fn goodbye(&mut self) -> Result<(), AgentError> {
        self.post("/shutdown")
    }
}

/// Protobuf's JSON writes 64-bit integers as strings, and allows numbers too.
fn integer(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
