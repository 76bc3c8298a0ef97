//! Starting a gateway, and the thread `df-web`, which runs it until its server is dropped.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use drumfire::gateway::{Figure, Outgoing, Port};
use drumfire::{Error, Server};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::admission::Admission;
use crate::certificate::Certificates;
use crate::config::WebConfig;
use crate::counters::Counters;
use crate::files::Files;
use crate::origins::Origins;
use crate::shared::Shared;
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
    scheme: &'static str,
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
        let (tcp, udp) = sockets::bind(address).map_err(|cause| {
            let is_games = cause.kind() == io::ErrorKind::AddrInUse
                && address.port() == server.local_addr().port();
            let hint = "; WebTransport needs a UDP port other than the game's";
            let hint = if is_games { hint } else { "" };
            io::Error::new(
                cause.kind(),
                format!("cannot take browsers on {address}: {cause}{hint}"),
            )
        })?;
        let address = tcp.local_addr()?;
        let threads = config.threads;
        let shared = Arc::new(share(server, address, config).map_err(io::Error::other)?);
        let gateway = Gateway { address, scheme: shared.certificates.scheme() };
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
                let endpoint = webtransport::endpoint(udp, &shared.certificates)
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
                    let task = runtime.spawn(run(shared, own_control, listener, endpoint));
                    let _ = runtime.block_on(task);
                    runtime.shutdown_timeout(CLOSING);
                }
                Err(error) => _ = started.send(Err(error)),
            }
        })?;
        outcome.recv().map_err(io::Error::other)??;
        *control.thread.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread);
        tracing::info!(%address, "taking browsers");
        Ok(gateway)
    }

    /// The address that was bound, with its port if that was left to the system.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Where a browser on this machine finds the gateway, such as `http://localhost:8080`.
    pub fn url(&self) -> String {
        match self.address.ip().is_unspecified() {
            true => format!("{}://localhost:{}", self.scheme, self.address.port()),
            false => format!("{}://{}", self.scheme, self.address),
        }
    }
}

fn share(server: &Server, address: SocketAddr, config: WebConfig) -> Result<Shared, String> {
    config.check()?;
    let (port, counters) = (Port::of(server), Arc::<Counters>::default());
    let certificates = Arc::new(Certificates::new(config.certificate)?);
    let wanted = config.max_connections.unwrap_or(port.max_players() + SPARE_CONNECTIONS);
    // The rest of the process needs files too.
    let connections = wanted.min(sockets::file_limit() / 8 * 7);
    if connections < wanted {
        tracing::warn!(connections, "the limit on open files leaves the gateway fewer connections");
    }
    let admission = Admission::new(connections, config.connections_per_address, counters.clone());
    Ok(Shared {
        server: port,
        server_key: server.public_key(),
        udp_port: address.port(),
        handshake_timeout: config.handshake_timeout,
        datagrams_per_second: config.datagrams_per_second,
        admission: Arc::new(admission),
        files: Files::new(config.root, config.files)?,
        origins: Origins::new(&config.origins, certificates.clone())?,
        outlets: Default::default(),
        certificates,
        counters,
    })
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
    tokio::spawn(http::accept(shared.clone(), listener));
    if let Some(endpoint) = &endpoint {
        tokio::spawn(webtransport::accept(shared.clone(), endpoint.clone()));
    }
    tokio::spawn(keep_fresh(shared.certificates.clone()));
    let (mut outgoing, mut stopping) = (Outgoing::default(), false);
    while !stopping {
        control.wake.notified().await;
        stopping = control.stopping.load(Acquire);
        shared.server.take(&mut outgoing);
        shared.outlets.send(&outgoing, &shared.counters);
    }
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

    fn figures(&self) -> Vec<Figure> {
        [vec![self.admission.figure()], self.counters.figures()].concat()
    }

    fn stop(&self) {
        self.stopping.store(true, Release);
        self.wake.notify_one();
        let thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner).take();
        let _ = thread.map(JoinHandle::join);
    }
}
