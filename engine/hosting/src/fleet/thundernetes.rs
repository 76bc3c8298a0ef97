//! The Thundernetes life cycle, through the heartbeat of PlayFab's game server SDK (GSDK).
//! Runs on `df-fleet`.
//!
//! The node agent accepts Initializing, StandingBy and Active, in that order and nothing else: no
//! step back, none skipped before Active, and no Terminating. A game ends by exiting with status 0.
//!
//! The agent handles each request on its own, goes on with one whose caller has left, and writes
//! its state to Kubernetes unconditionally. A repeated `StandingBy` can so land after an allocation
//! and put the server back in the pool. Like the C++ GSDK, we therefore never give up on a heartbeat:
//! the next waits for its answer, or for the connection to end.

use std::io::Read;
use std::path::Path;

use serde_json::{Value, json};
use ureq::http::Method;
use ureq::http::uri::Authority;

use super::agent::{Agent, AgentError};
use super::reporter::{Game, Outcome, Platform};
use super::{Session, State};

const MAX_CONFIG_BYTES: u64 = 1 << 20;

pub(super) struct Thundernetes {
    node_agent: Agent,
    /// What the heartbeats say. It moves on only once the agent has accepted it.
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Initializing,
    StandingBy,
    Active,
}

impl Phase {
    fn name(self) -> &'static str {
        match self {
            Self::Initializing => "Initializing",
            Self::StandingBy => "StandingBy",
            Self::Active => "Active",
        }
    }
}

impl Thundernetes {
    pub fn new(config: &Config) -> Self {
        let Config { endpoint, host_id, .. } = config;
        let node_agent = Agent::new(format!("http://{endpoint}/v1/sessionHosts/{host_id}"), None);
        Self { node_agent, phase: Phase::Initializing }
    }
}

impl Platform for Thundernetes {
    const NAME: &'static str = "thundernetes";
    const NEEDS_GOODBYE: bool = false;

    fn report(&mut self, game: &Game<'_>) -> Result<Outcome, AgentError> {
        let players: Value = game.players.iter().map(|id| json!({ "PlayerId": id })).collect();
        let heartbeat = json!({
            "CurrentGameState": self.phase.name(),
            "CurrentGameHealth": if game.healthy { "Healthy" } else { "Unhealthy" },
            "CurrentPlayers": players,
        });
        let answer = self.node_agent.call(Method::POST, "/heartbeats", Some(heartbeat))?;

        let said = self.phase;
        let state = match (said, answer["operation"].as_str()) {
            (_, Some("Terminate")) => State::Stopping,
            (Phase::Initializing, _) => State::Starting,
            (Phase::StandingBy, Some("Active")) | (Phase::Active, _) => State::Allocated,
            (Phase::StandingBy, _) => State::Ready,
        };
        self.phase = match state {
            State::Starting if game.ready => Phase::StandingBy,
            State::Allocated => Phase::Active,
            _ => said,
        };
        let changing = self.phase != said;
        let session = (changing && self.phase == Phase::Active).then(|| session(&answer));
        Ok(Outcome { state, session, changing })
    }

    fn goodbye(&mut self) -> Result<(), AgentError> {
        Ok(())
    }
}

fn session(answer: &Value) -> Session {
    let config = &answer["sessionConfig"];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let players = config["initialPlayers"].as_array().into_iter().flatten();
    Session {
        id: text(&config["sessionId"]),
        cookie: text(&config["sessionCookie"]),
        initial_players: players.map(text).collect(),
    }
}

/// What we need from the file that Thundernetes' init container writes.
#[derive(Debug)]
pub(crate) struct Config {
    endpoint: Authority,
    host_id: String,
    pub game_port: Option<u16>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self, String> {
        let mut text = String::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_CONFIG_BYTES).read_to_string(&mut text))
            .map_err(|error| error.to_string())?;
        Self::parse(&text)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let file: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| format!("it is not JSON: {error}"))?;
        let field = |name| file[name].as_str().ok_or(format!("it has no text field {name}"));

        let endpoint = field("heartbeatEndpoint")?;
        let endpoint = authority(endpoint)
            .ok_or_else(|| format!("heartbeatEndpoint is {endpoint:?}, not HOST:PORT"))?;
        // The agent compares the name as it stands in the path, so escaping it is no way out.
        let host_id = field("sessionHostId")?.to_owned();
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        if host_id.is_empty() || !host_id.chars().all(plain) {
            return Err(format!("sessionHostId is {host_id:?}, which is not a server's name"));
        }
        Ok(Self { endpoint, host_id, game_port: game_port(&file)? })
    }
}

fn authority(endpoint: &str) -> Option<Authority> {
    let (host, port) = endpoint.rsplit_once(':')?;
    port.parse::<u16>().ok()?;
    // The init container joins the node's address and the port without brackets.
    let authority = match host.parse::<std::net::Ipv6Addr>() {
        Ok(_) => format!("[{host}]:{port}").parse::<Authority>(),
        Err(_) => endpoint.parse(),
    };
    authority.ok().filter(|authority| !authority.host().is_empty())
}

/// The port named `game`, or else the first. The file lists its ports twice; only the list keeps
/// their order, so the map is the fallback.
fn game_port(file: &Value) -> Result<Option<u16>, String> {
    let list = file["gameServerConnectionInfo"]["gamePortsConfiguration"].as_array();
    let listed = list.into_iter().flatten();
    let listed = listed.map(|port| (port["name"].as_str(), &port["serverListeningPort"]));
    let mapped = file["gamePorts"].as_object().into_iter().flatten();
    let ports = listed.chain(mapped.map(|(name, port)| (Some(name.as_str()), port)));

    let Some((_, value)) = ports.min_by_key(|(name, _)| *name != Some("game")) else {
        return Ok(None);
    };
    match value.as_str().map_or_else(|| value.to_string(), str::to_owned).parse() {
        Ok(port @ 1..) => Ok(Some(port)),
        _ => Err(format!("the game's port is {value}, which is not a port from 1 to 65535")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(changes: Value) -> Result<Config, String> {
        let mut file = json!({ "heartbeatEndpoint": "127.0.0.1:56001", "sessionHostId": "df-x1" });
        file.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Config::parse(&file.to_string())
    }

    fn port_among(ports: &[(&str, u32)]) -> Result<Option<u16>, String> {
        let entry = |&(name, port)| json!({ "name": name, "serverListeningPort": port });
        let list: Value = ports.iter().map(entry).collect();
        parse(json!({ "gameServerConnectionInfo": { "gamePortsConfiguration": list } }))
            .map(|config| config.game_port)
    }

    #[test]
    fn the_port_is_the_one_named_game_or_else_the_first() {
        assert_eq!(port_among(&[("beacon", 3075), ("game", 7777)]), Ok(Some(7777)));
        assert_eq!(port_among(&[("udp", 9000), ("beacon", 3075)]), Ok(Some(9000)));
        assert_eq!(port_among(&[]), Ok(None));
        assert!(port_among(&[("game", 70_000)]).unwrap_err().contains("70000"));
        assert_eq!(parse(json!({ "gamePorts": { "udp": "81" } })).unwrap().game_port, Some(81));
    }

    #[test]
    fn an_ipv6_node_gets_its_brackets() {
        let config = parse(json!({ "heartbeatEndpoint": "fd00::7:56001" })).unwrap();
        assert_eq!(config.endpoint, "[fd00::7]:56001");
    }

    #[test]
    fn text_that_would_change_the_request_is_refused_by_name() {
        for (field, value) in [
            ("sessionHostId", "a/../b"),
            ("sessionHostId", "a\r\nHost: b"),
            ("sessionHostId", ""),
            ("heartbeatEndpoint", "node"),
            ("heartbeatEndpoint", ":80"),
            ("heartbeatEndpoint", "node/path:80"),
        ] {
            assert!(parse(json!({ field: value })).unwrap_err().contains(field), "{value:?}");
        }
        assert!(Config::parse("{").unwrap_err().contains("not JSON"));
        assert!(Config::parse("[]").unwrap_err().contains("heartbeatEndpoint"));
    }
}
