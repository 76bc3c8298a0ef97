//! JSON over plain HTTP to a fleet manager's local agent. Runs on `df-fleet`.

use std::time::Duration;

use serde_json::Value;
use ureq::http::{Method, Request};

/// Leaves time for a second try within a manager's timeout of five seconds.
pub(super) const TIMEOUT: Duration = Duration::from_secs(2);
/// Kubernetes stores no object over 1.5 MiB, so no honest answer is larger.
const MAX_ANSWER_BYTES: u64 = 2 << 20;
const MAX_QUOTED_CHARS: usize = 200;

pub(super) struct Agent {
    client: ureq::Agent,
    base: String,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum AgentError {
    /// No answer came, so the request may or may not have taken effect.
    #[error("{url}: {cause}")]
    Away { url: String, cause: Box<ureq::Error> },
    #[error("{url} answered {status}: {text:?}")]
    Refused { url: String, status: u16, text: String },
}

impl Agent {
    /// `timeout` bounds a whole exchange. Connecting is always bounded, since giving that up leaves
    /// no request behind.
    pub fn new(base: String, timeout: Option<Duration>) -> Self {
        let client = ureq::Agent::config_builder()
            .timeout_global(timeout)
            .timeout_connect(Some(TIMEOUT))
            .http_status_as_error(false)
            // The agent is on this pod or node: a cluster's HTTP_PROXY is not the way to it.
            .proxy(None)
            .max_redirects(0)
            .user_agent(concat!("drumfire/", env!("CARGO_PKG_VERSION")))
            .build()
            .new_agent();
        Self { client, base }
    }

    /// Sends one request. A success whose body is not JSON reads as `null`.
    pub fn call(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value, AgentError> {
        let url = format!("{}{path}", self.base);
        match self.exchange(method, &url, body) {
            Ok((200..300, answer)) => Ok(serde_json::from_slice(&answer).unwrap_or_default()),
            Ok((status, answer)) => {
                let text =
                    String::from_utf8_lossy(&answer).chars().take(MAX_QUOTED_CHARS).collect();
                Err(AgentError::Refused { url, status, text })
            }
            Err(cause) => Err(AgentError::Away { url, cause: Box::new(cause) }),
        }
    }

    fn exchange(
        &self,
        method: Method,
        url: &str,
        body: Option<Value>,
    ) -> Result<(u16, Vec<u8>), ureq::Error> {
        let request = Request::builder().method(method).uri(url);
        let request = request.header("Content-Type", "application/json");
        let mut response = match body {
            Some(body) => self.client.run(request.body(body.to_string())?)?,
            None => self.client.run(request.body(())?)?,
        };
        let answer = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?;
        Ok((response.status().as_u16(), answer))
    }
}

/// Protobuf's JSON writes 64-bit integers as strings, and allows numbers too. None that we read is
/// negative.
pub(super) fn integer(value: &Value) -> Option<u64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())?.try_into().ok()
}
