//! Starting a gateway, and the thread `df-web`, which runs it until its server is dropped.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use drumfire::gateway::{Outgoing, Port};
use drumfire::{Error, Metric, Server};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::admission::{Admission, Limits};
use crate::certificate::Certificates;
use crate::config::{PublicPort, WebConfig};
use crate::counters::Counters;
use crate::shared::{Shared, Site};
use crate::{http, sockets, webtransport};

/// Beside the players', for pages and for those who are joining.
const SPARE_CONNECTIONS: usize = 1024;
const CERTIFICATE_CHECK: Duration = Duration::from_secs(2);
/// How long the last datagrams get to leave, and then the connections to close.
const LAST_DATAGRAMS: Duration = Duration::from_millis(5);
const CLOSING: Duration = Duration::from_millis(250);

/// Where a server takes browsers.
///
/// The gateway belongs to the server, and not to this handle. It runs until the server is dropped,
/// so web players are drained and shut down as the others are.
#[derive(Clone, Debug)]
pub struct Gateway {
    address: SocketAddr,
    certificates: Arc<Certificates>,
}

/// The server's hold on the thread.
#[derive(Debug)]
struct Control {
    /// For datagrams, and for the end.
    wake: Notify,
    stopping: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
    admission: Arc<Admission>,
    counters: Arc<Counters>,
}

impl Gateway {
    /// Binds the address on TCP and on UDP, and starts taking browsers. Its port must not be the
    /// server's own; 0 is any that is free. `[::]:PORT` takes IPv4 and IPv6 alike.
    pub fn start(
        server: &Server,
        address: impl ToSocketAddrs,
        config: WebConfig,
    ) -> Result<Gateway, Error> {
        let address = drumfire_udp::resolve(address).map_err(Error::Resolve)?[0];
        let site = Site::new(&config).map_err(|fault| io::Error::other(fault.to_string()))?;
        Gateway::start_with(server, address, &config, site)
    }

    pub(crate) fn start_with(
        server: &Server,
        address: SocketAddr,
        config: &WebConfig,
        site: Site,
    ) -> Result<Gateway, Error> {
        let (tcp, udp) = sockets::bind(address).map_err(|cause| {
            let is_games = cause.kind() == io::ErrorKind::AddrInUse
                && address.port() == server.local_addr().port();
            let hint = "; WebTransport needs a UDP port other than the game's";
            let hint = if is_games { hint } else { "" };
            let message = format!("cannot take browsers on {address}: {cause}{hint}");
            io::Error::new(cause.kind(), message)
        })?;
        let address = tcp.local_addr()?;
        let threads = config.settings.threads;
        let gateway = Gateway { address, certificates: site.certificates.clone() };
        // This gives any warning about the certificate at once.
        site.certificates.refresh(SystemTime::now());
        let mut shared = share(server, address, config, site);
        let control = Arc::new(Control {
            wake: Notify::new(),
            stopping: AtomicBool::new(false),
            thread: Mutex::default(),
            admission: shared.admission.clone(),
            counters: shared.counters.clone(),
        });
        // The runtime is made and dropped on a thread of its own, since the caller's may be in another.
        let (started, outcome) = mpsc::sync_channel(1);
        let own_control = control.clone();
        let thread = std::thread::Builder::new().name("df-web".into()).spawn(move || {
            let open = || -> Result<_, Error> {
                let runtime = runtime(threads)?;
                let _within = runtime.enter();
                let listener = tokio::net::TcpListener::from_std(tcp)?;
                // Wine lacks socket options that QUIC sets. Pages then fall back by themselves.
                let endpoint = webtransport::endpoint(udp, &shared.site.certificates)
                    .inspect_err(
                        |error| tracing::warn!(%error, "no QUIC: browsers get WebSocket only"),
                    )
                    .ok();
                shared.server.attach(own_control.clone())?;
                Ok((runtime, listener, endpoint))
            };
            match open() {
                Ok((runtime, listener, endpoint)) => {
                    let _ = started.send(Ok(()));
                    if endpoint.is_none() {
                        shared.webtransport_port = PublicPort::Off;
                    }
                    runtime.block_on(run(Arc::new(shared), own_control, listener, endpoint));
                    runtime.shutdown_timeout(CLOSING);
                }
                Err(error) => _ = started.send(Err(error)),
            }
        })?;
        outcome.recv().map_err(io::Error::other)??;
        *control.thread.lock() = Some(thread);
        tracing::info!(%address, "taking browsers");
        Ok(gateway)
    }

    /// The address that was bound, with its port if that was left to the system.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// The SHA-256 of the gateway's own certificate and of its next, in hexadecimal; none if it has files.
    /// With them, a page over HTTPS can join a gateway that has no name. They hold for five days at least.
    pub fn certificate_hashes(&self) -> Vec<String> {
        self.certificates.hashes()
    }

    /// Where a browser on this machine finds the gateway, such as `http://localhost:8080`.
    pub fn url(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("{}://localhost:{}", self.certificates.scheme(), self.address.port()),
            false => format!("{}://{}", self.certificates.scheme(), self.address),
        }
    }
}

fn share(server: &Server, address: SocketAddr, config: &WebConfig, site: Site) -> Shared {
    let (port, counters) = (Port::of(server), Arc::<Counters>::default());
    let max_players = server.monitor().limits().max_players;
    let limits = Limits {
        connections: config.settings.max_connections.unwrap_or(max_players + SPARE_CONNECTIONS),
        per_host: config.settings.connections_per_address,
        // The rest of the process needs files too.
        open_files: sockets::free_files() / 8 * 7,
    };
    if limits.open_files < limits.connections {
        let connections = limits.open_files;
        tracing::warn!(connections, "the limit on open files leaves the gateway fewer connections");
    }
    Shared {
        server: port,
        server_key: server.public_key(),
        address,
        webtransport_port: config.public_port(),
        handshake_timeout: config.settings.handshake_timeout,
        datagrams_per_second: config.settings.datagrams_per_second,
        admission: Arc::new(Admission::new(limits, counters.clone())),
        outlets: Default::default(),
        site,
        counters,
    }
}

fn runtime(threads: usize) -> io::Result<tokio::runtime::Runtime> {
    let mut builder = match threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    builder
        .worker_threads(threads)
        .max_blocking_threads(4)
        .thread_name("df-web")
        .enable_all()
        .build()
}

async fn run(
    shared: Arc<Shared>,
    control: Arc<Control>,
    listener: tokio::net::TcpListener,
    endpoint: Option<quinn::Endpoint>,
) {
    let mut tasks = JoinSet::new();
    tasks.spawn(http::accept(shared.clone(), listener));
    if let Some(endpoint) = &endpoint {
        tasks.spawn(webtransport::accept(shared.clone(), endpoint.clone()));
    }
    tasks.spawn(keep_fresh(shared.site.certificates.clone()));
    tasks.spawn(pass_on(shared.clone(), control.clone()));
    watch(&shared.server, &mut tasks, &control.stopping).await;
    shared.outlets.close_streams();
    sleep(LAST_DATAGRAMS).await;
    let closed = async {
        if let Some(endpoint) = endpoint {
            endpoint.close(webtransport::H3_NO_ERROR, b"");
            endpoint.wait_idle().await;
        }
        while !shared.outlets.is_empty() {
            sleep(LAST_DATAGRAMS).await;
        }
    };
    let _ = timeout(CLOSING, closed).await;
}

/// Waits for the first task to end. None does before the server stops, and browsers need them all, so any
/// that does stops the server. A panic in one connection's task ends only that connection.
async fn watch(server: &Port, tasks: &mut JoinSet<()>, stopping: &AtomicBool) {
    match tasks.join_next().await {
        Some(Err(panic)) => server.fail("df-web", panic.to_string()),
        _ if stopping.load(Acquire) => {}
        _ => server.fail("df-web", "QUIC has stopped".into()),
    }
}

/// Hands the server's datagrams to their sessions, up to its last.
async fn pass_on(shared: Arc<Shared>, control: Arc<Control>) {
    let (mut outgoing, mut stopping) = (Outgoing::default(), false);
    while !stopping {
        control.wake.notified().await;
        stopping = control.stopping.load(Acquire);
        shared.server.take(&mut outgoing);
        shared.outlets.send(&outgoing, &shared.counters);
    }
}

async fn keep_fresh(certificates: Arc<Certificates>) {
    loop {
        sleep(CERTIFICATE_CHECK).await;
        let certificates = certificates.clone();
        let _ = tokio::task::spawn_blocking(move || certificates.refresh(SystemTime::now())).await;
    }
}

impl drumfire::gateway::Gateway for Control {
    fn wake(&self) {
        self.wake.notify_one();
    }

    fn metrics(&self) -> Vec<Metric> {
        [vec![self.admission.metric()], self.counters.metrics()].concat()
    }

    fn stop(&self) {
        self.stopping.store(true, Release);
        self.wake.notify_one();
        let thread = self.thread.lock().take();
        let _ = thread.map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_game_is_told_of_a_task_that_panics() {
        let mut server = Server::bind("127.0.0.1:0", drumfire::Config::default()).unwrap();
        runtime(1).unwrap().block_on(async {
            let mut tasks = JoinSet::new();
            tasks.spawn(std::future::pending());
            tasks.spawn(async { panic!("on purpose") });
            watch(&Port::of(&server), &mut tasks, &AtomicBool::new(false)).await;
        });
        let error = server.poll().unwrap_err().to_string();
        assert!(error.contains("df-web") && error.contains("on purpose"), "{error}");
    }
}
