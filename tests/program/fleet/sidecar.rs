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
    /// Changes to the counter that were answered with 200 and are not yet written to Kubernetes.
    pub batch: Option<Batch>,
    pub allocations: u32,
    /// While set, the record cannot be shown.
    pub unreadable: bool,
    pub pings: u32,
    pub reads: u32,
    /// Requests that the real sidecar refuses, or obeys to the players' harm.
    pub faults: Vec<String>,
}

#[derive(Clone, Copy, Default)]
pub struct Batch {
    capacity: Option<u64>,
    count: Option<u64>,
    difference: i64,
}

impl Sidecar {
    pub fn new() -> Self {
        Self {
            state: "Scheduled",
            queued: None,
            connected: true,
            capacity: Some(100),
            count: 0,
            batch: None,
            allocations: 0,
            unreadable: false,
            pings: 0,
            reads: 0,
            faults: Vec::new(),
        }
    }

    /// What a `GameServerAllocation` does.
    pub fn allocate(&mut self) {
        assert_eq!(self.state, "Ready", "only a ready server can be allocated");
        self.reserve(0);
    }

    /// An allocation that may select a running server, and adds to its counter.
    pub fn reserve(&mut self, slots: u64) {
        self.state = "Allocated";
        self.count += slots;
        self.allocations += 1;
    }

    /// What an allocation's `minAvailable` is compared with.
    pub fn available(&self) -> u64 {
        self.capacity.unwrap() - self.count
    }

    /// The count and the capacity once the batch is applied to the record as it is now.
    fn projected(&self) -> Option<(u64, u64)> {
        let batch = self.batch.unwrap_or_default();
        let capacity = batch.capacity.unwrap_or(self.capacity?);
        let count = batch.count.unwrap_or(self.count).saturating_add_signed(batch.difference);
        Some((count.min(capacity), capacity))
    }

    fn write_counter(&mut self) {
        if let Some((count, capacity)) = self.projected().filter(|_| self.connected) {
            self.count = count;
            self.capacity = Some(capacity);
            self.batch = None;
        }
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
        let time = format!("2030-01-01T00:00:00.{:09}Z", self.allocations);
        let annotations = match self.allocations {
            0 => json!({}),
            _ => json!({ "agones.dev/last-allocated": time }),
        };
        json!({
            "object_meta": { "deletion_timestamp": "0", "annotations": annotations },
            "status": { "state": self.state, "counters": counters },
        })
    }

    fn update_counter(&mut self, body: &Value) -> Result<(), (u16, &'static str)> {
        let field = |name: &str| body[name].as_str().map(|it| it.parse::<i64>().unwrap());
        let [capacity, count, difference] = ["capacity", "count", "countDiff"].map(field);
        if (capacity, count, difference.unwrap_or(0)) == (None, None, 0) {
            return Err((400, "invalid argument"));
        }
        let stored = self.capacity.ok_or((500, "counter not found: players"))?;
        let mut batch = self.batch.unwrap_or_default();
        batch.capacity = capacity.map(|it| it as u64).or(batch.capacity);
        if let Some(count) = count {
            batch.count = Some(count as u64);
            batch.difference = 0;
        }
        batch.difference += difference.unwrap_or(0);
        let count = batch.count.unwrap_or(self.count).checked_add_signed(batch.difference);
        if count.is_none_or(|count| count > batch.capacity.unwrap_or(stored)) {
            return Err((500, "out of range"));
        }
        self.batch = Some(batch);
        self.write_counter();
        Ok(())
    }

    fn obey(&mut self, method: &str, path: &str, body: &Value) -> Result<(), (u16, &'static str)> {
        match (method, path) {
            ("PATCH", "/v1beta1/counters/players") => return self.update_counter(body),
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
        self.write_counter();
        if (method, path) == ("GET", "/v1beta1/counters/players") {
            let Some((count, capacity)) = self.projected() else { return (500, "{}".into()) };
            let counter = json!({ "count": count.to_string(), "capacity": capacity.to_string() });
            return (200, counter.to_string());
        }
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
        self.batch = None;
    }
}
