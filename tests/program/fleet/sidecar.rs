//! The rules of Agones' sidecar, after its REST guide and `pkg/sdkserver/sdkserver.go`.

use serde_json::{Value, json};

use super::stand_in::Rules;

pub struct Sidecar {
    /// `status.state` of the `GameServer`, which outlives the sidecar.
    pub state: &'static str,
    /// A state that was asked for, answered with 200, and not yet written to Kubernetes.
    pub queued: Option<&'static str>,
    /// While false, Kubernetes is out of reach and requests stay queued.
    pub connected: bool,
    /// The capacity of the counter `players`, if the fleet declares it.
    pub capacity: Option<u64>,
    pub count: u64,
    /// While set, the record cannot be shown.
    pub unreadable: bool,
    pub pings: u32,
    pub reads: u32,
    /// Requests that the real sidecar refuses, or obeys to the players' harm.
    pub faults: Vec<String>,
}

impl Sidecar {
    pub fn new() -> Self {
        Self {
            state: "Scheduled",
            queued: None,
            connected: true,
            capacity: Some(100),
            count: 0,
            unreadable: false,
            pings: 0,
            reads: 0,
            faults: Vec::new(),
        }
    }

    /// What a `GameServerAllocation` does.
    pub fn allocate(&mut self) {
        assert_eq!(self.state, "Ready", "only a ready server can be allocated");
        self.state = "Allocated";
    }

    fn request(&mut self, state: &'static str) {
        if (self.state, state) == ("Allocated", "Ready") {
            self.faults.push("an allocated server went back to the pool".into());
        }
        self.queued = Some(state);
        let terminal = matches!(self.state, "Shutdown" | "Unhealthy");
        if self.connected && self.queued.take().is_some() && !terminal {
            self.state = state;
        }
    }

    fn game_server(&self) -> Value {
        let counters = self.capacity.map_or(json!({}), |capacity| {
            json!({ "players": { "count": self.count.to_string(), "capacity": capacity.to_string() } })
        });
        json!({
            "object_meta": { "name": "drumfire-x1", "deletion_timestamp": "0" },
            "status": { "state": self.state, "counters": counters },
        })
    }

    fn set_count(&mut self, body: &Value) -> Result<(), (u16, &'static str)> {
        let count = body["count"].as_str().and_then(|count| count.parse().ok());
        let count = count.ok_or((400, "invalid argument"))?;
        if count > self.capacity.ok_or((500, "counter not found: players"))? {
            return Err((500, "out of range"));
        }
        self.count = count;
        Ok(())
    }

    fn obey(&mut self, method: &str, path: &str, body: &Value) -> Result<(), (u16, &'static str)> {
        match (method, path) {
            ("PATCH", "/v1beta1/counters/players") => return self.set_count(body),
            ("POST", _) if *body != json!({}) => return Err((400, "the body must be {}")),
            ("POST", "/health") => self.pings += 1,
            ("POST", "/ready") => self.request("Ready"),
            ("POST", "/allocate") => self.request("Allocated"),
            ("POST", "/shutdown") => self.request("Shutdown"),
            _ => return Err((404, "Not Found")),
        }
        Ok(())
    }
}

impl Rules for Sidecar {
    fn answer(&mut self, method: &str, path: &str, body: &Value) -> (u16, String) {
        if (method, path) == ("GET", "/gameserver") {
            self.reads += 1;
            return (if self.unreadable { 500 } else { 200 }, self.game_server().to_string());
        }
        match self.obey(method, path, body) {
            Ok(()) => (200, "{}".into()),
            Err((status, message)) => {
                self.faults.push(format!("{method} {path}: {message}"));
                (status, json!({ "message": message }).to_string())
            }
        }
    }

    fn restart(&mut self) {
        self.queued = None;
    }
}
