//! A server with a gateway, and the ways to look at it from outside.

use std::net::SocketAddr;

use drumfire::metrics::{Endpoint, Metrics};
use drumfire::{Client, Config, PlayerId, Server};
use drumfire_tests::browser::{Browser, Dial, Transport, runtime};
use drumfire_tests::harness::{self, MAX_WAIT};
use drumfire_web::{Gateway, WebConfig};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Runtime;

/// Its fields are dropped in this order, so a client's goodbye still has its way.
pub struct Player {
    pub client: Client,
    pub browser: Browser,
    pub id: PlayerId,
}

pub struct Site {
    pub server: Server,
    pub address: SocketAddr,
    pub config: Config,
    /// The certificate to trust, if the gateway has one from files.
    pub pinned: Option<String>,
    metrics: Endpoint,
    runtime: Runtime,
}

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

/// With a timeout that a busy machine does not reach.
pub fn web_config() -> WebConfig {
    WebConfig::default().with_handshake_timeout(MAX_WAIT)
}

pub fn each_transport(test: impl Fn(Transport) + Sync) {
    std::thread::scope(|scope| {
        for transport in Transport::BOTH {
            let (thread, test) = (std::thread::Builder::new().name(transport.name().into()), &test);
            thread.spawn_scoped(scope, move || test(transport)).unwrap();
        }
    });
}

impl Site {
    pub fn start(web: WebConfig) -> Site {
        Site::with(harness::config("auto"), web)
    }

    pub fn with(config: Config, web: WebConfig) -> Site {
        let server = Server::bind("127.0.0.1:0", config).unwrap();
        let address = Gateway::start(&server, "127.0.0.1:0", web).unwrap().local_addr();
        let metrics = Metrics::new().with_server(server.monitor()).bind("127.0.0.1:0").unwrap();
        let config = harness::config("auto");
        Site { server, address, config, pinned: None, metrics, runtime: runtime() }
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(async { tokio::time::timeout(MAX_WAIT, future).await }).unwrap()
    }

    /// As the gateway's own page would.
    pub fn dial(&self, transport: Transport) -> Dial {
        let hashes = self.description()["certificate_hashes"].clone();
        let mut dial = Dial { transport, ..self.dial_tcp() };
        dial.hashes.extend(serde_json::from_value::<Vec<String>>(hashes).unwrap());
        dial
    }

    pub fn dial_tcp(&self) -> Dial {
        let hashes = self.pinned.iter().cloned().collect();
        let dial = Dial::new(self.address, Transport::WebSocket, hashes);
        match self.pinned {
            Some(_) => {
                Dial { secure: true, origin: Some(format!("https://{}", dial.host)), ..dial }
            }
            None => dial,
        }
    }

    pub fn join(&mut self, dial: Dial) -> Player {
        let browser = Browser::start(dial);
        let (client, id) = harness::join_at(browser.address, &mut self.server, &self.config);
        Player { client, browser, id }
    }

    pub fn description(&self) -> serde_json::Value {
        serde_json::from_str(&self.get("/drumfire.json", "").body).unwrap()
    }

    /// Each of the further `headers` ends in CRLF.
    pub fn get(&self, path: &str, headers: &str) -> Response {
        self.ask(&format!("GET {path} HTTP/1.1\r\nHost: {}\r\n{headers}", self.address))
    }

    pub fn ask(&self, head: &str) -> Response {
        self.exchange(self.dial_tcp(), head)
    }

    fn exchange(&self, dial: Dial, head: &str) -> Response {
        let mut text = String::new();
        self.wait(async {
            let mut stream = dial.tcp().await.unwrap();
            stream.write_all(format!("{head}Connection: close\r\n\r\n").as_bytes()).await.unwrap();
            stream.read_to_string(&mut text).await.unwrap();
        });
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Response {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.into(),
        }
    }

    /// The sample of `drumfire_web_NAME` with this label's value.
    pub fn metric(&self, name: &str, label: &str) -> u64 {
        let dial = Dial::new(self.metrics.local_addr(), Transport::WebSocket, Vec::new());
        let text = self.exchange(dial, "GET /metrics HTTP/1.1\r\nHost: localhost\r\n").body;
        let mut lines = text.lines().filter(|it| it.starts_with(&format!("drumfire_web_{name}{{")));
        let value = lines.find_map(|line| line.split_once(&format!("=\"{label}\"}} ")));
        value.expect("no such metric").1.parse().unwrap()
    }

    pub fn refusals(&self, cause: &str) -> u64 {
        self.metric("refusals_total", cause)
    }

    pub fn drops(&self, cause: &str) -> u64 {
        self.metric("datagrams_dropped_total", cause)
    }

    pub fn connections(&self) -> u64 {
        self.metric("connections", "playing") + self.metric("connections", "other")
    }
}
