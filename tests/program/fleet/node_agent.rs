//! The rules of Thundernetes' node agent, after `cmd/nodeagent` and `cmd/initcontainer`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::stand_in::Rules;

const NAME: &str = "drumfire-x1";

#[derive(Default)]
pub struct NodeAgent {
    /// The state of the last heartbeat accepted. Empty after a restart.
    previous: String,
    /// Each state that the `GameServer` has been in, which outlives the agent.
    pub history: Vec<String>,
    allocated: bool,
    /// While set, the agent has not yet learned of this server from Kubernetes.
    pub unaware: bool,
    /// Thundernetes never says `Terminate`; PlayFab's own agents do.
    pub terminate: bool,
    pub health: String,
    pub players: Vec<String>,
    pub heartbeats: u32,
    /// How long Kubernetes takes to store the change to `StandingBy`.
    pub write_time: Duration,
    in_progress: u32,
    /// Heartbeats refused for what they said, or sent while another was being handled.
    pub faults: Vec<String>,
}

impl NodeAgent {
    pub fn state(&self) -> &str {
        self.history.last().map_or("", String::as_str)
    }

    /// What the allocation service does.
    pub fn allocate(&mut self) {
        assert_eq!(self.state(), "StandingBy", "only a server standing by can be allocated");
        self.allocated = true;
    }

    fn accept(&mut self, heartbeat: &Value) -> Result<&'static str, String> {
        let state = heartbeat["CurrentGameState"].as_str().ok_or("no CurrentGameState")?;
        let health = heartbeat["CurrentGameHealth"].as_str().unwrap_or_default();
        if !matches!(health, "Healthy" | "Unhealthy") {
            return Err(format!("health {health:?}"));
        }
        let allowed = match (self.previous.as_str(), state) {
            ("" | "StandingBy", "Active") => self.allocated,
            ("", "Initializing") | ("" | "Initializing", "StandingBy") => true,
            (old, new) => old == new,
        };
        if !allowed {
            return Err(format!("invalid state transition from {} to {state}", self.previous));
        }
        if state == "Active" {
            let players = heartbeat["CurrentPlayers"].as_array().ok_or("no CurrentPlayers")?;
            let ids = players.iter().map(|player| player["PlayerId"].as_str().map(String::from));
            self.players = ids.collect::<Option<_>>().ok_or("a player without PlayerId")?;
        }
        if self.state() != state {
            self.history.push(state.into());
        }
        self.previous = state.into();
        self.health = health.into();
        Ok(match state {
            _ if self.terminate => "Terminate",
            "StandingBy" if self.allocated => "Active",
            _ => "Continue",
        })
    }
}

impl Rules for NodeAgent {
    fn begin(&mut self, body: &Value) -> Duration {
        self.in_progress += 1;
        if self.in_progress > 1 {
            self.faults.push("two heartbeats at once".into());
        }
        let writes = body["CurrentGameState"] == "StandingBy" && self.previous != "StandingBy";
        if writes { self.write_time } else { Duration::ZERO }
    }

    fn answer(&mut self, _method: &str, path: &str, body: &Value) -> (u16, String) {
        self.in_progress -= 1;
        self.heartbeats += 1;
        if self.unaware
            || path.trim_end_matches("/heartbeats") != format!("/v1/sessionHosts/{NAME}")
        {
            return (500, "500 - gameserver not found".into());
        }
        let session = match self.allocated {
            true => {
                json!({ "sessionId": "s-1", "sessionCookie": "dust", "initialPlayers": ["ada"] })
            }
            false => json!({}),
        };
        match self.accept(body) {
            Ok(operation) => {
                (200, json!({ "sessionConfig": session, "operation": operation }).to_string())
            }
            Err(fault) => {
                self.faults.push(fault.clone());
                (500, format!("500 - {fault}"))
            }
        }
    }

    fn restart(&mut self) {
        self.previous.clear();
    }
}

/// Writes the file that the init container would, under a name that the agent's port makes unique.
pub fn write_config(agent: SocketAddr, game_port: u16) -> PathBuf {
    let port =
        json!({ "name": "game", "serverListeningPort": game_port, "clientConnectionPort": 10_000 });
    let config = json!({
        "heartbeatEndpoint": agent.to_string(),
        "sessionHostId": NAME,
        "buildMetadata": {},
        "gamePorts": { "game": game_port.to_string() },
        "gameServerConnectionInfo": { "gamePortsConfiguration": [port] },
    });
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("gsdk-{}.json", agent.port()));
    std::fs::write(&path, config.to_string()).unwrap();
    path
}
